"""`no-leak`"""

from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState

invariant = Definition(
    "Once a task is reported dead, none of its processes, cgroups, containers or registrations "
    "remains; nor does the network of a finished allocation.",
    hazard="a task exited and left children",
)


@invariant.witness(f.Exited)
def children_were_left(state: MonitorState, fact: f.Exited) -> bool:
    return fact.left_children


@invariant.monitor(f.Reported)
def nothing_outlives_a_dead_task(state: MonitorState, fact: f.Reported) -> Messages:
    is_over = fact.status.is_terminal
    for task, shown in zip(state.tasks, fact.states, strict=True):
        if not (is_over or shown is TaskState.DEAD):
            continue
        if task.live:
            yield f"{task.name} is reported dead, but its process is running"
        elif task.name in fact.remains:
            yield f"{task.name} is reported dead, but a descendant, cgroup or container is left"
        elif task.registered:
            yield f"{task.name} is reported dead, but its services are registered"
    if is_over and fact.network_remains:
        yield "the allocation is reported finished, but its network is left"
    if is_over and state.registered:
        yield "the allocation is reported finished, but its services are registered"


@invariant.monitor(f.Registered)
def the_dead_are_not_registered(state: MonitorState, fact: f.Registered) -> Messages:
    if state.finished:
        yield "services of a finished allocation were registered"
