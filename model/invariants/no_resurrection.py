"""`no-resurrection`"""

from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState

invariant = Definition(
    "A finished allocation never runs again; a finished task does so only when a restart "
    "of all tasks is asked for.",
    hazard="a finished allocation was offered to run",
)


@invariant.witness(f.Offered)
def offered_again(state: MonitorState, fact: f.Offered) -> bool:
    return state.finished and fact.wanted


@invariant.monitor(f.Started)
def the_finished_stay_finished(state: MonitorState, fact: f.Started) -> Messages:
    if state.finished:
        yield f"{fact.task} ran in an allocation that had finished"
    elif state.task(fact.task).over:
        yield f"{fact.task} had finished, and ran again"
