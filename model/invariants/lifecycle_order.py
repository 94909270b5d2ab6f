"""`lifecycle-order`"""

from ..events import EventType
from ..specs import Role
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState

invariant = Definition(
    "Prestart, main, poststart, sidecar, leader and poststop tasks start and stop in their order.",
    hazard="a lifecycle task started",
)


@invariant.witness(f.Started)
def has_a_role(state: MonitorState, fact: f.Started) -> bool:
    return state.task(fact.task).spec.role is not Role.MAIN


began = invariant.allocation_memory(False)


@began.after(f.Registered)
def _began(state: MonitorState, so_far: bool, fact: f.Registered) -> bool:
    return so_far or fact.task is None


@invariant.monitor(f.Started)
def tasks_start_in_order(state: MonitorState, fact: f.Started) -> Messages:
    role = state.task(fact.task).spec.role
    if fact.beside_previous:
        yield f"{fact.task} started while the allocation that it replaces was running"
    if fact.without_network:
        yield f"{fact.task} started without the network of its allocation"
    if state.lacks_data:
        yield f"{fact.task} started before the data of its allocation had been moved"
    if state.closing and role is not Role.POSTSTOP and not state.finished:
        yield f"{fact.task} started in a group that was ending"
    for other in state.before_poststop:
        if role is Role.POSTSTOP and (other.live or other.shown is not TaskState.DEAD):
            yield f"{fact.task} (poststop) started before {other.name} was dead"
        elif role is Role.POSTSTART and other.spec.role is Role.MAIN:
            if not (other.ran or other.over):
                yield f"{fact.task} (poststart) started before {other.name}"
        elif role is Role.MAIN and other.spec.role is Role.PRESTART:
            is_ready = other.over or (other.spec.sidecar and other.ran)
            if not is_ready:
                yield f"{fact.task} started before {other.name} (prestart) was ready"


@invariant.monitor(f.Recorded)
def a_failed_group_prepares_nothing(state: MonitorState, fact: f.Recorded) -> Messages:
    is_setup = fact.type is EventType.TASK_SETUP
    if is_setup and state.any_failed and not state.task(fact.task).is_poststop:
        yield f"{fact.task} was set up in a group that had failed"


@invariant.monitor(f.Signalled)
def tasks_stop_in_order(state: MonitorState, fact: f.Signalled) -> Messages:
    task = state.task(fact.task)
    if not state.is_stop_signal(fact) or task.down_for or task.spec.leader:
        return
    for other in state.before_poststop:
        if other.live and (other.spec.leader or (task.spec.sidecar and not other.spec.sidecar)):
            yield f"{fact.task} was signalled while {other.name}, which stops first, was running"


@invariant.monitor(f.Migrated, f.Reported)
def data_is_handed_on(state: MonitorState, fact: f.Fact) -> Messages:
    match fact:
        case f.Migrated() if fact.beside_previous or state.any_live:
            yield "sticky data was moved while a task could write to it"
        case f.Reported() if fact.status.is_terminal and state.lacks_data:
            yield "the allocation finished without the sticky data that its replacement will need"


@invariant.monitor(f.NetworkRemoved)
def the_network_goes_last(state: MonitorState, fact: f.NetworkRemoved) -> Messages:
    if state.any_live:
        yield "the allocation's network was removed while a task of it was running"


@invariant.monitor(f.Reported)
def poststop_tasks_run(state: MonitorState, fact: f.Reported) -> Messages:
    for task in state.newly_dead(fact):
        if task.is_poststop and not task.over and began.of(state):
            yield f"{task.name} (poststop) was ended before it had done its work"
