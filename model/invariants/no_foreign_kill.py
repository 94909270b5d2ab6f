"""`no-foreign-kill`"""

from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState

invariant = Definition(
    "A signal reaches only a process that was started for the task it is meant for.",
    hazard="a stranger had a saved PID",
)


@invariant.witness(f.StrangerMet)
def any_stranger(state: MonitorState, fact: f.StrangerMet) -> bool:
    return True


@invariant.monitor(f.Signalled)
def signals_reach_only_their_task(state: MonitorState, fact: f.Signalled) -> Messages:
    if fact.foreign:
        yield f"{fact.name}, meant for {fact.task}, reached a process that was not started for it"
