"""`stop-completes`. So does a restart, a signal or a collection that was granted."""

from ..events import On
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitoredTask, MonitorState, TaskReported, ends_turn

invariant = Definition(
    "A requested stop ends.",
    hazard="a stop arrived while a task ran",
)


@invariant.witness(f.Offered)
def stops_a_running_task(state: MonitorState, fact: f.Offered) -> bool:
    return state.any_live and not fact.wanted


_RESTARTS = (On.RESTART, On.RESTART_ALL, On.UNHEALTHY)

must_exit = invariant.task_memory(False)
"""A granted restart calls for the end of its process."""
serves = invariant.task_memory(False)
"""It was registered by the agent that is up now, which can reach it."""
signal_sent = invariant.allocation_memory(False)
erased = invariant.allocation_memory(False)


@must_exit.after(f.TurnEnded)
def _must_exit(state: MonitorState, task: MonitoredTask, must: bool, fact: f.TurnEnded) -> bool:
    asked = state.asked
    if asked is None or fact.refused or asked.request not in _RESTARTS:
        return must
    is_running = task.live > 0 and task.shown is TaskState.RUNNING
    return must or (is_running and asked.task in (None, task.name))


@must_exit.after_own(f.Exited, TaskReported)
def _has_exited(task: MonitoredTask, must: bool, fact: f.Exited | TaskReported) -> bool:
    return must and isinstance(fact, TaskReported) and fact.state is not TaskState.DEAD


@serves.after_own(f.Registered, f.Deregistered, f.AgentDied, f.Stalled, TaskReported)
def _serves(task: MonitoredTask, so_far: bool, fact: f.Fact | TaskReported) -> bool:
    if isinstance(fact, TaskReported):
        return so_far and fact.state is not TaskState.DEAD
    return isinstance(fact, f.Registered)


@signal_sent.after(f.Signalled, f.TurnEnded, f.AgentDied)
def _signal_sent(state: MonitorState, sent: bool, fact: f.Fact) -> bool:
    if isinstance(fact, f.Signalled) and state.asked and state.asked.signal == fact.name:
        return True
    return sent and not ends_turn(fact)


@erased.after(f.Erased)
def _erased(state: MonitorState, so_far: bool, fact: f.Erased) -> bool:
    return True


@invariant.monitor(f.TurnEnded)
def requests_are_carried_out(state: MonitorState, fact: f.TurnEnded) -> Messages:
    asked = state.asked
    if asked is None or asked.request is On.COLLECT or state.must_end:
        return
    serving = state.registered and any(
        task.live and serves.of(task) and not (task.down_for or task.stalled)
        for task in state.tasks
        if asked.task in (None, task.name)
    )
    if serving and (fact.refused or (asked.request is On.SIGNAL and not signal_sent.of(state))):
        yield f"a request to {asked.request} a running task came to nothing"


@invariant.monitor(f.TurnEnded)
def empty_requests_are_refused(state: MonitorState, fact: f.TurnEnded) -> Messages:
    if state.asked is None or fact.refused:
        return
    if state.asked.request is On.SIGNAL and not state.signal_recorded:
        yield "a request to signal was granted, with no task to signal"
    if state.asked.request is On.RESTART and not any(task.announced for task in state.tasks):
        yield "a request to restart was granted, with no task to restart"


@invariant.monitor(f.Waited)
def a_stop_cuts_preparations_short(state: MonitorState, fact: f.Waited) -> Messages:
    if not (fact.attended and state.told_to_stop):
        return
    if state.setup_left is not None:
        yield "the allocation has to stop, and still waits for its network"
    for task in state.before_poststop:
        if task.prepare_left is not None or (task.stalled and not task.spec.in_container):
            yield f"the allocation has to stop, and {task.name} still waits to be prepared"


@invariant.obligation
def stops_end(state: MonitorState) -> Messages:
    for task in filter(must_exit.of, state.tasks):
        yield f"{task.name} is never stopped for its restart"
    if state.collectable and state.finished and not erased.of(state):
        yield "the allocation is to be collected, and never is"
    # A poststop task may take as long as it likes.
    in_poststop = any(
        task.is_poststop and (task.live or task.shown is TaskState.RUNNING) for task in state.tasks
    )
    known = state.wanted or state.told_to_stop
    if known and not state.finished and not in_poststop and state.must_end:
        yield "the allocation has to stop, and never finishes"
