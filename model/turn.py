"""A turn of the agent: what it commits, and what it then does, for all that is ready.

The agent and the exhaustive search both call `take_turn`. They differ in how they name an
allocation, and in what they make of the result.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from . import effects as fx
from .events import Event, On
from .machine import StepFunction
from .states import Entry
from .status import awaits_migration

K = TypeVar("K", bound=Hashable)

TimerKey = tuple[str | None, On]  # the task, or None for the group; and the event to fire
Timers = tuple[tuple[TimerKey, float], ...]  # with the seconds that are left


class Pending(NamedTuple):
    """One allocation as a turn finds it."""

    entry: Entry = Entry()
    timers: Timers = ()
    unrestored: bool = False


class Decision(NamedTuple):
    """What a turn makes of one allocation."""

    entry: Entry
    timers: Timers
    armed: frozenset[TimerKey]  # those that count from this commit
    records: tuple[fx.Note | fx.Accept | fx.Bury, ...]
    accepted: tuple[int, ...]  # for each Accept, the position of its copy among the events
    acts: tuple[fx.Act, ...]
    refusals: tuple[str | None, ...]  # for each event

    @property
    def leaves_no_trace(self) -> bool:
        """Whether a power cut that undid its commit would be like one just before it.

        It would if nobody is told anything, and all that follows is a preparation, which can be
        repeated, or a child at its gate, which the power cut takes too. That child is released only
        after a synced commit, and a sync covers every commit before it.
        """
        acts = {type(act) for act in self.acts}
        return bool(acts) and acts <= {fx.Prepare, fx.Spawn} and not self.records


def with_jitter(event: Event, draw: Callable[[], float]) -> Event:
    is_random = event.kind in (On.SWEPT, On.TEMPLATE_CHANGED)
    return event._replace(jitter=draw()) if is_random else event


def decide(step: StepFunction, pending: Pending, events: Sequence[Event]) -> Decision:
    """A restore comes first and timers next, so that every event meets an up-to-date state."""
    entry, timers = pending.entry, dict(pending.timers)
    armed: set[TimerKey] = set()
    records: list[fx.Note | fx.Accept | fx.Bury] = []
    accepted: list[int] = []
    effects: list[fx.Effect] = []
    refusals: list[str | None] = []

    def take(event: Event) -> str | None:
        nonlocal entry
        if event.kind is On.SWEPT:
            left = timers.get((event.task, On.WINDOW_OVER), 0)
            event = event._replace(window_left=max(0, left))
        entry, theirs = step(entry, event)
        effects.extend(theirs)
        for effect in theirs:
            if type(effect) is fx.Arm:
                timers[effect.task, effect.timer] = effect.duration
                armed.add((effect.task, effect.timer))
            elif type(effect) is fx.Disarm:
                timers.pop((effect.task, effect.timer), None)
            elif isinstance(effect, fx.Note | fx.Accept | fx.Bury):
                records.append(effect)
                if type(effect) is fx.Accept:
                    accepted.append(len(refusals))
                elif type(effect) is fx.Bury:
                    timers.clear()
        return next((effect.why for effect in theirs if type(effect) is fx.Refused), None)

    if pending.unrestored:
        take(Event(On.RESTORE))
    for key, left in sorted(pending.timers, key=lambda timer: timer[1]):
        if left <= 0 and key in timers and key not in armed:
            del timers[key]
            take(Event(key[1], key[0]))
    for event in events:
        refusals.append(take(event))
    acts = tuple(effect for effect in fx.combined(effects) if isinstance(effect, fx.Act))
    kept = tuple(timers.items()), frozenset(armed & timers.keys())
    return Decision(entry, *kept, tuple(records), tuple(accepted), acts, tuple(refusals))


class Allocations(Protocol[K]):
    """What a turn asks of the node."""

    def decide(self, alloc: K, events: tuple[Event, ...]) -> Decision:
        """`decide`, for the allocation as it is stored."""

    def previous(self, alloc: K) -> K | None:
        """The allocation that it replaces."""

    def holds(self, alloc: K) -> bool:
        """Whether it is stored, as more than a tombstone."""

    def expects_replacement(self, alloc: K) -> bool:
        """Whether the control plane will place another in its stead, which needs its data."""


class AgentMemory(NamedTuple, Generic[K]):
    """What an agent knows beyond its store. The next one learns it again from its restores."""

    finished: tuple[tuple[K, bool], ...] = ()  # oldest first; whether it is being collected
    waiting: tuple[tuple[K, K], ...] = ()  # an allocation, and the one that it replaces
    migrating: tuple[tuple[K, K], ...] = ()  # likewise, while it has yet to take over the data
    unremoved: tuple[K, ...] = ()  # collected, but the directory still holds such data


class PlannedAct(NamedTuple, Generic[K]):
    alloc: K
    act: fx.Act
    starts_timer: bool = False  # of a Countdown: no deadline stands already
    asks_servers: bool = False  # of an AwaitPrevious: the other one is not on this node
    clears: tuple[K, ...] = ()  # these allocations get CLEARED


class AgentTurn(NamedTuple, Generic[K]):
    decisions: dict[K, Decision]  # to commit together, before anything else
    acts: list[PlannedAct[K]]
    collect: list[K]  # these get COLLECT, since they are over the limit
    refusals: list[str | None]  # for each input
    memory: AgentMemory[K]


def take_turn(
    node: Allocations[K],
    memory: AgentMemory[K],
    busy: Iterable[K],
    inputs: Sequence[tuple[K, Event]],
    max_finished: int,
) -> AgentTurn[K]:
    """`busy` are the allocations with a restore or a timer that is due."""
    events: dict[K, list[Event]] = {alloc: [] for alloc in busy}
    for alloc, event in inputs:
        events.setdefault(alloc, []).append(event)
    decisions = {alloc: node.decide(alloc, tuple(theirs)) for alloc, theirs in events.items()}
    finished, waiting = dict(memory.finished), dict(memory.waiting)
    migrating = dict(memory.migrating)
    for alloc, decision in decisions.items():
        if decision.entry.allocation is None:
            finished.pop(alloc, None)
        if awaits_migration(decision.entry) and (previous := node.previous(alloc)) is not None:
            migrating[alloc] = previous
        else:
            migrating.pop(alloc, None)

    def holds(alloc: K) -> bool:
        decision = decisions.get(alloc)
        return decision.entry.allocation is not None if decision else node.holds(alloc)

    acts = [
        planned
        for alloc, decision in decisions.items()
        for planned in _planned(alloc, decision, node.previous, holds, finished, waiting)
    ]
    acts += (PlannedAct(alloc, fx.Remove()) for alloc in memory.unremoved)
    needed = set(migrating.values())
    put_off = [each for each in acts if type(each.act) is fx.Remove and each.alloc in needed]
    acts = [each for each in acts if each not in put_off]
    collect = _over_limit(node, finished, max_finished) if len(finished) > max_finished else []
    finished.update(dict.fromkeys(collect, True))
    answers = {alloc: iter(decision.refusals) for alloc, decision in decisions.items()}
    refusals = [next(answers[alloc]) for alloc, _ in inputs]
    remembered = AgentMemory(
        tuple(finished.items()),
        tuple(waiting.items()),
        tuple(migrating.items()),
        tuple(each.alloc for each in put_off),
    )
    return AgentTurn(decisions, acts, collect, refusals, remembered)


def _over_limit(node: Allocations[K], finished: dict[K, bool], limit: int) -> list[K]:
    spare = [alloc for alloc in finished if not node.expects_replacement(alloc)]
    return [alloc for alloc in spare[: max(0, len(spare) - limit)] if not finished[alloc]]


def _planned(
    alloc: K,
    decision: Decision,
    previous_of: Callable[[K], K | None],
    holds: Callable[[K], bool],
    finished: dict[K, bool],
    waiting: dict[K, K],
) -> Iterable[PlannedAct[K]]:
    """Changes `finished` and `waiting` as it goes."""
    running = {key for key, _ in decision.timers}
    for act in decision.acts:
        if type(act) is fx.Countdown and (act.task, act.timer) not in running and holds(alloc):
            running.add((act.task, act.timer))
            yield PlannedAct(alloc, act, starts_timer=True)
        elif type(act) is fx.AwaitPrevious:
            previous = previous_of(alloc)
            if previous is None or previous in finished or (act.only_here and not holds(previous)):
                yield PlannedAct(alloc, act, clears=(alloc,))
            elif holds(previous):
                waiting[alloc] = previous
                yield PlannedAct(alloc, act)
            else:
                yield PlannedAct(alloc, act, asks_servers=True)
        elif type(act) is fx.Retire:
            finished[alloc] = False
            cleared = tuple(other for other, previous in waiting.items() if previous == alloc)
            for other in cleared:
                del waiting[other]
            yield PlannedAct(alloc, act, clears=cleared)
        else:
            yield PlannedAct(alloc, act)
