"""`single-instance`"""

from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState

invariant = Definition(
    "A task never has two live copies.",
    hazard="the agent died while a task ran",
)


@invariant.witness(f.AgentDied)
def a_task_ran(state: MonitorState, fact: f.AgentDied) -> bool:
    return state.any_live


@invariant.monitor(f.Started)
def one_copy_at_a_time(state: MonitorState, fact: f.Started) -> Messages:
    if state.task(fact.task).live or fact.beside_leftovers:
        yield f"{fact.task} was started while an earlier copy of it was alive"
