"""Liveness: finding a fair way for an explored model to leave a debt unpaid for ever.

Fairness is weak: an action that stays possible is taken in the end.
"""

from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

import networkx as nx

from .explore import Exploration, L, S

D = TypeVar("D", bound=Hashable)


class Lasso(NamedTuple, Generic[L, D]):
    debt: D
    stem: list[L]
    cycle: list[L]  # empty for a deadlock


class CycleSearch(Generic[S, L, D]):
    """Give `add_edge` every edge that can repeat without bound, then ask for `lassos`."""

    def __init__(
        self,
        exploration: Exploration[S, L],
        debts: Callable[[S], frozenset[D]],
        fair_action: Callable[[L], Hashable | None],
    ) -> None:
        self._exploration, self._debts, self._fair_action = exploration, debts, fair_action
        self._sources, self._targets = array("L"), array("L")
        self._can_progress = bytearray()

    def add_edge(self, source: int, label: L, target: int) -> None:
        if source == target:
            return
        self._sources.append(source)
        self._targets.append(target)
        if self._fair_action(label) is not None:
            self._can_progress.extend(bytes(max(0, source + 1 - len(self._can_progress))))
            self._can_progress[source] = 1

    def lassos(self, kind: Callable[[D], Hashable]) -> list[Lasso[L, D]]:
        """For each kind of debt, the shortest deadlock or loop that was found."""
        exploration = self._exploration
        owed = [self._debts(state) for state in exploration.states[: exploration.expanded]]
        best: dict[Hashable, Lasso[L, D]] = {}
        for lasso in (*self._deadlocks(owed, kind), *self._loops(owed)):
            known = best.get(kind(lasso.debt))
            if known is None or _length(lasso) < _length(known):
                best[kind(lasso.debt)] = lasso
        return list(best.values())

    def _deadlocks(
        self, owed: Sequence[frozenset[D]], kind: Callable[[D], Hashable]
    ) -> Iterator[Lasso[L, D]]:
        seen = set()
        for number, debts in enumerate(owed):
            if debts and not any(self._can_progress[number : number + 1]):
                for debt in sorted(debts, key=str):
                    if kind(debt) not in seen:
                        seen.add(kind(debt))
                        yield Lasso(debt, self._exploration.path_to(number), [])

    def _loops(self, owed: Sequence[frozenset[D]]) -> Iterator[Lasso[L, D]]:
        edges = _on_or_after_cycles(
            (source, target)
            for source, target in zip(self._sources, self._targets, strict=True)
            if max(source, target) < len(owed) and not owed[source].isdisjoint(owed[target])
        )
        for debt in sorted({debt for source, _ in edges for debt in owed[source]}, key=str):
            graph: nx.DiGraph[int] = nx.DiGraph()
            graph.add_edges_from((a, b) for a, b in edges if debt in owed[a] and debt in owed[b])
            components = (c for c in nx.strongly_connected_components(graph) if len(c) > 1)
            for component in sorted(components, key=min):
                if cycle := self._fair_cycle(graph.subgraph(component)):
                    yield Lasso(debt, self._exploration.path_to(min(component)), cycle)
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


def _on_or_after_cycles(edges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Peel off what no cycle leads to. That is nearly all, and too much for networkx to hold."""
    after: dict[int, list[int]] = {}
    entering: dict[int, int] = {}
    for source, target in edges:
        after.setdefault(source, []).append(target)
        entering[target] = entering.get(target, 0) + 1
    free = [node for node in after if node not in entering]
    while free:
        for target in after.pop(free.pop(), ()):
            entering[target] -= 1
            if not entering[target]:
                free.append(target)
    return [(source, target) for source, targets in after.items() for target in targets]
