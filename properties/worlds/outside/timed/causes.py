"""What may have called for the stop of a run, or for the end of its group."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from .....model.events import EventType
from .....model.specs import Mode, Role
from ....steps import Do
from ....subject_traits import Feature
from .history import AGENT_DEATHS, EARLY, ENGINE_DEATHS, SeenHistory, SeenRun, TakenStep

RESTARTS = (Do.RESTART, Do.RESTART_ALL)
FAILED_STARTS = (EventType.SETUP_FAILURE, EventType.DRIVER_FAILURE)
_HEARTBEAT = 2
"""The most seconds between two of them, by the settings of the rig's server."""


class StopCause(NamedTuple):
    do: Do  # STOP also stands for the group's own end
    at: float
    delay: float  # that must pass before the kill_signal


def stop_causes(seen: SeenHistory, run: SeenRun) -> list[StopCause]:
    """Those that came before its first signal to stop."""
    causes = [
        StopCause(step.do, step.earliest, delay_after(seen, step, run))
        for step in requests_for(seen, run, *RESTARTS, Do.FAIL_CHECK)
    ]
    if run.spec.role is not Role.POSTSTOP:
        delay = seen.group.shutdown_delay + run.spec.shutdown_delay
        causes.append(StopCause(Do.STOP, group_may_end(seen, but=run), delay))
    return [cause for cause in causes if cause.at <= run.stopped.latest]


def delay_after(seen: SeenHistory, request: TakenStep, run: SeenRun) -> float:
    """A failing check's restart has none."""
    if request.do is Do.FAIL_CHECK:
        return 0
    return run.spec.shutdown_delay + (0 if request.task else seen.group.shutdown_delay)


def requests_for(seen: SeenHistory, run: SeenRun, *kinds: Do) -> Iterator[TakenStep]:
    """Those that may have reached this run. One that was refused may have been done in part."""
    runs = seen.runs_of(run.spec.name)
    for step in seen.taken(*kinds, until=run.end.latest):
        wait = 0 if step.task else seen.group.shutdown_delay
        is_near = run.start.earliest <= seen.due(step.latest, wait) + seen.traits.tolerance
        earlier_stops = (each.stopped.earliest for each in runs[: runs.index(run)])
        is_spent = any(step.earliest + wait + EARLY < time < inf for time in earlier_stops)
        if step.task in (None, run.spec.name) and is_near and not is_spent:
            yield step


def let_go(seen: SeenHistory, run: SeenRun) -> float:
    """When a crash first gave this subject leave to end the run, and to start another."""
    lacks = seen.traits.lacks
    kinds = (
        *(AGENT_DEATHS if Feature.REATTACH in lacks else ()),
        *([Do.CRASH_KEEPER, Do.ENGINE_AWAY] if Feature.ORPHANS in lacks else ()),
        Do.RESTART_ENGINE,  # The engine itself ends its containers.
    )
    crashes = seen.taken(*kinds, since=run.start.earliest, until=run.next_start.latest)
    return min((crash.earliest for crash in crashes), default=inf)


def is_judged_stop(seen: SeenHistory, run: SeenRun) -> bool:
    return bool(run.stop_signals) and run.stopped.latest < let_go(seen, run)


def end_may_be_unknown(seen: SeenHistory, run: SeenRun) -> bool:
    """Only a parent can wait for a process."""
    deaths = Do.CRASH_KEEPER, *(AGENT_DEATHS if run.is_the_agents_child else [Do.REBOOT])
    return let_go(seen, run) < inf or bool(
        seen.taken(*deaths, since=run.start.earliest, until=run.next_start.latest)
    )


def may_have_forgotten(seen: SeenHistory, since: float, until: float = inf) -> bool:
    """Whether this subject had leave to lose its attempts, a delay or a restart in progress."""
    is_allowed = Feature.STORED_RESTARTS in seen.traits.lacks
    return is_allowed and bool(seen.taken(*AGENT_DEATHS, since=since, until=until))


def may_have_failed(seen: SeenHistory, run: SeenRun) -> bool:
    """Whether its end may count against the restart policy."""
    if end_may_be_unknown(seen, run):
        return run.exit is not None or let_go(seen, run) < inf
    if run.exit is None or run.has_done_its_work:
        return False
    if not run.stop_signals or any(requests_for(seen, run, Do.FAIL_CHECK)):
        return True
    return may_have_forgotten(seen, run.start.earliest, run.next_start.latest)


def may_be_out_of_attempts(seen: SeenHistory, run: SeenRun) -> bool:
    """However its intervals are counted. A failure was noticed before the start that followed."""
    policy, runs = run.spec.restart, seen.runs_of(run.spec.name)
    since = _ended(seen, run) - policy.interval - EARLY
    earlier = (each for each in runs[: runs.index(run)] if each.next_start.latest >= since)
    return sum(may_have_failed(seen, each) for each in earlier) >= policy.attempts


def may_be_given_up(seen: SeenHistory, run: SeenRun) -> bool:
    policy = run.spec.restart
    waits_instead = policy.mode is Mode.DELAY and policy.attempts
    return not waits_instead and may_have_failed(seen, run) and may_be_out_of_attempts(seen, run)


def group_may_end(seen: SeenHistory, but: SeenRun | None = None) -> float:
    """The first time at which the servers or the job file may have called for that."""
    times = [step.earliest for step in seen.taken(Do.STOP)] + failed_starts(seen) + cut_offs(seen)
    done = {
        spec.name: inf
        for spec in seen.group.tasks
        if not spec.sidecar and spec.role is not Role.POSTSTOP
    }
    for run in seen.runs:
        if run.following or run is but or run.spec.role is Role.POSTSTOP:
            continue
        if may_be_given_up(seen, run) or (run.spec.leader and run.has_done_its_work):
            times.append(_ended(seen, run))
        if run.has_done_its_work:
            done[run.spec.name] = run.end.earliest
    return min([*times, max(done.values(), default=-inf)])


def failed_starts(seen: SeenHistory) -> list[float]:
    """When a fault has made a start fail. The rig cannot see that, and believes the history."""
    times = []
    for step in seen.taken(Do.FAIL_LAUNCH, *ENGINE_DEATHS):
        until = inf if step.do is Do.FAIL_LAUNCH else step.latest + seen.traits.tolerance
        told = (time for time, event in seen.recorded if event.type in FAILED_STARTS)
        times += [time - EARLY for time in told if step.earliest <= time <= until]
        times += [step.earliest] * (not seen.has_status)
    return times


def cut_offs(seen: SeenHistory) -> list[float]:
    """When its disconnect timeout may have run out. An agent may be late to find its servers."""
    if (timeout := seen.group.stop_after_disconnect) is None:
        return []
    outages = seen.taken(Do.SERVERS_AWAY, Do.STALE_READ)
    ends = ((step.earliest + timeout - _HEARTBEAT, step.latest) for step in outages)
    return [end for end, back in ends if end <= back + seen.traits.tolerance]


def longest_stop(seen: SeenHistory) -> float:
    """If the tasks stop one after another, and each takes all its time."""
    tasks = seen.group.tasks
    return seen.group.shutdown_delay + sum(t.shutdown_delay + t.kill_timeout for t in tasks)


def _ended(seen: SeenHistory, run: SeenRun) -> float:
    return min(run.end.earliest, let_go(seen, run))
