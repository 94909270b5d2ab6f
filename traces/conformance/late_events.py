"""Events, requests and delays that reach an allocation after it has finished."""

from typing import NamedTuple

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.invariants import Invariant
from ...model.specs import Role
from ..histories.history import ENDED, History, Timeline
from ..histories.timeline import TaskStep, elapsed
from ..readers import messages
from ..readers.observations import ClockKind, LogSign, Observation, Snapshot
from ..readers.times import duration, span
from .automaton import Letter
from .findings import AllocFindings, Citable
from .follow import DEATHS, finishing_marks
from .kinds import Signature
from .tolerances import GRACE, RACE, UNKNOWN_DELAY, delay_or_guess

REPORT_TICK = 0.2
"""A client sends its reports this often."""

_REQUESTS = (T.KILLING, T.RECEIVED, T.RESTART_SIGNALED, T.SIGNALING, T.SHUTDOWN_DELAY)
_LIFE = (T.TASK_SETUP, T.STARTED, T.RESTARTING, T.SETUP_FAILURE, LogSign.STARTING, *DEATHS[:-1])


class _Finish(NamedTuple):
    """How the allocation is known to have finished."""

    last: Observation | None  # the last sign of life
    shown: Citable | None  # says that every task is dead
    collection: Observation | None  # began on the finished allocation
    own_stop: float  # how long after `last` the group's own stop can still record events


def check(history: History, findings: AllocFindings) -> None:
    end = _end(history)
    if end.shown or end.collection:
        findings.tested(Invariant.NO_GHOST_EVENTS)
    for task in history.tasks:
        for at, step in enumerate(task.steps):
            if step.what in _REQUESTS and step.before.may_be_dead:
                _request(history, task, at, end, findings)
    for sign in history.signs:
        if sign.what == LogSign.GROUP_DELAY and _during_collection(sign, end):
            sentence = "Collection waited out the shutdown_delay of an allocation that had ended."
            context = [end.last, end.collection]
            findings.add(Signature.GHOST, "", sentence, sign, context, bool(end.shown))
        elif sign.what == LogSign.CHECK_FIRED and _after_own_stop(sign, end, RACE):
            sentence = "A health check asked for a restart of an allocation that had finished."
            findings.add(Signature.GHOST_RESTART, "", sentence, sign, [end.last, end.shown], True)
    # The delay is part of the same stop sequence as the Killing that follows it.
    if any(signature is Signature.GHOST and task for signature, task in findings.by_kind):
        findings.by_kind.pop((Signature.GHOST, ""), None)


def _is_life(step: TaskStep) -> bool:
    return step.what in _LIFE or (step.what == T.KILLING and not step.before.may_be_dead)


def _latest(life: list[TaskStep]) -> TaskStep:
    """Where the order of the last instant is in doubt, a restart in it may have come last."""
    last = max(life, key=lambda step: step.time)
    rivals = (s for s in life if s.in_doubt and s.what == T.RESTARTING)
    return next((s for s in rivals if elapsed(s.seen, last.seen) <= 0), last)


def _end(history: History) -> _Finish:
    life = [step for task in history.tasks for step in task.steps if _is_life(step)]
    last = _latest(life).seen if life else None
    mark = next((m for m in finishing_marks(history) if not last or elapsed(m, last) <= RACE), None)
    shown = mark or next((s for s in history.snapshots if last and _shows_end(history, s)), None)
    if mark and (not last or last.what not in DEATHS):
        last = mark
    all_dead = all(task.steps[-1].after.may_be_dead for task in history.tasks if task.steps)
    has_ended = bool(shown) or (last is not None and last.what in DEATHS and all_dead)
    # Only a finished allocation is collected unasked.
    begun = (s for s in history.all(LogSign.COLLECTING) if has_ended or not messages.is_forced(s))
    collection = next((s for s in begun if not last or last is mark or elapsed(s, last) <= 0), None)
    if collection and mark and mark.time >= collection.time:
        # Collection marks it once more, which says nothing of when it ended.
        shown, last = None, None if last is mark else last
    return _Finish(last, shown, collection, _own_stop(history))


def _shows_end(history: History, snapshot: Snapshot) -> bool:
    if snapshot.client not in ENDED or not snapshot.tasks:
        return False
    if any(task.state != "dead" for task in snapshot.tasks):
        return False
    if snapshot.has_all_tasks:
        return True
    # Tasks may have been cut from the paste, so those that are left must account for the end.
    has_main = any(task.known.facts.role is Role.MAIN for task in history.tasks)
    ran_out = snapshot.client == ClientStatus.COMPLETE and snapshot.desired == "run"
    ended_it = (T.KILLING, T.KILLED, T.NOT_RESTARTING, T.SETUP_FAILURE)
    was_ended = any(_is_life(step) for task in history.tasks for step in task.all(*ended_it))
    return has_main and (ran_out or was_ended)


def _own_stop(history: History) -> float:
    """A group stops itself only if it has several tasks, or in older releases a failed one."""
    delay = next((task.known.facts.group_delay for task in history.tasks), None)
    for sign in history.all(LogSign.GROUP_DELAY):
        delay = duration(sign.text)
    failed = any(task.all(T.NOT_RESTARTING, T.SETUP_FAILURE) for task in history.tasks)
    stops_itself = failed or len(history.tasks) != 1
    return RACE + (delay_or_guess(delay) if stops_itself else delay or 0)


def _during_collection(seen: Observation, end: _Finish) -> bool:
    if end.collection is None or seen.source.clock is ClockKind.NONE:
        return False
    return elapsed(seen, end.collection) <= 0


def _after_own_stop(seen: Observation, end: _Finish, slack: float = 0) -> bool:
    return bool(end.shown and end.last and elapsed(end.last, seen) > end.own_stop + slack)


def _after_report(task: Timeline, step: TaskStep) -> bool:
    """A group that ends by itself is done with its stop before it reports that end."""
    return any(
        snapshot.has_all_tasks
        and snapshot.desired == "run"
        and snapshot.client in ENDED
        and all(t.state == "dead" and t.events for t in snapshot.tasks)
        and all(elapsed(t.events[-1], step.seen) > REPORT_TICK for t in snapshot.tasks)
        for snapshot, _ in task.shown
    )


def _request(
    history: History, task: Timeline, at: int, end: _Finish, findings: AllocFindings
) -> None:
    step = task.steps[at]
    seen, last = step.seen, end.last
    if last and elapsed(seen, last) > 0:
        return
    if step.what == T.RECEIVED and not step.stored:
        # A log shows it at every restore, but nothing is left to restore after a collection.
        guilty = any(elapsed(sign, seen) > 0 for sign in history.all(LogSign.COLLECTED))
        proved = bool(end.shown)
    elif _during_collection(seen, end):
        guilty, proved = True, last is not None
    elif last and end.shown:
        received = step.what == T.RECEIVED and elapsed(last, seen) > 0
        guilty, proved = received or _after_own_stop(seen, end) or _after_report(task, step), True
    else:
        guilty, proved = _looks_finished(task, at), False
    if not guilty or (step.what == T.RECEIVED and findings.has(Invariant.NO_RESURRECTION)):
        return
    after = f"{span(seen.time - last.time)} after" if last and elapsed(last, seen) > 0 else "after"
    whose = "its allocation had finished" if end.shown or end.collection else "it had ended"
    collection = end.collection if _during_collection(seen, end) else None
    sentence = f"got a {step.what} event {after} {whose}" + (
        ", as it was collected." if collection and step.what == T.KILLING else "."
    )
    context = [last, end.shown, collection]
    signature = Signature.GHOST_RESTART if step.what == T.RESTART_SIGNALED else Signature.GHOST
    findings.add(signature, task.name, sentence, step, context, proved)


def _looks_finished(task: Timeline, at: int) -> bool:
    """With one task's events alone: is it unlikely that the rest of its group still runs?"""
    step, earlier = task.steps[at], task.steps[max(at - 20, 0) : at]
    life = [other for other in earlier if _is_life(other)]
    if not life or life[-1].what not in DEATHS or life[-1].letters == (Letter.CRASHED,):
        return False
    if any(s.client == ClientStatus.RUNNING and step.seen in r.events for s, r in task.shown):
        return False
    death = life[-1]
    since = [other for other in earlier if other.time > death.time]
    if any(s.what == T.RECEIVED and s.stored for s in (*since, step)):
        return elapsed(death.seen, step.seen) > 0 or step.seen.source.clock is ClockKind.NONE
    if step.what != T.KILLING:
        return not step.explained and elapsed(death.seen, step.seen) > GRACE
    # A task that is done early gets its first Killing whenever the group stops, which is routine.
    ends_group = death.what in (T.KILLED, T.NOT_RESTARTING) or task.known.facts.role is Role.MAIN
    began = death if ends_group else next((s for s in since if s.what == T.KILLING), None)
    stopped = any(s.desired not in ("", "run") or s.client == "running" for s, _ in task.shown)
    if began is death and death.what == T.TERMINATED and (stopped or task.is_logged):
        return False
    return began is not None and elapsed(began.seen, step.seen) > 2 * UNKNOWN_DELAY
