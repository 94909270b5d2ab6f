"""Takes a plan to the store and then to the registry, and says what has changed."""

from collections.abc import Callable

from ..plane import Site
from ..store.sqlite import JobRecord
from . import upgrade
from .clock import WallClock
from .plan import Plan
from .records import (
    Occupant,
    from_records,
    job_key,
    key_of,
    to_records,
    version_records,
    versions_from,
)
from .registry import Registry


class Writer:
    def __init__(
        self, site: Site, clock: WallClock, registry: Registry, new_id: Callable[[], str]
    ) -> None:
        self.registry = registry
        self.on_commit: Callable[[Plan, list[str]], None] = lambda plan, freed: None
        """Called with the plan, and the allocations that now head a port's queue."""
        self._site, self._clock, self._new_id = site, clock, new_id
        # What the registry has already, and the store gets with the next commit. If the agent dies
        # before that, the next one works it out again.
        self._unsaved: dict[str, JobRecord | None]
        with site.store.reading():
            stored = site.store.records()
            self._unsaved = upgrade.from_version_1(stored)
            records = {key: record for key, record in (stored | self._unsaved).items() if record}
            self.registry.load(*from_records(records))
            for version in versions_from(records):
                self.registry.put_version(job_key(version.job), version.job.version, version)
        now = clock.now()
        for occupant in list(self.registry.current.values()):
            if occupant.last_event > now:  # The clock was set back while no agent ran.
                self._shift(occupant, now - occupant.last_event)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def plan(self) -> Plan:
        return Plan(
            self.registry, self._site.node, self._clock.now(), self._new_id, self._site.agent.held
        )

    def commit(self, plan: Plan, *, durable: bool = False, urgent: bool = True) -> None:
        """Only a request need be durable: the agent's own commit follows before anything runs."""
        records = self._unsaved | to_records(plan.jobs, plan.slots, plan.launches)
        records |= version_records(plan.versions)
        if not records:
            return
        self._site.store.put_records(records, durable=durable, urgent=urgent)
        self._unsaved = {}
        for key, launches in plan.launches.items():
            self.registry.put_launches(key, launches)
        for key, registration in plan.jobs.items():
            self.registry.put_job(key, registration)
        for (key, number), version in plan.versions.items():
            self.registry.put_version(key, number, version)
        freed = [head for key, new in plan.in_order() for head in self.registry.put_slot(key, new)]
        self.on_commit(plan, freed)

    def clock_jumped(self, by: int) -> None:
        """A slot's times measure how long ago something was, so they move with the clock."""
        for occupant in list(self.registry.current.values()):
            self._shift(occupant, by)

    def _shift(self, occupant: Occupant, by: int) -> None:
        key, shifted = key_of(occupant.assignment), occupant.shifted(by)
        self.registry.put_slot(key, shifted)
        self._unsaved |= to_records({}, {key: shifted}, {})
