"""`no-ghost-events`"""

from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState

invariant = Definition(
    "A finished allocation gets no further event, signal or delay.",
    hazard="a finished allocation was collected",
)


@invariant.witness(f.Removed)
def any_collection(state: MonitorState, fact: f.Removed) -> bool:
    return True


@invariant.monitor(f.Recorded, f.Signalled, f.Reported)
def the_finished_are_left_alone(state: MonitorState, fact: f.Fact) -> Messages:
    match fact:
        case f.Recorded() if state.finished:
            yield f"{fact.task} got the event {fact.type} after its allocation had finished"
        case f.Signalled() if state.finished:
            yield f"{fact.name} was sent for {fact.task} after its allocation had finished"
        case f.Reported() if state.finished and not fact.status.is_terminal:
            yield f"a finished allocation was reported as {fact.status}"
        case f.Reported() if fact.status.is_terminal and fact.has_timers:
            yield "a finished allocation still has a timer running"
