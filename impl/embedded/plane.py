"""The embedded control plane: it stores what is wanted of this node, then offers it to the agent.

An allocation's ID is stored before the agent hears of it, and is offered again after a crash. The
agent starts an ID at most once, so nothing is lost and nothing is doubled.
"""

import uuid
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from ...formats.errors import InputError
from ...formats.job import Job
from ...formats.job_parts import SECOND
from ...model.deployments import DEPLOYMENT, FAILED, Deployment, DeploymentEvent, awaits_turn
from ...model.events import Event, On
from ...model.health import HEALTH, Health, HealthEvent
from ...model.slots import SLOT, Change, Slot, SlotEvent, expects_replacement
from ...model.table import Table
from ..plane import Site
from ..ports import Held
from . import children
from .clock import WallClock
from .deployer import Deployer
from .deployments import deploy, supersede
from .edits import is_same_job, notes_on
from .offers import Offers
from .periodic import Launcher, launch_due, would_overlap
from .placement import fit
from .plan import Plan
from .reconciler import Reconciler
from .records import JobKey, JobVersion, Occupant, SlotKey, is_parameterized, job_key, key_of
from .registry import Registry
from .timers import PlaneTimers
from .writer import Writer


class Receipt(NamedTuple):
    job: str
    namespace: str
    version: int
    changed: bool
    dead: bool
    placed: list[str]  # the IDs of new allocations
    updated: list[str]  # the IDs of those that are updated in place
    updated_settings: list[str]  # what has changed for them
    stopping: int
    notes: list[str]
    next_launch: int | None
    deployment: bool  # Its version has one.
    outdated: int  # allocations that wait for their turn


class EmbeddedPlane:
    def __init__(
        self,
        site: Site,
        *,
        slot_table: Table[Slot, SlotEvent] = SLOT,
        deployment_table: Table[Deployment, DeploymentEvent] = DEPLOYMENT,
        health_table: Table[Health, HealthEvent] = HEALTH,
        timers: PlaneTimers | None = None,
        new_id: Callable[[], str] = lambda: str(uuid.uuid4()),
    ) -> None:
        self.on_change: Callable[[Iterable[Occupant]], None] = lambda changed: None
        """Called after each stored change, with the slots that it leaves changed."""
        self._site, self._agent = site, site.agent
        self._timers = timers or PlaneTimers()
        self._clock = WallClock(site.clock, self._timers)
        self._writer = Writer(site, self._clock, Registry(slot_table, deployment_table), new_id)
        self._reconciler = Reconciler(self._writer, self._clock, self._timers, self._collect)
        self._launcher = Launcher(self._writer, self._clock, self._timers)
        self._deployer = Deployer(
            site, self._writer, self._timers, health_table, self._reconciler.store_ends
        )
        self.registry, self.offers = self._writer.registry, Offers(site)
        self._writer.on_commit = self._committed
        self._clock.on_jump += [self._writer.clock_jumped, self._launcher.clock_jumped]
        self._clock.on_jump.append(self._reconciler.clock_jumped)
        self._clock.is_awaited = self.registry.awaits_clock
        self._agent.expects_replacement = self._expects_replacement
        site.host.check_listeners.append(self._deployer.observe)

    async def start(self) -> None:
        Job.model_rebuild()  # now, so that the first job does not wait for its validator
        histories = map(self.registry.versions_of, self.registry.jobs)
        stable = [each.job for history in histories for each in history.values() if each.stable]
        await self.look_for(*stable, *(each.job for each in self.registry.jobs.values()))
        for held in self._agent.held.values():
            self._reconciler.track(held)
        for occupant in sorted(self.registry.current.values(), key=lambda each: each.serial):
            alloc_id = occupant.assignment.id
            # The last agent may have stored an end and died. A request can precede the restore.
            if not occupant.ended and (
                known := self._agent.held.get(alloc_id) or self._site.store.tombstone(alloc_id)
            ):
                self.report(known)
            self._follow(key_of(occupant.assignment), occupant)
        for key in self.registry.jobs:
            self._launcher.warn_of_schedule(key)
            self._launcher.follow(key)
        self._deployer.follow(self.registry.jobs)
        self._reconciler.maybe_dead.update(self.registry.jobs)
        if any(each.purged for each in self.registry.jobs.values()):
            self._reconciler.store_soon()  # An agent with no allocations takes no turn.

    async def close(self) -> None:
        self._timers.close()
        self._deployer.close()

    async def look_for(self, *jobs: Job) -> None:
        """Before `submit`: find out the attributes of the Docker engine, if a job names any."""
        if self._site.engine:
            await self._site.engine.begin_for(jobs)

    # Requests. Each is stored before it returns, or raises InputError or StoreError and is not.

    def submit(self, job: Job, *, again: bool = False) -> Receipt:
        """An unchanged job is run again if its deployment failed, or with `again` if it ended."""
        counts, notes = fit(job, self._site.node)
        self._reconciler.store_ends()
        key = job_key(job)
        old = self.registry.jobs.get(key)
        if old and old.job.parent_id and not old.purged:
            job = children.as_launched(job, old.job)
        afresh = old is None or old.stopped or (again and self.registry.is_dead(key))
        same = old is not None and is_same_job(old.job, job)
        plan = self._writer.plan()
        deployment = self.registry.deployment_of(key)
        is_retry = deployment is not None and deployment.phase is FAILED
        if afresh or not same or is_retry or (old and old.counts and old.counts != counts):
            version = old.job.version + 1 if old and not old.purged else 0
            deploy(plan, self.registry, job.model_copy(update={"version": version}), counts, afresh)
        return self._receipt(key, plan, notes)

    def dispatch(self, key: JobKey, meta: dict[str, str], payload: bytes) -> Receipt:
        self._reconciler.store_ends()
        plan, parent = self._writer.plan(), self.registry.jobs[key]
        if parent.stopped:
            raise InputError(f"job {key} is stopped")
        child = children.dispatched_child(parent.job, meta, payload, plan.now)
        counts, notes = fit(child, self._site.node)
        plan.register(child, counts, afresh=True)
        return self._receipt(job_key(child), plan, notes)

    def history(self, key: JobKey) -> dict[int, JobVersion]:
        """Oldest first."""
        if self.registry.jobs[key].purged:
            raise InputError(f"job {key} is purged, and goes once its allocations have ended")
        return self.registry.versions_of(key)

    def version(self, key: JobKey, number: int) -> JobVersion:
        kept = self.history(key)
        if number not in kept:
            numbers = ", ".join(map(str, kept))
            raise InputError(f"job {key} has no version {number}; its history has {numbers}")
        return kept[number]

    def revert(self, key: JobKey, number: int) -> Receipt:
        """Run an earlier version as a new one."""
        job, now = self.version(key, number).job, self.registry.jobs[key]
        if number == now.job.version and not now.stopped:  # A stop makes no version to go back on.
            raise InputError(f"job {key} is at version {number} already")
        return self.submit(job)

    def force_launch(self, key: JobKey) -> Receipt:
        """Launch a periodic job now. Its schedule goes on as if this had not happened."""
        self._reconciler.store_ends()
        plan, parent = self._writer.plan(), self.registry.jobs[key]
        if parent.job.periodic is None or is_parameterized(parent.job):
            instead = "; `job dispatch` launches it" if is_parameterized(parent.job) else ""
            raise InputError(f"job {key} is not launched periodically{instead}")
        if key not in self.registry.scheduled:
            raise InputError(f"job {key} is {'stopped' if parent.stopped else 'not enabled'}")
        child = children.periodic_child(parent.job, plan.now)
        if job_key(child) in self.registry.jobs:
            raise InputError(f"job {key} has been launched in this second already")
        counts, notes = fit(child, self._site.node)
        if would_overlap(self.registry, parent.job):
            notes.append("an earlier launch has not ended: a forced one ignores prohibit_overlap")
        plan.register(child, counts, afresh=True)
        return self._receipt(job_key(child), plan, notes)

    def stop_job(self, key: JobKey, *, purge: bool = False) -> int:
        """Return how many of its allocations have yet to end."""
        self._reconciler.store_ends()
        plan = self._writer.plan()
        plan.stop(key, purge=purge)
        supersede(plan, self.registry, key, "the job is stopped")
        self._writer.commit(plan, durable=True)
        stopping = sum(not occupant.ended for occupant in self.registry.slots_of(key).values())
        self._reconciler.store()
        return stopping

    async def stop_allocation(self, alloc_id: str) -> None:
        self._reconciler.store_ends()
        occupant = self.registry.current.get(alloc_id)
        if occupant is None or occupant.ended:
            raise InputError(f"allocation {alloc_id[:8]} has already finished")
        plan = self._writer.plan()
        plan.tell(key_of(occupant.assignment), SlotEvent(Change.EVICTED))
        self._writer.commit(plan, durable=True)

    def is_wanted(self, alloc_id: str) -> bool:
        occupant = self.registry.current.get(alloc_id)
        return occupant is not None and occupant.wanted

    def _receipt(self, key: JobKey, plan: Plan, notes: list[str]) -> Receipt:
        occupants = [occupant for occupant in plan.slots.values() if occupant]
        placed = [
            o.assignment.id for o in occupants if o.assignment.id not in self.registry.current
        ]
        self._writer.commit(plan, durable=True, urgent=False)
        edits = list(dict.fromkeys(e for each in plan.updated for e in plan.edits[key_of(each)]))
        return Receipt(
            job=key.id,
            namespace=key.namespace,
            version=self.registry.jobs[key].job.version,
            changed=bool(plan.jobs),
            dead=self.registry.is_dead(key),
            placed=placed,
            updated=[updated.id for updated in plan.updated],
            updated_settings=[edit.setting for edit in edits],
            stopping=sum(not (occupant.wanted or occupant.ended) for occupant in occupants),
            notes=notes + notes_on(edits),
            next_launch=launch_due(self.registry, key, plan.now),
            deployment=self.registry.deployment_of(key) is not None,
            outdated=sum(awaits_turn(each.slot) for each in self.registry.slots_of(key).values()),
        )

    # The agent's port.

    def report(self, held: Held) -> None:
        self._reconciler.report(held)
        self._deployer.observe(held.id)

    def register(self, held: Held, task: str | None) -> None:
        self._deployer.observe(held.id)  # A task that is taken back runs again with no report.

    def deregister(self, held: Held, task: str | None) -> None:
        """The host keeps a lone node's catalogue of services, and runs their checks."""

    def await_previous(self, held: Held) -> None:
        self._agent.post(held.id, Event(On.CLEARED))  # It can only have been here, and is gone.

    def buried(self, alloc_id: str) -> None:
        self._reconciler.buried(alloc_id)

    def flush(self) -> None:
        self._reconciler.store()
        self._deployer.catch_up()

    # From a stored plan on to the agent.

    def _committed(self, plan: Plan, freed: list[str]) -> None:
        for key, occupant in plan.in_order():
            self._follow(key, occupant)
        for alloc_id in freed:
            if occupant := self.registry.current.get(alloc_id):
                self._follow(key_of(occupant.assignment), occupant)
        for job in plan.jobs:
            self._launcher.follow(job)
        self._reconciler.maybe_dead.update(plan.jobs, (key.job for key in plan.slots))
        changed = {*plan.jobs, *(key.job for key in plan.slots), *(job for job, _ in plan.versions)}
        self._deployer.log_failures(plan)
        self._deployer.follow(sorted(changed))
        for occupant in filter(None, plan.slots.values()):
            self._deployer.observe(occupant.assignment.id)
        self.on_change(filter(None, plan.slots.values()))

    def _expects_replacement(self, alloc_id: str) -> bool:
        """Once the agent has the replacement, it keeps the data for that by itself."""
        registry = self.registry
        if alloc_id in registry.replacements:
            new = registry.current[registry.replacements[alloc_id]]
            is_to_come = not new.ended and new.assignment.id not in self._agent.held
            return is_to_come and new.assignment.group.ephemeral_disk.keeps_data
        if (last := registry.current.get(alloc_id)) is None:
            return False
        job = registry.jobs[job_key(last.assignment.job)].job
        groups = (g for g in (*job.groups, last.assignment.group) if g.ephemeral_disk.keeps_data)
        is_sticky = any(group.name == last.assignment.group_name for group in groups)
        return is_sticky and expects_replacement(last.slot, is_service=job.type == "service")

    def _collect(self, alloc_id: str) -> None:
        self._agent.post(alloc_id, Event(On.COLLECT))

    def _follow(self, key: SlotKey, occupant: Occupant | None) -> None:
        """Bring the agent and the timers into line with one slot."""
        self._timers.cancel(key)
        if occupant is None:
            return
        assignment = occupant.assignment
        if occupant.due:
            wait = min(occupant.delay, (occupant.due - self._site.clock.time_ns()) / SECOND)
            self._timers.set(key, wait, partial(self._reconciler.fall_due, assignment.id))
            self._clock.watch()
        if not occupant.ended and (
            not occupant.wanted or self.registry.holds_its_ports(assignment)
        ):
            self.offers.make(assignment, wanted=occupant.wanted)
