"""What the Hypothesis rules and the scenario runner need of a world, and the simulated one."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from ..model.machine import SOUND, Machine
from .judging.court import REMEMBERED, Violation
from .judging.facts import Fact
from .sim import options
from .sim.happenings import happen
from .sim.hosted import HostedSupervisor
from .sim.world import World
from .steps import FAULTS, Do, Placement, Step

Listener = Callable[[str, Fact], None]
"""Told each fact, with the ID of its allocation."""


class Arena(Protocol):
    """One run: a supervisor in a world, with the judges looking on."""

    violations: list[Violation]
    hazards: Counter[str]  # by invariant
    faults: Counter[str]  # by name, as they fired

    def options(self, do: Do) -> list[Step]:
        """The steps of this kind that are possible now."""

    def take(self, step: Step) -> bool:
        """Take the step and judge what comes of it. If it is not possible now, say so."""

    def debts(self) -> frozenset[Violation]:
        """What would be violated if nothing more ever happened."""

    def situation(self) -> Hashable | None:
        """All that decides what can happen from here on. None, where that cannot be known."""

    def close(self) -> None: ...


OpenArena = Callable[[Sequence[Placement], Listener | None], Arena]


class SimArena:
    """The real agent in the simulated world."""

    def __init__(
        self,
        placements: Sequence[Placement],
        listener: Listener | None = None,
        machine: Machine = SOUND,
        write_log: Callable[[str], None] | None = None,
    ) -> None:
        self.world = World(placements)
        self.world.listener = listener
        self.supervisor = HostedSupervisor(self.world, machine, write_log)
        self.violations, self.hazards = self.world.violations, self.world.hazards
        self.faults: Counter[str] = Counter()

    def options(self, do: Do) -> list[Step]:
        return options.options(self.world, do)

    def take(self, step: Step) -> bool:
        if not options.is_possible(self.world, step):
            return False
        happen(self.world, step)
        if fault := FAULTS.get(step.do):
            self.faults[fault] += 1
        if step.crash_after == self.world.acts_done and not self.world.node.agent_up:
            self.faults[FAULTS[Do.CRASH_AGENT]] += 1
        return True

    def debts(self) -> frozenset[Violation]:
        return self.world.debts()

    def situation(self) -> Hashable:
        world = self.world
        timers = self.supervisor.countdowns()
        return world.node, *world.places, *world.records, *world.cases(), *timers

    def close(self) -> None:
        """There is nothing outside this object."""


@dataclass(frozen=True)
class _Remembering(Machine):
    def __post_init__(self) -> None:
        object.__setattr__(self, "step", lru_cache(REMEMBERED)(super().step))


def simulated(machine: Machine = SOUND) -> OpenArena:
    quick = _Remembering(*machine.tables)
    return lambda placements, listener: SimArena(placements, listener, quick)
