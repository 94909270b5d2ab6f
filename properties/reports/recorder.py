"""The one recorder of runs. Stories, timelines and the tests' pastes are views of its recording."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ...impl.ports import Held
from ...model.effects import Effect
from ...model.events import Event
from ...model.invariants import Invariant
from ...model.invariants.facts import Fact, Started
from ...model.invariants.monitors import Violation
from ...model.machine import Machine
from ...model.states import Entry
from ...model.table import Row
from ..scenario import Scenario
from ..steps import Placement, Step, faults_in
from ..worlds.protocol import OpenWorld, World
from ..worlds.simulated.own_monitor import Case
from ..worlds.simulated.state import WorldState
from ..worlds.simulated.world import SimulatedWorld

SetUp = Callable[[WorldState], None]


class WorldSnapshot(NamedTuple):
    cases: Sequence[Case] = ()
    stored: Sequence[Held] = ()
    agent_up: bool = False
    seconds: float = 0


class StepResult(NamedTuple):
    step: Step | None  # None: the opening of the world, or the settling phase as a whole
    taken: bool
    facts: list[tuple[str, Fact]]
    violations: list[Violation]  # that no earlier step has
    # These are empty unless the recorder was given a machine.
    after: WorldSnapshot
    fired: list[Row]
    log: list[str]


class Recording(NamedTuple):
    scenario: Scenario
    step_results: list[StepResult]  # one for each step, and one for the settling phase
    in_detail: list[StepResult]  # the opening, each step, and each step of the settling phase
    options: list[Step]  # possible after the last step, if the recorder was given a machine
    faults: Counter[str]
    hazards: Counter[str]
    # Of a supervisor that is watched from outside:
    logs: Mapping[str, bytes] = {}  # by file name
    cut_short: str | None = None  # why

    @property
    def violations(self) -> list[Violation]:
        return [violation for result in self.step_results for violation in result.violations]

    @property
    def broken(self) -> list[str]:
        """The invariants, in the order in which they broke."""
        return list(dict.fromkeys(str(violation.invariant) for violation in self.violations))

    @property
    def skipped(self) -> list[int]:
        """The numbers of the steps that were not possible."""
        return [number for number, each in enumerate(self.step_results, 1) if not each.taken]

    @property
    def skipped_faults(self) -> list[str]:
        return [
            f"the fault of step {number} ({', '.join(faults_in(result.step))}) could not happen"
            for number, result in enumerate(self.step_results, 1)
            if result.step and not result.taken and faults_in(result.step)
        ]

    @property
    def doubts(self) -> list[str]:
        """Why it is no pass, even if nothing is broken."""
        facts = (fact for result in self.in_detail for _, fact in result.facts)
        is_idle = not self.hazards.total() and not any(isinstance(each, Started) for each in facts)
        return self.skipped_faults + ["no task was started, and no hazard was reached"] * is_idle

    def breaks(self, invariant: str) -> bool:
        return invariant in self.broken


def untested(hazards: Counter[str]) -> list[str]:
    """The invariants that never came to where they could have been broken."""
    return [str(each) for each in Invariant if not hazards[each]]


class Recorder:
    """Given a machine, it opens the simulated world itself, and so sees states and rows too."""

    world: World

    def __init__(
        self, placements: Sequence[Placement], where: OpenWorld | Machine, set_up: SetUp | None
    ) -> None:
        self.results: list[StepResult] = []
        self._facts: list[tuple[str, Fact]] = []
        self._fired: list[Row] = []
        self._log: list[str] = []
        self._known: set[Violation] = set()
        self._violations_read = 0
        self._simulated: SimulatedWorld | None = None
        if isinstance(where, Machine):
            self._machine = where
            world = SimulatedWorld(placements, self._record_fact, self._step, self._log.append)
            self.world = self._simulated = world
            if set_up:
                set_up(world.state)
        else:
            self.world = where(placements, self._record_fact)
        self.record()

    def take(self, step: Step) -> bool:
        return self.record(step, self.world.take(step)).taken

    def record(
        self, step: Step | None = None, taken: bool = True, unmet: Iterable[Violation] = ()
    ) -> StepResult:
        """Keep all that has happened since the last call."""
        found = dict.fromkeys([*self.world.violations[self._violations_read :], *unmet])
        new = [violation for violation in found if violation not in self._known]
        self._violations_read = len(self.world.violations)
        self._known.update(new)
        facts, fired, log = self._facts[:], self._fired[:], self._log[:]
        del self._facts[:], self._fired[:], self._log[:]
        self.results.append(StepResult(step, taken, facts, new, self._snapshot(), fired, log))
        return self.results[-1]

    def facts(self) -> list[tuple[str, Fact]]:
        """All so far, recorded or not."""
        return [*(fact for result in self.results for fact in result.facts), *self._facts]

    def recording(self, scenario: Scenario, options: list[Step]) -> Recording:
        end = 1 + len(scenario.steps)
        settling = self.results[end:]
        whole = settling[-1]._replace(
            facts=[fact for result in settling for fact in result.facts],
            violations=[violation for result in settling for violation in result.violations],
            fired=[row for result in settling for row in result.fired],
            log=[line for result in settling for line in result.log],
        )
        steps, world = [*self.results[1:end], whole], self.world
        return Recording(scenario, steps, self.results, options, world.faults, world.hazards)

    def _record_fact(self, alloc: str, fact: Fact) -> None:
        self._facts.append((alloc, fact))

    def _step(self, entry: Entry, event: Event) -> tuple[Entry, tuple[Effect, ...]]:
        after, effects, rows = self._machine.explain(entry, event)
        self._fired += rows
        return after, effects

    def _snapshot(self) -> WorldSnapshot:
        if self._simulated is None:
            return WorldSnapshot(seconds=time.time())
        state, ports = self._simulated.state, self._simulated.supervisor
        stored = list(ports.stored.values())
        return WorldSnapshot(state.cases(), stored, state.node.agent_up, ports.monotonic())
