"""A machine in the simulated world, under the monitors, as a model to search."""

from collections.abc import Iterable
from functools import partial

from ...model.invariants.monitors import Violation
from ...model.machine import Machine
from ...model.turn import Pending
from ..steps import Step
from ..worlds.simulated.state import Case, OwnMonitor
from . import pure_agent
from .enabled_steps import EnabledSteps, Outlook
from .memo import Memo, Numbering
from .moves import Move
from .pure_agent import AgentState, PureAgent
from .world_steps import Choice

Position = tuple[int, int, int, int]
"""The numbers of the host, the servers' records, the supervisor's store and the monitors' page."""


class State:
    """A position, with the faults and requests that are left. Each is made once."""

    __slots__ = ("faults", "obligations", "position", "requests", "twin")

    def __init__(
        self, position: Position, faults: int, requests: int, obligations: frozenset[Violation]
    ) -> None:
        self.position, self.faults, self.requests, self.obligations = (
            position,
            faults,
            requests,
            obligations,
        )
        self.twin: State | None = None  # the next one found at this position


Edge = tuple[Move, State]


class Space:
    def __init__(
        self, enabled: EnabledSteps, machine: Machine, own_monitor: OwnMonitor | None = None
    ) -> None:
        self.world_steps = world_steps = enabled.world_steps
        configuration = world_steps.configuration
        self._enabled, self._own_monitor = enabled, own_monitor
        self.supervisor = PureAgent(configuration.placements, machine)
        self._stores: Numbering[AgentState] = Numbering()
        self._responses: Memo[int, Memo[int, tuple[int, int, int]]]
        self._responses = Memo(lambda call: Memo(partial(self._respond, call)))
        self._outlooks = Memo(self._outlook)
        self._states: dict[Position, State] = {}
        store = self._stores[AgentState((Pending(),) * len(configuration.placements))]
        position = (
            world_steps.first_host,
            world_steps.first_records,
            store,
            world_steps.monitors.first_page,
        )
        self.initial = self._state(position, configuration.faults, configuration.requests)

    def successors(self, state: State) -> list[Edge]:
        host, records, store, page = position = state.position
        enabled, faults, requests = self._enabled, state.faults, state.requests
        known = self.world_steps.monitors.known[page]
        menu = enabled.on_host[host, self._outlooks[store, known], faults > 0]
        menu += enabled.by_the_books[host, (records, known), faults > 0, requests > 0]
        edges: list[Edge] = []
        self._follow(edges, menu, position, faults, requests, store)
        return edges

    def cases(self, position: Position) -> list[Case]:
        placements, store = (
            self.world_steps.configuration.placements,
            self._stores.listed[position[2]],
        )
        monitored = self.world_steps.monitors.monitored(position[3])
        return [
            Case(placement.id, placement.group, stored.entry, seen)
            for placement, stored, seen in zip(
                placements, store.allocations, monitored, strict=True
            )
        ]

    def _follow(
        self,
        edges: list[Edge],
        choices: Iterable[Choice],
        position: Position,
        faults: int,
        requests: int,
        first_store: int,
        so_far: Move | None = None,
        put_off: tuple[Step, ...] = (),
    ) -> None:
        """Add the edges that go on from `so_far` with one of `choices`, then those `put_off`."""
        _, records, store, page = position
        responses, states, world_steps = self._responses, self._states, self.world_steps
        for choice in choices:
            done, crashed, script = responses[choice.call][store]
            outcome = choice[script]
            if outcome is None:
                continue
            next_page, violations = outcome.checks[page]
            next_records = outcome.records or records
            after = outcome.host, next_records, crashed if choice.crashes else done, next_page
            if self._own_monitor:
                violations += tuple(self._own_monitor(self.cases(after)))
            move = choice.move._replace(violations=violations) if violations else choice.move
            left, asks = faults - choice.faults, requests - choice.requests
            sequel = None
            if so_far or choice.has_sequel:
                move = so_far.then(move) if so_far else move
                sequel = self._sequel(move, after, put_off, first_store)
            if sequel is not None:
                self._follow(edges, (sequel,), after, left, asks, first_store, move, put_off[1:])
            else:
                state = states.get(after)
                if state is None or state.faults != left or state.requests != asks:
                    state = self._state(after, left, asks)
                edges.append((move, state))
            if left and outcome.has_variants:
                crashes, preludes = outcome.variants or world_steps.variants(choice, outcome)
                self._follow(edges, crashes, position, faults, requests, first_store, so_far)
                if preludes:
                    later = (choice.step, *put_off)
                    self._follow(
                        edges, preludes, position, faults, requests, first_store, so_far, later
                    )

    def _sequel(
        self, move: Move, position: Position, put_off: tuple[Step, ...], first_store: int
    ) -> Choice | None:
        host, records, store, page = position
        world_steps = self.world_steps
        books = records, world_steps.monitors.known[page]
        if put_off:
            return world_steps.choice(host, put_off[0], books)
        return world_steps.sequels[
            host, books, move.steps[0].do, move.steps[-1], store == first_store
        ]

    def _respond(self, call: int, store: int) -> tuple[int, int, int]:
        world_steps, stores = self.world_steps, self._stores
        response = self.supervisor.respond(stores.listed[store], world_steps.calls.listed[call])
        done = stores[response.done]
        crashed = done if response.crashed == response.done else stores[response.crashed]
        return done, crashed, world_steps.scripts[response.script]

    def _outlook(self, key: tuple[int, int]) -> int:
        store, known = (
            self._stores.listed[key[0]],
            self.world_steps.monitors.knowledge.listed[key[1]],
        )
        time_matters = pure_agent.has_timers(store) or any(each.is_counting for each in known)
        saved = pure_agent.saved(store) if self._enabled.shares_pids else frozenset()
        return self._enabled.outlooks[Outlook(pure_agent.has_work(store), time_matters, saved)]

    def _state(self, position: Position, faults: int, requests: int) -> State:
        """A state with as much budget or more can do all that this one can, so it stands in."""
        state, last = self._states.get(position), None
        while state:
            spare_faults, spare_requests = state.faults - faults, state.requests - requests
            is_richer = spare_faults >= 0 and spare_requests >= 0
            if is_richer and (self.world_steps.is_cut or not (spare_faults or spare_requests)):
                return state
            state, last = state.twin, state
        state = State(
            position, faults, requests, self.world_steps.monitors.obligations[position[3]]
        )
        if last:
            last.twin = state
        else:
            self._states[position] = state
        return state
