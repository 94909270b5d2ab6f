"""A machine in the simulated world, under the monitors, as a model to search."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, partial

from ...model.invariants.monitors import Violation
from ...model.machine import Machine
from ...model.states import Entry
from ..scenario import Scenario
from ..steps import Step
from ..worlds.simulated.own_monitor import Case, OwnMonitor, cases_of
from . import pure_agent
from .enabled_steps import AgentSummary, EnabledSteps
from .memo import Memo, Numbering
from .moves import Move
from .pure_agent import AgentState, Batch, PureAgent
from .world_steps import Choice

Position = tuple[int, int, int, int]
"""The numbers of the host, the servers' records, the agent's state and the monitors' state."""


class State:
    """A position, with the faults and requests that are left. Each is made once."""

    __slots__ = ("faults", "next", "obligations", "position", "requests")

    def __init__(
        self, position: Position, faults: int, requests: int, obligations: frozenset[Violation]
    ) -> None:
        self.position, self.faults, self.requests = position, faults, requests
        self.obligations = obligations
        self.next: State | None = None  # at this position, with another budget


Edge = tuple[Move, State]


class Space:
    def __init__(
        self,
        enabled: EnabledSteps,
        machine: Machine | PureAgent,
        own_monitor: OwnMonitor | None = None,
    ) -> None:
        self.world_steps = world_steps = enabled.world_steps
        configuration = world_steps.configuration
        self._enabled, self._own_monitor = enabled, own_monitor
        if isinstance(machine, Machine):
            machine = PureAgent(configuration.placements, machine)
        self.agent = machine
        self._own_verdicts = Memo(self._ask_own_monitor)
        self._stores: Numbering[AgentState] = Numbering()
        self._responses: Memo[int, Memo[int, tuple[int, int, int]]]
        self._responses = Memo(lambda call: Memo(partial(self._respond, call)))
        self._summaries = Memo(self._summary)
        self._states: dict[Position, State] = {}
        store = self._stores[self.agent.initial]
        self._monitors = monitors = world_steps.monitors
        position = world_steps.first_host, world_steps.first_records, store, monitors.initial
        # Without a bound, a fault costs nothing, so the one that is left stays left.
        faults = 1 if configuration.faults is None else configuration.faults
        self.initial = self._state(position, faults, configuration.requests)

    def successors(self, state: State) -> list[Edge]:
        host, records, store, joint = position = state.position
        enabled, faults, requests = self._enabled, state.faults, state.requests
        flags = self._monitors.flags_of[joint]
        choices = enabled.on_host[host, self._summaries[store, flags], faults > 0]
        choices += enabled.on_servers[host, (records, flags), faults > 0, requests > 0]
        edges: list[Edge] = []
        self._follow(edges, choices, position, faults, requests, store)
        return edges

    def cases(self, position: Position) -> list[Case]:
        return self._cases(*position[2:])

    def stored(self, state: State) -> AgentState:
        return self._stores.listed[state.position[2]]

    def scenario(self, stem: Sequence[Move], cycle: Sequence[Move] = ()) -> Scenario:
        steps = tuple(step for move in (*stem, *cycle) for step in move.steps)
        loop_from = sum(len(move.steps) for move in stem) if cycle else None
        return Scenario(self.world_steps.configuration.placements, steps, loop_from)

    def reuse(self, other: "Space", differing: Collection[Batch]) -> None:
        """Before a search, take over the work of a space whose machine differs in those batches."""
        shared = dict(other.agent.decisions)
        for batch in differing:
            del shared[batch]
        self.agent.decisions.update(shared)
        self._stores.update(other._stores)
        self._stores.listed = list(other._stores.listed)
        stale = {store for pending, _ in differing for store in other._stores_with[pending.entry]}
        for call, responses in other._responses.items():
            self._responses[call].update(responses)
            for store in stale.intersection(responses):
                del self._responses[call][store]

    @cached_property
    def _stores_with(self) -> dict[Entry, list[int]]:
        stores = defaultdict(list)
        for number, store in enumerate(self._stores.listed):
            for pending in store.allocations:
                stores[pending.entry].append(number)
        return stores

    def _follow(
        self,
        edges: list[Edge],
        choices: Iterable[Choice],
        position: Position,
        faults: int,
        requests: int,
        origin: int,
        so_far: Move | None = None,
        postponed: tuple[Step, ...] = (),
    ) -> None:
        """Add the edges that go on from `so_far` with one of `choices`, then the `postponed`.

        `origin` is the agent's state where the move began.
        """
        _, records, store, joint = position
        responses, states, own_monitor = self._responses, self._states, self._own_monitor
        is_cut = self.world_steps.is_cut
        for choice in choices:
            done, crashed, output = responses[choice.call][store]
            outcome = choice[output]
            next_joint, violations = outcome.checks[joint]
            if outcome.is_void and not violations:
                continue
            next_records = outcome.records or records
            after = outcome.host, next_records, crashed if choice.crashes else done, next_joint
            if own_monitor:
                violations += own_monitor.errors() + self._own_verdicts[after[2:]][0]
            move = choice.move._replace(violations=violations) if violations else choice.move
            left, requests_left = faults - choice.faults, requests - choice.requests
            follow_up = None
            if so_far or choice.has_follow_up:
                move = so_far.then(move) if so_far else move
                follow_up = self._follow_up(move, after, postponed, origin)
            if follow_up is not None:
                rest = postponed[1:]
                self._follow(edges, (follow_up,), after, left, requests_left, origin, move, rest)
            else:
                state = states.get(after)
                if not (state and is_cut) or state.faults < left or state.requests < requests_left:
                    state = self._state(after, left, requests_left)
                edges.append((move, state))
            if left:
                crashes, priors = outcome.variants or self.world_steps.variants(choice, outcome)
                if crashes:
                    self._follow(edges, crashes, position, faults, requests, origin, so_far)
                if priors:
                    later = (choice.step, *postponed)
                    self._follow(edges, priors, position, faults, requests, origin, so_far, later)

    def _follow_up(
        self, move: Move, position: Position, postponed: tuple[Step, ...], origin: int
    ) -> Choice | None:
        host, records, store, joint = position
        world_steps = self.world_steps
        servers = records, self._monitors.flags_of[joint]
        if postponed:
            return world_steps.choice(host, postponed[0], servers)
        first, last = move.steps[0].do, move.steps[-1]
        return world_steps.follow_ups[host, servers, first, last, store == origin]

    def _cases(self, store: int, joint: int) -> list[Case]:
        entries = [each.entry for each in self._stores.listed[store].allocations]
        monitored, counts = self._monitors.monitored(joint), self._monitors.counts(joint)
        return cases_of(self.world_steps.configuration.placements, entries, monitored, counts)

    def _ask_own_monitor(
        self, key: tuple[int, int]
    ) -> tuple[tuple[Violation, ...], frozenset[Violation]]:
        own, cases = self._own_monitor, self._cases(*key)
        return (own.violations(cases), own.obligations(cases)) if own else ((), frozenset())

    def _respond(self, call: int, store: int) -> tuple[int, int, int]:
        world_steps, stores = self.world_steps, self._stores
        response = self.agent.respond(stores.listed[store], world_steps.calls.listed[call])
        done = stores[response.done]
        crashed = done if response.crashed == response.done else stores[response.crashed]
        return done, crashed, world_steps.outputs[response.output]

    def _summary(self, key: tuple[int, int]) -> int:
        store, flags = self._stores.listed[key[0]], self._monitors.flags.listed[key[1]]
        time_matters = pure_agent.has_timers(store) or any(each.is_counting for each in flags)
        saved = pure_agent.saved(store) if self._enabled.shares_pids else frozenset()
        summary = AgentSummary(pure_agent.has_work(store), time_matters, saved)
        return self._enabled.summaries[summary]

    def _state(self, position: Position, faults: int, requests: int) -> State:
        """A state with as much budget or more can do all that this one can, so it stands in."""
        state, last = self._states.get(position), None
        while state:
            spare_faults, spare_requests = state.faults - faults, state.requests - requests
            is_enough = spare_faults >= 0 and spare_requests >= 0
            if is_enough and (self.world_steps.is_cut or not (spare_faults or spare_requests)):
                return state
            state, last = state.next, state
        obligations = self._monitors.obligations[position[3]]
        if self._own_monitor and (own := self._own_verdicts[position[2:]][1]):
            obligations |= own
        state = State(position, faults, requests, obligations)
        if last:
            last.next = state
        else:
            self._states[position] = state
        return state
