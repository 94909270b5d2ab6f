"""The world's part of the search: the steps that it offers, and what each does to it.

The world sees the supervisor only as a `Script`, and the ledgers only as `Known`. Many states look
alike through those, so each step is taken once for all of them, whichever machine is searched.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ...model.events import Identity, On
from ..sim.happenings import happen
from ..sim.kernel import Place
from ..sim.options import options
from ..sim.servers import CHANGES, Record
from ..sim.world import Node
from ..steps import FAULTS, PROGRESS, TURNS, Do, Step
from . import cuts
from .bare import Call, Script
from .configuration import REQUESTS, Configuration
from .docket import Docket, Hearings
from .memo import Memo, Numbering
from .moves import move_of
from .scripted import ScriptedWorld

_BY_OPERATOR = (Do.STOP, Do.COLLECT)
_UNBOUNDED = (*PROGRESS, Do.PLACE, Do.EXIT, *_BY_OPERATOR)
# Other steps are taken in a world that has no records and no ledgers.
_READ_THE_BOOKS = frozenset((*CHANGES, Do.SYNC, Do.STALE_READ, Do.START_AGENT))
# These are offered in a world that has no places, and the others in one that has no records.
_OFFERED_BY_THE_BOOKS = _READ_THE_BOOKS | {*REQUESTS, Do.COLLECT}
_MISSING: Any = None

Host = tuple[Node, tuple[Place, ...], int]  # the last is a clock, which runs only without the cuts
Books = tuple[int, int]  # the numbers of the servers' records, and of what is known


class Outlook(NamedTuple):
    """What decides, beside the host, which steps are offered there."""

    has_work: bool
    time_matters: bool
    saved: frozenset[Identity]  # empty unless a child may get one of their PIDs


@dataclass(slots=True)
class Outcome:
    host: int
    records: int  # 0: as before. That is the number of the first ones, to which no step leads back.
    hearings: Hearings
    crash_points: int
    preludes: list[Step]
    has_variants: bool
    variants: "tuple[list[Choice], list[Choice]] | None" = None  # made once a fault is to spare


class Choice(dict[int, Outcome | None]):
    """One step on one host. It maps the number of a script to what follows; None for nothing."""

    __slots__ = (
        "books", "call", "crashes", "faults", "has_sequel", "host", "move", "requests", "stage",
        "step",
    )  # fmt: skip

    def __init__(
        self, stage: "Stage", host: int, step: Step, books: Books | None, call: int
    ) -> None:
        self.stage, self.host, self.step, self.books, self.call = stage, host, step, books, call
        self.move = move_of(step)
        self.crashes = step.crash_after is not None
        self.faults = (step.do in FAULTS) + self.crashes
        self.requests = int(step.do in REQUESTS)
        self.has_sequel = stage.is_cut and step.do in cuts.HAS_SEQUEL

    def __missing__(self, script: int) -> Outcome | None:
        outcome = self[script] = self.stage.outcome_of(self, script)
        return outcome


class Stage:
    """With `horizon`, no cut is made: every PID of a pool is tried, nothing is forgotten, a clock
    runs for that many seconds, and each budget makes its own state. That is to test the cuts."""

    def __init__(self, configuration: Configuration, horizon: int | None = None) -> None:
        self.configuration, self._horizon = configuration, horizon
        self.is_cut = horizon is None
        self.shares_pids = configuration.share_pids or not self.is_cut
        self.docket = Docket(configuration.placements)
        self.hosts: Numbering[Host] = Numbering()
        self.records: Numbering[tuple[Record, ...]] = Numbering()
        self.calls: Numbering[Call] = Numbering()
        self.scripts: Numbering[Script] = Numbering()
        self.outlooks: Numbering[Outlook] = Numbering()
        self.host_menus = Memo(self._host_menu)
        self.book_menus = Memo(self._book_menu)
        self.sequels = Memo(self._sequel)
        self._book_steps = Memo(self._offered_by_the_books)
        self._choices = Memo(self._choice)
        self._kinds = Memo(self._kinds_within)
        self._offered = cuts.worth_taking if self.is_cut else options
        self._world = world = ScriptedWorld(configuration.placements)
        self.first_host = self.hosts[world.node, tuple(world.places), 0]
        self.first_records = self.records[tuple(world.records)]
        self._no_call = self.calls[Call()]

    def choice(self, host: int, step: Step, books: Books) -> Choice:
        return self._choices[host, step, books if step.do in _READ_THE_BOOKS else None]

    def variants(self, choice: Choice, outcome: Outcome) -> tuple[list[Choice], list[Choice]]:
        """The step as a crash cuts it short at each act, and the faults that could come first."""
        host, books, call = choice.host, choice.books, choice.call
        cut_short = (choice.step._replace(crash_after=n) for n in range(outcome.crash_points))
        crashes = [Choice(self, host, step, books, call) for step in cut_short]
        outcome.variants = crashes, [self._choices[host, step, None] for step in outcome.preludes]
        return outcome.variants

    def outcome_of(self, choice: Choice, script: int) -> Outcome | None:
        step, world = choice.step, self._set(choice.host, choice.books)
        world.script = self.scripts.listed[script]
        if world.script.in_vain and self.is_cut and step.do is Do.COLLECT:
            return None
        happen(world, step)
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
        return Outcome(
            self.hosts[world.node, tuple(world.places), clock],
            self.records[tuple(world.records)] if choice.books else 0,
            self.docket.hearings[world.testimony()],
            crash_points,
            preludes,
            bool(crash_points or preludes),
        )

    def _choice(self, key: tuple[int, Step, Books | None]) -> Choice:
        host, step, books = key
        call = self._no_call
        if step.do in TURNS or step.do is Do.WAIT:
            call = self.calls[self._set(host, books).call_in(step)]
        return Choice(self, host, step, books, call)

    def _set(self, host: int, books: Books | None) -> ScriptedWorld:
        world = self._world
        world.node, places, _ = self.hosts.listed[host]
        world.places = list(places)
        self._open(books)
        return world

    def _open(self, books: Books | None) -> None:
        world = self._world
        known: Any = self.docket.knowledge.listed[books[1]] if books else None
        world.records = list(self.records.listed[books[0]]) if books else _MISSING
        world.ledgers = known

    def _kinds_within(self, key: tuple[bool, bool, bool]) -> tuple[Do, ...]:
        by_the_books, may_fault, may_request = key
        bounds = self.configuration
        kinds = (*_UNBOUNDED, *bounds.request_kinds * may_request, *bounds.fault_kinds * may_fault)
        return tuple(do for do in kinds if (do in _OFFERED_BY_THE_BOOKS) == by_the_books)

    def _host_menu(self, key: tuple[int, int, bool]) -> tuple[Choice, ...]:
        host, number, may_fault = key
        world, outlook = self._set(host, None), self.outlooks.listed[number]
        world.script = Script(outlook.saved, outlook.has_work)
        world.timers_run, world.ledgers = outlook.time_matters, []
        steps = []
        for do in self._kinds[False, may_fault, False]:
            for step in self._offered(world, do):
                steps.append(step)
                if self.shares_pids and do is Do.DELIVER:
                    steps += (step._replace(pid=pid) for pid in self._other_pids(step))
        return tuple([self._choices[host, step, None] for step in steps])

    def _book_menu(self, key: tuple[int, int, int, bool, bool]) -> tuple[Choice, ...]:
        host, records, known, *may = key
        books = records, known
        steps = self._book_steps[
            self.hosts.listed[host][0], books, self._kinds[True, may[0], may[1]]
        ]
        return tuple([self.choice(host, step, books) for step in steps])

    def _offered_by_the_books(self, key: tuple[Node, Books, tuple[Do, ...]]) -> list[Step]:
        world = self._world
        world.node, books, kinds = key
        world.places = _MISSING
        self._open(books)
        steps = (s for do in kinds for s in self._offered(world, do))
        left_alone = self.configuration.left_alone
        return [
            step for step in steps if not (step.do in _BY_OPERATOR and step.alloc in left_alone)
        ]

    def _sequel(self, key: tuple[int, Books, Do, Step, bool]) -> Choice | None:
        host, books, first, last, unmoved = key
        step = cuts.sequel(self._set(host, books), first, last, unmoved)
        return None if step is None else self.choice(host, step, books)

    def _other_pids(self, step: Step) -> list[int]:
        """PIDs that nobody has saved are all alike, so the task's usual one stands for them."""
        world = self._world
        slot = world.slot[world.position[step.alloc or ""], step.task]
        if world.places[slot].inbox[0].kind is not On.PREPARED:
            return []
        saved = {process.pid for process in world.saved()}
        pool = saved if self.is_cut else saved | set(range(len(world.keys)))
        return sorted(pool - {slot, *world.occupants()})
