"""`justified-stop`"""

from ..events import EventType, On
from . import facts as f
from .definition import Definition, Messages
from .state import MonitorState, may_have_granted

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
def every_restart_was_asked_for(state: MonitorState, fact: f.Recorded) -> Messages:
    if fact.type is not EventType.RESTART_SIGNALED:
        return
    asked = state.asked
    just_asked = asked and asked.request is fact.request and asked.task in (None, fact.task)
    asked_earlier = fact.is_group_restart and granted.of(state) in (fact.request, On.RESTART_ALL)
    if not (just_asked or asked_earlier):
        yield f"{fact.task} is restarted on a request that nobody made"


@invariant.monitor(f.Reported)
def every_death_has_a_cause(state: MonitorState, fact: f.Reported) -> Messages:
    if state.must_end or state.finished:
        return
    for task in state.newly_dead(fact):
        if not task.over:
            yield f"{task.name} was ended, and neither its policy nor anybody else called for that"
    if fact.status.is_terminal and not state.received:
        yield "a wanted allocation was reported finished without having been tried"
