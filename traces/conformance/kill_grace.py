"""Stops: was each one called for, did it keep to its deadlines, and did it end?"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.invariants import Invariant
from ...model.specs import Role
from ..histories.history import History, TaskHistory
from ..histories.timeline import Step, at_most, elapsed
from ..readers import messages
from ..readers.event_types import SKIPPING_DELAY
from ..readers.observations import Action, Clock, Command, Sign, Snapshot
from ..readers.times import span
from .allowances import nomad
from .findings import Docket
from .kinds import Signature
from .tolerances import GRACE, RACE, UNKNOWN_TIMEOUT, delay_or_guess

SIGKILL = 9
_REASONS = (T.SIBLING_FAILED, T.LEADER_DEAD, T.MAIN_DEAD, T.NOT_RESTARTING, T.SETUP_FAILURE,
            T.RESTART_SIGNALED, T.RECONNECTED)  # fmt: skip
_NEARBY_LINES = 60


class Stop(NamedTuple):
    """One run's way from the request to the end of its process."""

    request: Step
    between: list[Step]
    end: Step
    killed: bool  # Nomad says that it was the request which ended it


def judge(history: History, commands: list[Command], docket: Docket) -> None:
    skips = any(command.action is Action.STOP_AT_ONCE for command in commands)
    for task in history.tasks:
        for stop in stops(task):
            docket.tested(Invariant.KILL_GRACE, Invariant.STOP_COMPLETES)
            if not skips:
                _delay_kept(task, stop, docket)
            if stop.request.what == T.KILLING:
                _timeout_kept(history, task, stop, docket)
        _failed_for_nothing(task, docket)
    for snapshot in history.snapshots:
        if snapshot.desired in ("stop", "evict") and snapshot.client in ("running", "pending"):
            _stuck(history, snapshot, commands, docket)
    _told_late(history, commands, docket)
    _unasked(history, docket)
    _drained_early(history, docket)


def stops(task: TaskHistory) -> Iterator[Stop]:
    request: Step | None = None
    between: list[Step] = []
    for at, step in enumerate(task.steps):
        if step.what in (T.KILLING, T.RESTART_SIGNALED):
            if not request or request.what == T.RESTART_SIGNALED:
                request, between = step, [request] if request else []
                continue
        elif step.what in (T.STARTED, T.RESTARTING):
            request = None
        elif step.what in (T.TERMINATED, T.KILLED) and request:
            killed = any(s.what == T.KILLED for s in task.steps[at : at + 4])
            if request.before & nomad().with_process and not messages.lost_executor(step.seen):
                yield Stop(request, between, step, killed)
            request = None
        if request:
            between.append(step)


def _announced_delay(stop: Stop) -> float | None:
    waits = [messages.wait(step.seen) for step in stop.between if step.what == T.SHUTDOWN_DELAY]
    return waits[0] if waits else None


def _may_answer_another_request(task: TaskHistory, stop: Stop, delay: float) -> bool:
    """By the times, since lines of one instant can be in any order."""
    request, end = stop.request, stop.end
    for step in task.all(T.RESTART_SIGNALED):
        if elapsed(step.seen, request.seen) > 0:
            if abs(end.time - step.time - delay) < RACE:
                return True
        elif messages.by_check(step.seen) and elapsed(end.seen, step.seen) <= 0:
            return True
    if delay > RACE:
        return False
    # A short delay can have begun on a line that is missing, and have ended just now by chance.
    recent = [step for step in task.events if 0 <= request.time - step.time < delay]
    this_run = takewhile(lambda step: step.what != T.STARTED, reversed(recent))
    return any(not step.follows and (step.stored or step.what == T.KILLING) for step in this_run)


def _delay_kept(task: TaskHistory, stop: Stop, docket: Docket) -> None:
    """The machine signals only once the delay is over, for a stop and for a user's restart."""
    request, end, announced = stop.request, stop.end, _announced_delay(stop)
    delay = announced or task.known.facts.shutdown_delay
    if not delay or end.what != T.TERMINATED or at_most(request.seen, end.seen) >= delay * 0.9:
        return
    excused = any(step.what in (SKIPPING_DELAY, T.RESTART_SIGNALED) for step in stop.between)
    if excused or _may_answer_another_request(task, stop, delay):
        return
    # A task can also end of its own accord during the delay.
    signalled = messages.exit_signal(end.seen) in (2, 15)
    at_once = at_most(request.seen, end.seen) < RACE < delay and not announced
    is_stop = request.what == T.KILLING
    if (signalled or at_once) and (stop.killed or not is_stop):
        docket.find(
            Signature.DELAY_SKIPPED if is_stop else Signature.RESTART_DELAY_SKIPPED,
            task.name,
            f"{{task}} has a shutdown_delay of {span(delay)}, but ended "
            f"{span(end.time - request.time)} after its {'stop' if is_stop else 'restart'} "
            "was asked for.",
            end,
            [request, task.known.origin.get("shutdown_delay")],
        )


def _timeout_kept(history: History, task: TaskHistory, stop: Stop, docket: Docket) -> None:
    request, end, facts = stop.request, stop.end, task.known.facts
    timeout, took = messages.wait(request.seen), span(end.time - request.time)
    least, most = elapsed(request.seen, end.seen), at_most(request.seen, end.seen)
    delay = _announced_delay(stop) or facts.shutdown_delay
    forced = messages.exit_signal(end.seen) == SIGKILL and "OOM" not in end.seen.text
    if timeout and forced and stop.killed and "KILL" not in (facts.kill_signal or "").upper():
        capped = abs(least - (facts.max_kill_timeout or UNKNOWN_TIMEOUT) - (delay or 0)) < RACE
        # A kill from outside looks the same, so only a long wait that is cut short counts.
        if least - (delay or 0) > GRACE and most < timeout * 0.9 and not capped:
            sentence = (
                f"{{task}} was promised {span(timeout)} to stop, but was killed after {took}."
            )
            docket.find(Signature.KILLED_EARLY, task.name, sentence, end, [request])
    interrupted = any(step.what in (T.RECEIVED, T.KILLING) for step in stop.between)
    if interrupted or history.node.start_between(request.time, end.time):
        return
    cap = facts.max_kill_timeout
    longest = timeout or facts.kill_timeout or UNKNOWN_TIMEOUT
    if cap and longest > cap and least > cap + (delay or 0) + RACE:
        sentence = (
            f"{{task}} took {took} to stop, on a client whose max_kill_timeout is {span(cap)}."
        )
        stated = task.known.origin["max_kill_timeout"]
        docket.find(Signature.CAP_IGNORED, task.name, sentence, end, [request, stated])
    elif least > longest + delay_or_guess(delay) + 3 * GRACE:
        sentence = f"{{task}} took {took} to stop, though its kill_timeout is {span(longest)}."
        docket.find(Signature.STOP_LATE, task.name, sentence, end, [request])


def _stuck(history: History, snapshot: Snapshot, commands: list[Command], docket: Docket) -> None:
    """The machine ends every stop by its deadlines, and then waits only for poststop tasks."""
    dead = {record.name for record in snapshot.tasks if record.state == "dead"}
    live = [task for task in history.tasks if task.name not in dead]
    waited_for = [task for task in live if task.known.facts.role is not Role.POSTSTOP]
    if live and not waited_for:
        return
    requests = [step for task in waited_for for step in task.all(T.KILLING)]
    dates = [
        command.time - requests[0].time
        for command in commands
        if requests and command.time and command.file == snapshot.source.file
        if abs(command.line - snapshot.line) < _NEARBY_LINES and requests[0].stored
    ]
    age = max([snapshot.modified_ago or 0, *dates[:1]])
    name = waited_for[0].name if len(waited_for) == 1 else ""
    subject = "{task}" if name else "The allocation"
    if age > _longest_stop(waited_for):
        sentence = (
            f"{subject} was told to stop at least {span(age)} ago, and is still {snapshot.client}."
        )
    elif snapshot.ageless and waited_for and not requests and snapshot.client == "running":
        sentence = f"{subject} is to stop, but still runs and has not been told."
    else:
        return
    docket.find(Signature.STOP_STUCK, name, sentence, snapshot, requests[:2])


def _longest_stop(tasks: list[TaskHistory]) -> float:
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


def _told_late(history: History, commands: list[Command], docket: Docket) -> None:
    """A transcript with one `job stop` and the time beside it shows how long word took."""
    changes = [c for c in commands if c.action not in (Action.DATE, Action.COLLECT)]
    if [change.action for change in changes] != [Action.STOP] or len(history.tasks) != 1:
        return
    stop, [task] = changes[0], history.tasks
    times = [
        c.time for c in commands if c.time and c.file == stop.file and abs(c.line - stop.line) < 3
    ]
    for step in task.all(T.KILLING)[:1] if times else ():
        # Up to 0.8 there was no group delay, and a task's own came before its Killing.
        facts, is_old = task.known.facts, any(s.ageless for s in history.snapshots)
        delay = facts.shutdown_delay or 0 if is_old else delay_or_guess(facts.group_delay)
        is_alive = step.seen.source.clock is Clock.ZONED and not step.before & nomad().dead
        if is_alive and step.time - max(times) > delay + GRACE:
            sentence = (
                f"{{task}} was told to stop {span(step.time - max(times))} after its job was."
            )
            docket.find(Signature.STOP_LATE, task.name, sentence, step)


def _unasked(history: History, docket: Docket) -> None:
    """The machine stops a wanted group only for a failure, its leader, or the end of its work."""
    snapshots = history.snapshots
    if not any(snapshot.desired for snapshot in snapshots):
        return
    docket.tested(Invariant.JUSTIFIED_STOP)
    final = next(
        (s for s in snapshots if s.client == ClientStatus.COMPLETE and s.desired == "run"), None
    )
    if not final or any(s.desired not in ("", "run") for s in snapshots):
        return
    if any(task.all(*_REASONS) for task in history.tasks) or docket.has(Invariant.GC_ONLY_TERMINAL):
        return
    for task in history.tasks:
        for step in task.all(T.KILLING)[:1]:
            alive = step.follows and not step.before & nomad().dead
            if alive and step.seen.text.startswith("Sent inter") and not task.known.facts.sidecar:
                sentence = (
                    "{task} was killed, although the servers still want it and nothing failed."
                )
                docket.find(Signature.KILLED_UNASKED, task.name, sentence, step, [final])


def _failed_for_nothing(task: TaskHistory, docket: Docket) -> None:
    """The machine refuses a signal for a task that is not running, and restarts without fail."""
    for at, step in enumerate(task.steps):
        text = step.seen.text
        if step.what == T.KILLING and "failed to send signal" in text and "not running" in text:
            sentence = "{task} was killed because a signal for it came while it was not running."
            context = task.steps[max(at - 2, 0) : at]
            docket.find(Signature.KILLED_BY_TEMPLATE, task.name, sentence, step, context)
        elif step.what == T.HOOK_FAILED and "logmon" in text:
            _logmon_failed(task, at, docket)


def _logmon_failed(task: TaskHistory, at: int, docket: Docket) -> None:
    step = task.steps[at]
    decisions = (T.RESTARTING, T.NOT_RESTARTING, Sign.NOT_RESTARTED)
    decision = next((s for s in task.steps[at + 1 : at + 4] if s.what in decisions), None)
    asked = [s for s in task.steps[max(at - 5, 0) : at] if s.what == T.RESTART_SIGNALED]
    if decision and "Reattachment process not found" in step.seen.text:
        sentence = "{task} could not start, because Nomad kept to a log collector that was gone."
        docket.find(Signature.START_BLOCKED, task.name, sentence, step, [decision])
    elif decision and asked and "unrecoverable" in decision.seen.text:
        sentence = (
            "{task} was asked to restart, and was failed for an error in Nomad's log collector."
        )
        docket.find(Signature.KILLED_BY_LOGMON, task.name, sentence, decision, [asked[-1], step])


def _drained_early(history: History, docket: Docket) -> None:
    for drained in history.all(Sign.DRAINED):
        for task in history.tasks:
            for stop in stops(task):
                if stop.killed and elapsed(drained, stop.end.seen) > RACE:
                    late = span(stop.end.time - drained.time)
                    sentence = f"{{task}} ran for {late} after the drain said that all had stopped."
                    docket.find(Signature.DRAINED_EARLY, task.name, sentence, drained, [stop.end])
