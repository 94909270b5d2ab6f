"""Steps that no state explains, because the machine had finished with the task."""

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..histories.history import ENDED, History, Timeline
from ..histories.timeline import TaskStep, at_most, elapsed
from ..readers.event_types import RESTORE_FAILED
from ..readers.observations import LogSign, Snapshot
from ..readers.times import span
from .automaton import Letter
from .findings import AllocFindings, Citable
from .follow import DEATHS, finishing_marks
from .kinds import Signature
from .tolerances import RACE, USUAL_RESTART_DELAY

_STARTS = (T.TASK_SETUP, T.DOWNLOADING, T.STARTED, LogSign.STARTING)
_RUNS = (*_STARTS, T.RESTARTING, T.TERMINATED, LogSign.NOT_RESTARTED)


def check(history: History, findings: AllocFindings) -> None:
    for task in history.tasks:
        death: TaskStep | None = None
        for at, step in enumerate(task.steps):
            if not step.explained and death and step.what in _RUNS:
                _unexplained(history, task, death, at, findings)
            if step.what in (*DEATHS, LogSign.MARKED, T.KILLING) and step.after.may_be_dead:
                if not death or step.what in (T.TERMINATED, T.NOT_RESTARTING):
                    death = step
                findings.tested(Invariant.NO_RESURRECTION)
            elif (step.letters and not step.after.may_be_dead) or _asks_to_run_again(step):
                death = None
        _after_collection(history, task, findings)
        _after_loss(history, task, findings)
    if not findings.has(Invariant.NO_RESURRECTION):
        _status_reverted(history, findings)


def _asks_to_run_again(step: TaskStep) -> bool:
    return step.explained and Letter.RESTART_ALL in step.letters


def _unexplained(
    history: History, task: Timeline, death: TaskStep, at: int, findings: AllocFindings
) -> None:
    step = task.steps[at]
    restarted = (death.letters, step.letters) == ((Letter.SUCCEEDED,), (Letter.RESTARTING_LATER,))
    is_next = step.follows or (at_most(death.seen, step.seen) < RACE and not step.in_doubt)
    if restarted and is_next and not step.sealed:
        _success_restarted(task, death, step, findings)
        return
    # A list of events orders only events, and a log's mark may share their instant.
    is_later = elapsed(death.seen, step.seen) > 0 or (step.follows and death.is_event)
    ends_again = step.what == LogSign.NOT_RESTARTED  # which leaves it as dead as it was
    if (step.after == step.before and not ends_again) or not is_later:
        return
    restart = history.node.start_between(death.time, step.time + RACE)
    proved = step.sealed or (step.follows and death.what == T.KILLED)
    # Otherwise a restart of all tasks, or a restart by the policy, may just be out of sight.
    if step.follows:
        # If it may be a service, a Restarting that was cut from the paste explains a prompt start.
        is_prompt = step.what == T.STARTED and at_most(death.seen, step.seen) <= USUAL_RESTART_DELAY
        one_shot = not is_prompt if task.known.one_shot is None else task.known.one_shot
        ended = death.letters == (Letter.SUCCEEDED,) and one_shot
        likely = step.what in _STARTS and (ended or step.before.is_dead)
    else:
        likely = restart is not None
    may_have_crossed = step.what not in _STARTS and elapsed(death.seen, step.seen) < RACE
    if may_have_crossed or not (proved or likely):
        return
    started = next((s for s in task.steps[at : at + 6] if s.what == T.STARTED), step)
    how = "had failed for good" if step.before.has_failed else "had ended"
    verb = "was set up to run" if started.what in (T.TASK_SETUP, LogSign.STARTING) else "ran"
    later = f" {span(gap)} later" if (gap := _gap(death, started)) else ""
    sentence = f"{how}, and {verb} again{later} in the same allocation."
    context = [death, restart, *(s for s in task.steps[max(at - 2, 0) : at + 1] if s.letters)]
    findings.add(Signature.RAN_AGAIN, task.name, sentence, started, context, proved)


def _gap(earlier: TaskStep, later: TaskStep) -> float:
    return later.time - earlier.time if elapsed(earlier.seen, later.seen) > 0 else 0


def _success_restarted(
    task: Timeline, death: TaskStep, step: TaskStep, findings: AllocFindings
) -> None:
    origin = task.known.origin
    # A job file may be of another version than the allocation; its own status cannot be.
    own = {snapshot.source for snapshot, _ in task.shown}
    sentence = (
        "exited with 0, which finishes a task of its kind, but was restarted as if it had failed."
    )
    proved = step.follows and all(origin[k].source in own for k in ("role", "batch") if k in origin)
    context = [death, origin.get("role")]
    findings.add(Signature.SUCCESS_RESTARTED, task.name, sentence, step, context, proved)


def _after_collection(history: History, task: Timeline, findings: AllocFindings) -> None:
    """The node machine keeps a tombstone, so nothing starts once it has been collected.

    Poststop tasks do start while a live allocation is collected, so it must have ended before.
    """
    began, done = history.all(LogSign.COLLECTING)[:1], history.all(LogSign.COLLECTED)[:1]
    if not (began or done) or (Signature.RAN_AGAIN, task.name) in findings.by_kind:
        return
    starts = task.all(*_STARTS)
    for mark in finishing_marks(history)[:1]:
        late = [step for step in starts if step.time >= mark.time - RACE]
        had_ended = began and elapsed(mark, began[0]) > RACE
        if had_ended and late and elapsed(began[0], late[0].seen) > 0:
            done = began
    if start := next((s for s in starts if done and elapsed(done[0], s.seen) > 0), None):
        sentence = "was started after its allocation had been collected."
        findings.add(Signature.RAN_AGAIN, task.name, sentence, start, [*began, *done])


def _after_loss(history: History, task: Timeline, findings: AllocFindings) -> None:
    """A client that is cut off may restart a task, but not once it has heard from the servers."""
    lost = [pair for pair in task.shown if pair[0].client == ClientStatus.LOST]
    for snapshot, record in lost[:1]:
        since = snapshot.modified or (record.events[-1].time if record.events else None)
        failures = task.all(RESTORE_FAILED, LogSign.RECOVERY_FAILED)
        restores = [step for step in failures if since and step.time > since + 1]
        starts = [s for s in task.all(T.STARTED) if restores and s.time > restores[0].time]
        if starts:
            sentence = "was started afresh after the servers had declared its allocation lost."
            context: list[Citable] = [snapshot, restores[0]]
            findings.add(Signature.LOST_RAN_AGAIN, task.name, sentence, starts[0], context)


def _status_reverted(history: History, findings: AllocFindings) -> None:
    ended = [s for s in history.snapshots if s.client in ENDED]
    live = [s for s in history.snapshots if s.client in ("pending", "running")]
    for earlier in ended[:1] + ended[-1:]:
        if later := next((s for s in live if _is_later(s, earlier)), None):
            sentence = (
                f"The allocation was {earlier.client}, and was later shown as {later.client}."
            )
            proved = later.index is not None and earlier.index is not None
            findings.add(Signature.STATUS_REVERTED, "", sentence, later, [earlier], proved)
            return


def _is_later(one: Snapshot, other: Snapshot) -> bool:
    """The order of a paste says nothing, so only indexes, ages and events are compared."""
    if one.index is not None and other.index is not None:
        return one.index > other.index
    if one.created_ago is not None and other.created_ago is not None:
        # An age is cut to two units, so it can be short by a good part of itself.
        return one.created_ago > other.created_ago + max(RACE, other.created_ago / 20)
    newest = [[t.events[-1] for t in s.tasks if t.events and t.has_newest] for s in (other, one)]
    whole = other.has_all_tasks or len(other.tasks) >= len(one.tasks)
    return (
        whole and all(newest) and any(all(elapsed(a, b) > 0 for a in newest[0]) for b in newest[1])
    )
