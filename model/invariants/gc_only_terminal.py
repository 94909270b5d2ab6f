"""`gc-only-terminal`"""

from ..events import On
from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState, may_have_granted

invariant = Definition(
    "Only a finished allocation is collected, and not while its replacement waits for its data.",
    hazard="collection was asked for too soon",
)


@invariant.witness(f.Asked)
def is_too_soon(state: MonitorState, fact: f.Asked) -> bool:
    return fact.request is On.COLLECT and state.any_live


may_collect = invariant.allocation_memory(False)
"""The agent died before it could answer a request to collect, or report the allocation's end."""


@may_collect.after(f.TurnEnded, f.AgentDied, f.RemovalFailed)
def _may_collect(state: MonitorState, may: bool, fact: f.Fact) -> bool:
    if may_have_granted(fact) and state.asked and state.asked.request is On.COLLECT:
        return not (state.collectable or state.finished)
    return may and not isinstance(fact, f.RemovalFailed)


@invariant.monitor(f.Removed, f.TurnEnded)
def only_the_finished_are_collected(state: MonitorState, fact: f.Fact) -> Messages:
    match fact:
        case f.Removed() if state.any_live:
            yield "an allocation was collected while a task of it was running"
        case f.Removed() if not (state.is_to_be_collected or may_collect.of(state)):
            yield "an allocation was collected, and nobody had asked for that"
        case f.TurnEnded() if state.removed and not state.finished:
            yield "an allocation was collected before it had finished"


@invariant.monitor(f.PreviousRemoved)
def awaited_data_is_kept(state: MonitorState, fact: f.PreviousRemoved) -> Messages:
    if state.lacks_data:
        yield "the allocation that it replaces was collected before its data had been moved"
