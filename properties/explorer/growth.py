"""Which part of a job's endless graph a page holds: the cheapest paths, on all machines at once."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from ..steps import Step
from . import menu
from .endings import PathEndings
from .graph import GraphEdge, GraphState, StateGraph
from .machines import EVERY_MACHINE, MachineSet, first_of

ASTRAY = 4
"""What it costs another machine to come to another state than the one that the page opens with."""
SPARE = 2
"""How many times its budget the search may use, to let all that it has begun run its course."""
LOOKUPS_AN_EDGE = 20


class Seed(NamedTuple):
    """A path that the page holds whatever it costs. The search goes on from there at `cost`."""

    steps: Sequence[Step]
    machines: MachineSet
    cost: int


class _Spent(Exception):
    """Not even the spare budget is left."""


class Growth:
    def __init__(self, graph: StateGraph, machine: int, budget: int) -> None:
        """`budget` is a number of edges, so that the same input always gives the same page."""
        self.graph, self.endings = graph, PathEndings(graph, self._take)
        self.cost_held = 0  # every path that is cheaper is in the graph
        self._machine, self._budget = machine, budget
        self._lookups = self._seeded = 0
        self._reached: dict[GraphState, MachineSet] = {}
        # An entry without steps is an arrival. Those come first, and the latest of them first.
        self._queue: list[tuple[int, int, GraphState, MachineSet, Sequence[Step]]] = []
        self._order = count(1)

    def grow(self, seeds: Iterable[Seed], start_cost: int = 0) -> None:
        self._arrive(start_cost, self.graph.start, EVERY_MACHINE)
        for seed in seeds:
            self._plant(seed)
        self._seeded = self.graph.edge_count
        is_whole = True
        with suppress(_Spent):
            while self._queue:
                cost, _, state, machines, steps = heapq.heappop(self._queue)
                if is_whole:
                    self.cost_held = max(0, cost - start_cost)
                if not steps:
                    self._visit(cost, state, machines)
                elif is_whole := is_whole and self._used() < self._budget:
                    for step in steps:
                        self._follow(cost, state, step, machines)

    def _plant(self, seed: Seed) -> None:
        """As in a scenario, a step that is not possible is passed over."""
        heads = [(self.graph.start, seed.machines)]
        for left, step in zip(range(len(seed.steps) - 1, -1, -1), seed.steps, strict=True):
            after: dict[GraphState, MachineSet] = {}
            for state, machines in heads:
                if not self.graph.is_possible(state, step):
                    after[state] = after.get(state, 0) | machines
                    continue
                while machines:
                    edge = self.graph.take(state, step, first_of(machines))
                    after[edge.target] = after.get(edge.target, 0) | machines & edge.machines
                    machines &= ~edge.machines
            heads = list(after.items())
            for state, machines in heads:
                self._arrive(seed.cost + min(left, menu.OTHER), state, machines)

    def _visit(self, cost: int, state: GraphState, machines: MachineSet) -> None:
        reached = self._reached.get(state, 0)
        if not (machines := machines & ~reached):
            return
        self._reached[state] = reached | machines
        free = state.menu.by_cost.get(0, [])
        unsettled = machines
        while unsettled:
            ending = self.endings.work_out(state, first_of(unsettled))
            if ending.first and ending.first not in free:
                self._follow(cost, state, ending.first, unsettled & ending.machines)
            unsettled &= ~ending.machines
        for step in free:
            self._follow(cost, state, step, machines)
        for price, steps in state.menu.by_cost.items():
            if price:
                self._plan(cost + price, state, machines, steps)

    def _follow(self, cost: int, state: GraphState, step: Step, machines: MachineSet) -> None:
        edges = list(self._edges(state, step, machines))
        chosen = state.edge(step, self._machine) if machines >> self._machine & 1 else None
        arrivals: dict[GraphState, MachineSet] = {}
        for edge, theirs in edges:
            arrivals[edge.target] = arrivals.get(edge.target, 0) | theirs
            if crashes := menu.crashes_in(step, len(edge.consequences.acts)):
                self._plan(cost + menu.RARE, state, theirs, crashes)
        for target, theirs in arrivals.items():
            is_astray = chosen is not None and target is not chosen.target
            self._arrive(cost + ASTRAY * is_astray, target, theirs)

    def _edges(
        self, state: GraphState, step: Step, machines: MachineSet
    ) -> Iterator[tuple[GraphEdge, MachineSet]]:
        while machines:
            edge = self._take(state, step, first_of(machines))
            yield edge, machines & edge.machines
            machines &= ~edge.machines

    def _take(self, state: GraphState, step: Step, machine: int) -> GraphEdge:
        self._lookups += 1
        if self._used() > SPARE * self._budget:
            raise _Spent
        return self.graph.take(state, step, machine)

    def _used(self) -> int:
        return self.graph.edge_count - self._seeded + self._lookups // LOOKUPS_AN_EDGE

    def _arrive(self, cost: int, state: GraphState, machines: MachineSet) -> None:
        if machines & ~self._reached.get(state, 0):
            heapq.heappush(self._queue, (cost, -next(self._order), state, machines, ()))

    def _plan(
        self, cost: int, state: GraphState, machines: MachineSet, steps: Sequence[Step]
    ) -> None:
        heapq.heappush(self._queue, (cost, next(self._order), state, machines, steps))
