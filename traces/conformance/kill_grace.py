"""Did each stop keep to its shutdown_delay and its kill_timeout?"""

from itertools import takewhile

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..histories.history import History, Timeline
from ..histories.timeline import at_most, elapsed
from ..readers import messages
from ..readers.event_types import SKIPPING_DELAY
from ..readers.observations import Action
from ..readers.times import span
from .findings import AllocFindings
from .kinds import Signature
from .stops import Stop, stops
from .tolerances import GRACE, RACE, UNKNOWN_TIMEOUT, delay_or_guess


def check(history: History, findings: AllocFindings) -> None:
    skips = any(command.action is Action.STOP_AT_ONCE for command in history.commands)
    for task in history.tasks:
        for stop in stops(task):
            findings.tested(Invariant.KILL_GRACE, Invariant.STOP_COMPLETES)
            if not skips:
                _delay_kept(task, stop, findings)
            if stop.request.what == T.KILLING:
                _timeout_kept(history, task, stop, findings)


def _announced_delay(stop: Stop) -> float | None:
    waits = [messages.wait(step.seen) for step in stop.between if step.what == T.SHUTDOWN_DELAY]
    return waits[0] if waits else None


def _may_answer_another_request(task: Timeline, stop: Stop, delay: float) -> bool:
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


def _delay_kept(task: Timeline, stop: Stop, findings: AllocFindings) -> None:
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
        sentence = (
            f"has a shutdown_delay of {span(delay)}, but ended "
            f"{span(end.time - request.time)} after its {'stop' if is_stop else 'restart'} "
            "was asked for."
        )
        context = [request, task.known.origin.get("shutdown_delay")]
        signature = Signature.DELAY_SKIPPED if is_stop else Signature.RESTART_DELAY_SKIPPED
        findings.add(signature, task.name, sentence, end, context)


def _timeout_kept(history: History, task: Timeline, stop: Stop, findings: AllocFindings) -> None:
    request, end, facts = stop.request, stop.end, task.known.facts
    timeout, took = messages.wait(request.seen), span(end.time - request.time)
    least, most = elapsed(request.seen, end.seen), at_most(request.seen, end.seen)
    delay = _announced_delay(stop) or facts.shutdown_delay
    forced = messages.by_sigkill(end.seen) and "OOM" not in end.seen.text
    if timeout and forced and stop.killed and "KILL" not in (facts.kill_signal or "").upper():
        capped = abs(least - (facts.max_kill_timeout or UNKNOWN_TIMEOUT) - (delay or 0)) < RACE
        # A kill from outside looks the same, so only a long wait that is cut short counts.
        if least - (delay or 0) > GRACE and most < timeout * 0.9 and not capped:
            sentence = f"was promised {span(timeout)} to stop, but was killed after {took}."
            findings.add(Signature.KILLED_EARLY, task.name, sentence, end, [request])
    interrupted = any(step.what in (T.RECEIVED, T.KILLING) for step in stop.between)
    if interrupted or history.node.start_between(request.time, end.time):
        return
    cap = facts.max_kill_timeout
    longest = timeout or facts.kill_timeout or UNKNOWN_TIMEOUT
    if cap and longest > cap and least > cap + (delay or 0) + RACE:
        sentence = f"took {took} to stop, on a client whose max_kill_timeout is {span(cap)}."
        stated = task.known.origin["max_kill_timeout"]
        findings.add(Signature.CAP_IGNORED, task.name, sentence, end, [request, stated])
    elif least > longest + delay_or_guess(delay) + 3 * GRACE:
        sentence = f"took {took} to stop, though its kill_timeout is {span(longest)}."
        findings.add(Signature.STOP_LATE, task.name, sentence, end, [request])
