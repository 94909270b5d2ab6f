"""The path in a page's graph that breaks an invariant with the fewest requests and faults."""

import heapq
from collections.abc import Iterable
from itertools import count

from ...model.invariants.monitors import Violation
from ..steps import Step
from .endings import PathEndings
from .graph import GraphState
from .menu import group_of

_Parent = tuple[GraphState, Step] | None
_Parents = dict[GraphState, _Parent]
_Arrival = tuple[int, int, int, GraphState, _Parent, bool]


def counterexample(
    start: GraphState, endings: PathEndings, machine: int, invariant: str | None
) -> list[Step] | None:
    """Without `invariant`, any will do. It goes on into the settling phase as far as it must."""

    def breaks(violations: Iterable[Violation]) -> bool:
        return any(invariant in (None, each.invariant) for each in violations)

    parents: _Parents = {}
    order = count(1)
    queue: list[_Arrival] = [(0, 0, 0, start, None, False)]
    while queue:
        choices, length, _, state, parent, is_broken = heapq.heappop(queue)
        if parent and is_broken:
            return [*_path_to(parent[0], parents), parent[1]]
        if state in parents:
            continue
        parents[state] = parent
        if (ending := endings.known(state, machine)) and breaks(ending.violations):
            path = _path_to(state, parents)
            for step, violations in _settling(state, endings, machine):
                path.append(step)
                if breaks(violations):
                    break
            return path
        for step in state.edges:
            if edge := state.edge(step, machine):
                is_broken = breaks(edge.consequences.violations)
                if is_broken or edge.target not in parents:
                    rank = choices + (group_of(step) != "progress"), length + 1, next(order)
                    heapq.heappush(queue, (*rank, edge.target, (state, step), is_broken))
    return None


def _path_to(state: GraphState, parents: _Parents) -> list[Step]:
    path = []
    while parent := parents[state]:
        state, step = parent
        path.append(step)
    return path[::-1]


def _settling(
    state: GraphState, endings: PathEndings, machine: int
) -> Iterable[tuple[Step, tuple[Violation, ...]]]:
    """Until it ends, or has been once round a loop."""
    seen = set()
    while state not in seen and (ending := endings.known(state, machine)) and ending.first:
        seen.add(state)
        if (edge := state.edge(ending.first, machine)) is None:
            return
        yield ending.first, edge.consequences.violations
        state = edge.target
