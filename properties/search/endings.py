"""Every distinct way in which a run can end, each with a shortest witness."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import networkx as nx

from ...formats.collector import collector_paused
from ...model.machine import Machine
from ..reports.recorder import SetUp
from ..scenario import MAX_SECONDS, Scenario
from ..steps import PROGRESS, Do, Step
from .explore import Exploration, Limits, StopSearch
from .futures import Future, Futures
from .watched import WELL_FORMED

MOST_STATES = 200_000


class WitnessedEnding(NamedTuple):
    summary: str
    scenario: Scenario


class FoundEndings(NamedTuple):
    endings: list[WitnessedEnding]  # the shortest first
    states: int
    cut_short: str | None


@collector_paused()
def find_endings(
    scenario: Scenario,
    machine: Machine,
    set_up: SetUp,
    *,
    exits: bool = False,
    faults: Collection[str] = (),
    seconds: float | None = None,
    most_states: int | None = None,
) -> FoundEndings:
    """After its steps all that a fair world does can come in any order, and so can what is allowed:
    with `exits` any task may exit, and one of the `faults` may happen.
    """
    futures = Futures(scenario, machine, set_up, exits, faults)
    exploration = Exploration(futures.initial, futures.successors)
    progress: nx.DiGraph[int] = nx.DiGraph()

    ill_formed: list[list[Step]] = [[]] if WELL_FORMED in futures.initial.broken else []

    def on_expanded(source: int, edges: Sequence[tuple[Step, Future]]) -> None:
        progress.add_node(source)
        for step, state in edges:
            if ill_formed or WELL_FORMED in state.broken:
                ill_formed.append([*exploration.path_to(source), step])
                raise StopSearch
            if step.do in PROGRESS and step.crash_after is None:
                progress.add_edge(source, exploration.numbers[state])

    def ending(summary: str, path: list[Step]) -> WitnessedEnding:
        steps = scenario.steps + _joined(path)
        return WitnessedEnding(summary, Scenario(scenario.placements, steps))

    exploration.run(Limits(seconds, most_states or MOST_STATES), on_expanded)
    states = len(exploration.states)
    if ill_formed:  # What follows an event that no row decided says nothing of the rows.
        return FoundEndings([ending(f"The rows break {WELL_FORMED}.", ill_formed[0])], states, None)
    witnesses: dict[str, int] = {}
    for number, summary in sorted(_settled(progress, exploration, futures)):
        witnesses.setdefault(summary, number)
    endings = [ending(summary, exploration.path_to(at)) for summary, at in witnesses.items()]
    return FoundEndings(endings, states, exploration.cut_short)


def _joined(path: Iterable[Step]) -> tuple[Step, ...]:
    """Waits that follow each other become one."""
    steps: list[Step] = []
    for step in path:
        if step.do is Do.WAIT and steps and steps[-1].do is Do.WAIT:
            seconds = (steps[-1].value or 1) + (step.value or 1)
            step = steps.pop()._replace(value=seconds) if seconds <= MAX_SECONDS else step
        steps.append(step)
    return tuple(steps)


def _settled(
    progress: "nx.DiGraph[int]", exploration: Exploration[Future, Step], futures: Futures
) -> Iterator[tuple[int, str]]:
    """The states whose summary no progress can change, and those of loops that nothing leaves."""
    components = nx.condensation(progress)
    final: dict[int, tuple[str, str] | None] = {}  # a summary, and what is never made good
    for component in reversed(list(nx.topological_sort(components))):
        members, final[component] = sorted(components.nodes[component]["members"]), None
        if members[-1] >= exploration.expanded:  # The search was cut short before it.
            continue
        states = [exploration.states[number] for number in members]
        here = set(map(futures.summary, states))
        later = {final[other] for other in components.successors(component)}
        if not later:
            unmet = sorted(
                {v.invariant for v in frozenset.intersection(*map(futures.unmet, states))}
            )
            loop = "It goes round for ever, through this state: " * (len(here) > 1)
            owed = f" To stay so breaks {', '.join(unmet)}." * bool(unmet)
            final[component] = loop + min(here), owed
        elif len(later) == 1 and (same := later.pop()) and here == {same[0]}:
            final[component] = same
        if ending := final[component]:
            yield members[0], "".join(ending)
