"""`justified-stop`"""

from typing import NamedTuple

from ..events import EventType, On, RestartCause
from ..specs import ChangeMode, ChangeRule
from ..status import TaskState
from . import facts as f
from .definition import Definition, Messages
from .state import MonitoredTask, MonitorState, TaskReported, ends_turn, may_have_granted

invariant = Definition(
    "A task is killed only when its job file, an operator or the servers call for it.",
    hazard="the keeper died while a task ran",
)


@invariant.witness(f.KeeperDied)
def a_task_ran(state: MonitorState, fact: f.KeeperDied) -> bool:
    return state.any_live


_NOTHING: On | None = None
granted = invariant.allocation_memory(_NOTHING)
"""A restart of the group, which may wait for its shutdown_delay."""


@granted.after(f.TurnEnded, f.AgentDied, f.Registered)
def _granted(state: MonitorState, earlier: On | None, fact: f.Fact) -> On | None:
    if fact == f.Registered(None):
        return None
    asked = state.asked
    if may_have_granted(fact) and asked and asked in (f.Asked(On.RESTART), f.Asked(On.RESTART_ALL)):
        may_stand = isinstance(fact, f.AgentDied) and earlier is On.RESTART_ALL
        return earlier if may_stand else asked.request
    return earlier


@invariant.monitor(f.Signalled)
def every_signal_has_a_cause(state: MonitorState, fact: f.Signalled) -> Messages:
    task = state.task(fact.task)
    group_ends = not task.is_poststop and state.must_end
    if state.is_stop_signal(fact) and not (task.down_for or group_ends):
        yield f"{fact.task} got {fact.name}, and nobody had asked for that"


@invariant.monitor(f.Recorded)
def every_kill_has_a_cause(state: MonitorState, fact: f.Recorded) -> Messages:
    if fact.type is EventType.KILLING and not (state.must_end or state.finished):
        yield f"{fact.task} is killed, and neither its policy nor anybody else called for that"


@invariant.monitor(f.Recorded)
def every_restart_was_asked_for(state: MonitorState, fact: f.Recorded) -> Messages:
    if fact.type is not EventType.RESTART_SIGNALED or fact.cause is RestartCause.TEMPLATE:
        return
    asked = state.asked
    just_asked = asked and asked.request is fact.request and asked.task in (None, fact.task)
    asked_earlier = fact.is_group_restart and granted.of(state) in (fact.request, On.RESTART_ALL)
    if not (just_asked or asked_earlier):
        yield f"{fact.task} is restarted on a request that nobody made"


class Changes(NamedTuple):
    """Those of a run's templates that the host has told of, and that have not been answered."""

    earlier: frozenset[ChangeRule] = frozenset()
    this_turn: frozenset[ChangeRule] = frozenset()
    answered: bool = False  # the earlier ones, in this turn


changes = invariant.task_memory(Changes())


@changes.after_own(f.ChangeReported, f.Recorded, f.Rendered, TaskReported, f.TurnEnded, f.AgentDied)
def _changes(task: MonitoredTask, now: Changes, fact: f.Fact | TaskReported) -> Changes:
    match fact:
        case f.ChangeReported():
            return now._replace(this_turn=now.this_turn.union(fact.changes))
        case f.Recorded(cause=RestartCause.TEMPLATE):
            return now._replace(answered=True)
        case f.Rendered() | TaskReported(TaskState.DEAD):
            return Changes()
    if ends_turn(fact):
        return Changes(now.this_turn if now.answered else now.this_turn | now.earlier)
    return now


@invariant.monitor(f.Recorded)
def templates_touch_only_what_serves(state: MonitorState, fact: f.Recorded) -> Messages:
    if fact.cause is not RestartCause.TEMPLATE:
        return
    task, restarts = state.task(fact.task), fact.type is EventType.RESTART_SIGNALED
    mode = ChangeMode.RESTART if restarts else ChangeMode.SIGNAL
    if all(rule.mode is not mode for rule in changes.of(task).earlier):
        yield f"{fact.task} gets a {mode} for a template, and no change calls for one"
    elif task.down_for or not task.announced or (state.closing and not task.is_poststop):
        yield f"{fact.task} gets a {mode} for a template, though it is stopping or has ended"


@invariant.monitor(f.Signalled)
def every_change_signal_answers_a_change(state: MonitorState, fact: f.Signalled) -> Messages:
    now = changes.of(state.task(fact.task))
    is_called_for = now.answered and any(rule.signal == fact.name for rule in now.earlier)
    if state.is_change_signal(fact) and not is_called_for:
        yield f"{fact.task} got {fact.name}, and its history shows no change that calls for it"


@invariant.monitor(f.Reported)
def every_death_has_a_cause(state: MonitorState, fact: f.Reported) -> Messages:
    if state.must_end or state.finished:
        return
    for task in state.newly_dead(fact):
        if not task.over:
            yield f"{task.name} was ended, and neither its policy nor anybody else called for that"
    if fact.status.is_terminal and not state.received:
        yield "a wanted allocation was reported finished without having been tried"
