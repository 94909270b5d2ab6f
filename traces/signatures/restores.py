"""What a new agent gets wrong about work that the last one had begun."""

from itertools import pairwise

from ...model.events import EventType as T
from ..conformance.findings import AllocFindings
from ..conformance.kinds import Signature
from ..histories.history import History, Timeline
from ..histories.timeline import TaskStep, at_most, elapsed
from ..readers import messages
from ..readers.event_types import RESTORE_FAILED
from ..readers.observations import LogSign, Observation
from ..readers.times import duration, span

_KILL_SIGNALS = {"INT": 2, "TERM": 15}  # the defaults of the drivers
_OF_A_RUN = (T.STARTED, T.TERMINATED, T.RESTARTING, T.RESTART_SIGNALED, RESTORE_FAILED)


def check(history: History, findings: AllocFindings) -> None:
    for task in history.tasks:
        if task.known.one_shot and (Signature.RAN_AGAIN, task.name) not in findings.by_kind:
            _success_forgotten(task, findings)
    for began in history.all(LogSign.GROUP_DELAY)[:1]:
        delay = duration(began.text) or 0
        if restart := history.node.start_between(began.time, began.time + delay):
            _stop_forgotten(history, began, delay, restart, findings)


def _success_forgotten(task: Timeline, findings: AllocFindings) -> None:
    """Nomad stores a task's exit before it stores that the task is dead."""
    steps = task.all(*_OF_A_RUN)
    for (before, end), (failure, start) in zip(pairwise(steps), pairwise(steps[2:]), strict=False):
        has_succeeded = before.what == T.STARTED and end.seen.text == "Exit Code: 0"
        is_next = failure.what == RESTORE_FAILED and (failure.follows or task.is_logged)
        if has_succeeded and is_next and start.what == T.STARTED:
            sentence = "had done its work, but a new agent took it for lost, and ran it again."
            findings.add(Signature.RAN_AGAIN, task.name, sentence, start, [end, failure])


def _stop_forgotten(
    history: History,
    began: Observation,
    delay: float,
    restart: Observation,
    findings: AllocFindings,
) -> None:
    """A new agent signals every task of a stopped allocation at once, with no Killing event."""
    ends = {task: end for task in history.tasks if (end := _silent_kill(task, restart))}
    for task, end in ends.items():
        if at_most(began, end.seen) < delay * 0.9:
            sentence = (
                f"is in a group with a shutdown_delay of {span(delay)}, but a new agent ended it "
                f"{span(end.time - began.time)} into that delay."
            )
            findings.add(Signature.DELAY_SKIPPED, task.name, sentence, end, [began, restart])
        for other, later in ends.items() if task.known.facts.sidecar else ():
            if other.known.facts.sidecar is False and elapsed(end.seen, later.seen) > 0:
                sentence = f'should outlive task "{other.name}", but a new agent stopped it first.'
                context = restart, later
                findings.add(Signature.STOPPED_OUT_OF_TURN, task.name, sentence, end, context)


def _silent_kill(task: Timeline, restart: Observation) -> TaskStep | None:
    """The task's last word, if that is an end by its kill_signal which nothing had announced."""
    later = [step for step in task.all(*_OF_A_RUN, T.KILLING) if step.time > restart.time]
    if [step.what for step in later] != [T.TERMINATED] or task.all(T.KILLING):
        return None
    (end,) = later
    stated = (task.known.facts.kill_signal or "").upper().removeprefix("SIG")
    signals = [_KILL_SIGNALS[stated]] if stated in _KILL_SIGNALS else _KILL_SIGNALS.values()
    return end if messages.exit_signal(end.seen) in signals or messages.hung_up(end.seen) else None
