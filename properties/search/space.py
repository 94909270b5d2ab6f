"""The simulated world as a model to search: its states, its moves, and the cuts that shrink it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ...model.events import Event, On
from ...model.machine import Machine
from ..judging.court import Violation
from ..sim.bare import BareSupervisor, Stored
from ..sim.happenings import happen
from ..sim.options import options
from ..sim.world import Snapshot, World
from ..steps import FAULTS, PROGRESS, Do, Placement, Step
from . import cuts

REQUESTS = (
    Do.RESTART,
    Do.RESTART_ALL,
    Do.SIGNAL,
    Do.UPDATE,
    Do.MARK_UNKNOWN,
    Do.STOP_ROLLED_BACK,
    Do.MARK_LOST,
    Do.PURGE,
)
_BY_OPERATOR = (Do.STOP, Do.COLLECT)
ALWAYS = (Do.PLACE, Do.EXIT, *_BY_OPERATOR)

_COLLECT = (Event(On.COLLECT),)

Steps = tuple[Step, ...]


@dataclass(frozen=True)
class Configuration:
    """The bounds of one search. Exits, a stop, collection and time are never bounded."""

    name: str
    summary: str
    placements: tuple[Placement, ...]
    faults: int
    requests: int = 0
    fault_kinds: tuple[Do, ...] = tuple(FAULTS)
    request_kinds: tuple[Do, ...] = REQUESTS
    left_alone: tuple[str, ...] = ()  # allocations that nobody stops or collects
    share_pids: bool = False  # a child may get a PID that another task has saved

    @property
    def bounds(self) -> str:
        faults = _up_to(self.faults, "fault", self.fault_kinds, tuple(FAULTS))
        requests = _up_to(self.requests, "request", self.request_kinds, REQUESTS)
        alone = "".join(f"; {alloc} is never stopped or collected" for alloc in self.left_alone)
        return f"{self.summary}; {faults}; {requests}{alone}"


def _up_to(count: int, noun: str, kinds: tuple[Do, ...], every: tuple[Do, ...]) -> str:
    if not count:
        return f"no {noun}s"
    nouns = f"{count} {noun}{'s' * (count > 1)}"
    return f"any {nouns}" if kinds == every else f"{nouns} of {', '.join(kinds)}"


class Core(NamedTuple):
    world: Snapshot
    stored: tuple[Stored, ...]
    clock: int = 0  # only without the cuts


State = tuple[int, int, int]  # the number of a core, and the faults and requests that are left


class Move(NamedTuple):
    steps: tuple[Step, ...]  # one, or one with what `cuts` has tied to it
    violations: tuple[Violation, ...]
    spends: bool  # a fault or a request, so it is on no cycle


def fair_action(move: Move) -> Step | None:
    step = move.steps[0]
    return step._replace(pid=None) if step.do in PROGRESS and not move.spends else None


class Space:
    """With `horizon`, no cut is made: every PID of a pool is tried, nothing is forgotten, a clock
    runs for that many seconds, and each budget makes its own state. That is to test the cuts."""

    def __init__(
        self, configuration: Configuration, machine: Machine, horizon: int | None = None
    ) -> None:
        self.configuration, self._horizon = configuration, horizon
        self.world = World(configuration.placements)
        self.supervisor = BareSupervisor(self.world, machine)
        self._cores: list[Core] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._shared: dict[Any, Any] = {}  # one object for each part that many cores have
        self._budgets: list[tuple[State, ...]] = []
        self._debts: list[frozenset[Violation]] = []
        self._clock = 0
        self._crashes = Do.CRASH_AGENT in configuration.fault_kinds
        self.initial = self._state(configuration.faults, configuration.requests)

    def with_machine(self, machine: Machine) -> "Space":
        """A space that knows the states of this one by the same numbers."""
        other = Space(self.configuration, machine, self._horizon)
        other._cores, other._numbers = self._cores.copy(), self._numbers.copy()
        other._budgets, other._debts = self._budgets.copy(), self._debts.copy()
        return other

    def debts(self, state: State) -> frozenset[Violation]:
        return self._debts[state[0]]

    def successors(self, state: State) -> list[tuple[Move, State]]:
        number, faults, requests = state
        core, world = self._cores[number], self.world
        self._resume(core)
        moves = []
        pending = self._choices(faults > 0, requests > 0)
        for chosen, fault, request in pending:
            left = faults - fault, requests - request
            steps, acts = self._take(core, chosen)
            moves.append(self._outcome(steps, *left, bool(fault or request)))
            if not left[0]:
                continue
            if self._horizon is None:
                for prelude in cuts.preludes(world, core.world, steps):
                    if prelude.do in self.configuration.fault_kinds:
                        pending.append(((prelude, *chosen), fault + 1, request))
            for at, step in enumerate(steps if self._crashes else ()):
                for done in range(acts[at]):
                    cut, _ = self._take(core, (*steps[:at], step._replace(crash_after=done)))
                    moves.append(self._outcome(cut, left[0] - 1, left[1], True))
        return moves

    def _choices(self, may_fault: bool, may_request: bool) -> list[tuple[Steps, int, int]]:
        """The first step of each move, with the faults and requests that it spends."""
        world, configuration = self.world, self.configuration
        offered = cuts.worth_taking if self._horizon is None else options
        choices: list[tuple[Steps, int, int]] = []
        for do in (*PROGRESS, *ALWAYS):
            for step in offered(world, do):
                if do not in _BY_OPERATOR or not self._is_pointless(step):
                    choices.append(((step,), 0, 0))
                if do is Do.DELIVER:
                    choices += (((step._replace(pid=pid),), 0, 0) for pid in self._pids(step))
        for do in configuration.request_kinds if may_request else ():
            choices += (((step,), 0, 1) for step in offered(world, do))
        for do in configuration.fault_kinds if may_fault else ():
            choices += (((step,), 1, 0) for step in offered(world, do))
        return choices

    def _is_pointless(self, step: Step) -> bool:
        """Out of bounds; or a collection that the machine refuses, with nothing else to do."""
        if step.alloc in self.configuration.left_alone:
            return True
        if step.do is not Do.COLLECT or self._horizon is not None or self.supervisor.has_work():
            return False
        stored = self.supervisor.stored[self.world.position[step.alloc or ""]]
        commit = self.supervisor.commit(stored, _COLLECT)
        return commit.refused and not commit.writes and not commit.acts

    def _pids(self, step: Step) -> list[int]:
        """PIDs that nobody has saved are all alike, so the task's usual one stands for them."""
        world = self.world
        if not self.configuration.share_pids and self._horizon is None:
            return []
        slot = world.slot[world.position[step.alloc or ""], step.task]
        if world.places[slot].inbox[0].kind is not On.PREPARED:
            return []
        saved = {process.pid for process in world.saved()}
        pool = saved if self._horizon is None else saved | set(range(len(world.keys)))
        return sorted(pool - {slot, *world.occupants()})

    def _take(self, core: Core, steps: Steps) -> tuple[Steps, list[int]]:
        """Returns all the steps that were taken, and how many acts each had."""
        world = self.world
        self._resume(core)
        taken, acts = list(steps), []
        for step in taken:
            happen(world, step)
            acts.append(world.acts_done)
            if self._horizon is not None:
                self._clock = min(self._clock + (step.do is Do.WAIT), self._horizon)
            elif len(acts) == len(taken) and not cuts.HAS_SEQUEL.isdisjoint((taken[0].do, step.do)):
                unmoved = tuple(self.supervisor.stored) == core.stored
                taken += cuts.sequel(world, taken, unmoved)
        return tuple(taken), acts

    def _outcome(
        self, steps: Steps, faults: int, requests: int, spends: bool
    ) -> tuple[Move, State]:
        world = self.world
        if self._horizon is None:
            cuts.forget(world)
        move = Move(steps, tuple(world.violations), spends)
        world.violations.clear()
        return move, self._state(faults, requests)

    def _resume(self, core: Core) -> None:
        self.world.resume(core.world)
        self.supervisor.stored[:] = core.stored
        self._clock = core.clock

    def _add(self, parts: tuple[Any, ...], stored: tuple[Stored, ...]) -> int:
        share = self._shared.setdefault
        snapshot = Snapshot._make([share(part, part) for part in parts])
        core = Core(snapshot, share(stored, stored), self._clock)
        self._numbers[core] = len(self._cores)
        self._cores.append(core)
        self._budgets.append(())
        self._debts.append(self.world.debts())
        return len(self._cores) - 1

    def _state(self, faults: int, requests: int) -> State:
        """A state with as much budget or more can do all that this one can, so it stands in."""
        # Plain tuples equal the named ones, and most lookups need no more.
        world = self.world
        parts = world.node, tuple(world.places), tuple(world.records), tuple(world.ledgers)
        stored = tuple(self.supervisor.stored)
        number = self._numbers.get((parts, stored, self._clock))
        if number is None:
            number = self._add(parts, stored)
        state = number, faults, requests
        if self._horizon is None:
            for known in self._budgets[number]:
                if known[1] >= faults and known[2] >= requests:
                    return known
            self._budgets[number] += (state,)
        return state
