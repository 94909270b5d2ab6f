"""Stops that never end, that begin late, or that a drain does not wait for."""

from ...model.events import EventType as T
from ...model.specs import Role
from ..histories.history import History, Timeline
from ..histories.timeline import elapsed
from ..readers import messages
from ..readers.log_problems import CUT_OFF
from ..readers.observations import Action, ClockKind, LogSign, Snapshot
from ..readers.times import duration, span
from .findings import AllocFindings
from .kinds import Signature
from .stops import stops
from .tolerances import GRACE, RACE, UNKNOWN_TIMEOUT, delay_or_guess

_NEARBY_LINES = 60


def check(history: History, findings: AllocFindings) -> None:
    for snapshot in history.snapshots:
        if snapshot.desired in ("stop", "evict") and snapshot.client in ("running", "pending"):
            _stuck(history, snapshot, findings)
    for task in history.tasks:
        _given_up(task, findings)
    _told_late(history, findings)
    _cut_off_late(history, findings)
    _drained_early(history, findings)


def _stuck(history: History, snapshot: Snapshot, findings: AllocFindings) -> None:
    """The machine ends every stop by its deadlines, and then waits only for poststop tasks."""
    dead = {record.name for record in snapshot.tasks if record.state == "dead"}
    live = [task for task in history.tasks if task.name not in dead]
    waited_for = [task for task in live if task.known.facts.role is not Role.POSTSTOP]
    if live and not waited_for:
        return
    requests = [step for task in waited_for for step in task.all(T.KILLING)]
    dates = [
        command.time - requests[0].time
        for command in history.commands
        if requests and command.time and command.file == snapshot.source.file
        if abs(command.line - snapshot.line) < _NEARBY_LINES and requests[0].stored
    ]
    age = max([snapshot.modified_ago or 0, *dates[:1]])
    name = waited_for[0].name if len(waited_for) == 1 else ""
    if age > _longest_stop(waited_for):
        sentence = f"was told to stop at least {span(age)} ago, and is still {snapshot.client}."
    elif snapshot.ageless and waited_for and not requests and snapshot.client == "running":
        sentence = "is to stop, but still runs and has not been told."
    else:
        return
    sentence = sentence if name else f"The allocation {sentence}"
    findings.add(Signature.STOP_STUCK, name, sentence, snapshot, requests[:2])


def _longest_stop(tasks: list[Timeline]) -> float:
    if not tasks:
        return 2 * delay_or_guess(None) + GRACE
    total: float = GRACE
    for task in tasks:
        facts = task.known.facts
        announced = {s.what: messages.wait(s.seen) for s in task.all(T.KILLING, T.SHUTDOWN_DELAY)}
        total += announced.get(T.KILLING) or facts.kill_timeout or UNKNOWN_TIMEOUT
        total += announced.get(T.SHUTDOWN_DELAY) or facts.shutdown_delay or 0
    unknown = any(task.known.facts.shutdown_delay is None for task in tasks)
    return total + delay_or_guess(tasks[0].known.facts.group_delay) + unknown * delay_or_guess(None)


def _given_up(task: Timeline, findings: AllocFindings) -> None:
    """The machine goes on with a stop until the process has ended."""
    failures = task.all(LogSign.KILL_FAILED)
    for last in failures[-1:]:
        later = [step for step in task.all(T.TERMINATED) if step.time > failures[0].time - RACE]
        took = elapsed(failures[0].seen, last.seen)
        if not later and (messages.gave_up(last.seen) or took > GRACE):
            outcome = "gave up" if messages.gave_up(last.seen) else f"tried for {span(took)}"
            sentence = f"could not be killed. Nomad {outcome}, and nothing shows that it ended."
            context = [*task.all(T.KILLING)[:1], failures[0]]
            findings.add(Signature.KILL_GIVEN_UP, task.name, sentence, last, context)


def _told_late(history: History, findings: AllocFindings) -> None:
    """A transcript with one `job stop` and the time beside it shows how long word took."""
    changes = [c for c in history.commands if c.action not in (Action.DATE, Action.COLLECT)]
    if [change.action for change in changes] != [Action.STOP] or len(history.tasks) != 1:
        return
    stop, [task] = changes[0], history.tasks
    near = [c for c in history.commands if c.file == stop.file and abs(c.line - stop.line) < 3]
    times = [c.time for c in near if c.time]
    for step in task.all(T.KILLING)[:1] if times else ():
        # Up to 0.8 there was no group delay, and a task's own came before its Killing.
        facts, is_old = task.known.facts, any(s.ageless for s in history.snapshots)
        delay = facts.shutdown_delay or 0 if is_old else delay_or_guess(facts.group_delay)
        is_alive = step.seen.source.clock is ClockKind.ZONED and not step.before.may_be_dead
        if is_alive and step.time - max(times) > delay + GRACE:
            sentence = f"was told to stop {span(step.time - max(times))} after its job was."
            findings.add(Signature.STOP_LATE, task.name, sentence, step)


def _cut_off_late(history: History, findings: AllocFindings) -> None:
    """The machine's stop at a disconnect timeout waits for the group's delay, and for no server."""
    stop = next((p for p in history.problems if p.text.startswith(CUT_OFF)), None)
    if not (stop and (since := stop.since or stop.time)):
        return
    logged = (duration(sign.text) for sign in history.all(LogSign.GROUP_DELAY))
    delay = next(filter(None, logged), None)
    # Only the first to be told is judged, since the others may have to wait for it.
    told = [(s, task) for task in history.tasks for s in task.all(T.KILLING) if s.time >= since]
    for step, task in sorted(told, key=lambda pair: pair[0].time)[:1]:
        if step.seen.source.clock is not stop.source.clock:
            continue
        is_new_agent = history.node.start_between(since, step.time)
        is_late = (
            step.time - since > (delay or delay_or_guess(task.known.facts.group_delay)) + GRACE
        )
        if is_late and step.before.may_have_process and not is_new_agent:
            sentence = (
                f"ran on for {span(step.time - since)} after its client had begun to stop it "
                "for want of servers."
            )
            findings.add(Signature.STOP_LATE, task.name, sentence, step, [stop])


def _drained_early(history: History, findings: AllocFindings) -> None:
    for drained in history.all(LogSign.DRAINED):
        for task in history.tasks:
            for stop in stops(task):
                if stop.killed and elapsed(drained, stop.end.seen) > RACE:
                    late = span(stop.end.time - drained.time)
                    sentence = f"ran for {late} after the drain said that all had stopped."
                    findings.add(Signature.DRAINED_EARLY, task.name, sentence, drained, [stop.end])
