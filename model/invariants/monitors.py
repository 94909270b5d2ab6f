"""Puts facts to every invariant. This is all that a world needs to call."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from ..specs import GroupSpec
from ..status import TaskState
from . import Invariant
from .definition import ALLOCATION_MEMORIES, TASK_MEMORIES, ByKind
from .facts import Fact, Reported
from .observing import observed, observed_task
from .state import Migration, MonitoredTask, MonitorState, TaskReported

REMEMBERED = 1 << 15
"""Random runs often repeat stretches of the runs before them."""


class Violation(NamedTuple):
    invariant: str
    alloc: str
    message: str


Breach = tuple[Invariant, str]
"""A violation, of an allocation that the caller knows."""


class Checked(NamedTuple):
    state: MonitorState
    breaches: tuple[Breach, ...]
    hazards: tuple[Invariant, ...]


_Index = dict[type, list[tuple[Any, Callable[..., Any]]]]


def _by_kind(owned: Iterable[tuple[Any, ByKind]]) -> _Index:
    index: _Index = {}
    for owner, functions in owned:
        for kind, theirs in functions.items():
            index.setdefault(kind, []).extend((owner, function) for function in theirs)
    return index


_MONITORS = _by_kind((each, each.definition.monitors) for each in Invariant)
_WITNESSES = _by_kind((each, each.definition.witnesses) for each in Invariant)
_OBLIGATIONS = [(each, owed) for each in Invariant for owed in each.definition.obligations]
_ALLOCATION_UPDATES = _by_kind((each.position, each.updates) for each in ALLOCATION_MEMORIES)
_TASK_UPDATES = _by_kind((each.position, each.updates) for each in TASK_MEMORIES)
_OWN_UPDATES = _by_kind((each.position, each.own_updates) for each in TASK_MEMORIES)
_SHOWN = {state: TaskReported(state) for state in TaskState}
_EVERY_TASK = object()


def initial_state(group: GroupSpec) -> MonitorState:
    of_task, of_allocation = (
        tuple(memory.initial for memory in each) for each in (TASK_MEMORIES, ALLOCATION_MEMORIES)
    )
    tasks = tuple(MonitoredTask(spec, of_task) for spec in group.tasks)
    timings = group.shutdown_delay, group.stop_after_disconnect, group.setup_timeout
    return MonitorState(tasks, of_allocation, *timings, Migration.OWED if group.is_sticky else None)


@lru_cache(REMEMBERED)
def check(state: MonitorState, facts: tuple[Fact, ...]) -> Checked:
    breaches: list[Breach] = []
    hazards: list[Invariant] = []
    for fact in facts:
        hazards += hazards_in(state, fact)
        state, more = check_one(state, fact)
        breaches += more
    return Checked(state, tuple(breaches), tuple(hazards))


def hazards_in(state: MonitorState, fact: Fact) -> list[Invariant]:
    return [each for each, is_it in _WITNESSES.get(type(fact), ()) if is_it(state, fact)]


def check_one(state: MonitorState, fact: Fact) -> tuple[MonitorState, list[Breach]]:
    breaches = [
        (invariant, message)
        for invariant, monitor in _MONITORS.get(type(fact), ())
        for message in monitor(state, fact)
    ]
    return observed(_remembering(state, fact), fact), breaches


def obligations(state: MonitorState) -> list[Breach]:
    """What would be violated if nothing more ever happened."""
    return [(invariant, message) for invariant, owed in _OBLIGATIONS for message in owed(state)]


def _remembering(state: MonitorState, fact: Fact) -> MonitorState:
    memories, tasks = state.memories, _tasks_after(state, fact)
    if updates := _ALLOCATION_UPDATES.get(type(fact)):
        values = [*memories]
        for position, update in updates:
            values[position] = update(state, values[position], fact)
        memories = tuple(values)
    if tasks == state.tasks and memories == state.memories:
        return state
    return state._replace(tasks=tasks, memories=memories)


def _tasks_after(state: MonitorState, fact: Fact) -> tuple[MonitoredTask, ...]:
    tasks, updates = [*state.tasks], _TASK_UPDATES.get(type(fact))
    whose = getattr(fact, "task", _EVERY_TASK)
    for at, task in enumerate(tasks):
        if whose is _EVERY_TASK or whose == task.spec.name:
            if updates:
                memories = [*task.memories]
                for position, update in updates:
                    memories[position] = update(state, task, memories[position], fact)
                task = _with_memories(task, tuple(memories))
            own = _SHOWN[fact.states[at]] if type(fact) is Reported else fact
            tasks[at] = _task_after(task, own)
    return tuple(tasks)


@lru_cache(REMEMBERED)
def _task_after(task: MonitoredTask, fact: Fact | TaskReported) -> MonitoredTask:
    """A task has far fewer states than its allocation, so this is seldom worked out anew."""
    memories = [*task.memories]
    for position, update in _OWN_UPDATES.get(type(fact), ()):
        memories[position] = update(task, memories[position], fact)
    return observed_task(_with_memories(task, tuple(memories)), fact)


def _with_memories(task: MonitoredTask, memories: tuple[Any, ...]) -> MonitoredTask:
    return task if memories == task.memories else task._replace(memories=memories)
