"""`step` alone as the supervisor of the simulated world, for the exhaustive search.

It keeps to the agent's order (restores, timers, events; records, then acts) with a state that is a
small value. A test holds the two to the same results.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...model import effects as fx
from ...model.events import Event, On
from ...model.machine import Machine
from ...model.states import Entry
from ...model.table import Row
from ..judging import facts as f
from ..judging.facts import Fact
from . import kernel
from .world import Crash, Input, World

Timer = tuple[str | None, On, float]  # the task, the event to fire, and the seconds left


class Stored(NamedTuple):
    entry: Entry = Entry()
    timers: tuple[Timer, ...] = ()
    unrestored: bool = False
    awaiting: bool = False  # the allocation that it replaces
    retired: bool = False


class Commit(NamedTuple):
    stored: Stored
    facts: tuple[Fact, ...]
    acts: tuple[fx.Act, ...]
    refused: bool
    writes: bool


class BareSupervisor:
    def __init__(self, world: World, machine: Machine) -> None:
        self.stored = [Stored() for _ in world.placements]
        self._fired: dict[int, Row] = {}  # by identity, since a row is slow to hash
        self._world, self._machine = world, machine
        self.commit: Callable[[Stored, tuple[Event, ...]], Commit]
        self.commit = lru_cache(1 << 20)(self.work_out)
        world.supervisor = self

    @property
    def fired(self) -> set[Row]:
        return set(self._fired.values())

    def start(self) -> None:
        self.stored[:] = (
            Stored(stored.entry, stored.timers, unrestored=stored.entry.allocation is not None)
            for stored in self.stored
        )

    def entry(self, at: int) -> Entry:
        return self.stored[at].entry

    def has_work(self) -> bool:
        return any(map(_has_work, self.stored))

    def has_timers(self) -> bool:
        return any(left for stored in self.stored for _, _, left in stored.timers)

    def pass_second(self) -> None:
        for at, stored in enumerate(self.stored):
            if stored.timers:
                timers = tuple((task, on, max(0, left - 1)) for task, on, left in stored.timers)
                self.stored[at] = stored._replace(timers=timers)

    def turn(self, inputs: Sequence[Input]) -> bool:
        world = self._world
        events: dict[int, tuple[Event, ...]] = {
            at: () for at, stored in enumerate(self.stored) if _has_work(stored)
        }
        for at, event in inputs:
            events[at] = (*events.get(at, ()), event)
        commits = [(at, self.commit(self.stored[at], theirs)) for at, theirs in events.items()]
        if world.node.disk_full and any(commit.writes for _, commit in commits):
            return False
        for at, commit in commits:
            self.stored[at] = commit.stored
            world.facts[at] += commit.facts
        try:
            for at, commit in commits:
                for act in commit.acts:
                    world.begin_act()
                    self._perform(at, act)
        except Crash:
            for at, commit in commits:  # The agent stores its countdowns as the turn ends.
                self.stored[at] = commit.stored
            raise
        return any(commit.refused for _, commit in commits)

    def work_out(self, stored: Stored, events: tuple[Event, ...]) -> Commit:
        entry = stored.entry
        timers = {(task, on): left for task, on, left in stored.timers}
        due = [Event(on, task) for (task, on), left in timers.items() if not left]
        effects: list[fx.Effect] = []
        facts: list[Fact] = []
        refused = False
        for n, event in enumerate([*[Event(On.RESTORE)] * stored.unrestored, *due, *events]):
            is_timer = stored.unrestored <= n < stored.unrestored + len(due)
            if is_timer:
                if timers.get((event.task, event.kind)) != 0:
                    continue
                del timers[event.task, event.kind]
            entry, theirs, rows = self._machine.explain(entry, event)
            self._fired.update((id(row), row) for row in rows)
            effects += theirs
            refused = any(type(effect) is fx.Refused for effect in theirs)
            for effect in theirs:
                _record(effect, event, timers, facts)
        kept = tuple((task, on, left) for (task, on), left in timers.items())
        acts = tuple(effect for effect in fx.combined(effects) if isinstance(effect, fx.Act))
        writes = bool(facts) or (entry, kept) != stored[:2]
        after = Stored(
            entry, kept, False, stored.awaiting, stored.retired and entry.allocation is not None
        )
        return Commit(after, tuple(facts), acts, refused, writes)

    def _perform(self, at: int, act: fx.Act) -> None:
        world, stored = self._world, self.stored[at]
        if type(act) is fx.Report:
            world.report(at, stored.entry, bool(stored.timers))
        elif type(act) is fx.Countdown:
            if all(timer[:2] != (act.task, act.timer) for timer in stored.timers):
                timers = (*stored.timers, (act.task, act.timer, act.duration))
                self.stored[at] = stored._replace(timers=timers)
        elif type(act) is fx.AwaitPrevious:
            previous = world.placements[at].previous
            theirs = self.stored[world.position[previous]] if previous else Stored()
            self._set_awaiting(at, theirs.entry.allocation is not None and not theirs.retired)
        elif type(act) is fx.Retire:
            self.stored[at] = stored._replace(retired=True)
            for other, placement in enumerate(world.placements):
                if placement.previous == world.placements[at].id and self.stored[other].awaiting:
                    self._set_awaiting(other, False)
        else:
            world.perform(at, act)

    def _set_awaiting(self, at: int, awaiting: bool) -> None:
        self.stored[at] = self.stored[at]._replace(awaiting=awaiting)
        if not awaiting:
            slot = self._world.slot[at, None]
            self._world.places[slot] = kernel.told(self._world.places[slot], Event(On.CLEARED))


def _has_work(stored: Stored) -> bool:
    return stored.unrestored or not all(left for _, _, left in stored.timers)


def _record(
    effect: fx.Effect, event: Event, timers: dict[tuple[str | None, On], float], facts: list[Fact]
) -> None:
    match effect:
        case fx.Note():
            facts.append(recorded(effect))
        case fx.Arm():
            timers[effect.task, effect.timer] = effect.duration
        case fx.Disarm():
            timers.pop((effect.task, effect.timer), None)
        case fx.Accept() if event.copy:
            facts.append(f.Accepted(event.copy.modify_index))
        case fx.Bury():
            timers.clear()
            facts.append(f.Erased())


def recorded(note: fx.Note) -> f.Recorded:
    return f.Recorded(note.task or "", note.type, note.message, note.exit)
