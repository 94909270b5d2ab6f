"""`step` alone as a supervisor, for the exhaustive search: a function from values to values.

It keeps to the agent's order (restores, timers, events; records, then acts). A test holds the two
to the same results.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...model import effects as fx
from ...model.events import Event, Identity, On
from ...model.machine import Machine
from ...model.states import Entry
from ...model.table import Row
from ..judging import facts as f
from ..judging.facts import Fact
from ..steps import Placement
from ..worlds.simulated.state import Input, identities, recorded, reported
from .memo import Memo

Timer = tuple[str | None, On, float]  # the task, the event to fire, and the seconds left


class Stored(NamedTuple):
    entry: Entry = Entry()
    timers: tuple[Timer, ...] = ()
    unrestored: bool = False
    awaiting: bool = False  # the allocation that it replaces
    retired: bool = False


Store = tuple[Stored, ...]


class AgentCall(NamedTuple):
    """What one step of the world asks of the supervisor."""

    starts: bool = False
    inputs: tuple[Input, ...] | None = None  # None: it gets no turn
    disk_full: bool = False
    second_passes: bool = False


class Deed(NamedTuple):
    at: int
    act: fx.Act | f.Reported
    clears: tuple[int, ...] = ()  # the allocations that need wait no longer


class Script(NamedTuple):
    """All that the world gets to see of the supervisor in one step."""

    saved: frozenset[Identity] = frozenset()
    has_work: bool = False
    facts: tuple[tuple[int, tuple[Fact, ...]], ...] = ()
    deeds: tuple[Deed, ...] = ()
    refused: bool = False
    in_vain: bool = False  # it refused, and had nothing else to do


class Response(NamedTuple):
    done: Store
    crashed: Store  # what is left if it dies among its acts
    script: Script


class Commit(NamedTuple):
    stored: Stored
    facts: tuple[Fact, ...]
    acts: tuple[fx.Act, ...]
    refused: bool
    writes: bool


Explained = tuple[Entry, tuple[fx.Effect, ...], tuple[Row, ...]]
Batch = tuple[Stored, tuple[Event, ...]]


class PureAgent:
    def __init__(self, placements: Sequence[Placement], machine: Machine) -> None:
        self.commits: Memo[Batch, Commit] = Memo(self._commit)
        self.rows_of: dict[Batch, list[Row]] = {}
        self._placements, self._machine = placements, machine
        self._steps: Memo[tuple[Entry, Event], Explained] = Memo(lambda key: machine.explain(*key))
        position = {placement.id: at for at, placement in enumerate(placements)}
        self._previous = [position.get(placement.previous or "") for placement in placements]

    def fired(self) -> set[str]:
        """The labels of the rows that have fired. They are compared by identity, which is quick."""
        fired = {id(row) for rows in self.rows_of.values() for row in rows}
        return {t.label(row) for t in self._machine.tables for row in t.rows if id(row) in fired}

    def respond(self, store: Store, call: AgentCall) -> Response:
        if call.starts:
            store = tuple(
                Stored(each.entry, each.timers, unrestored=each.entry.allocation is not None)
                for each in store
            )
        if call.inputs is not None and (response := self._turn(store, call.inputs, call.disk_full)):
            return response
        after = tuple(map(_a_second_later, store)) if call.second_passes else store
        return Response(after, after, Script(saved(store), has_work(store)))

    def _turn(self, store: Store, inputs: Sequence[Input], disk_full: bool) -> Response | None:
        events: dict[int, tuple[Event, ...]] = {
            at: () for at, stored in enumerate(store) if _has_work(stored)
        }
        busy = bool(events)
        for at, event in inputs:
            events[at] = (*events.get(at, ()), event)
        commits = {at: self.commits[store[at], theirs] for at, theirs in events.items()}
        writes = any(commit.writes for commit in commits.values())
        if writes and disk_full:
            return None
        committed = tuple(commits[at].stored if at in commits else s for at, s in enumerate(store))
        # The agent stores its countdowns only as the turn ends, so a crash loses them.
        working = list(committed)
        deeds = tuple(self._do(working, at, act) for at in commits for act in commits[at].acts)
        done = tuple(working)
        facts = tuple((at, commit.facts) for at, commit in commits.items())
        refused = any(commit.refused for commit in commits.values())
        in_vain = refused and not (busy or writes or deeds)
        script = Script(saved(done), has_work(done), facts, deeds, refused, in_vain)
        return Response(done, committed, script)

    def _commit(self, batch: Batch) -> Commit:
        stored, events = batch
        entry = stored.entry
        timers = {(task, on): left for task, on, left in stored.timers}
        due = [Event(on, task) for (task, on), left in timers.items() if not left]
        effects: list[fx.Effect] = []
        facts: list[Fact] = []
        fired = self.rows_of[batch] = []
        refused = False
        for n, event in enumerate([*[Event(On.RESTORE)] * stored.unrestored, *due, *events]):
            is_timer = stored.unrestored <= n < stored.unrestored + len(due)
            if is_timer:
                if timers.get((event.task, event.kind)) != 0:
                    continue
                del timers[event.task, event.kind]
            entry, theirs, rows = self._steps[entry, event]
            fired += rows
            effects += theirs
            refused = any(type(effect) is fx.Refused for effect in theirs)
            facts += _records(theirs, event, timers)
        kept = tuple((task, on, left) for (task, on), left in timers.items())
        acts = tuple(effect for effect in fx.combined(effects) if isinstance(effect, fx.Act))
        writes = bool(facts) or (entry, kept) != stored[:2]
        after = Stored(
            entry, kept, False, stored.awaiting, stored.retired and entry.allocation is not None
        )
        return Commit(after, tuple(facts), acts, refused, writes)

    def _do(self, store: list[Stored], at: int, act: fx.Act) -> Deed:
        """The agent's own part in an act."""
        stored = store[at]
        if type(act) is fx.Report:
            tasks = len(self._placements[at].group.tasks)
            return Deed(at, reported(stored.entry, tasks, bool(stored.timers)))
        if type(act) is fx.Countdown:
            if all(timer[:2] != (act.task, act.timer) for timer in stored.timers):
                timers = (*stored.timers, (act.task, act.timer, act.duration))
                store[at] = stored._replace(timers=timers)
        elif type(act) is fx.AwaitPrevious:
            previous = self._previous[at]
            theirs = Stored() if previous is None else store[previous]
            awaiting = theirs.entry.allocation is not None and not theirs.retired
            store[at] = stored._replace(awaiting=awaiting)
            return Deed(at, act, () if awaiting else (at,))
        elif type(act) is fx.Retire:
            store[at] = stored._replace(retired=True)
            freed = [n for n, was in enumerate(self._previous) if was == at and store[n].awaiting]
            for other in freed:
                store[other] = store[other]._replace(awaiting=False)
            return Deed(at, act, tuple(freed))
        return Deed(at, act)


def saved(store: Store) -> frozenset[Identity]:
    return frozenset(process for stored in store for process in identities(stored.entry))


def has_work(store: Store) -> bool:
    return any(map(_has_work, store))


def has_timers(store: Store) -> bool:
    return any(left for stored in store for _, _, left in stored.timers)


def _has_work(stored: Stored) -> bool:
    return stored.unrestored or not all(left for _, _, left in stored.timers)


def _a_second_later(stored: Stored) -> Stored:
    timers = tuple((task, on, max(0, left - 1)) for task, on, left in stored.timers)
    return stored._replace(timers=timers)


def _records(
    effects: Sequence[fx.Effect], event: Event, timers: dict[tuple[str | None, On], float]
) -> Iterator[Fact]:
    """What the store shows of them. The timers are changed in place."""
    for effect in effects:
        if type(effect) is fx.Note:
            yield recorded(effect)
        elif type(effect) is fx.Arm:
            timers[effect.task, effect.timer] = effect.duration
        elif type(effect) is fx.Disarm:
            timers.pop((effect.task, effect.timer), None)
        elif type(effect) is fx.Accept and event.copy:
            yield f.Accepted(event.copy.modify_index)
        elif type(effect) is fx.Bury:
            timers.clear()
            yield f.Erased()
