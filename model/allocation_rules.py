"""The guards and actions of the allocation table."""

from collections.abc import Callable

from .durations import go_duration
from .effects import (
    Arm,
    AwaitPrevious,
    Countdown,
    Deregister,
    Disarm,
    MoveData,
    Register,
    SetUp,
    TearDown,
    Tell,
)
from .events import Event, EventType, Notice, On
from .specs import Role, TaskSpec
from .states import Allocation, Phase, Task, Wish
from .table import Turn
from .task_guards import is_serving

AllocationTurn = Turn[Allocation, Event]


def _before_poststop(task: Task) -> bool:
    return task.spec.role is not Role.POSTSTOP


def _leader(task: Task) -> bool:
    return task.spec.leader and _before_poststop(task)


def _sidecar(task: Task) -> bool:
    return task.spec.sidecar and _before_poststop(task)


def _worker(task: Task) -> bool:
    return not task.spec.sidecar and _before_poststop(task)


def _alive(task: Task) -> bool:
    return task.phase is not Phase.DEAD


def _running(task: Task) -> bool:
    return task.phase is Phase.RUNNING


def _all_dead(t: AllocationTurn, among: Callable[[Task], bool]) -> bool:
    return not any(among(task) and _alive(task) for task in t.state.tasks)


def prestart_ready(t: AllocationTurn) -> bool:
    """Every prestart sidecar is running, and every other prestart task has finished."""
    return all(
        _running(task) if task.spec.sidecar else not _alive(task)
        for task in t.state.tasks
        if task.spec.role is Role.PRESTART
    )


def mains_started(t: AllocationTurn) -> bool:
    return all(
        _running(task) or not _alive(task) for task in t.state.tasks if task.spec.role is Role.MAIN
    )


def a_task_failed(t: AllocationTurn) -> bool:
    return any(task.failed for task in t.state.tasks)


def leader_died(t: AllocationTurn) -> bool:
    return any(_leader(task) and not _alive(task) for task in t.state.tasks)


def workers_dead(t: AllocationTurn) -> bool:
    """Only sidecars and poststop tasks are left."""
    return _all_dead(t, _worker)


def must_end(t: AllocationTurn) -> bool:
    return a_task_failed(t) or leader_died(t) or workers_dead(t)


def leader_gone(t: AllocationTurn) -> bool:
    return _all_dead(t, _leader)


def sidecars_dead(t: AllocationTurn) -> bool:
    return _all_dead(t, _sidecar)


def all_dead(t: AllocationTurn) -> bool:
    return not any(_alive(task) for task in t.state.tasks)


def owes_delay(t: AllocationTurn) -> bool:
    """The group has a shutdown_delay, and something is left for it to protect."""
    return t.state.spec.shutdown_delay > 0 and not _all_dead(t, _before_poststop)


def any_running(t: AllocationTurn) -> bool:
    return any(_running(task) for task in t.state.tasks)


def any_serving(t: AllocationTurn) -> bool:
    return any(is_serving(task) for task in t.state.tasks)


def all_went_down(t: AllocationTurn) -> bool:
    return all(task.wish is Wish.RUN for task in t.state.tasks)


def has_network(t: AllocationTurn) -> bool:
    """It has a network namespace of its own."""
    return t.state.spec.has_network


def is_sticky(t: AllocationTurn) -> bool:
    """Its `ephemeral_disk` is `sticky` or has `migrate`."""
    return t.state.spec.is_sticky


def stops_when_cut_off(t: AllocationTurn) -> bool:
    return t.state.spec.stop_after_disconnect is not None


def is_cut_off(t: AllocationTurn) -> bool:
    return t.state.cut_off


def _tell(t: AllocationTurn, event: Event, whom: Callable[[Task], bool]) -> None:
    names = (task.spec.name for task in t.state.tasks if whom(task))
    t.emit(*(Tell(event=event._replace(task=name)) for name in names))


def _start(t: AllocationTurn, role: Role) -> None:
    _tell(t, Event(On.START), lambda task: task.spec.role is role)


def _notify(t: AllocationTurn, notice: Notice) -> None:
    _tell(t, Event(On.NOTICE, notice=notice), lambda task: _alive(task) and _before_poststop(task))


def tell_every_task(t: AllocationTurn) -> None:
    _tell(t, t.event, lambda _: True)


def tell_live_tasks(t: AllocationTurn) -> None:
    _tell(t, t.event, _alive)


def tell_running_tasks(t: AllocationTurn) -> None:
    _tell(t, t.event, _running)


def tell_serving_tasks(t: AllocationTurn) -> None:
    _tell(t, t.event, is_serving)


def await_previous(t: AllocationTurn) -> None:
    t.emit(AwaitPrevious(only_here=all_dead(t)))


def await_previous_here(t: AllocationTurn) -> None:
    """Ask for `cleared`, without waiting for another node: no data can come from there."""
    t.emit(AwaitPrevious(only_here=True))


def count_handover(t: AllocationTurn) -> None:
    """Set the deadline by which it ends without the data, unless an earlier stop has."""
    if not all_dead(t):
        t.emit(Arm(timer=On.PREPARE_TIMEOUT, duration=t.state.spec.setup_timeout))


def migrate(t: AllocationTurn) -> None:
    """Ask the host for the data of the allocation that it replaces."""
    t.emit(MoveData())


def notify_tasks(t: AllocationTurn) -> None:
    """Record the event's notice, if it has one, on the tasks that are not dead."""
    if t.event.notice:
        _tell(t, Event(On.NOTICE, notice=t.event.notice), _alive)


def set_up(t: AllocationTurn) -> None:
    """Ask the host for its network, and set the deadline for that."""
    t.emit(Arm(timer=On.PREPARE_TIMEOUT, duration=t.state.spec.setup_timeout), SetUp())


def cancel_setup_timeout(t: AllocationTurn) -> None:
    t.emit(Disarm(timer=On.PREPARE_TIMEOUT))


def fail_for_timeout(t: AllocationTurn) -> None:
    """Tell every task that the network was not made in time."""
    limit = go_duration(t.state.spec.setup_timeout)
    notice = Notice(EventType.SETUP_FAILURE, f"making the network took more than {limit}")
    _tell(t, Event(On.SETUP_FAILED, notice=notice), lambda _: True)


def tear_down(t: AllocationTurn) -> None:
    t.emit(TearDown())


def start_prestart(t: AllocationTurn) -> None:
    _start(t, Role.PRESTART)


def start_main(t: AllocationTurn) -> None:
    _start(t, Role.MAIN)


def start_poststart(t: AllocationTurn) -> None:
    _start(t, Role.POSTSTART)


def start_poststop(t: AllocationTurn) -> None:
    _start(t, Role.POSTSTOP)


def notify_sibling_failed(t: AllocationTurn) -> None:
    name = next((task.spec.name for task in t.state.tasks if task.failed), "")
    _notify(t, Notice(EventType.SIBLING_FAILED, f'Task\'s sibling "{name}" failed', subject=name))


def notify_leader_dead(t: AllocationTurn) -> None:
    _notify(t, Notice(EventType.LEADER_DEAD, "Leader Task in Group dead"))


def notify_main_dead(t: AllocationTurn) -> None:
    _notify(t, Notice(EventType.MAIN_DEAD, "Main tasks in the group died"))


def end_tasks(t: AllocationTurn) -> None:
    _tell(t, Event(On.END), _before_poststop)


def end_every_task(t: AllocationTurn) -> None:
    _tell(t, Event(On.END), lambda _: True)


def kill_leader(t: AllocationTurn) -> None:
    _tell(t, Event(On.KILL), _leader)


def kill_workers(t: AllocationTurn) -> None:
    _tell(t, Event(On.KILL), _worker)


def kill_sidecars(t: AllocationTurn) -> None:
    _tell(t, Event(On.KILL), _sidecar)


def register_group(t: AllocationTurn) -> None:
    t.emit(Register())


def deregister_group(t: AllocationTurn) -> None:
    t.emit(Deregister())


def count_group_delay(t: AllocationTurn) -> None:
    if owes_delay(t):
        t.emit(Countdown(timer=On.DELAY_OVER, duration=t.state.spec.shutdown_delay))


def cancel_group_delay(t: AllocationTurn) -> None:
    """Needed when it has just fired too: a restore in the same commit would start it again."""
    t.emit(Disarm(timer=On.DELAY_OVER))


def remember_all_tasks(t: AllocationTurn) -> None:
    t.state = t.state._replace(all_tasks=True)


def restart_tasks(t: AllocationTurn) -> None:
    if t.state.all_tasks:
        _tell(t, Event(On.RESTART_ALL), _before_poststop)
    else:
        _tell(t, Event(On.RESTART, for_group=True), is_serving)
    t.state = t.state._replace(all_tasks=False)


def count_disconnect(t: AllocationTurn) -> None:
    t.state = t.state._replace(cut_off=True)
    t.emit(Arm(timer=On.DISCONNECT_TIMEOUT, duration=t.state.spec.stop_after_disconnect or 0))


def cancel_disconnect(t: AllocationTurn) -> None:
    t.state = t.state._replace(cut_off=False)
    t.emit(Disarm(timer=On.DISCONNECT_TIMEOUT))


def take_new_timings(t: AllocationTurn) -> None:
    """An update in place changes how tasks are stopped, never which tasks there are."""
    if t.event.copy is None:
        return
    group = t.event.copy.spec
    offered = {spec.name: spec for spec in group.tasks}
    tasks = tuple(
        task._replace(spec=_retimed(task.spec, offered.get(task.spec.name, task.spec)))
        for task in t.state.tasks
    )
    spec = group._replace(tasks=tuple(task.spec for task in tasks))
    t.state = t.state._replace(spec=spec, tasks=tasks)


def _retimed(old: TaskSpec, new: TaskSpec) -> TaskSpec:
    return old._replace(
        kill_signal=new.kill_signal,
        kill_timeout=new.kill_timeout,
        shutdown_delay=new.shutdown_delay,
    )
