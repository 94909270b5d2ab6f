"""`no-phantom`"""

from ..events import EventType
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState

invariant = Definition(
    "A task whose process is gone stops being reported as running.",
    hazard="a task was OOM-killed",
)


@invariant.witness(f.Exited)
def is_oom_kill(state: MonitorState, fact: f.Exited) -> bool:
    return fact.exit.oom


misinformed = invariant.allocation_memory(False)
"""A server has shown an old status, and awaits a report."""


@misinformed.after(f.Offered, f.Reported, f.AgentDied)
def _misinformed(state: MonitorState, so_far: bool, fact: f.Fact) -> bool:
    match fact:
        case f.Offered() if state.finished:
            return not fact.shown.is_terminal
        case f.Offered(wanted=True) if not state.is_over_for(fact):
            return state.received
        case f.Reported() | f.AgentDied(mid_turn=True):
            return False
    return so_far


@invariant.monitor(f.Recorded)
def recorded_starts_are_real(state: MonitorState, fact: f.Recorded) -> Messages:
    task = state.task(fact.task)
    if fact.type is EventType.STARTED and (task.announced or not (task.live or task.exit)):
        yield f"{fact.task} is said to have started, which it has not"


@invariant.monitor(f.Reported)
def only_what_started_is_running(state: MonitorState, fact: f.Reported) -> Messages:
    for task, shown in zip(state.tasks, fact.states, strict=True):
        if shown is TaskState.RUNNING and not (task.announced or task.end):
            yield f"{task.name} is reported as running, and has not started"


@invariant.obligation
def reports_catch_up(state: MonitorState) -> Messages:
    for task in state.tasks:
        if task.shown is TaskState.RUNNING and not task.live:
            yield f"{task.name} stays reported as running, but is gone"
    if misinformed.of(state):
        yield "servers that show an old status are never corrected"
