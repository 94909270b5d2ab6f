"""Whether restarts keep to the policy."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from .....model.specs import Mode, TaskSpec
from .....model.task_notes import MAX_JITTER
from ....steps import Do
from . import causes
from .history import EARLY, Duty, Findings, SeenHistory, SeenRun


class _Count(NamedTuple):
    """One way in which the supervisor may have counted: restarts, and when their interval ends."""

    restarts: int
    ends_earliest: float
    ends_latest: float


def restart_policy(seen: SeenHistory) -> Findings:
    ending = causes.group_may_end(seen)
    for spec in seen.group.tasks:
        yield from _every_start_is_allowed(seen, spec)
    for run in seen.runs:
        if _must_restart(seen, run):
            policy = run.spec.restart
            is_held = policy.mode is Mode.DELAY and causes.may_be_out_of_attempts(seen, run)
            wait = max(policy.delay * (1 + MAX_JITTER), policy.interval * is_held)
            done = min(run.next_start.earliest, ending)
            due = seen.start_due(run.spec, run.end.latest, wait)
            yield Duty(f"the restart of {run.spec.name} is overdue", due, done)


def _must_restart(seen: SeenHistory, run: SeenRun) -> bool:
    if run.exit is None or run.has_done_its_work or causes.may_be_given_up(seen, run):
        return False
    if len(seen.group.tasks) > 1 and _was_asked(seen, run, Do.RESTART_ALL):
        return False  # It waits for its turn.
    return causes.may_have_failed(seen, run) or _was_asked(seen, run, *causes.RESTARTS)


def _was_asked(seen: SeenHistory, run: SeenRun, *kinds: Do) -> bool:
    wait = seen.group.shutdown_delay + seen.traits.tolerance
    while_down = seen.taken(*kinds, since=run.end.earliest, until=run.next_start.latest)
    # A restart of all tasks reaches one that has ended while the group's delay ran, too.
    before = seen.taken(Do.RESTART_ALL, since=run.end.earliest - wait, until=run.end.latest)
    steps = while_down + (before if Do.RESTART_ALL in kinds and not run.stop_signals else [])
    is_named = any(step.task in (None, run.spec.name) for step in steps)
    return is_named or any(causes.requests_for(seen, run, *kinds))


def _every_start_is_allowed(seen: SeenHistory, spec: TaskSpec) -> Findings:
    policy, runs = spec.restart, seen.runs_of(spec.name)
    if not runs:
        return
    placed = min(step.earliest for step in seen.taken(Do.PLACE))
    counts = {_Count(0, placed + policy.interval, runs[0].start.latest + policy.interval)}
    for run in runs:
        if run.following is None or run.exit is None:
            return
        life = run.start.earliest, run.next_start.latest
        has_forgotten = causes.may_have_forgotten(seen, *life)
        is_free = (
            _was_asked(seen, run, *causes.RESTARTS)
            or causes.let_go(seen, run) < inf
            or bool(seen.taken(Do.REBOOT, since=life[0], until=life[1]))
        )
        if has_forgotten or _was_asked(seen, run, Do.RESTART_ALL) or causes.let_go(seen, run) < inf:
            counts.add(_Count(0, -inf, life[1] + policy.interval))
        allowed = {after for count in counts for after in _counted(count, run)}
        counts = allowed | counts if is_free else allowed
        if is_free:
            continue
        if run.has_done_its_work and not causes.end_may_be_unknown(seen, run):
            yield f"{spec.name} is restarted although it has not failed"
        elif not allowed:
            yield f"{spec.name} is restarted although its policy allows no more restarts"
            return
        is_held = policy.mode is Mode.DELAY and causes.may_be_out_of_attempts(seen, run)
        left = run.end.earliest + policy.delay - run.next_start.latest
        if left > EARLY and not (is_held or has_forgotten):
            yield f"{spec.name} was restarted {left:.1f} s before its delay was over"


def _counted(count: _Count, run: SeenRun) -> Iterator[_Count]:
    """Each way in which the restart that followed this run is within the policy."""
    policy = run.spec.restart
    earliest, latest = run.end.earliest - EARLY, run.next_start.latest + EARLY  # when it noticed
    if count.restarts < policy.attempts and earliest <= count.ends_latest:
        yield count._replace(restarts=count.restarts + 1)
    if policy.attempts and latest >= count.ends_earliest:
        opened = max(earliest, count.ends_earliest)
        yield _Count(1, opened + policy.interval, latest + policy.interval)
        if policy.mode is Mode.DELAY:  # It has waited for the interval's end, and uses no attempt.
            yield _Count(0, -inf, inf)
