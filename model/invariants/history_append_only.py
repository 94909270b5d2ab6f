"""`history-append-only`. An event that is never recorded counts as lost."""

from typing import NamedTuple

from ..events import ClientStatus, EventType, On
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitoredTask, MonitorState, TaskReported, ends_turn

invariant = Definition(
    "A recorded event is never lost or changed, except by the stated cap.",
    hazard="the agent died between two effects",
)

_WHY_GROUPS_END = (EventType.SIBLING_FAILED, EventType.LEADER_DEAD, EventType.MAIN_DEAD)


@invariant.witness(f.AgentDied)
def within_a_turn(state: MonitorState, fact: f.AgentDied) -> bool:
    return fact.mid_turn


class Told(NamedTuple):
    """What a task's history says, and has yet to say."""

    setup: bool = False
    why: bool = False  # the group ends by itself
    killing: bool = False
    delay: bool = False
    sweep_failure: bool = False
    owes_sweep_failure: bool = False
    owes_explanation: bool = False
    owes_missing: bool = False  # what a template waits for, for as long as it does
    owes_killed: bool = False  # Terminated followed Killing, and Killed has not


told = invariant.task_memory(Told())
owes_reconnected = invariant.allocation_memory(False)
owes_missing_data = invariant.allocation_memory(False)


@told.after_own(f.Recorded, f.SweepFailed, f.Explained, f.Stalled, f.AgentDied, TaskReported)
def _told(task: MonitoredTask, so_far: Told, fact: f.Fact | TaskReported) -> Told:
    match fact:
        case f.Recorded(type=EventType.TASK_SETUP):
            return so_far._replace(setup=True)
        case f.Recorded() if fact.type in _WHY_GROUPS_END:
            return so_far._replace(why=True)
        case f.Recorded(type=EventType.KILLING):
            return so_far._replace(killing=True, why=False)
        case f.Recorded(type=EventType.SHUTDOWN_DELAY):
            return so_far._replace(delay=True)
        case f.Recorded(type=EventType.TERMINATED):
            return so_far._replace(delay=False, owes_killed=so_far.killing)
        case f.Recorded(type=EventType.KILLED):
            return so_far._replace(owes_killed=False)
        case f.SweepFailed():
            return so_far._replace(owes_sweep_failure=not so_far.sweep_failure)
        case f.Explained(by_template=True):
            return so_far._replace(owes_missing=task.stalled)
        case f.Recorded(type=EventType.TEMPLATE) | f.Stalled(is_stalled=False) | f.AgentDied():
            return so_far._replace(owes_missing=False)
        case f.Explained() if task.stalled:
            return so_far._replace(owes_explanation=True)
        case f.Recorded(type=EventType.DRIVER_MESSAGE) if so_far.owes_explanation:
            return so_far._replace(owes_explanation=False)
        case f.Recorded(type=EventType.DRIVER_MESSAGE) if so_far.owes_sweep_failure:
            return so_far._replace(sweep_failure=True, owes_sweep_failure=False)
        case f.Recorded(type=EventType.RESTARTING):
            return so_far._replace(sweep_failure=False)
        case TaskReported(TaskState.DEAD):
            return Told(so_far.setup)
    return so_far


@owes_reconnected.after(f.Offered, f.Recorded, f.TurnEnded, f.AgentDied)
def _owes_reconnected(state: MonitorState, owes: bool, fact: f.Fact) -> bool:
    match fact:
        case f.Offered() if state.is_update(fact):
            return state.received and fact.shown is ClientStatus.UNKNOWN
        case f.Recorded(type=EventType.RECONNECTED):
            return False
    return owes and not ends_turn(fact)


@owes_missing_data.after(f.MigrationExplained, f.Recorded, f.TurnEnded, f.AgentDied)
def _owes_missing_data(state: MonitorState, owes: bool, fact: f.Fact) -> bool:
    if isinstance(fact, f.Recorded) and fact.type is EventType.HOOK_MESSAGE:
        return False
    return isinstance(fact, f.MigrationExplained) or (owes and not ends_turn(fact))


@invariant.monitor(f.Rewritten, f.Erased, f.Recorded)
def history_only_grows(state: MonitorState, fact: f.Fact) -> Messages:
    match fact:
        case f.Rewritten():
            yield f"recorded events of {fact.task} were lost or changed"
        case f.Erased() if state.received and not state.removed:
            yield "the history of an allocation that was not collected was erased"
        case f.Recorded(type=EventType.RECEIVED) if state.removed:
            yield f"the history of {fact.task} began anew"


@invariant.monitor(f.Signalled)
def signals_are_recorded(state: MonitorState, fact: f.Signalled) -> Messages:
    task = state.task(fact.task)
    if state.is_asked_signal(fact) and not state.signal_recorded:
        yield f"{fact.task} got {fact.name}, and its history has no Signaling"
    is_explained = told.of(task).killing or task.down_for
    if state.is_stop_signal(fact) and state.must_end and not is_explained:
        yield f"{fact.task} got {fact.name}, and its history has no Killing"


@invariant.monitor(f.Reported)
def deaths_are_recorded(state: MonitorState, fact: f.Reported) -> Messages:
    for task in state.newly_dead(fact):
        if told.of(task).owes_killed:
            yield f"{task.name} was stopped, and its history has no Killed"
        elif not (task.over or task.end or told.of(task).killing):
            yield f"{task.name} is reported dead, and its history does not say what ended it"


@invariant.monitor(f.Started, f.Counting)
def starts_and_waits_are_recorded(state: MonitorState, fact: f.Fact) -> Messages:
    match fact:
        case f.Started() if not told.of(state.task(fact.task)).setup:
            yield f"{fact.task} started, and its history has no Task Setup"
        case f.Counting(str(name), On.DELAY_OVER) if not told.of(state.task(name)).delay:
            yield f"{name} waits for its shutdown_delay, and its history does not say so"


@invariant.monitor(f.TurnEnded)
def news_is_recorded_in_its_turn(state: MonitorState, fact: f.TurnEnded) -> Messages:
    if owes_reconnected.of(state) and not state.must_end:
        yield "the servers had marked the allocation unknown, and no history has Reconnected"
    if owes_missing_data.of(state) and not state.must_end:
        yield "the sticky data has not come, and no history says so"
    for task in state.tasks:
        if told.of(task).owes_sweep_failure:
            yield f"the sweep of {task.name} failed, and its history does not say so"
        if told.of(task).owes_explanation or told.of(task).owes_missing:
            yield f"{task.name} is held up, and its history does not say why"


@invariant.monitor(f.Recorded)
def a_group_that_ends_says_why(state: MonitorState, fact: f.Recorded) -> Messages:
    if fact.type is EventType.KILLING and not state.finished:
        if state.must_end and not (state.told_to_stop or told.of(state.task(fact.task)).why):
            yield f"{fact.task} is stopped with its group, and its history does not say why"
    elif fact.type in _WHY_GROUPS_END and fact.type is not (cause := _why_it_ends(state)):
        yield f"{fact.task} got the event {fact.type}, which hides {cause}"


def _why_it_ends(state: MonitorState) -> EventType:
    if state.any_failed:
        return EventType.SIBLING_FAILED
    leader_died = any(task.spec.leader and task.over for task in state.tasks)
    return EventType.LEADER_DEAD if leader_died else EventType.MAIN_DEAD
