"""The shortest run on which two machines behave differently.

Both take the same steps in one world. They differ when they record, do, time or refuse different
things, so a state of another name is no difference by itself.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from ...formats.collector import collector_paused
from ...formats.phrases import printable
from ...model import effects as fx
from ...model.invariants import facts as f
from ...model.machine import Machine
from ...model.turn import Pending
from ..reports.story import describe_owner
from ..scenario import Scenario
from ..steps import Placement
from .configuration import Configuration
from .enabled_steps import EnabledSteps
from .explore import Exploration, Limits, StopSearch
from .moves import Move
from .pure_agent import AgentAct, AgentCall, AgentResponse, AgentState, PureAgent
from .space import Space, State
from .watched import WatchedMachine, added_rows
from .world_steps import WorldSteps

Conduct = tuple[str, ...]
"""What an agent records and does in one turn, in words."""


class FoundDifference(NamedTuple):
    scenario: Scenario | None
    conducts: tuple[Conduct, ...]  # of each machine, in the last step
    states: int
    cut_short: str | None = None
    unfired: tuple[str, ...] = ()  # rows that only one machine has, of which nothing is known


class _PairState(NamedTuple):
    stores: tuple[AgentState, ...]
    conducts: tuple[Conduct, ...] = ()  # once they differ

    @property
    def allocations(self) -> tuple[Pending, ...]:
        """The world must remember each process that either machine has saved."""
        return tuple(each for store in self.stores for each in store.allocations)


class _PairOfAgents(PureAgent):
    """The world sees the first one's acts, which are those of the second until the search ends."""

    def __init__(self, placements: Sequence[Placement], machines: list[WatchedMachine]) -> None:
        self._placements = placements
        self._machines = machines
        self._agents = [PureAgent(placements, machine) for machine in self._machines]
        self.initial: Any = _PairState(tuple(agent.initial for agent in self._agents))

    def respond(self, store: Any, call: AgentCall) -> AgentResponse:
        first, second = (
            a.respond(own, call) for a, own in zip(self._agents, store.stores, strict=True)
        )
        conducts: tuple[Conduct, ...] = store.conducts
        is_same = first.output == second.output and _timers(first.crashed) == _timers(
            second.crashed
        )
        if not conducts and (not is_same or any(each.errors for each in self._machines)):
            conducts = tuple(map(self._conduct, store.stores, (first, second), self._machines))
            conducts = () if conducts[0] == conducts[1] else conducts
        output = first.output._replace(only_refused=False) if conducts else first.output
        done: Any = _PairState((first.done, second.done), conducts)
        crashed: Any = _PairState((first.crashed, second.crashed), conducts)
        return AgentResponse(done, crashed, output)

    def _conduct(
        self, before: AgentState, response: AgentResponse, machine: WatchedMachine
    ) -> Conduct:
        ids, output = [placement.id for placement in self._placements], response.output
        old, new = _timers(before), _timers(response.crashed)
        changed = (key for key in old | new if old.get(key) != new.get(key))
        timers = [_timer(ids[key[0]], key[1], key[2], new.get(key)) for key in changed]
        return (
            *(f"fails, since {error.message}" for error in machine.take_errors()),
            *(_record(ids[at], fact) for at, facts in output.facts for fact in facts),
            *sorted(timers),
            *(_act(ids[act.at], act) for act in output.acts),
            *["refuses the request"] * output.refused,
        )


def _timers(store: AgentState) -> dict[tuple[int, str | None, str], float]:
    return {
        (at, *key): left for at, each in enumerate(store.allocations) for key, left in each.timers
    }


def _timer(alloc: str, task: str | None, timer: str, left: float | None) -> str:
    which = f"the timer {timer} of {describe_owner(alloc, task)}"
    return f"drops {which}" if left is None else f"sets {which} to {left:g} s"


def _record(alloc: str, fact: f.Fact) -> str:
    if isinstance(fact, f.Recorded):
        return f"records {fact.type} for {alloc}/{fact.task}: {printable(fact.message)}"
    return f"stores {'a tombstone' if isinstance(fact, f.Erased) else 'the copy'} of {alloc}"


def _act(alloc: str, planned: AgentAct) -> str:
    act = planned.act
    if isinstance(act, f.Reported):
        return f"reports {alloc} as {act.status}, and its tasks as {', '.join(act.states)}"
    who = describe_owner(alloc, act.task)
    if isinstance(act, fx.Countdown):
        return f"counts {act.duration:g} s to {act.timer} for {who}"
    values = {each.name: getattr(act, each.name) for each in fields(act)[1:]}
    details = "".join(f" ({name})" for name, value in values.items() if value is True)
    if isinstance(act, fx.Signal):
        return f"sends {act.name} to {who}{details}"
    verb = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(act).__name__).lower()
    return f'does "{verb}" for {who}{details}'


_Place = tuple[Space, State] | None  # None: before a configuration is chosen


@collector_paused()
def find_difference(
    first: Machine, second: Machine, configurations: Sequence[Configuration], limits: Limits
) -> FoundDifference:
    """All of the configurations are searched side by side, so none has a run of fewer moves."""
    machines = [
        WatchedMachine(one.node, one.allocation, one.task, unfired=added_rows(one, other))
        for one, other in ((first, second), (second, first))
    ]
    spaces = [
        Space(EnabledSteps(WorldSteps(each)), _PairOfAgents(each.placements, machines))
        for each in configurations
    ]
    found: list[FoundDifference] = []

    def successors(place: _Place) -> Iterator[tuple[Move | None, _Place]]:
        if place is None:
            return ((None, (space, space.initial)) for space in spaces)
        return ((move, (place[0], state)) for move, state in place[0].successors(place[1]))

    def on_expanded(source: int, edges: Sequence[tuple[Move | None, _Place]]) -> None:
        for move, place in edges:
            pair: Any = place and place[0].stored(place[1])
            if place and pair.conducts:
                moves = list(filter(None, (*exploration.path_to(source), move)))
                found.append(FoundDifference(place[0].scenario(moves), pair.conducts, 0))
                raise StopSearch

    exploration: Exploration[_Place, Move | None] = Exploration(None, successors)
    exploration.run(limits, on_expanded)
    result = found[0] if found else FoundDifference(None, (), 0, exploration.cut_short)
    marks = zip("+-", machines, strict=True)
    unfired = tuple(f"{row} ({mark})" for mark, one in marks for row in one.unfired.values())
    return result._replace(states=len(exploration.states) - 1, unfired=unfired)
