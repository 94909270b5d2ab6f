"""The world's part of the search: what each step does to it.

The world sees only the agent's output and the monitors' flags. Many states agree in those, so each
step is taken once for all of them, whichever machine is searched.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

from ..steps import FAULTS, TURNS, Do, Step
from ..worlds.simulated.apply_step import apply_step
from ..worlds.simulated.kernel import HostTask
from ..worlds.simulated.servers import CHANGES, ServerRecord
from ..worlds.simulated.state import Node
from . import cuts
from .configuration import REQUESTS, Configuration
from .memo import Memo, Numbering
from .monitor_cache import FactChecks, MonitorCache
from .moves import move_of
from .pure_agent import AgentCall, AgentOutput
from .search_world import SearchWorld

READS_SERVERS = frozenset((*CHANGES, Do.SYNC, Do.STALE_READ, Do.START_AGENT))
_WITHHELD: Any = None
"""Stands for a part of the world that is not in a result's key, so that reading it raises."""

Host = tuple[
    Node, tuple[HostTask, ...], int
]  # the last is a clock, which runs only without the cuts
ServerSide = tuple[int, int]  # the numbers of the servers' records, and of the monitors' flags
Variants = tuple[tuple["Choice", ...], tuple["Choice", ...]]


@dataclass(slots=True)
class StepOutcome:
    host: int
    records: int  # 0: as before. That is the number of the first ones, to which no step leads back.
    checks: FactChecks
    acts: int
    is_void: bool  # a refused collection: the monitors see it, but it leads nowhere new
    variants: Variants | None = None  # made once a fault is to spare


class Choice(dict[int, StepOutcome]):
    """One step on one host. It maps the number of the agent's output to what follows."""

    __slots__ = (
        "call", "crashes", "faults", "has_follow_up", "host", "move", "requests", "servers", "step",
        "world_steps",
    )  # fmt: skip

    def __init__(
        self, owner: "WorldSteps", host: int, step: Step, servers: ServerSide | None, call: int
    ) -> None:
        self.world_steps, self.host, self.step = owner, host, step
        self.servers, self.call = servers, call
        self.move = move_of(step)
        self.crashes = step.crash_after is not None
        is_counted = owner.configuration.faults is not None
        self.faults = ((step.do in FAULTS) + self.crashes) * is_counted
        self.requests = int(step.do in REQUESTS)
        self.has_follow_up = owner.is_cut and step.do in cuts.HAS_FOLLOW_UP

    def __missing__(self, output: int) -> StepOutcome:
        outcome = self[output] = self.world_steps.outcome_of(self, output)
        return outcome


class WorldSteps:
    """With `horizon`, no cut is made: every PID of a pool is tried, nothing is forgotten, a clock
    runs for that many seconds, and each budget makes its own state. That is to test the cuts."""

    def __init__(
        self,
        configuration: Configuration,
        horizon: int | None = None,
        counted: frozenset[str] = frozenset(),
    ) -> None:
        self.configuration, self._horizon = configuration, horizon
        self.is_cut = horizon is None
        self.monitors = MonitorCache(configuration.placements, counted)
        self.hosts: Numbering[Host] = Numbering()
        self.records: Numbering[tuple[ServerRecord, ...]] = Numbering()
        self.calls: Numbering[AgentCall] = Numbering()
        self.outputs: Numbering[AgentOutput] = Numbering()
        self.follow_ups = Memo(self._follow_up)
        self._choices = Memo(self._choice)
        self._world = world = SearchWorld(configuration.placements)
        self.first_host = self.hosts[world.node, tuple(world.places), 0]
        self.first_records = self.records[tuple(world.records)]
        self._no_call = self.calls[AgentCall()]

    def world_at(self, host: int, servers: ServerSide | None) -> SearchWorld:
        node, places, _ = self.hosts.listed[host]
        world = self.world_without_places(node, servers)
        world.places = list(places)
        return world

    def world_without_places(self, node: Node, servers: ServerSide | None) -> SearchWorld:
        world = self._world
        flags: Any = self.monitors.flags.listed[servers[1]] if servers else _WITHHELD
        world.node, world.places, world.monitored = node, _WITHHELD, flags
        world.records = list(self.records.listed[servers[0]]) if servers else _WITHHELD
        return world

    def choice(self, host: int, step: Step, servers: ServerSide | None) -> Choice:
        return self._choices[host, step, servers if step.do in READS_SERVERS else None]

    def variants(self, choice: Choice, outcome: StepOutcome) -> Variants:
        """The step as a crash cuts it short at each act, and the faults that could come first."""
        host, servers, call = choice.host, choice.servers, choice.call
        allowed = () if choice.crashes else self.configuration.fault_kinds
        cut_short = _cut_short(choice.step, outcome.acts) if Do.CRASH_AGENT in allowed else ()
        crashes = tuple([Choice(self, host, step, servers, call) for step in cut_short])
        before, after = self.hosts.listed[host][1], self.hosts.listed[outcome.host][1]
        faults = cuts.prior_faults(self._world, before, after, choice.step) if self.is_cut else ()
        priors = tuple([self._choices[host, step, None] for step in faults if step.do in allowed])
        outcome.variants = crashes, priors
        return outcome.variants

    def outcome_of(self, choice: Choice, output: int) -> StepOutcome:
        step, world = choice.step, self.world_at(choice.host, choice.servers)
        world.output = self.outputs.listed[output]
        is_void = world.output.only_refused and self.is_cut and step.do is Do.COLLECT
        try:
            apply_step(world, step)
        finally:  # An act that raises must leave no facts behind for the next step.
            facts = world.step_facts()
        clock = self.hosts.listed[choice.host][2]
        if self._horizon is None:
            cuts.forget(world, step)
        elif step.do is Do.WAIT:
            clock = min(clock + 1, self._horizon)
        host = self.hosts[world.node, tuple(world.places), clock]
        records = self.records[tuple(world.records)] if choice.servers else 0
        return StepOutcome(host, records, self.monitors.checks[facts], world.acts_done, is_void)

    def _choice(self, key: tuple[int, Step, ServerSide | None]) -> Choice:
        host, step, servers = key
        call = self._no_call
        if step.do in TURNS or step.do is Do.WAIT:
            call = self.calls[self.world_at(host, servers).call_in(step)]
        return Choice(self, host, step, servers, call)

    def _follow_up(self, key: tuple[int, ServerSide, Do, Step, bool]) -> Choice | None:
        host, servers, first, last, unmoved = key
        step = cuts.follow_up(self.world_at(host, servers), first, last, unmoved)
        return None if step is None else self.choice(host, step, servers)


@cache
def _cut_short(step: Step, acts: int) -> list[Step]:
    return [step._replace(crash_after=done) for done in range(acts)]
