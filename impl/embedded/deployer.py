"""Watches the health and the progress of running deployments, and stores what comes of them.

Verdicts are stored. Times are not: min_healthy_time and both deadlines begin anew with each agent.
"""

from collections.abc import Callable, Iterable
from functools import partial

from ...formats.errors import InputError
from ...formats.job import Job
from ...formats.job_parts import SECOND
from ...model.deployments import RUNNING, awaits_verdict
from ...model.events import Event, Notice, On
from ...model.health import Health, HealthEvent
from ...model.slots import Change, SlotEvent
from ...model.table import Table
from ..health import HealthWatch
from ..plane import Site
from ..ports import StoreError
from .deployments import refuse_revert, review, review_faults
from .plan import Plan
from .records import JobKey, job_key, key_of
from .timers import PlaneTimers
from .writer import Writer


class Deployer:
    def __init__(
        self,
        site: Site,
        writer: Writer,
        timers: PlaneTimers,
        health_table: Table[Health, HealthEvent],
        store_ends: Callable[[], None],
    ) -> None:
        self._health_table, self._store_ends = health_table, store_ends
        self._agent, self._host, self._timers = site.agent, site.host, timers
        self._writer, self._registry = writer, writer.registry
        self._watches: dict[str, HealthWatch] = {}  # by allocation
        self._deployed: dict[JobKey, Job] = {}  # the version whose deadlines are running
        # These three are yet to be stored.
        self._judged: dict[str, None] = {}
        self._late: dict[JobKey, set[str]] = {}
        self._changed: dict[JobKey, None] = {}

    def close(self) -> None:
        for watch in self._watches.values():
            watch.cancel()

    def follow(self, jobs: Iterable[JobKey]) -> None:
        """Take note of jobs whose versions or slots have changed."""
        for key in jobs:
            deployment = self._registry.deployment_of(key)
            is_running = deployment is not None and deployment.phase is RUNNING
            job = self._registry.jobs[key].job if is_running else None
            if job is not self._deployed.get(key):
                self._begin_or_end(key, job)
            if deployment and deployment.phase not in self._registry.deployment_table.ends:
                self._changed[key] = None
                self._store_soon()

    def observe(self, alloc_id: str) -> None:
        """Call it whenever the allocation, its slot or its checks have changed."""
        if not self._deployed and not self._watches:
            return
        held, awaited = self._agent.held.get(alloc_id), self._awaited_by(alloc_id)
        watch = self._watches.get(alloc_id)
        if watch and watch.deployment_id != awaited:
            self._watches.pop(alloc_id).cancel()
            self._judged.pop(alloc_id, None)
        if not (held and held.assignment and awaited == str(held.assignment.job.version)):
            return  # The agent has yet to take this version of it, and will report when it has.
        if alloc_id not in self._watches and (rules := held.assignment.group.update):
            judged = partial(self._take_verdict, alloc_id)
            self._watches[alloc_id] = HealthWatch(
                rules,
                awaited,
                judged,
                self._timers.loop(),
                table=self._health_table,
                is_behind=self._agent.is_behind,
            )
        self._watches[alloc_id].observe(held, self._host)

    def log_failures(self, plan: Plan) -> None:
        for version in plan.failed:
            job, outcome = version.job, version.deployment and version.deployment.description
            self._timers.logger.warning(
                "job %s, version %d: %s", job_key(job), job.version, outcome
            )

    def catch_up(self) -> None:
        """Call it after each turn of the agent."""
        for alloc_id, watch in self._watches.items():
            if held := self._agent.held.get(alloc_id):
                watch.catch_up(held, self._host)

    def store(self) -> None:
        """What cannot be stored now is tried again."""
        try:
            self._store_ends()  # One that has ended must not count as healthy.
            if self._judged:
                self._store_verdicts()
            for key in list(self._changed):
                self._store_review(key)
        except StoreError as error:
            self._timers.retry("deploy", error, self.store)

    def _store_soon(self) -> None:
        self._timers.set_at_latest("deploy", 0, self.store)

    def _awaited_by(self, alloc_id: str) -> str | None:
        """The version whose deployment waits for the allocation's health."""
        occupant = self._registry.current.get(alloc_id)
        if occupant is None:
            return None
        key, job = key_of(occupant.assignment), occupant.assignment.job
        is_awaited = awaits_verdict(self._registry.deployment_of(key.job), occupant.slot)
        return str(job.version) if is_awaited and key.group in job.rolling_updates() else None

    def _begin_or_end(self, key: JobKey, job: Job | None) -> None:
        self._late.pop(key, None)
        if ended := self._deployed.pop(key, None):
            for group in ended.rolling_updates():
                self._timers.cancel(("progress", key, group))
        if job:
            self._deployed[key] = job
            for group in job.rolling_updates():
                self._count_progress(key, group)
        for occupant in self._registry.slots_of(key).values():
            self.observe(occupant.assignment.id)

    def _count_progress(self, key: JobKey, group: str) -> None:
        self._late.get(key, set()).discard(group)
        if deadline := self._deployed[key].rolling_updates()[group].progress_deadline:
            late = partial(self._take_deadline, key, group)
            self._timers.set(("progress", key, group), deadline / SECOND, late)

    def _take_deadline(self, key: JobKey, group: str) -> None:
        self._late.setdefault(key, set()).add(group)
        self._changed[key] = None
        self._store_soon()

    def _take_verdict(self, alloc_id: str, notice: Notice | None) -> None:
        self._judged[alloc_id] = None
        if self._watches[alloc_id].verdict:
            slot = key_of(self._registry.current[alloc_id].assignment)
            self._count_progress(slot.job, slot.group)
        if notice:
            self._agent.post(alloc_id, Event(On.NOTICE, notice=notice))
        self._store_soon()

    def _store_verdicts(self) -> None:
        plan = self._writer.plan()
        for alloc_id in self._judged:
            is_healthy = self._watches[alloc_id].verdict
            change = Change.PROVED_HEALTHY if is_healthy else Change.PROVED_UNHEALTHY
            plan.tell(key_of(self._registry.current[alloc_id].assignment), SlotEvent(change))
        review_faults(plan, self._registry)
        self._writer.commit(plan)  # `observe` then lets go of each.

    def _store_review(self, key: JobKey) -> None:
        plan, late = self._writer.plan(), self._late.get(key, set())
        try:
            if self._registry.deployment_of(key):
                review(plan, self._registry, key, late)
        except InputError as error:
            plan = self._writer.plan()
            refuse_revert(plan, self._registry, key, str(error))
            if not plan.versions:  # It was a slot that cannot be placed now.
                self._timers.retry("deploy", error, self.store)
                return
        del self._changed[key]
        try:
            self._writer.commit(plan)
        except StoreError:
            self._changed[key] = None
            raise
        if late:  # If they were in time after all, the rest has yet to be reviewed.
            self._late.pop(key, None)
            self.follow([key])
