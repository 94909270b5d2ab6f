"""What a simulated step would have left in the evidence, held against what is there."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model.events import EventType as T
from ...model.events import Exit, RestartCause
from ...model.invariants import facts as f
from ...traces.reports.incidents import Asker, Ending, Incident, Mark, NodeMark
from ..steps import Do, Step
from ..worlds.simulated.kernel import SIGKILL

# Nomad and the machine record these alike. Of the others, the machine may have more.
_NEVER_MISSING = (T.STARTED, T.TERMINATED, T.NOT_RESTARTING, T.RESTART_SIGNALED, T.KILLED)
_ALWAYS_LOGGED = (NodeMark.AGENT_START, NodeMark.COLLECTION)
_ASKERS = {
    RestartCause.CHECK: Asker.CHECK,
    RestartCause.TEMPLATE: Asker.TEMPLATE,
    RestartCause.ALL_TASKS: Asker.ALL_TASKS,
}


class Matched(NamedTuple):
    """How far a run has come through an incident's marks."""

    position: int = 0
    has_exited: bool = False  # truly, and the task's history has yet to say so
    stranger_listens: bool = False
    beyond: int = 0  # events after the evidence has ended
    is_signalled: bool = False


def matched_after(
    incident: Incident, task: str, so_far: Matched, step: Step, facts: list[f.Fact]
) -> Matched | None:
    """None if the evidence rules the step out."""
    position, has_exited, stranger_listens, beyond, is_signalled = so_far
    left = list(_of_step(step, facts, stranger_listens))
    for fact in facts:
        if isinstance(fact, f.Exited) and fact.task == task:
            has_exited = True
        elif isinstance(fact, f.Signalled) and fact.task == task:
            is_signalled |= not fact.foreign
        elif isinstance(fact, f.Recorded) and fact.task == task:
            left.append(_of_event(fact, has_exited, is_signalled, step))
            has_exited &= fact.type is not T.TERMINATED
            is_signalled &= fact.type is not T.TERMINATED
    for mark in left:
        is_shown = incident.has_every_event and mark.kind in _NEVER_MISSING
        is_shown |= incident.is_logged and mark.kind in _ALWAYS_LOGGED
        # With an end that nobody saw, any leak and any stuck task could be explained.
        must_show = mark.detail in (Ending.LOST, Ending.LOST_AT_START) or (
            mark.kind == T.TERMINATED and incident.finding.invariant.is_liveness
        )
        if position == len(incident.marks) and not must_show:
            beyond += is_shown
        elif any(_agree(mark, seen) for seen in incident.marks[position : position + 1]):
            position += 1
        elif is_shown or must_show:
            return None
    stranger_listens = step.do is Do.REUSE_ADDRESS or (
        stranger_listens and step.do not in (Do.START_AGENT, Do.REBOOT)
    )
    return Matched(position, has_exited, stranger_listens, beyond, is_signalled)


def _agree(left: Mark, seen: Mark) -> bool:
    is_lost = (left.detail, seen.detail) == (Ending.LOST_AT_START, Ending.LOST)
    return left.kind == seen.kind and (
        left.detail == seen.detail or is_lost or seen.kind == T.KILLING
    )


def _of_step(step: Step, facts: Iterable[f.Fact], stranger_listens: bool) -> Iterator[Mark]:
    if step.do is Do.START_AGENT:
        yield Mark(NodeMark.AGENT_START)
        yield from [Mark(NodeMark.STRANGER_ANSWERS)] * stranger_listens
    elif step.do is Do.STALE_READ:
        yield Mark(NodeMark.OLD_VIEW)
    if any(isinstance(fact, f.Removed) for fact in facts):
        yield Mark(NodeMark.COLLECTION)


def _of_event(event: f.Recorded, has_exited: bool, is_signalled: bool, step: Step) -> Mark:
    if event.exit and has_exited and event.exit.code is not None:
        return Mark(event.type, _ending(event.exit, is_signalled))
    if event.exit:
        return Mark(event.type, Ending.LOST_AT_START if step.do is Do.START_AGENT else Ending.LOST)
    if event.type is T.RESTART_SIGNALED and event.cause:
        return Mark(event.type, _ASKERS.get(event.cause, Asker.OPERATOR))
    return Mark(event.type)


def _ending(status: Exit, is_signalled: bool) -> Ending:
    """An engine shows a signal only in the exit code."""
    if status.oom:
        return Ending.OOM
    if signal := status.signal or is_signalled * max((status.code or 0) - 128, 0):
        return Ending.FORCED if signal == SIGKILL else Ending.OBEYED
    return Ending.ERROR if status.code else Ending.SUCCESS
