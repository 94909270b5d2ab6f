"""Who waits for whom in a group, found by running the machine with one task held back."""

from collections import deque
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ...model.effects import AwaitPrevious, Effect, Prepare, Release, Signal, Spawn, Sweep
from ...model.events import Copy, Event, Exit, Identity, On
from ...model.machine import SOUND, Machine
from ...model.specs import GroupSpec, Role, TaskSpec
from ...model.states import Entry

_ANSWERS: dict[type[Effect], On] = {
    AwaitPrevious: On.CLEARED,
    Prepare: On.PREPARED,
    Spawn: On.SPAWNED,
    Release: On.LAUNCHED,
    Signal: On.EXITED,
    Sweep: On.SWEPT,
}
_HELD, _OTHER = "held", "other"


class Kind(NamedTuple):
    role: Role
    sidecar: bool
    leader: bool


class Wait(Enum):
    START_FOR_START = auto()  # it does not start before the other has started
    START_FOR_END = auto()  # nor while the other runs
    STOP_FOR_END = auto()  # in a stop, it is not signalled while the other runs


@lru_cache(maxsize=1024)
def waits(kind: Kind, other: Kind, machine: Machine = SOUND) -> frozenset[Wait]:
    """What a task of one kind waits for from a task of another."""
    while_starting = _acts(machine, kind, other, withheld=On.PREPARED, stop=False)
    while_running = _acts(machine, kind, other, withheld=On.EXITED, stop=False)
    while_stopping = _acts(machine, kind, other, withheld=On.EXITED, stop=True)
    started = Release in while_stopping
    found = {
        Wait.START_FOR_START: Release not in while_starting and Release in while_running,
        Wait.START_FOR_END: not started,
        Wait.STOP_FOR_END: started and Signal not in while_stopping,
    }
    return frozenset(wait for wait, holds in found.items() if holds)


def _acts(machine: Machine, kind: Kind, other: Kind, withheld: On, stop: bool) -> set[type[Effect]]:
    """What is done to the first task where nothing fails, but the other never gets one answer."""
    specs = [TaskSpec(_OTHER, *kind), TaskSpec(_HELD, *other)]
    if Role.MAIN not in (kind.role, other.role):
        specs.append(TaskSpec("main"))
    group = GroupSpec(tuple(specs))
    entry, acts = Entry(), set()
    for wanted in (True, False) if stop else (True,):
        events = deque([Event(On.COPY, copy=Copy(group, 1, wanted))])
        while events:
            entry, effects = machine.step(entry, events.popleft())
            acts |= {type(effect) for effect in effects if effect.task == _OTHER}
            for effect in effects:
                answer = _ANSWERS.get(type(effect))
                if answer and (effect.task, answer) != (_HELD, withheld):
                    events.append(Event(answer, effect.task, Identity("", 1, 1), Exit(0)))
    return acts
