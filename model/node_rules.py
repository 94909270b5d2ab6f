"""The guards and actions of the node table, and its limits."""

from .effects import Accept, Bury, Remove, Report, Retire, Tell
from .events import ClientStatus, Copy, Event, EventType, Notice, On
from .states import Allocation, Entry, Stage, Task
from .status import client_status
from .table import Turn

NodeTurn = Turn[Entry, Event]

MAX_TOMBSTONES = 100_000
MAX_TASK_EVENTS = 100
"""A task keeps this many of its newest events: the stated cap of `history-append-only`."""


def _copy(t: NodeTurn) -> Copy:
    if t.event.copy is None:
        raise ValueError(f"{t.event.kind} carries no copy")
    return t.event.copy


def wanted(t: NodeTurn) -> bool:
    return _copy(t).wanted


def shown_finished(t: NodeTurn) -> bool:
    return _copy(t).shown.is_terminal


def shown_as_it_ended(t: NodeTurn) -> bool:
    return _copy(t).shown is client_status(t.state)


def copy_is_newer(t: NodeTurn) -> bool:
    return _copy(t).modify_index > t.state.modify_index


def list_is_newer(t: NodeTurn) -> bool:
    return t.event.list_index > t.state.modify_index


def all_tasks_dead(t: NodeTurn) -> bool:
    return t.state.allocation is not None and t.state.allocation.phase is Stage.FINISHED


def admit(t: NodeTurn) -> None:
    spec = _copy(t).spec
    t.state = t.state._replace(allocation=Allocation(spec, tuple(map(Task, spec.tasks))))
    t.emit(Tell(event=Event(On.RECEIVE)))


def accept_copy(t: NodeTurn) -> None:
    t.emit(Accept())


def keep_highest_index(t: NodeTurn) -> None:
    t.state = t.state._replace(modify_index=max(t.state.modify_index, _copy(t).modify_index))


def pass_on(t: NodeTurn) -> None:
    t.emit(Tell(event=t.event))


def pass_on_if_newer(t: NodeTurn) -> None:
    """A stop may bring its own timings, as with `-no-shutdown-delay`."""
    if copy_is_newer(t):
        pass_on(t)


def notify_if_reconnected(t: NodeTurn) -> None:
    if _copy(t).shown is ClientStatus.UNKNOWN:
        notice = Notice(EventType.RECONNECTED, "Client reconnected")
        t.emit(Tell(event=Event(On.NOTICE, notice=notice)))


def stop(t: NodeTurn) -> None:
    t.emit(Tell(event=Event(On.STOP)))


def report(t: NodeTurn) -> None:
    t.emit(Report())


def retire(t: NodeTurn) -> None:
    t.emit(Retire())


def remove(t: NodeTurn) -> None:
    t.emit(Remove())


def bury(t: NodeTurn) -> None:
    t.state = t.state._replace(allocation=None, final=client_status(t.state))
    t.emit(Bury())


def bury_unstarted(t: NodeTurn) -> None:
    shown = _copy(t).shown
    t.state = t.state._replace(final=shown if shown.is_terminal else ClientStatus.COMPLETE)
    t.emit(Bury())
