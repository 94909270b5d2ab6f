"""The real agent as the supervisor of the simulated world, which stands behind all of its ports."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice

from ....formats.assignment import Assignment
from ....formats.history import TaskEvent
from ....formats.job import Job
from ....impl.agent import Agent, Reply
from ....impl.ports import Held, StoreChange, StoreError
from ....model import effects as fx
from ....model.events import Event, On
from ....model.invariants import facts as f
from ....model.machine import StepFunction
from ....model.node_rules import MAX_TASK_EVENTS
from ....model.states import Entry
from ....model.turn import PlannedAct, TimerKey
from . import kernel
from .apply_step import OVER_LIMIT, is_request
from .state import Input, WorldState, recorded, reported

EPOCH = 1_700_000_000 * 10**9


class AgentPorts:
    """It is the agent's store, clock, host and control plane."""

    def __init__(
        self, world: WorldState, step: StepFunction, write_log: Callable[[str], None] | None = None
    ) -> None:
        self.stored: dict[str, Held] = {}
        self._write_log = write_log
        self._tombstones: dict[str, Held] = {}
        self._world, self._step = world, step
        self._seconds = 0
        world.supervisor = self
        self.start()

    # To the world.

    def start(self) -> None:
        self._agent = _WatchedAgent(
            self,
            self,
            step=self._step,
            jitter=lambda: self._world.node.jitter,
            write_log=self._write_log,
        )
        self._agent.world = self._world
        self._agent.start(self, self)

    def entry(self, at: int) -> Entry:
        alloc_id = self._world.placements[at].id
        held = self.stored.get(alloc_id) or self._tombstones.get(alloc_id)
        return held.entry if held else Entry()

    def has_work(self) -> bool:
        """An agent whose write has failed is taken to try again at once."""
        due = self._agent.next_turn()
        return due is not None and (due <= self._seconds or self._agent.has_put_back())

    def has_timers(self) -> bool:
        return any(left > 0 for _, _, left in self.countdowns())

    def countdowns(self) -> list[tuple[str, TimerKey, int]]:
        now = self.time_ns()
        return [
            (held.id, key, deadline.at - now)
            for held in self.stored.values()
            for key, deadline in held.deadlines.items()
        ]

    def pass_second(self) -> None:
        self._seconds += 1

    def turn(self, inputs: Sequence[Input]) -> bool:
        refusals: list[str | None] = []
        for at, event in inputs:
            self._post(at, event, refusals.append if is_request(event) else None)
        self._agent.max_finished = self._world.node.max_finished
        self._agent.turn()
        return bool(refusals and refusals[-1])

    def _post(self, at: int, event: Event, reply: Reply | None) -> None:
        placement = self._world.placements[at]
        if event.copy:
            # The time of creation carries the index, to tell later which copy was stored.
            assignment = Assignment(
                placement.id,
                placement.id,
                0,
                _any_job(),
                "group",
                previous_id=placement.previous,
                create_time=event.copy.modify_index,
            )
            self._agent.offer(placement.id, event.copy, assignment, reply)
        else:
            self._agent.accept(placement.id, event, reply)

    # The clock.

    def monotonic(self) -> float:
        return self._seconds

    def time_ns(self) -> int:
        return EPOCH + self._seconds * 10**9

    # The store.

    def load(self) -> Iterable[Held]:
        return [self.stored[p.id] for p in self._world.placements if p.id in self.stored]

    def tombstone(self, alloc_id: str) -> Held | None:
        return self._tombstones.get(alloc_id)

    def commit(self, changes: Sequence[StoreChange], *, durable: bool = True) -> None:
        if self._world.node.disk_full:
            raise StoreError("the simulated disk is full")
        for change in changes:
            held, buried = change.held, change.buried
            before = self.stored.pop(held.id, None) or self._tombstones.pop(held.id, None)
            (self._tombstones if buried else self.stored)[held.id] = held
            facts = stored_facts(before, held, buried, turn_order(change))
            self._world.facts[self._world.position[held.id]] += facts

    # The host and the control plane.

    def perform(self, held: Held, act: fx.Act) -> None:
        self._world.perform(self._world.position[held.id], act)

    def report(self, held: Held) -> None:
        at = self._world.position[held.id]
        tasks = len(self._world.slots_of[at])
        self._world.report(at, reported(held.entry, tasks, bool(held.deadlines)))

    def await_previous(self, held: Held) -> None:
        self._agent.post(held.id, Event(On.CLEARED))

    def _nothing_to_do(self, *_: object) -> None:
        """The world keeps registrations with its host, and needs no word of the rest."""

    updated = flush = register = deregister = buried = _nothing_to_do


def turn_order(change: StoreChange) -> list[str]:
    """The task of each new event. The store keeps no order between tasks."""
    return [event.note.task or "" for event in change.events]


def stored_facts(before: Held | None, after: Held, buried: bool, order: list[str]) -> list[f.Fact]:
    """What a write to the store shows, by comparing it with what it replaces."""
    facts: list[f.Fact] = []
    if after.assignment and after.assignment is not (before and before.assignment):
        facts.append(f.Accepted(after.assignment.create_time))
    histories = before.histories if before else {}
    added: dict[str, Iterator[TaskEvent]] = {}
    for task in histories | after.histories:
        old, new = histories.get(task), after.histories.get(task)
        if old is not new:
            events = added_events(old.events if old else (), new.events if new else ())
            facts += [f.Rewritten(task)] * (events is None)
            added[task] = iter(events or ())
    in_order = [event for task in order for event in islice(added.get(task, ()), 1)]
    facts += (recorded(event.note) for event in chain(in_order, *added.values()))
    return facts + [f.Erased()] * buried


def added_events(old: Sequence[TaskEvent], new: Sequence[TaskEvent]) -> Sequence[TaskEvent] | None:
    """The events that `new` adds to `old`, or None if it lost or changed any beyond the cap."""
    most_dropped = len(old) - 1 if len(new) == MAX_TASK_EVENTS else 0
    for dropped in range(max(0, most_dropped) + 1):
        kept = len(old) - dropped
        if tuple(new[:kept]) == tuple(old[dropped:]):
            return new[kept:]
    return None


class _WatchedAgent(Agent):
    """Lets the world crash it before any act, and hold back what it posts to itself."""

    world: WorldState
    logger = logging.Logger("simulated", logging.CRITICAL)  # Its full disks are nobody's concern.

    def accept(self, alloc_id: str, event: Event, reply: Reply | None) -> None:
        super().post(alloc_id, event, reply)

    def post(self, alloc_id: str, event: Event, reply: Reply | None = None) -> None:
        slot = self.world.slot[self.world.position[alloc_id], None]
        event = OVER_LIMIT if event.kind is On.COLLECT else event
        self.world.places[slot] = kernel.told(self.world.places[slot], event)

    def has_put_back(self) -> bool:
        return self.store_error is not None

    def _perform(self, held: Held, planned: PlannedAct[str]) -> None:
        self.world.begin_act()
        if type(planned.act) is fx.Countdown:  # The agent keeps it from the host.
            self.world.perform(self.world.position[held.id], planned.act)
        super()._perform(held, planned)


@cache
def _any_job() -> Job:
    """The agent passes a job on to its host without reading it."""
    return Job.model_construct()
