"""The exhaustive check of a machine in one configuration, or in several."""

import gc
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from ...formats.collector import collector_paused
from ...model.invariants.monitors import Violation
from ...model.machine import SOUND, Machine
from ..scenario import Scenario
from .configuration import Configuration
from .cycles import CycleSearch
from .enabled_steps import EnabledSteps
from .explore import INTERRUPTED, OUT_OF_TIME, Exploration, Limits, StopSearch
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
    hazards: set[str] = field(default_factory=set)  # the invariants whose hazard was reached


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
            shortest.setdefault(str(invariant), scenario)
        return shortest


@collector_paused()
def check(
    configurations: Sequence[Configuration],
    machine: Machine = SOUND,
    *,
    limits: Limits | None = None,
    on_progress: Progress | None = None,
    jobs: int = 1,
) -> Searches:
    """The time limit is for all of the configurations, and the limit of states for each."""
    left = (limits or Limits()).from_now()

    def search_one(at: int, report: Callable[[int, int], None]) -> Search:
        if left().is_over:
            return Search(configurations[at], cut_short=OUT_OF_TIME)
        gc.collect()  # The tables of the search before this one refer to each other.
        return search(configurations[at], machine, left(), report)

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
) -> Search:
    space = Space(EnabledSteps(WorldSteps(configuration, horizon)), machine)
    return search_in(space, limits, on_progress)


@collector_paused()
def search_in(
    space: Space,
    limits: Limits | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    *,
    first_only: bool = False,
) -> Search:
    """The search goes on past a violation, to find the others that follow, unless `first_only`."""
    searcher = Searcher(space, first_only=first_only)
    searcher.run(limits, on_progress)
    return searcher.result()


class Searcher:
    """One search, which can go on from where a limit has stopped it."""

    def __init__(self, space: Space, *, first_only: bool = False) -> None:
        self._space, self._first_only = space, first_only
        self.exploration = Exploration(space.initial, space.successors)
        self._cycles: CycleSearch[State, Move, Violation] = CycleSearch(
            self.exploration, attrgetter("obligations"), attrgetter("fair_action")
        )
        self.violated: dict[str, tuple[int, Move]] = {}  # where each invariant first broke
        self._seconds = 0.0

    @collector_paused()
    def run(
        self, limits: Limits | None, on_progress: Callable[[int, int], None] | None = None
    ) -> None:
        def report(so_far: Exploration[State, Move]) -> None:
            if on_progress:
                on_progress(len(so_far.states), so_far.edges)

        began = time.monotonic()
        self.exploration.run(limits, self._on_expanded, report)
        self._seconds += time.monotonic() - began

    @collector_paused()
    def result(self) -> Search:
        """It looks for cycles among the states that were reached, and can be asked only once."""
        began, space, exploration = time.monotonic(), self._space, self.exploration
        result = Search(space.world_steps.configuration, len(exploration.states), exploration.edges)
        result.cut_short = exploration.cut_short
        try:
            result.counterexamples = self._counterexamples()
        except KeyboardInterrupt:
            result.cut_short = INTERRUPTED
        result.fired, result.hazards = space.agent.fired(), space.world_steps.monitors.hazards
        result.seconds = self._seconds + time.monotonic() - began
        return result

    def _on_expanded(self, source: int, edges: Sequence[Edge]) -> None:
        repeatable = []
        for edge in edges:
            move = edge[0]
            if not move.spends:
                repeatable.append(edge)
            if move.violations:
                for violation in move.violations:
                    self.violated.setdefault(violation.invariant, (source, move))
        self._cycles.add_edges(source, repeatable)
        if self._first_only and self.violated:
            raise StopSearch("it found a violation")

    def _counterexamples(self) -> dict[str, Scenario]:
        exploration = self.exploration
        found = {
            invariant: self._space.scenario([*exploration.path_to(source), move])
            for invariant, (source, move) in self.violated.items()
        }
        # The search for loops can take long, so it is left out once the user has waited enough.
        with_loops = exploration.cut_short not in (INTERRUPTED, OUT_OF_TIME)
        for obligation, stem, cycle in self._cycles.lassos(attrgetter("invariant"), with_loops):
            lasso, known = self._space.scenario(stem, cycle), found.get(obligation.invariant)
            if known is None or len(lasso.steps) < len(known.steps):
                found[obligation.invariant] = lasso
        return found
