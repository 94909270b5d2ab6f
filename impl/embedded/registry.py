"""The committed jobs and slots, indexed so that no event has to look at them all."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from ...formats.assignment import Assignment
from ...model.deployments import DEPLOYMENT, Deployment, DeploymentEvent
from ...model.launches import Launches
from ...model.slots import Slot, SlotEvent
from ...model.table import Table
from .cores import cores_of
from .records import (
    JobKey,
    JobVersion,
    Occupant,
    Registration,
    SlotKey,
    is_template,
    job_key,
    key_of,
    launches_itself,
    parent_key,
)

Key = TypeVar("Key")
Claim = int | tuple[str, int]  # a port, or "core" and its number


class Registry:
    def __init__(
        self,
        slot_table: Table[Slot, SlotEvent],
        deployment_table: Table[Deployment, DeploymentEvent] = DEPLOYMENT,
    ) -> None:
        self.slot_table, self.deployment_table = slot_table, deployment_table
        self.jobs: dict[JobKey, Registration] = {}
        self.scheduled: set[JobKey] = set()
        """The periodic jobs that are to be launched."""
        self.launches: dict[JobKey, Launches] = {}
        """Of each periodic job, and of some that have been forgotten."""
        self.current: dict[str, Occupant] = {}
        """By allocation ID, the newest allocation of each slot."""
        self.replacements: dict[str | None, str] = {}
        """By allocation ID, the one of `current` that replaces it."""
        self.queues: dict[Claim, dict[str, None]] = {}
        """By port or core, its unfinished allocations. The first holds it, the rest wait."""
        self.last_serial = 0
        self._slots: dict[JobKey, dict[SlotKey, Occupant]] = defaultdict(dict)
        self._busy: Counter[JobKey] = Counter()  # by job, the slots that are not at an end
        self._rescheduling = 0  # slots
        self._claimants: dict[int, set[JobKey]] = defaultdict(set)  # by static port
        self._children: dict[JobKey, set[JobKey]] = defaultdict(set)
        self._versions: dict[JobKey, dict[int, JobVersion]] = defaultdict(dict)

    def versions_of(self, job: JobKey) -> dict[int, JobVersion]:
        """Its history, oldest first. The last is its current version."""
        found = dict(sorted(self._versions.get(job, {}).items()))
        if current := self.jobs.get(job):  # A store of format version 1 has no history.
            found.setdefault(current.job.version, JobVersion(current.job, current.submitted))
        return found

    def deployment_of(self, job: JobKey) -> Deployment | None:
        """That of its current version."""
        current = self.jobs.get(job)
        version = current and self._versions.get(job, {}).get(current.job.version)
        return version.deployment if version else None

    def slots_of(self, job: JobKey) -> dict[SlotKey, Occupant]:
        return self._slots.get(job, {})

    def children_of(self, job: JobKey) -> set[JobKey]:
        return self._children.get(job, set())

    def is_busy(self, job: JobKey) -> bool:
        """Whether it has an allocation that is unfinished, or is still to get one."""
        return self._busy[job] > 0

    def is_open(self, occupant: Occupant | None) -> bool:
        """As `is_busy`, for one slot."""
        return occupant is not None and occupant.slot.phase not in self.slot_table.ends

    def is_dead(self, job: JobKey) -> bool:
        """Whether nothing more will come of it. A job that is scaled to zero is only idle."""
        spec, counts, _, stopped, *_ = self.jobs[job]
        idle = is_template(spec) or not (any(counts.values()) or spec.parent_id)
        return not self.is_busy(job) and (stopped or not idle)

    def claimants(self, port: int) -> list[JobKey]:
        """The jobs that ask for this static port, and may yet need it."""
        return sorted(filter(self.is_busy, self._claimants.get(port, ())))

    def awaits_clock(self) -> bool:
        return bool(self.scheduled or self._rescheduling)

    def vacant_slots(self) -> list[SlotKey]:
        """Those that a job is to have, and of which there is no record."""
        wanted = (
            SlotKey(job, group, number)
            for job, registration in self.jobs.items()
            if not registration.stopped
            for group, count in registration.counts.items()
            for number in range(count)
        )
        return [key for key in wanted if key not in self.slots_of(key.job)]

    def holds_its_ports(self, assignment: Assignment) -> bool:
        """And its cores."""
        return all(next(iter(self.queues[each])) == assignment.id for each in _claims(assignment))

    def put_job(self, job: JobKey, new: Registration | None) -> None:
        if old := self.jobs.pop(job, None):
            for port, _ in static_ports(old):
                _discard(self._claimants, port, job)
            _discard(self._children, parent_key(old.job), job)
            self.scheduled.discard(job)
        if new:
            self.jobs[job] = new
            for port, _ in static_ports(new):
                self._claimants[port].add(job)
            if new.job.parent_id:
                self._children[parent_key(new.job)].add(job)
            if launches_itself(new.job) and not new.stopped:
                self.scheduled.add(job)

    def put_version(self, job: JobKey, number: int, new: JobVersion | None) -> None:
        if new:
            self._versions[job][number] = new
        else:
            self._versions[job].pop(number, None)
            if not self._versions[job]:
                del self._versions[job]

    def put_launches(self, job: JobKey, new: Launches | None) -> None:
        if new:
            self.launches[job] = new
        else:
            self.launches.pop(job, None)

    def put_slot(self, key: SlotKey, new: Occupant | None) -> list[str]:
        """Return the allocations that have come to the head of a queue."""
        old = self._slots[key.job].pop(key, None)
        if old:
            del self.current[old.assignment.id]
            self.replacements.pop(old.assignment.previous_id, None)
        if new:
            self._slots[key.job][key] = self.current[new.assignment.id] = new
            self.replacements[new.assignment.previous_id] = new.assignment.id
            self.last_serial = max(self.last_serial, new.serial)
        self._busy[key.job] += self.is_open(new) - self.is_open(old)
        self._rescheduling += bool(new and new.due) - bool(old and old.due)
        if not self._slots[key.job]:
            del self._slots[key.job], self._busy[key.job]
        before, after = _unfinished(old), _unfinished(new)
        if (before and before.id) == (after and after.id):
            return []
        if after:
            for claim in _claims(after):
                self.queues.setdefault(claim, {})[after.id] = None
        return self._leave_queues(before) if before else []

    def load(
        self,
        registrations: Iterable[Registration],
        occupants: Iterable[Occupant],
        launches: dict[JobKey, Launches],
    ) -> None:
        self.launches.update(launches)
        for registration in registrations:
            self.put_job(job_key(registration.job), registration)
        if unknown := self.scheduled - set(launches):
            raise ValueError(f"job {min(unknown)} has no record of its launches")
        for occupant in occupants:
            key = key_of(occupant.assignment)
            if key.job not in self.jobs:
                raise ValueError(f"job {key.job} has allocations but no record")
            self.put_slot(key, occupant)

    def _leave_queues(self, assignment: Assignment) -> list[str]:
        heads = []
        for claim in _claims(assignment):
            queue = self.queues[claim]
            del queue[assignment.id]
            if queue:
                heads.append(next(iter(queue)))
            else:
                del self.queues[claim]
        return heads


def static_ports(registration: Registration) -> list[tuple[int, str]]:
    """Each static port that the job is to have here, with the group that asks for it."""
    return [
        (request.static, group.name)
        for group in registration.job.groups
        if registration.counts.get(group.name) and not registration.stopped
        for _, request in group.port_requests()
        if request.static
    ]


def _claims(assignment: Assignment) -> list[Claim]:
    cores = (("core", number) for number in cores_of(assignment))
    return [*{port.port for port in assignment.ports}, *cores]


def _unfinished(occupant: Occupant | None) -> Assignment | None:
    return occupant.assignment if occupant and not occupant.ended else None


def _discard(index: dict[Key, set[JobKey]], key: Key, job: JobKey) -> None:
    if key in index:
        index[key].discard(job)
        if not index[key]:
            del index[key]
