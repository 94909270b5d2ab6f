"""The world's part of the search: what each step does to it.

The world sees the supervisor only as a `Script`, and the monitors only as `Known`. Many states look
alike through those, so each step is taken once for all of them, whichever machine is searched.
"""

from dataclasses import dataclass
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
from .pure_agent import AgentCall, Script
from .scripted import ScriptedState

READ_THE_BOOKS = frozenset((*CHANGES, Do.SYNC, Do.STALE_READ, Do.START_AGENT))
_WITHHELD: Any = None
"""Stands for a part of the world that is not in a result's key, so that reading it raises."""

Host = tuple[
    Node, tuple[HostTask, ...], int
]  # the last is a clock, which runs only without the cuts
Books = tuple[int, int]  # the numbers of the servers' records, and of what is known


@dataclass(slots=True)
class StepOutcome:
    host: int
    records: int  # 0: as before. That is the number of the first ones, to which no step leads back.
    checks: FactChecks
    crash_points: int
    preludes: list[Step]
    has_variants: bool
    variants: "tuple[list[Choice], list[Choice]] | None" = None  # made once a fault is to spare


class Choice(dict[int, StepOutcome | None]):
    """One step on one host. It maps the number of a script to what follows; None for nothing."""

    __slots__ = (
        "books", "call", "crashes", "faults", "has_sequel", "host", "move", "requests", "step",
        "world_steps",
    )  # fmt: skip

    def __init__(
        self, world_steps: "WorldSteps", host: int, step: Step, books: Books | None, call: int
    ) -> None:
        self.world_steps, self.host, self.step, self.books, self.call = (
            world_steps,
            host,
            step,
            books,
            call,
        )
        self.move = move_of(step)
        self.crashes = step.crash_after is not None
        self.faults = (step.do in FAULTS) + self.crashes
        self.requests = int(step.do in REQUESTS)
        self.has_sequel = world_steps.is_cut and step.do in cuts.HAS_SEQUEL

    def __missing__(self, script: int) -> StepOutcome | None:
        outcome = self[script] = self.world_steps.outcome_of(self, script)
        return outcome


class WorldSteps:
    """With `horizon`, no cut is made: every PID of a pool is tried, nothing is forgotten, a clock
    runs for that many seconds, and each budget makes its own state. That is to test the cuts."""

    def __init__(self, configuration: Configuration, horizon: int | None = None) -> None:
        self.configuration, self._horizon = configuration, horizon
        self.is_cut = horizon is None
        self.monitors = MonitorCache(configuration.placements)
        self.hosts: Numbering[Host] = Numbering()
        self.records: Numbering[tuple[ServerRecord, ...]] = Numbering()
        self.calls: Numbering[AgentCall] = Numbering()
        self.scripts: Numbering[Script] = Numbering()
        self.sequels = Memo(self._sequel)
        self._choices = Memo(self._choice)
        self._world = world = ScriptedState(configuration.placements)
        self.first_host = self.hosts[world.node, tuple(world.places), 0]
        self.first_records = self.records[tuple(world.records)]
        self._no_call = self.calls[AgentCall()]

    def world_at(self, host: int, books: Books | None) -> ScriptedState:
        node, places, _ = self.hosts.listed[host]
        world = self.world_without_places(node, books)
        world.places = list(places)
        return world

    def world_without_places(self, node: Node, books: Books | None) -> ScriptedState:
        world = self._world
        known: Any = self.monitors.knowledge.listed[books[1]] if books else _WITHHELD
        world.node, world.places, world.monitored = node, _WITHHELD, known
        world.records = list(self.records.listed[books[0]]) if books else _WITHHELD
        return world

    def choice(self, host: int, step: Step, books: Books | None) -> Choice:
        return self._choices[host, step, books if step.do in READ_THE_BOOKS else None]

    def variants(self, choice: Choice, outcome: StepOutcome) -> tuple[list[Choice], list[Choice]]:
        """The step as a crash cuts it short at each act, and the faults that could come first."""
        host, books, call = choice.host, choice.books, choice.call
        cut_short = (choice.step._replace(crash_after=n) for n in range(outcome.crash_points))
        crashes = [Choice(self, host, step, books, call) for step in cut_short]
        outcome.variants = crashes, [self._choices[host, step, None] for step in outcome.preludes]
        return outcome.variants

    def outcome_of(self, choice: Choice, script: int) -> StepOutcome | None:
        step, world = choice.step, self.world_at(choice.host, choice.books)
        world.script = self.scripts.listed[script]
        if world.script.in_vain and self.is_cut and step.do is Do.COLLECT:
            return None
        apply_step(world, step)
        _, places, clock = self.hosts.listed[choice.host]
        allowed = () if choice.crashes else self.configuration.fault_kinds
        crash_points = world.acts_done if Do.CRASH_AGENT in allowed else 0
        preludes: list[Step] = []
        if self._horizon is None:
            if allowed:
                preludes = [p for p in cuts.preludes(world, places, step) if p.do in allowed]
            cuts.forget(world)
        elif step.do is Do.WAIT:
            clock = min(clock + 1, self._horizon)
        return StepOutcome(
            self.hosts[world.node, tuple(world.places), clock],
            self.records[tuple(world.records)] if choice.books else 0,
            self.monitors.checks[world.step_facts()],
            crash_points,
            preludes,
            bool(crash_points or preludes),
        )

    def _choice(self, key: tuple[int, Step, Books | None]) -> Choice:
        host, step, books = key
        call = self._no_call
        if step.do in TURNS or step.do is Do.WAIT:
            call = self.calls[self.world_at(host, books).call_in(step)]
        return Choice(self, host, step, books, call)

    def _sequel(self, key: tuple[int, Books, Do, Step, bool]) -> Choice | None:
        host, books, first, last, unmoved = key
        step = cuts.sequel(self.world_at(host, books), first, last, unmoved)
        return None if step is None else self.choice(host, step, books)
