"""The exhaustive check of a machine in one configuration, or in several."""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter

from ...model.invariants.monitors import Violation
from ...model.machine import SOUND, Machine
from ..scenario import Scenario
from ..worlds.simulated.state import OwnMonitor
from .configuration import Configuration
from .cycles import CycleSearch
from .enabled_steps import EnabledSteps
from .explore import INTERRUPTED, Exploration, Limits, StopSearch
from .moves import Move
from .parallel import Progress, run_all
from .space import Edge, Space, State
from .world_steps import WorldSteps


@dataclass
class Search:
    configuration: Configuration
    states: int = 0
    edges: int = 0
    seconds: float = 0
    cut_short: str | None = None
    counterexamples: dict[str, Scenario] = field(default_factory=dict)  # by invariant
    fired: set[str] = field(default_factory=set)  # the labels of rows


@dataclass
class Searches:
    searches: list[Search]

    @property
    def complete(self) -> bool:
        return all(search.cut_short is None for search in self.searches)

    @property
    def states(self) -> int:
        return sum(search.states for search in self.searches)

    @property
    def edges(self) -> int:
        return sum(search.edges for search in self.searches)

    @property
    def counterexamples(self) -> dict[str, Scenario]:
        """For each broken invariant, the shortest of any configuration."""
        found = [item for search in self.searches for item in search.counterexamples.items()]
        shortest: dict[str, Scenario] = {}
        for invariant, scenario in sorted(found, key=lambda item: len(item[1].steps)):
            shortest.setdefault(invariant, scenario)
        return shortest


def check(
    configurations: Sequence[Configuration],
    machine: Machine = SOUND,
    *,
    limits: Limits | None = None,
    on_progress: Progress | None = None,
    jobs: int = 1,
    own_monitor: OwnMonitor | None = None,
) -> Searches:
    """The time limit is for all of the configurations, and the limit of states for each."""
    limits = limits or Limits()
    deadline = None if limits.seconds is None else time.monotonic() + limits.seconds

    def search_one(at: int, report: Callable[[int, int], None]) -> Search:
        left = None if deadline is None else deadline - time.monotonic()
        own_limits = Limits(left, limits.states)
        gc.collect()  # The tables of the search before this one refer to each other.
        return search(configurations[at], machine, own_limits, report, own_monitor=own_monitor)

    results, why_not = run_all(search_one, len(configurations), jobs, on_progress)
    return Searches(
        [
            result or Search(configuration, cut_short=why_not)
            for configuration, result in zip(configurations, results, strict=True)
        ]
    )


def search(
    configuration: Configuration,
    machine: Machine = SOUND,
    limits: Limits | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    *,
    horizon: int | None = None,
    own_monitor: OwnMonitor | None = None,
) -> Search:
    space = Space(EnabledSteps(WorldSteps(configuration, horizon)), machine, own_monitor)
    return search_in(space, limits, on_progress)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """States form no cycles of references, and walking millions of them again and again is slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def search_in(
    space: Space,
    limits: Limits | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    *,
    first_only: bool = False,
) -> Search:
    """The search goes on past a violation, to find the others that follow, unless `first_only`."""
    began, configuration = time.monotonic(), space.world_steps.configuration
    exploration = Exploration(space.initial, space.successors)
    cycles = CycleSearch(exploration, attrgetter("obligations"), attrgetter("fair_action"))
    first: dict[str, tuple[int, Move]] = {}

    def on_expanded(source: int, edges: Sequence[Edge]) -> None:
        repeatable = []
        for edge in edges:
            move = edge[0]
            if not move.spends:
                repeatable.append(edge)
            if move.violations:
                for violation in move.violations:
                    first.setdefault(violation.invariant, (source, move))
        cycles.add_edges(source, repeatable)
        if first_only and first:
            raise StopSearch("it found a violation")

    def report(so_far: Exploration[State, Move]) -> None:
        if on_progress:
            on_progress(len(so_far.states), so_far.edges)

    exploration.run(limits, on_expanded, report)
    result = Search(configuration, len(exploration.states), exploration.edges)
    result.cut_short = exploration.cut_short
    try:
        result.counterexamples = _counterexamples(configuration, exploration, cycles, first)
    except KeyboardInterrupt:
        result.cut_short = INTERRUPTED
    result.fired = space.agent.fired()
    result.seconds = time.monotonic() - began
    return result


def _counterexamples(
    configuration: Configuration,
    exploration: Exploration[State, Move],
    cycles: CycleSearch[State, Move, Violation],
    first: dict[str, tuple[int, Move]],
) -> dict[str, Scenario]:
    def scenario(stem: list[Move], cycle: list[Move]) -> Scenario:
        steps = tuple(step for move in stem + cycle for step in move.steps)
        loop_from = sum(len(move.steps) for move in stem) if cycle else None
        return Scenario(configuration.placements, steps, loop_from)

    found = {
        invariant: scenario([*exploration.path_to(source), move], [])
        for invariant, (source, move) in first.items()
    }
    if exploration.cut_short != INTERRUPTED:
        for obligation, stem, cycle in cycles.lassos(lambda obligation: obligation.invariant):
            lasso, known = scenario(stem, cycle), found.get(obligation.invariant)
            if known is None or len(lasso.steps) < len(known.steps):
                found[obligation.invariant] = lasso
    return found
