"""`kill-grace`"""

from typing import NamedTuple

from ..events import On, RestartCause
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitoredTask, MonitorState, TaskReported, ends_turn, less

invariant = Definition(
    "A stop goes: deregister, shutdown_delay, kill_signal, kill_timeout, SIGKILL; never "
    "sooner, and on time while the agent is up and can reach the task.",
    hazard="a task outlasted its kill_timeout",
)


@invariant.witness(f.Signalled)
def is_forced(state: MonitorState, fact: f.Signalled) -> bool:
    return fact.name == "SIGKILL" and not fact.foreign


class TaskStop(NamedTuple):
    unhealthy: bool = False  # a check has called for its restart, which has no delay
    delay_left: float | None = None  # from its deregistration
    grace_left: float | None = None  # from its kill_signal
    due: float | None = None  # by when the stop's next signal must come

    @property
    def is_counting(self) -> bool:
        return bool(self.delay_left or self.grace_left or self.due is not None)


class GroupStop(NamedTuple):
    delay_left: float | None = None  # from its deregistration
    due: float | None = None  # by when a task's stop must begin
    due_stands: bool = False  # across an agent crash

    @property
    def is_counting(self) -> bool:
        return bool(self.delay_left or self.due is not None)


class KillSignals(NamedTuple):
    """Two sets may be in force, where an update came as the group began to end."""

    possible: tuple[
        tuple[str, ...], ...
    ] = ()  # each in the order of the tasks; none: the first job's
    settles: bool = False  # in this turn a newer copy came while nothing was ending


task_stop = invariant.task_memory(TaskStop())
group_stop = invariant.allocation_memory(GroupStop())
kill_signals = invariant.allocation_memory(KillSignals())


@task_stop.after(f.Deregistered, f.Signalled)
def _stop_goes_on(
    state: MonitorState, task: MonitoredTask, stop: TaskStop, fact: f.Fact
) -> TaskStop:
    delay, timeout = task.spec.shutdown_delay, task.spec.kill_timeout
    match fact:
        case f.Deregistered() if task.live and stop.grace_left is None:
            for_check = task.down_for is On.UNHEALTHY and not state.must_end
            due = _begun(stop.due, 0 if for_check else delay)
            return stop._replace(delay_left=_begun(stop.delay_left, delay), due=due)
        case f.Signalled() if state.is_stop_signal(fact):
            if stop.grace_left is None:
                stop = stop._replace(grace_left=timeout, due=None)
            if fact.name == "SIGKILL":
                return stop._replace(due=None)
            return stop if task.spec.in_container else stop._replace(due=_begun(stop.due, timeout))
    return stop


@task_stop.after_own(
    f.Recorded, f.Registered, f.SignalConfirmed, f.Exited, TaskReported, f.Waited, f.AgentDied
)
def _task_stop(task: MonitoredTask, stop: TaskStop, fact: f.Fact | TaskReported) -> TaskStop:
    match fact:
        case f.Recorded(cause=RestartCause.CHECK) if task.live > 0:
            return stop._replace(unhealthy=True)
        case f.Registered():
            return stop._replace(delay_left=None)
        case f.SignalConfirmed() if task.live:
            return stop._replace(due=_begun(stop.due, task.spec.kill_timeout))
        case f.Exited() | TaskReported(TaskState.DEAD):
            return TaskStop()
        case f.Waited():
            return TaskStop(stop.unhealthy, *(less(left, fact) for left in stop[1:]))
        # The crash may have come before the deadline was stored, unless a whole turn set a
        # kill_timeout that has since run out.
        case f.AgentDied(mid_turn=True) if stop.grace_left is None or stop.due != 0:
            return stop._replace(due=None)
    return stop


@group_stop.after(f.Registered, f.Deregistered, f.Reported, f.Waited, f.AgentDied)
def _group_stop(state: MonitorState, stop: GroupStop, fact: f.Fact) -> GroupStop:
    match fact:
        case f.Registered(task=None):
            return GroupStop()
        case f.Deregistered(task=None):
            due = stop.due if stop.due_stands else state.shutdown_delay
            return GroupStop(_begun(stop.delay_left, state.shutdown_delay), due)
        case f.Reported() if fact.status.is_terminal:
            return stop._replace(delay_left=None, due=None)
        case f.Waited():
            return stop._replace(delay_left=less(stop.delay_left, fact), due=less(stop.due, fact))
        case f.AgentDied():
            due = None if fact.mid_turn else stop.due
            return stop._replace(due=due, due_stands=due is not None)
    return stop


@kill_signals.after(f.Offered, f.TurnEnded, f.AgentDied)
def _kill_signals(state: MonitorState, signals: KillSignals, fact: f.Fact) -> KillSignals:
    if isinstance(fact, f.Offered) and fact.kill_signals and not state.is_over_for(fact):
        if fact.modify_index > state.accepted:
            possible = dict.fromkeys((*_possible(state), fact.kill_signals))
            return KillSignals(tuple(possible), settles=not state.must_end)
    elif ends_turn(fact) and signals.settles:
        return KillSignals(signals.possible[-1:])
    return signals


def _begun(left: float | None, duration: float) -> float:
    return duration if left is None else left


def _possible(state: MonitorState) -> tuple[tuple[str, ...], ...]:
    return kill_signals.of(state).possible or (tuple(t.spec.kill_signal for t in state.tasks),)


def _signals_of(state: MonitorState, task: MonitoredTask) -> list[str]:
    return [signals[state.tasks.index(task)] for signals in _possible(state)]


@invariant.monitor(f.Signalled)
def no_signal_comes_early(state: MonitorState, fact: f.Signalled) -> Messages:
    task = state.task(fact.task)
    if not state.is_stop_signal(fact) or not (task.down_for or state.must_end):
        return
    stop, signals, got = (
        task_stop.of(task),
        _signals_of(state, task),
        f"{fact.task} got {fact.name}",
    )
    if stop.grace_left is not None:
        if fact.name not in signals and stop.grace_left:
            yield f"{got} {stop.grace_left:g} s before its kill_timeout ended"
    elif fact.name not in signals:
        yield f"{got} without having had {signals[-1]}"
    elif stop.delay_left is None:
        yield f"{got} before its services were withdrawn"
    elif stop.delay_left and not stop.unhealthy:
        yield f"{got} {stop.delay_left:g} s before its shutdown_delay ended"
    elif not task.down_for and group_stop.of(state).delay_left != 0:
        yield f"{got} before the group's shutdown_delay ended"


@invariant.monitor(f.Signalled)
def a_failing_group_is_withdrawn_first(state: MonitorState, fact: f.Signalled) -> Messages:
    if state.asked == f.Asked(On.UNHEALTHY) and state.registered and not state.must_end:
        stop = task_stop.of(state.task(fact.task))
        if stop.unhealthy and stop.grace_left is None and not state.is_change_signal(fact):
            yield f"{fact.task} got {fact.name} before the group's services were withdrawn"


@invariant.monitor(f.Counting)
def no_wait_begins_early(state: MonitorState, fact: f.Counting) -> Messages:
    """Any time may pass between two acts, and all of it would be taken from the wait."""
    if fact.task is None:
        if state.registered:
            yield "the group's shutdown_delay began before its services were withdrawn"
        return
    task = state.task(fact.task)
    if fact.timer is On.DELAY_OVER and task.live and task.registered:
        yield f"the shutdown_delay of {fact.task} began before its services were withdrawn"
    if fact.timer is On.KILL_TIMEOUT and task.live and task_stop.of(task).grace_left is None:
        yield f"the kill_timeout of {fact.task} began before it had its kill_signal"


@invariant.monitor(f.ChildrenKilled)
def children_serve_until_withdrawn(state: MonitorState, fact: f.ChildrenKilled) -> Messages:
    if state.task(fact.task).registered:
        yield f"the children of {fact.task} were killed before its services were withdrawn"


@invariant.monitor(f.Recorded)
def group_restarts_wait(state: MonitorState, fact: f.Recorded) -> Messages:
    if fact.is_group_restart and _begun(group_stop.of(state).delay_left, state.shutdown_delay):
        yield f"{fact.task} is restarted before the group's shutdown_delay ended"


@invariant.monitor(f.Waited)
def no_signal_comes_late(state: MonitorState, fact: f.Waited) -> Messages:
    if not fact.attended:
        return
    for task in state.tasks:
        stop = task_stop.of(task)
        if task.live and not task.stalled and stop.due is not None and stop.due < fact.seconds:
            signal = _signals_of(state, task)[-1] if stop.grace_left is None else "SIGKILL"
            yield f"{signal} for {task.name} is overdue"
    if state.told_to_stop and state.registered:
        yield "the allocation has to stop, and its services are still registered"
    due, live = group_stop.of(state).due, [task for task in state.before_poststop if task.live]
    overdue = due is not None and due < fact.seconds and state.must_end
    is_reachable = not any(task.stalled for task in state.tasks)
    untouched = live and all(task_stop.of(task).delay_left is None for task in live)
    if overdue and is_reachable and untouched:
        yield "the group's shutdown_delay is over, but no task is being stopped"
