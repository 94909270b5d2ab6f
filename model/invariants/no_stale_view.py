"""`no-stale-view`"""

from typing import NamedTuple

from ..events import EventType
from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState, ends_turn

invariant = Definition(
    "No allocation is started or changed by a copy older than the stored one, or dropped "
    "for being absent from a list that is not newer. A stop is obeyed at any index.",
    hazard="an old copy or list arrived",
)


@invariant.witness(f.Offered, f.Omitted)
def is_old(state: MonitorState, fact: f.Offered | f.Omitted) -> bool:
    if isinstance(fact, f.Offered):
        return fact.modify_index < state.accepted
    return fact.list_index <= state.accepted


class ViewsOfTurn(NamedTuple):
    old_list: bool = False  # it lacked the allocation
    newer_copy: int = 0  # its index


views = invariant.allocation_memory(ViewsOfTurn())


@views.after(f.Offered, f.Omitted, f.TurnEnded, f.AgentDied)
def _views(state: MonitorState, seen: ViewsOfTurn, fact: f.Fact) -> ViewsOfTurn:
    match fact:
        case f.Offered() if state.is_update(fact):
            return seen._replace(newer_copy=max(seen.newer_copy, fact.modify_index))
        case f.Omitted() if state.received and is_old(state, fact):
            return seen._replace(old_list=True)
    return ViewsOfTurn() if ends_turn(fact) else seen


@invariant.monitor(f.Accepted, f.Removed, f.Recorded, f.Started)
def old_views_change_nothing(state: MonitorState, fact: f.Fact) -> Messages:
    old_list = views.of(state).old_list
    match fact:
        case f.Accepted() if fact.modify_index < state.accepted:
            yield f"a copy at index {fact.modify_index} replaced the one at {state.accepted}"
        case f.Removed() if old_list and not state.is_to_be_collected:
            yield "the allocation was collected for being absent from an old list"
        case f.Recorded(type=EventType.KILLING) if old_list and not state.must_end:
            yield "the allocation was stopped for being absent from an old list"
        case f.Started() if state.told_to_stop and state.closing and not state.finished:
            if not state.task(fact.task).is_poststop:
                yield f"{fact.task} was started after the order to stop"


@invariant.monitor(f.TurnEnded)
def newer_copies_are_taken(state: MonitorState, fact: f.TurnEnded) -> Messages:
    newer = views.of(state).newer_copy
    if newer > state.accepted and not (state.finished or state.must_end):
        yield f"the copy at index {state.accepted} was kept over the one at {newer}"
