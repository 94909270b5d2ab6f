"""The machine's fine states, as the few that Nomad shows."""

from enum import StrEnum, auto

from .events import ClientStatus
from .states import Entry, Outcome, Phase, Stage, Task


class TaskState(StrEnum):
    PENDING = auto()
    RUNNING = auto()
    DEAD = auto()


EXECUTING = frozenset((Phase.RUNNING, Phase.DRAINING, Phase.SIGNALLED, Phase.KILLING))

DESCRIPTIONS = {
    ClientStatus.PENDING: "No tasks have started",
    ClientStatus.RUNNING: "Tasks are running",
    ClientStatus.COMPLETE: "All tasks have completed",
    ClientStatus.FAILED: "Failed tasks",
}


def task_state(task: Task) -> TaskState:
    """A task shows as running until all of its processes are known to be gone."""
    if task.phase is Phase.DEAD:
        return TaskState.DEAD
    if (task.resume or task.phase) in EXECUTING or has_run(task):
        return TaskState.RUNNING
    return TaskState.PENDING


def has_run(task: Task) -> bool:
    """Whether the run that is being swept got as far as the task's program."""
    return task.outcome in (Outcome.SUCCEEDED, Outcome.CRASHED)


def awaits_migration(entry: Entry) -> bool:
    """Whether it has yet to take over the data of the allocation that it replaces."""
    allocation = entry.allocation
    is_early = allocation is not None and allocation.phase in (Stage.QUEUED, Stage.MIGRATING)
    return bool(allocation and is_early and allocation.spec.is_sticky)


def client_status(entry: Entry) -> ClientStatus:
    """It is terminal only once every task, poststop included, is dead, and its network gone."""
    allocation = entry.allocation
    if allocation is None:
        return entry.final or ClientStatus.PENDING
    if allocation.phase is Stage.FINISHED:
        failed = any(task.failed for task in allocation.tasks)
        return ClientStatus.FAILED if failed else ClientStatus.COMPLETE
    if allocation.phase is Stage.TEARING_DOWN and any(task.set_up for task in allocation.tasks):
        return ClientStatus.RUNNING
    running = any(task_state(task) is TaskState.RUNNING for task in allocation.tasks)
    return ClientStatus.RUNNING if running else ClientStatus.PENDING
