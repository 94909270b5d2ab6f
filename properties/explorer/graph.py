"""The states of one job in the simulated world, and the steps between them, made on demand."""

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

from ...model import effects as fx
from ...model.events import Event
from ...model.invariants.facts import Reported
from ...model.invariants.monitors import Violation
from ...model.machine import SOUND
from ...model.turn import Decision
from ..reports.story import describe_fact
from ..search.memo import Numbering
from ..search.pure_agent import AgentCall, AgentResponse, AgentState, PureAgent
from ..search.pure_world import PureWorld, Situation
from ..steps import Placement, Step
from ..worlds.simulated.enabled import is_possible
from .machines import EVERY_MACHINE, Decisions, MachineSet, TracedDecision
from .menu import Menu, Menus

Parts = tuple[int, ...]
"""For each field of a `Situation`, the number of its value."""
_Fired = tuple[str, tuple[int, ...]]
"""An allocation, and the firings of one decision about it."""


class Consequences(NamedTuple):
    firings: tuple[_Fired, ...]
    acts: tuple[tuple[str, fx.Act], ...]  # those that were done, each with its allocation
    said: tuple[str, ...]
    violations: tuple[Violation, ...]
    hazards: tuple[str, ...]


class GraphEdge(NamedTuple):
    machines: MachineSet  # on which the step goes just so
    target: "GraphState"
    consequences: Consequences


class GraphState:
    __slots__ = ("edges", "menu", "number", "obligations", "parts", "situation")

    def __init__(
        self,
        number: int,
        parts: Parts,
        situation: Situation,
        menu: Menu,
        obligations: frozenset[Violation],
    ) -> None:
        self.number, self.parts, self.situation = number, parts, situation
        self.menu, self.obligations = menu, obligations
        self.edges: dict[Step, list[GraphEdge]] = {}

    def edge(self, step: Step, machine: int) -> GraphEdge | None:
        for edge in self.edges.get(step, ()):
            if edge.machines >> machine & 1:
                return edge
        return None


class StateGraph:
    def __init__(self, placements: Sequence[Placement], decisions: Decisions) -> None:
        self.placements = tuple(placements)
        self.states: list[GraphState] = []
        self.edge_count = 0
        self._world = _TracedWorld(placements, decisions)
        self._menus = Menus(placements)
        self._values: list[Numbering[Any]] = [Numbering() for _ in Situation._fields]
        self._by_parts: dict[Parts, GraphState] = {}
        self.start = self._present_state(None)

    def is_possible(self, state: GraphState, step: Step) -> bool:
        """As in a scenario, which may have steps that the page does not offer."""
        self._world.go_to(state.situation)
        return is_possible(self._world, step)

    def take(self, state: GraphState, step: Step, machine: int) -> GraphEdge:
        """The step must be possible."""
        if known := state.edge(step, machine):
            return known
        self._world.go_to(state.situation)
        machines, consequences = self._world.trace(step, machine)
        edge = GraphEdge(machines, self._present_state(state), consequences)
        state.edges.setdefault(step, []).append(edge)
        self.edge_count += 1
        return edge

    def _present_state(self, source: GraphState | None) -> GraphState:
        world = self._world
        situation = world.situation()
        # A step leaves most parts as they were, and to compare those is quicker than to hash them.
        parts = tuple(
            source.parts[at] if source and value == source.situation[at] else values[value]
            for at, (value, values) in enumerate(zip(situation, self._values, strict=True))
        )
        if (state := self._by_parts.get(parts)) is None:
            menu = self._menus.of(world)
            state = GraphState(len(self.states), parts, situation, menu, world.obligations())
            self._by_parts[parts] = state
            self.states.append(state)
        return state


class _TracedResponse(NamedTuple):
    response: AgentResponse
    firings: list[_Fired]
    machines: MachineSet


class _TracedAgent(PureAgent):
    def __init__(self, placements: Sequence[Placement], decisions: Decisions) -> None:
        super().__init__(placements, SOUND)
        self._shared = decisions
        self.machine = 0
        self.agreeing = EVERY_MACHINE
        self.firings: list[_Fired] = []
        self._responses: dict[tuple[AgentState, AgentCall], list[_TracedResponse]] = {}
        self._made: list[tuple[int, TracedDecision]] = []  # within a response

    def respond(self, store: AgentState, call: AgentCall) -> AgentResponse:
        """Many states share a store, so each response is worked out once."""
        known = self._responses.setdefault((store, call), [])
        traced = next((each for each in known if each.machines >> self.machine & 1), None)
        if traced is None:
            self._made = []
            response = super().respond(store, call)
            machines = reduce(and_, (made.machines for _, made in self._made), EVERY_MACHINE)
            firings = [(self._placements[at].id, made.firings) for at, made in self._made]
            known.append(traced := _TracedResponse(response, firings, machines))
        self.agreeing &= traced.machines
        self.firings += traced.firings
        return traced.response

    def decide(self, alloc: int, events: tuple[Event, ...]) -> Decision:
        made = self._shared.decide(self.machine, self._stored[alloc], events)
        self._made.append((alloc, made))
        return made.decision


class _TracedWorld(PureWorld):
    def __init__(self, placements: Sequence[Placement], decisions: Decisions) -> None:
        super().__init__(placements, SOUND)
        self._agent = self._traced = _TracedAgent(placements, decisions)
        self._acts: list[tuple[str, fx.Act]] = []
        self._said: dict[str | None, None] = {}
        self.listener = lambda alloc, fact: self._said.setdefault(describe_fact(alloc, fact))

    def trace(self, step: Step, machine: int) -> tuple[MachineSet, Consequences]:
        agent = self._traced
        agent.machine, agent.agreeing, agent.firings = machine, EVERY_MACHINE, []
        self._acts, self._said = [], {}
        self.hazards.clear()
        _, violations = self.take(step)
        # With a full disk the commit fails, and then nothing has happened.
        firings = () if self.node.disk_full else tuple(agent.firings)
        said, broken = tuple(filter(None, self._said)), tuple(dict.fromkeys(violations))
        hazards = tuple(sorted(self.hazards))
        return agent.agreeing, Consequences(firings, tuple(self._acts), said, broken, hazards)

    def perform(self, at: int, act: fx.Act) -> None:
        self._acts.append((self.placements[at].id, act))
        super().perform(at, act)

    def report(self, at: int, shown: Reported) -> None:
        self._acts.append((self.placements[at].id, _REPORT))
        super().report(at, shown)


_REPORT = fx.Report()
