"""Liveness: finding a fair way for an explored model to leave an obligation open for ever.

Fairness is weak: an action that stays possible is taken in the end.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, pairwise
from typing import Generic, NamedTuple, TypeVar

import networkx as nx

from .explore import Exploration, L, S

D = TypeVar("D", bound=Hashable)


class Lasso(NamedTuple, Generic[L, D]):
    obligation: D
    stem: list[L]
    cycle: list[L]  # empty for a deadlock


class CycleSearch(Generic[S, L, D]):
    """Give `add_edges` those edges of each state that can repeat, then ask for `lassos`."""

    def __init__(
        self,
        exploration: Exploration[S, L],
        obligations: Callable[[S], frozenset[D]],
        fair_action: Callable[[L], Hashable | None],
    ) -> None:
        self._exploration = exploration
        self._obligations, self._fair_action = obligations, fair_action
        self._after: dict[int, list[int]] = {}  # the edges on which some obligation stays open
        self._stuck: list[int] = []

    def add_edges(self, source: int, edges: Iterable[tuple[L, S]]) -> None:
        obligations, numbers = self._obligations, self._exploration.numbers
        here = self._exploration.states[source]
        owed = obligations(here)
        if not owed:
            return
        is_stuck, targets = True, []
        for label, state in edges:
            if state != here:
                is_stuck = is_stuck and self._fair_action(label) is None
                if not owed.isdisjoint(obligations(state)):
                    targets.append(numbers[state])
        if targets:
            self._after[source] = targets
        if is_stuck:
            self._stuck.append(source)

    def lassos(self, kind: Callable[[D], Hashable], with_loops: bool = True) -> list[Lasso[L, D]]:
        """For each kind of obligation, the shortest deadlock or loop that was found."""
        best: dict[Hashable, Lasso[L, D]] = {}
        for lasso in (*self._deadlocks(kind), *(self._loops() if with_loops else ())):
            known = best.get(kind(lasso.obligation))
            if known is None or _length(lasso) < _length(known):
                best[kind(lasso.obligation)] = lasso
        return list(best.values())

    def _owed(self, number: int) -> frozenset[D]:
        return self._obligations(self._exploration.states[number])

    def _deadlocks(self, kind: Callable[[D], Hashable]) -> Iterator[Lasso[L, D]]:
        seen = set()
        for number in self._stuck:
            for obligation in sorted(self._owed(number), key=str):
                if kind(obligation) not in seen:
                    seen.add(kind(obligation))
                    yield Lasso(obligation, self._exploration.path_to(number), [])

    def _loops(self) -> Iterator[Lasso[L, D]]:
        edges = _on_or_after_cycles(self._after)
        owed = {number: self._owed(number) for edge in edges for number in edge}
        for obligation in sorted({each for source, _ in edges for each in owed[source]}, key=str):
            graph: nx.DiGraph[int] = nx.DiGraph()
            graph.add_edges_from(
                (a, b) for a, b in edges if obligation in owed[a] and obligation in owed[b]
            )
            components = (c for c in nx.strongly_connected_components(graph) if len(c) > 1)
            for component in sorted(components, key=min):
                if cycle := self._fair_cycle(graph.subgraph(component)):
                    yield Lasso(obligation, self._exploration.path_to(min(component)), cycle)
                    break

    def _fair_cycle(self, component: "nx.DiGraph[int]") -> list[L] | None:
        """A cycle on which each fair action is taken, or is at some point not possible."""
        start = min(component)
        moves = {
            node: [move for move in self._exploration.moves_from(node) if move[1] != node]
            for node in sorted(component)
        }
        inner = [
            (n, label, to) for n in moves for label, to in moves[n] if component.has_edge(n, to)
        ]
        tour = []
        for action in dict.fromkeys(self._fair_action(label) for label, _ in moves[start]):
            if action is None:
                continue
            idle = {n for n in moves if all(self._fair_action(a) != action for a, _ in moves[n])}
            fits = (e for e in inner if e[0] in idle or self._fair_action(e[1]) == action)
            if (edge := next(fits, None)) is None:
                return None
            tour.append(edge)
        labels: list[L] = []
        here = start

        def walk_to(goal: int) -> None:
            for a, b in pairwise(nx.shortest_path(component, here, goal)):
                labels.append(next(label for label, to in moves[a] if to == b))

        for source, label, target in tour or inner[:1]:
            walk_to(source)
            labels.append(label)
            here = target
        walk_to(start)
        return labels


def _length(lasso: Lasso[L, D]) -> int:
    return len(lasso.stem) + len(lasso.cycle)


def _on_or_after_cycles(after: dict[int, list[int]]) -> list[tuple[int, int]]:
    """Peel off what no cycle leads to. That is nearly all, and too much for networkx to hold."""
    entering = dict(Counter(chain.from_iterable(after.values())))
    free = [node for node in after if node not in entering]
    for node in free:
        for target in after.pop(node, ()):
            entering[target] = left = entering[target] - 1
            if not left:
                free.append(target)
    return [(source, target) for source, targets in after.items() for target in targets]
