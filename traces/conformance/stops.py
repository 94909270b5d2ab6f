"""The stops of one task, each from its request to the end of the process."""

from collections.abc import Iterator
from typing import NamedTuple

from ...model.events import EventType as T
from ..histories.history import Timeline
from ..histories.timeline import TaskStep
from ..readers import messages


class Stop(NamedTuple):
    """One run's way from the request to the end of its process."""

    request: TaskStep
    between: list[TaskStep]
    end: TaskStep
    killed: bool  # Nomad says that it was the request which ended it


def stops(task: Timeline) -> Iterator[Stop]:
    request: TaskStep | None = None
    between: list[TaskStep] = []
    for at, step in enumerate(task.steps):
        if step.what in (T.KILLING, T.RESTART_SIGNALED):
            if not request or request.what == T.RESTART_SIGNALED:
                request, between = step, [request] if request else []
                continue
        elif step.what in (T.STARTED, T.RESTARTING):
            request = None
        elif step.what in (T.TERMINATED, T.KILLED) and request:
            killed = any(s.what == T.KILLED for s in task.steps[at : at + 4])
            if request.before.may_have_process and not messages.lost_executor(step.seen):
                yield Stop(request, between, step, killed)
            request = None
        if request:
            between.append(step)
