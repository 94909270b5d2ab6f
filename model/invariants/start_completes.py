"""`start-completes`"""

from ..events import On
from ..specs import Role
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitoredTask, MonitorState

invariant = Definition(
    "Wanted work starts, or fails with a reason.",
    hazard="a task could not be started",
)


@invariant.witness(f.StartFailed)
def any_failed_start(state: MonitorState, fact: f.StartFailed) -> bool:
    return True


unread = invariant.task_memory(False)
"""Its keeper has died, and no other has taken its output."""


@unread.after(f.KeeperDied, f.Adopted, f.Exited, f.Reported)
def _unread(state: MonitorState, task: MonitoredTask, so_far: bool, fact: f.Fact) -> bool:
    if isinstance(fact, f.Reported):
        return so_far and not state.shows_dead(fact, task)
    return isinstance(fact, f.KeeperDied) and task.live > 0 and not task.spec.in_container


@invariant.monitor(f.TurnEnded)
def all_tasks_means_all(state: MonitorState, fact: f.TurnEnded) -> Messages:
    if state.asked == f.Asked(On.RESTART_ALL) and not fact.refused and not state.shutdown_delay:
        for task in state.before_poststop:
            if task.over:
                yield f"{task.name} was left out of a restart of all tasks"


setup_answered = invariant.allocation_memory(False)


@setup_answered.after(f.SetupAnswered, f.TurnEnded, f.AgentDied)
def _setup_answered(state: MonitorState, so_far: bool, fact: f.Fact) -> bool:
    return isinstance(fact, f.SetupAnswered)


@invariant.monitor(f.TurnEnded)
def an_answer_ends_the_setup(state: MonitorState, fact: f.TurnEnded) -> Messages:
    if setup_answered.of(state) and state.setup_left is not None:
        yield "the allocation still waits for its network, though the host has answered"


@invariant.monitor(f.Reported)
def no_task_is_left_pending(state: MonitorState, fact: f.Reported) -> Messages:
    if fact.status.is_terminal and TaskState.PENDING in fact.states:
        yield "the allocation is reported finished, and a task of it pending"


@invariant.monitor(f.Waited)
def no_preparation_outlasts_its_deadline(state: MonitorState, fact: f.Waited) -> Messages:
    if fact.attended and state.setup_left == 0:
        yield "the allocation still waits for its network, past the deadline"
    for task in state.tasks:
        if fact.attended and task.prepare_left == 0:
            yield f"{task.name} still waits to be prepared, past the deadline"


@invariant.obligation
def wanted_tasks_start(state: MonitorState) -> Messages:
    if not state.wanted or state.finished or state.queued:
        return
    ending = state.must_end
    for task in state.tasks:
        if unread.of(task):
            yield f"{task.name} is left to block on unread output"
        if task.shown is TaskState.PENDING and task.live:
            yield f"{task.name} runs, but stays reported pending"
        elif ending:
            continue
        elif task.shown is TaskState.PENDING and task.end:
            yield f"{task.name} failed to start, and is neither restarted nor given up"
        elif task.shown is TaskState.PENDING and _may_start(state, task):
            yield f"{task.name} neither starts nor fails"
        elif task.live and not task.registered:
            yield f"the services of {task.name} stay unregistered"
    if not ending and not state.registered:
        yield "the group's services stay unregistered"


def _may_start(state: MonitorState, task: MonitoredTask) -> bool:
    if task.ran or task.spec.role is Role.PRESTART:
        return True
    if task.is_poststop:
        return False
    for other in state.tasks:
        ready = TaskState.RUNNING if other.spec.sidecar else TaskState.DEAD
        if other.spec.role is Role.PRESTART and other.shown is not ready:
            return False
        follows_main = task.spec.role is Role.POSTSTART and other.spec.role is Role.MAIN
        if follows_main and other.shown is TaskState.PENDING:
            return False
    return True
