"""`true-exit-status`"""

from ..events import ClientStatus, EventType, Exit
from ..status import TaskState
from ..task_notes import exit_message
from . import facts as f
from .definition import Definition, Messages
from .state import MonitoredTask, MonitorState, TaskReported

invariant = Definition(
    "A reported exit status or OOM kill is the real one. It is reported as unknown only "
    "if the keeper or the machine died before recording it, or the engine cannot know it.",
    hazard="an exit status could not be known",
)


@invariant.witness(f.Recorded)
def is_unknown(state: MonitorState, fact: f.Recorded) -> bool:
    return fact.type is EventType.TERMINATED and fact.exit is not None and fact.exit.code is None


_KILLED = 137

may_be_unknown = invariant.task_memory(False)
oom_may_be_wrong = invariant.task_memory(False)


@may_be_unknown.after_own(f.KeeperDied, f.StatusLost, f.Recorded, TaskReported)
def _may_be_unknown(task: MonitoredTask, may: bool, fact: f.Fact | TaskReported) -> bool:
    match fact:
        case f.KeeperDied() if not task.spec.in_container:
            return may or bool(task.live or task.exit)
        case f.StatusLost(only_oom=False):
            return may or bool(task.live or task.exit)
    return may and not _ends_run(fact)


@oom_may_be_wrong.after_own(f.StatusLost, f.Recorded, TaskReported)
def _oom_may_be_wrong(task: MonitoredTask, may: bool, fact: f.Fact | TaskReported) -> bool:
    if isinstance(fact, f.StatusLost):
        return may or fact.only_oom
    return may and not _ends_run(fact)


def _ends_run(fact: f.Fact | TaskReported) -> bool:
    if isinstance(fact, TaskReported):
        return fact.state is TaskState.DEAD
    return isinstance(fact, f.Recorded) and fact.type is EventType.TERMINATED


def _agree(task: MonitoredTask, told: Exit, real: Exit) -> bool:
    is_doubtful = oom_may_be_wrong.of(task) and real.code == _KILLED
    return told[:2] == real[:2] and (told.oom == real.oom or is_doubtful)


@invariant.monitor(f.Recorded)
def recorded_exits_are_real(state: MonitorState, fact: f.Recorded) -> Messages:
    task = state.task(fact.task)
    real, told = task.exit, fact.exit
    if fact.is_start_failure and task.trouble is None and not state.setup_failed:
        yield f"{fact.task} is said to have failed to start, which it did not"
    if fact.type is EventType.RESTARTING and real:
        yield f"{fact.task} is restarted, and its exit was never recorded"
    if fact.type is not EventType.TERMINATED or told is None:
        return
    if real is None:
        yield f"{fact.task} is said to have exited ({exit_message(told)}), which it has not"
    elif not task.announced:
        yield f"an exit of {fact.task} is recorded for a run whose start is not"
    elif told.code is None and not may_be_unknown.of(task):
        yield f"the exit status of {fact.task} is said to be unknown, but it could be known"
    elif told.code is not None and not _agree(task, told, real):
        yield f"{fact.task} ended with {exit_message(real)}, not {exit_message(told)}"


@invariant.monitor(f.Reported)
def reported_ends_are_real(state: MonitorState, fact: f.Reported) -> Messages:
    for task in state.newly_dead(fact):
        if task.exit:
            yield f"{task.name} is reported dead, and its exit was never recorded"
    failed = state.any_failed
    if fact.status is (ClientStatus.COMPLETE if failed else ClientStatus.FAILED):
        yield f"the allocation is reported {fact.status}, but {'a' if failed else 'no'} task failed"
