"""The embedded control plane: it stores what is wanted of this node, then offers it to the agent.

An allocation's ID is stored before the agent hears of it, and is offered again after a crash. The
agent starts an ID at most once, so nothing is lost and nothing is doubled.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from ...formats.errors import InputError
from ...formats.job import Job
from ...formats.job_parts import SECOND
from ...model.events import ClientStatus, Event, On
from ...model.slots import Change, SlotEvent
from ...model.status import client_status
from ..agent import RETRY_COMMIT_AFTER
from ..plane import Site
from ..ports import Held, StoreError
from . import children
from .ledger import Ledger
from .offers import Offers
from .placement import fit
from .plan import Plan
from .records import Occupant, SlotKey, from_records, key_of, to_records

_CHECK_CLOCK_EVERY = 30.0  # A launch goes by the wall clock, which may be set meanwhile.

log = logging.getLogger("allocward")


class Receipt(NamedTuple):
    job: str
    version: int
    changed: bool
    dead: bool
    placed: list[str]  # the IDs of new allocations
    stopping: int
    notes: list[str]
    next_launch: int | None


class EmbeddedPlane:
    def __init__(self, site: Site) -> None:
        self.ledger, self.offers = Ledger(), Offers(site)
        self.on_change: Callable[[Iterable[Occupant]], None] = lambda changed: None
        """Called after each stored change, with the slots that it leaves changed."""
        self._site, self._agent = site, site.agent
        self._ended: dict[str, ClientStatus] = {}  # this and the next two: news yet to be stored
        self._due: set[str] = set()  # allocations to reschedule
        self._maybe_dead: set[str] = set()  # job IDs
        self._timers: dict[object, asyncio.TimerHandle] = {}
        self._job_of: dict[str, str] = {}  # of each allocation that the agent holds
        self._held_of: dict[str, set[str]] = defaultdict(set)
        self._last_failure = ""
        with site.store.reading():
            self.ledger.load(*from_records(site.store.records()))

    async def start(self) -> None:
        Job.model_rebuild()  # now, so that the first job does not wait for its validator
        for held in self._agent.held.values():
            self._track(held)
        for occupant in self.ledger.current.values():
            self._follow(key_of(occupant.assignment), occupant)
        for job_id in self.ledger.jobs:
            self._await_launch(job_id)
        self._maybe_dead.update(self.ledger.jobs)

    async def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    # Requests. Each is stored before it returns, or raises InputError or StoreError and is not.

    def submit(self, job: Job, *, again: bool = False) -> Receipt:
        """With `again`, a job that has ended is run once more even if it is unchanged."""
        counts, notes = fit(job, self._site.node)
        old = self.ledger.jobs.get(job.id)
        afresh = old is None or old.stopped or (again and self.ledger.is_dead(job.id))
        same = old is not None and old.job == job.model_copy(update={"version": old.job.version})
        plan = self._plan()
        if afresh or not same or (old and old.counts and old.counts != counts):
            version = old.job.version + 1 if old else 0
            plan.register(job.model_copy(update={"version": version}), counts, afresh=afresh)
        return self._receipt(job.id, plan, notes)

    def dispatch(self, job_id: str, meta: dict[str, str], payload: bytes) -> Receipt:
        plan, parent = self._plan(), self.ledger.jobs[job_id]
        if parent.stopped:
            raise InputError(f'job "{job_id}" is stopped')
        child = children.dispatched_child(parent.job, meta, payload, plan.now)
        counts, notes = fit(child, self._site.node)
        plan.register(child, counts, afresh=True)
        return self._receipt(child.id, plan, notes)

    def stop_job(self, job_id: str) -> int:
        """Return how many of its allocations have yet to end."""
        plan = self._plan()
        plan.stop(job_id)
        self._commit(plan, durable=True)
        stopping = sum(not occupant.ended for occupant in self.ledger.slots_of(job_id).values())
        self.flush()
        return stopping

    async def stop_allocation(self, alloc_id: str) -> None:
        occupant = self.ledger.current.get(alloc_id)
        if occupant is None or occupant.ended:
            raise InputError(f"allocation {alloc_id[:8]} has already finished")
        plan = self._plan()
        plan.tell(key_of(occupant.assignment), SlotEvent(Change.EVICTED))
        self._commit(plan, durable=True)

    def is_wanted(self, alloc_id: str) -> bool:
        occupant = self.ledger.current.get(alloc_id)
        return occupant is not None and occupant.wanted

    # The agent's port.

    def report(self, held: Held) -> None:
        self._track(held)
        if (status := client_status(held.entry)).is_terminal:
            self._ended[held.id] = status

    def register(self, held: Held, task: str | None) -> None:
        """There is no catalogue to publish services in. The host runs their checks."""

    def deregister(self, held: Held, task: str | None) -> None:
        """As `register`."""

    def await_previous(self, held: Held) -> None:
        self._agent.post(held.id, Event(On.CLEARED))  # It can only have been here, and is gone.

    def buried(self, alloc_id: str) -> None:
        if job_id := self._job_of.pop(alloc_id, None):
            self._held_of[job_id].discard(alloc_id)
            if not self._held_of[job_id]:
                del self._held_of[job_id]
                self._maybe_dead.add(job_id)

    def flush(self) -> None:
        """Store the news. What cannot be stored now is tried again."""
        try:
            if self._ended or self._due:
                self._store_news()
            if self._maybe_dead:
                self._forget_dead_jobs()
        except StoreError as error:
            self._retry("news", error, self.flush)

    def _store_news(self) -> None:
        plan, current = self._plan(), self.ledger.current
        stuck = set()
        for alloc_id in [*self._ended, *(key for key in self._due if key not in self._ended)]:
            occupant = current.get(alloc_id)
            try:
                if occupant and not occupant.ended:
                    plan.ended(occupant, self._ended[alloc_id])
                elif occupant and alloc_id in self._due:
                    plan.tell(key_of(occupant.assignment), SlotEvent(Change.RESCHEDULE_DUE))
            except InputError as error:
                stuck.add(alloc_id)
                self._retry("news", error, self.flush)
        self._commit(plan)
        self._ended = {key: status for key, status in self._ended.items() if key in stuck}
        self._due &= stuck

    def _forget_dead_jobs(self) -> None:
        """A job that has ended goes with its last allocation or child, which bounds the store."""
        ledger = self.ledger
        while self._maybe_dead:
            plan, parents = self._plan(), set()
            for job_id in self._maybe_dead:
                in_use = job_id in self._held_of or ledger.children_of(job_id)
                if job_id in ledger.jobs and ledger.is_dead(job_id) and not in_use:
                    plan.forget(job_id)
                    parents.add(ledger.jobs[job_id].job.parent_id)
            self._commit(plan)
            self._maybe_dead = parents

    def _track(self, held: Held) -> None:
        if held.assignment and held.id not in self._job_of:
            job_id = self._job_of[held.id] = held.assignment.job.id
            self._held_of[job_id].add(held.id)

    # Periodic launches.

    def _await_launch(self, job_id: str) -> None:
        registration = self.ledger.jobs.get(job_id)
        due = children.launch_due(registration) if registration else None
        if due is None:
            self._cancel(("launch", job_id))
        else:
            wait = min(_CHECK_CLOCK_EVERY, (due - self._site.clock.time_ns()) / SECOND)
            self._later(("launch", job_id), wait, partial(self._launch, job_id, due))

    def _launch(self, job_id: str, due: int) -> None:
        """The child is stored with the parent's mark, so a launch is made at most once."""
        plan, parent = self._plan(), self.ledger.jobs[job_id]
        if plan.now < due:
            self._await_launch(job_id)
            return
        try:
            self._plan_launch(plan, parent.job, due)
        except InputError as error:
            log.warning('job "%s" skips a launch: %s', job_id, error)
            plan = self._plan()
        plan.jobs[job_id] = parent._replace(launched=plan.now)
        try:
            self._commit(plan, urgent=False)
        except StoreError as error:
            self._retry(("launch", job_id), error, partial(self._launch, job_id, due))

    def _plan_launch(self, plan: Plan, parent: Job, due: int) -> None:
        overlaps = any(map(self.ledger.is_busy, self.ledger.children_of(parent.id)))
        if overlaps and parent.periodic and parent.periodic.prohibit_overlap:
            raise InputError("the last one has not ended, and prohibit_overlap is set")
        child = children.periodic_child(parent, due)
        if child.id not in self.ledger.jobs:
            plan.register(child, fit(child, self._site.node)[0], afresh=True)

    # From a plan to the store, and on to the agent.

    def _plan(self) -> Plan:
        return Plan(self.ledger, self._site.node, self._site.clock.time_ns())

    def _receipt(self, job_id: str, plan: Plan, notes: list[str]) -> Receipt:
        occupants = [occupant for occupant in plan.slots.values() if occupant]
        placed = [o.assignment.id for o in occupants if o.assignment.id not in self.ledger.current]
        stopping = sum(not (occupant.wanted or occupant.ended) for occupant in occupants)
        self._commit(plan, durable=True, urgent=False)
        now = self.ledger.jobs[job_id]
        changed, dead, launch = (
            bool(plan.jobs),
            self.ledger.is_dead(job_id),
            children.launch_due(now),
        )
        return Receipt(job_id, now.job.version, changed, dead, placed, stopping, notes, launch)

    def _commit(self, plan: Plan, *, durable: bool = False, urgent: bool = True) -> None:
        """Only a request need be durable: the agent's own commit follows before anything runs."""
        if not plan.jobs and not plan.slots:
            return
        records = to_records(plan.jobs, plan.slots)
        self._site.store.put_records(records, durable=durable, urgent=urgent)
        for job_id, registration in plan.jobs.items():
            self.ledger.put_job(job_id, registration)
            self._await_launch(job_id)
        in_order = sorted(plan.slots.items(), key=lambda item: item[1].serial if item[1] else 0)
        freed = [head for key, new in in_order for head in self.ledger.put_slot(key, new)]
        for key, occupant in in_order:
            self._follow(key, occupant)
        for alloc_id in freed:
            if occupant := self.ledger.current.get(alloc_id):
                self._follow(key_of(occupant.assignment), occupant)
        self._maybe_dead.update(plan.jobs, (key.job for key in plan.slots))
        self.on_change(filter(None, plan.slots.values()))

    def _follow(self, key: SlotKey, occupant: Occupant | None) -> None:
        """Bring the agent and the timers into line with one slot."""
        self._cancel(key)
        if occupant is None:
            return
        assignment = occupant.assignment
        if occupant.due:
            wait = min(occupant.delay, (occupant.due - self._site.clock.time_ns()) / SECOND)
            self._later(key, wait, partial(self._reschedule, assignment.id))
        if not occupant.ended and (not occupant.wanted or self.ledger.holds_its_ports(assignment)):
            self.offers.make(assignment, wanted=occupant.wanted)

    def _reschedule(self, alloc_id: str) -> None:
        self._due.add(alloc_id)
        self._later("news", 0, self.flush)  # those that fall due together share a commit

    def _retry(self, key: object, error: Exception, action: Callable[[], None]) -> None:
        if str(error) != self._last_failure:
            log.error("%s; trying again every second", error)
        self._last_failure = str(error)
        self._later(key, RETRY_COMMIT_AFTER, action)

    def _later(self, key: object, seconds: float, action: Callable[[], None]) -> None:
        self._cancel(key)
        self._timers[key] = asyncio.get_running_loop().call_later(max(0, seconds), action)

    def _cancel(self, key: object) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()
