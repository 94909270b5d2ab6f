"""Steps that no state explains, because the machine had finished with the task."""

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..histories.history import ENDED, History, TaskHistory
from ..histories.timeline import Step, at_most, elapsed
from ..readers.event_types import RESTORE_FAILED
from ..readers.observations import Sign, Snapshot
from ..readers.times import span
from .allowances import nomad
from .automaton import Letter
from .findings import Docket
from .follow import DEATHS, finishing_marks
from .kinds import Signature
from .tolerances import RACE

_STARTS = (T.TASK_SETUP, T.DOWNLOADING, T.STARTED, Sign.STARTING)
_RUNS = (*_STARTS, T.RESTARTING, T.TERMINATED, Sign.NOT_RESTARTED)


def judge(history: History, docket: Docket) -> None:
    for task in history.tasks:
        death: Step | None = None
        for at, step in enumerate(task.steps):
            if not step.explained and death and step.what in _RUNS:
                _unexplained(history, task, death, at, docket)
            if step.what in (*DEATHS, Sign.MARKED, T.KILLING) and step.after & nomad().dead:
                death = (
                    step if not death or step.what in (T.TERMINATED, T.NOT_RESTARTING) else death
                )
                docket.tested(Invariant.NO_RESURRECTION)
            elif step.letters and not step.after & nomad().dead:
                death = None
        _after_collection(history, task, docket)
        _after_loss(history, task, docket)
    if not docket.has(Invariant.NO_RESURRECTION):
        _status_reverted(history, docket)


def _unexplained(history: History, task: TaskHistory, death: Step, at: int, docket: Docket) -> None:
    step, machine = task.steps[at], nomad()
    restarted = (death.letters, step.letters) == ((Letter.SUCCEEDED,), (Letter.RESTARTING_LATER,))
    is_next = step.follows or (at_most(death.seen, step.seen) < RACE and not step.in_doubt)
    if restarted and is_next and not step.sealed:
        _success_restarted(task, death, step, docket)
        return
    # A list of events orders only events, and a log's mark may share their instant.
    is_later = elapsed(death.seen, step.seen) > 0 or (step.follows and death.is_event)
    if step.after == step.before or not is_later:
        return
    restart = history.node.start_between(death.time, step.time + RACE)
    proved = step.sealed or (step.follows and death.what == T.KILLED)
    # Otherwise a restart of all tasks, or a restart by the policy, may just be out of sight.
    if step.follows:
        ended = death.letters == (Letter.SUCCEEDED,) and task.known.one_shot is not False
        likely = step.what in _STARTS and (ended or not step.before & ~machine.dead)
    else:
        likely = restart is not None
    if not (proved or likely) or (
        step.what not in _STARTS and elapsed(death.seen, step.seen) < RACE
    ):
        return
    started = next((s for s in task.steps[at : at + 6] if s.what == T.STARTED), step)
    how = "had failed for good" if not step.before & ~machine.failed else "had ended"
    verb = "was set up to run" if started.what in (T.TASK_SETUP, Sign.STARTING) else "ran"
    later = f" {span(gap)} later" if (gap := _gap(death, started)) else ""
    docket.find(
        Signature.RAN_AGAIN,
        task.name,
        f"{{task}} {how}, and {verb} again{later} in the same allocation.",
        started,
        [death, restart, *(s for s in task.steps[max(at - 2, 0) : at + 1] if s.letters)],
        proved,
    )


def _gap(earlier: Step, later: Step) -> float:
    return later.time - earlier.time if elapsed(earlier.seen, later.seen) > 0 else 0


def _success_restarted(task: TaskHistory, death: Step, step: Step, docket: Docket) -> None:
    origin = task.known.origin
    # A job file may be of another version than the allocation; its own status cannot be.
    own = {snapshot.source for snapshot, _ in task.shown}
    docket.find(
        Signature.SUCCESS_RESTARTED,
        task.name,
        "{task} exited with 0, which finishes a task of its kind, but was restarted as if it "
        "had failed.",
        step,
        [death, origin.get("role")],
        proved=step.follows
        and all(origin[k].source in own for k in ("role", "batch") if k in origin),
    )


def _after_collection(history: History, task: TaskHistory, docket: Docket) -> None:
    """The node machine keeps a tombstone, so nothing starts once it has been collected.

    Poststop tasks do start while a live allocation is collected, so it must have ended before.
    """
    began, done = history.all(Sign.COLLECTING)[:1], history.all(Sign.COLLECTED)[:1]
    if not (began or done) or (Signature.RAN_AGAIN, task.name) in docket.findings:
        return
    starts = task.all(*_STARTS)
    for mark in finishing_marks(history)[:1]:
        late = [step for step in starts if step.time >= mark.time - RACE]
        if (
            began
            and late
            and elapsed(mark, began[0]) > RACE
            and elapsed(began[0], late[0].seen) > 0
        ):
            done = began
    if start := next((s for s in starts if done and elapsed(done[0], s.seen) > 0), None):
        sentence = "{task} was started after its allocation had been collected."
        docket.find(Signature.RAN_AGAIN, task.name, sentence, start, [*began, *done])


def _after_loss(history: History, task: TaskHistory, docket: Docket) -> None:
    """A client that is cut off may restart a task, but not once it has heard from the servers."""
    lost = [pair for pair in task.shown if pair[0].client == ClientStatus.LOST]
    for snapshot, record in lost[:1]:
        since = snapshot.modified or (record.events[-1].time if record.events else None)
        restores = [
            s
            for s in task.all(RESTORE_FAILED, Sign.RECOVERY_FAILED)
            if since and s.time > since + 1
        ]
        starts = [s for s in task.all(T.STARTED) if restores and s.time > restores[0].time]
        if starts:
            docket.find(
                Signature.LOST_RAN_AGAIN,
                task.name,
                "{task} was started afresh after the servers had declared its allocation lost.",
                starts[0],
                [snapshot, restores[0]],
            )


def _status_reverted(history: History, docket: Docket) -> None:
    ended = [s for s in history.snapshots if s.client in ENDED]
    live = [s for s in history.snapshots if s.client in ("pending", "running")]
    for earlier in ended[:1] + ended[-1:]:
        if later := next((s for s in live if _is_later(s, earlier)), None):
            docket.find(
                Signature.STATUS_REVERTED,
                "",
                f"The allocation was {earlier.client}, and was later shown as {later.client}.",
                later,
                [earlier],
                proved=later.index is not None and earlier.index is not None,
            )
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
