"""Nomad's own SIGKILL at the end of a kill_timeout, shown as something else."""

from ...model.events import EventType as T
from ..conformance.findings import AllocFindings
from ..conformance.kinds import Signature
from ..conformance.stops import Stop, stops
from ..conformance.tolerances import RACE
from ..histories.history import History, Timeline
from ..histories.timeline import at_most, elapsed
from ..readers import messages
from ..readers.observations import ProblemKind
from ..readers.times import span

_TO_REPORT_EXIT = 1


def check(history: History, findings: AllocFindings) -> None:
    if any(problem.kind is ProblemKind.KERNEL_OOM for problem in history.problems):
        return
    for task in history.tasks:
        if any("OOM" in step.seen.text for step in task.all(T.TERMINATED)):
            for stop in stops(task):
                _shown_as_oom(task, stop, findings)


def _shown_as_oom(task: Timeline, stop: Stop, findings: AllocFindings) -> None:
    """A task can run out of memory while it stops, but hardly in the very second of its timeout."""
    request, end = stop.request.seen, stop.end.seen
    timeout = messages.wait(request) if request.what == T.KILLING else None
    is_oom = "OOM" in messages.exit_message(end) and messages.by_sigkill(end)
    if not is_oom or not timeout or timeout < RACE:
        return
    delays = [messages.wait(step.seen) for step in stop.between if step.what == T.SHUTDOWN_DELAY]
    deadline = timeout + (next(iter(delays), None) or task.known.facts.shutdown_delay or 0)
    took = end.time - request.time
    is_timed = at_most(request, end) < float("inf")
    if is_timed and took >= deadline - 0.01 and elapsed(request, end) < deadline + _TO_REPORT_EXIT:
        sentence = (
            f"is shown as killed for lack of memory, but it ended just as its kill_timeout of "
            f"{span(timeout)} ran out, when Nomad itself sends SIGKILL."
        )
        findings.add(Signature.FALSE_OOM, task.name, sentence, end, [request])
