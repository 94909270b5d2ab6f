"""What the settling phase makes of each state, and so what `simulate` says of a saved path."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

from ...model.invariants.monitors import Violation
from ..play import TICK, longest_wait, settling_phase
from ..steps import Do, Step
from .graph import GraphEdge, GraphState, StateGraph
from .machines import EVERY_MACHINE, MachineSet

Take = Callable[[GraphState, Step, int], GraphEdge]


class PathEnding(NamedTuple):
    machines: MachineSet  # on which it goes just so
    first: Step | None  # of the settling phase
    violations: frozenset[Violation]  # on the way, and obligations that are never met


class PathEndings:
    def __init__(self, graph: StateGraph, take: Take) -> None:
        self.of_state: dict[GraphState, list[PathEnding]] = {}
        self._patience, self._take = longest_wait(graph.placements), take

    def known(self, state: GraphState, machine: int) -> PathEnding | None:
        for ending in self.of_state.get(state, ()):
            if ending.machines >> machine & 1:
                return ending
        return None

    def work_out(self, state: GraphState, machine: int) -> PathEnding:
        if known := self.known(state, machine):
            return known
        walk = _GraphWalk(state, machine, self._take, self)
        try:
            ending = PathEnding(
                EVERY_MACHINE, None, settling_phase(walk, self._patience, walk.take)
            )
        except _Joined as joined:
            ending = joined.args[0]
        if not walk.taken:
            self.of_state.setdefault(state, []).append(ending)
        for at, (source, step, edge) in reversed(list(enumerate(walk.taken))):
            violations = ending.violations.union(edge.consequences.violations)
            ending = PathEnding(ending.machines & edge.machines, step, violations)
            if at <= walk.before_time:
                self.of_state.setdefault(source, []).append(ending)
        return ending


class _Joined(Exception):
    """The walk has come to a state whose ending is known."""


class _GraphWalk:
    """The graph as a world. Until time passes, the settling phase remembers nothing of its past."""

    def __init__(self, state: GraphState, machine: int, take: Take, endings: PathEndings) -> None:
        self._state, self._machine, self._take, self._endings = state, machine, take, endings
        self.taken: list[tuple[GraphState, Step, GraphEdge]] = []
        self.before_time = 0  # the steps before the first second
        self.violations: list[Violation] = []
        self.hazards: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()

    def options(self, do: Do) -> list[Step]:
        return self._state.menu.by_kind.get(do, [])

    def take(self, step: Step) -> bool:
        if step not in self.options(step.do):
            return False
        edge = self._take(self._state, step, self._machine)
        is_timeless = step != TICK and self.before_time == len(self.taken)
        self.taken.append((self._state, step, edge))
        self._state = edge.target
        if is_timeless:
            self.before_time += 1
            if known := self._endings.known(edge.target, self._machine):
                raise _Joined(known)
        return True

    def obligations(self) -> frozenset[Violation]:
        return self._state.obligations

    def situation(self) -> Hashable:
        return self._state

    def close(self) -> None:
        """There is nothing outside the graph."""
