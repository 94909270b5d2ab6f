"""Launches periodic jobs, each when the rule in `launches` says so."""

import contextlib
import logging
from datetime import UTC, datetime
from functools import partial

from ...formats.errors import InputError
from ...formats.job import Job
from ...formats.job_parts import SECOND
from ...model import launches
from ..ports import StoreError
from . import children
from .clock import TOLERANCE, WallClock
from .placement import fit
from .plan import Plan
from .records import JobKey, job_key, launches_itself
from .registry import Registry
from .timers import PlaneTimers
from .writer import Writer

WAIT_AFTER_JUMP = 10.0
"""A jump ahead may soon be taken back, so it brings no timer nearer than this many seconds."""

log = logging.getLogger("allocward")


def launch_due(registry: Registry, key: JobKey, now: int) -> int | None:
    """When the job's next periodic launch is. That is in the past if one was missed."""
    if key not in registry.scheduled:
        return None
    return launches.next_slot(
        registry.launches[key], partial(_slot_after, registry.jobs[key].job), now
    )


def would_overlap(registry: Registry, parent: Job) -> bool:
    """Whether a launch now would go against `prohibit_overlap`."""
    is_prohibited = parent.periodic is not None and parent.periodic.prohibit_overlap
    return is_prohibited and any(map(registry.is_busy, registry.children_of(job_key(parent))))


def _slot_after(job: Job, time: int) -> int | None:
    from ...formats.cron import next_launch

    assert job.periodic and launches_itself(job)
    try:
        launch = next_launch(job.periodic, datetime.fromtimestamp(time // SECOND, UTC))
    except ValueError as error:  # Its time zone may have gone since the job was checked.
        log.error("job %s cannot be launched: %s", job_key(job), error)
        return None
    return int(launch.timestamp()) * SECOND if launch else None


class Launcher:
    def __init__(self, writer: Writer, clock: WallClock, timers: PlaneTimers) -> None:
        self._writer, self._registry = writer, writer.registry
        self._clock, self._timers = clock, timers

    def warn_of_schedule(self, key: JobKey) -> None:
        """A job from before an upgrade may be read otherwise now, and nobody has read its file."""
        periodic = self._registry.jobs[key].job.periodic
        if periodic and key in self._registry.scheduled:
            from ...formats.jobspec.schedule_rules import schedule_notes

            with contextlib.suppress(ValueError):  # `follow` says why it cannot be launched.
                for _, note in schedule_notes(periodic):
                    log.warning("job %s: %s", key, note)

    def follow(self, key: JobKey) -> None:
        """Bring the job's timer into line with its registration and the clock."""
        if key not in self._registry.scheduled:
            self._timers.cancel(("launch", key))
            return
        self._clock.watch()
        now = self._clock.now()
        due = (
            now if self._registry.launches[key].seen > now else launch_due(self._registry, key, now)
        )
        if due is None:
            self._timers.cancel(("launch", key))
        else:
            self._timers.set(("launch", key), (due - now) / SECOND, partial(self._review, key))

    def clock_jumped(self, by: int) -> None:
        wait = WAIT_AFTER_JUMP if by > 0 else 0
        for key in self._registry.scheduled:
            self._timers.set_at_latest(("launch", key), wait, partial(self._review, key))

    def _review(self, key: JobKey) -> None:
        """The child is stored with the parent's record of it, so a launch is made at most once."""
        plan, record = self._writer.plan(), self._registry.launches[key]
        due = launch_due(self._registry, key, plan.now)
        if record.seen > plan.now:
            plan.launches[key] = launches.starting_from(record, plan.now)
        elif due is not None and due <= plan.now:
            plan = self._plan_launch(plan, self._registry.jobs[key].job, due)
        try:
            self._writer.commit(plan, urgent=False)
        except StoreError as error:
            self._timers.retry(("launch", key), error, partial(self._review, key))
            return
        if record.seen > plan.now + TOLERANCE:
            log.warning(
                "job %s was last launched or registered when the clock showed %s, which is later "
                "than it shows now; its next launch is at %s",
                key,
                _shown(record.seen),
                _shown(due),
            )
        self.follow(key)

    def _plan_launch(self, plan: Plan, parent: Job, due: int) -> Plan:
        key, now = job_key(parent), plan.now
        try:
            self._plan_child(plan, parent, due)
        except InputError as error:
            log.warning("job %s skips a launch: %s", key, error)
            plan = self._writer.plan()
        schedule = partial(_slot_after, parent)
        plan.launches[key] = launches.settling(self._registry.launches[key], schedule, due, now)
        return plan

    def _plan_child(self, plan: Plan, parent: Job, due: int) -> None:
        if would_overlap(self._registry, parent):
            raise InputError("the last one has not ended, and prohibit_overlap is set")
        child = children.periodic_child(parent, due)
        if job_key(child) not in self._registry.jobs:
            plan.register(child, fit(child, plan.node)[0], afresh=True)


def _shown(time: int | None) -> str:
    return (
        f"{datetime.fromtimestamp(time // SECOND, UTC):%Y-%m-%dT%H:%M:%SZ}" if time else "no time"
    )
