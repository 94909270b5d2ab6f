"""What happens to slots and jobs without a request: ends, reschedules, and being forgotten."""

from collections import defaultdict
from collections.abc import Callable

from ...formats.errors import InputError
from ...model.events import ClientStatus
from ...model.slots import Change, SlotEvent
from ...model.status import client_status
from ..ports import Held, StoreError
from .clock import WallClock
from .deployments import review_faults
from .records import JobKey, job_key, key_of, parent_key
from .timers import PlaneTimers
from .writer import Writer


class Reconciler:
    def __init__(
        self, writer: Writer, clock: WallClock, timers: PlaneTimers, collect: Callable[[str], None]
    ) -> None:
        # These four are yet to be stored.
        self._ended: dict[str, tuple[ClientStatus, int]] = {}  # how, and when
        self.maybe_dead: set[JobKey] = set()
        self._due: dict[str, None] = {}  # allocations to reschedule, in order
        self._vacant = writer.registry.vacant_slots()  # only an upgrade of the store leaves any
        self._writer, self._registry, self._timers = writer, writer.registry, timers
        self._clock, self._collect = clock, collect
        self._job_of: dict[str, JobKey] = {}  # of each allocation that the agent holds
        self._held_of: dict[JobKey, set[str]] = defaultdict(set)

    def track(self, held: Held) -> None:
        if held.assignment and held.id not in self._job_of:
            key = self._job_of[held.id] = job_key(held.assignment.job)
            self._held_of[key].add(held.id)

    def report(self, held: Held) -> None:
        """Take note of an end. As in Nomad, its time is that of the last task event."""
        self.track(held)
        status, occupant = client_status(held.entry), self._registry.current.get(held.id)
        if status.is_terminal and occupant and not occupant.ended:
            now = self._clock.now()  # A jump is announced before it could move this end too.
            times = (each.events[-1].time for each in held.histories.values() if each.events)
            self._ended.setdefault(held.id, (status, min(max(times, default=now), now)))

    def clock_jumped(self, by: int) -> None:
        self._ended = {key: (status, at + by) for key, (status, at) in self._ended.items()}
        self.store_soon()

    def store_ends(self) -> None:
        """Before a request, which must not take an allocation that has ended for a live one."""
        if self._ended:
            self._store_slots()
            self.store_soon()  # Their jobs may now be dead.

    def buried(self, alloc_id: str) -> None:
        if key := self._job_of.pop(alloc_id, None):
            self._held_of[key].discard(alloc_id)
            if not self._held_of[key]:
                del self._held_of[key]
                self.maybe_dead.add(key)

    def fall_due(self, alloc_id: str) -> None:
        self._due[alloc_id] = None
        self.store_soon()  # those that fall due together share a commit

    def store_soon(self) -> None:
        self._timers.set("reconcile", 0, self.store)

    def store(self) -> None:
        """What cannot be stored now is tried again."""
        try:
            if self._ended or self._due or self._writer.has_unsaved:
                self._store_slots()
            if self._vacant:
                self._fill_vacant_slots()
            if self.maybe_dead:
                self._forget_dead_jobs()
        except (StoreError, InputError) as error:
            self._timers.retry("reconcile", error, self.store)

    def _store_slots(self) -> None:
        plan, current = self._writer.plan(), self._registry.current
        stuck = set()
        for alloc_id in [*self._ended, *(key for key in self._due if key not in self._ended)]:
            occupant = current.get(alloc_id)
            try:
                if occupant and not occupant.ended:
                    plan.ended(occupant, *self._ended[alloc_id])
                elif occupant and alloc_id in self._due:
                    plan.tell(key_of(occupant.assignment), SlotEvent(Change.RESCHEDULE_DUE))
            except InputError as error:
                stuck.add(alloc_id)
                self._timers.retry("reconcile", error, self.store)
        review_faults(plan, self._registry)
        self._writer.commit(plan)
        self._ended = {key: end for key, end in self._ended.items() if key in stuck}
        self._due = {key: None for key in self._due if key in stuck}

    def _fill_vacant_slots(self) -> None:
        plan = self._writer.plan()
        for key in self._registry.vacant_slots():  # A request may have come first.
            plan.tell(key, SlotEvent(Change.WANTED))
        self._writer.commit(plan)
        self._vacant = []

    def _forget_dead_jobs(self) -> None:
        """A job that has ended goes with its last allocation or child, which bounds the store.

        One that is purged has its allocations collected at once, and waits for no child.
        """
        registry = self._registry
        while self.maybe_dead:
            plan, parents = self._writer.plan(), set()
            for key in self.maybe_dead:
                if key not in registry.jobs or not registry.is_dead(key):
                    continue
                purged, held = registry.jobs[key].purged, self._held_of.get(key, ())
                if purged:
                    for alloc_id in sorted(held):
                        self._collect(alloc_id)
                if not held and (purged or not registry.children_of(key)):
                    plan.forget(key)
                    parents.add(parent_key(registry.jobs[key].job))
            self._writer.commit(plan)
            self.maybe_dead = parents
