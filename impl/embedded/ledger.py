"""The committed jobs and slots, indexed so that no event has to look at them all."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TypeVar

from ...formats.assignment import Assignment
from ...model.slots import SLOT
from .records import Occupant, Registration, SlotKey, is_template, key_of

Key = TypeVar("Key")


class Ledger:
    def __init__(self) -> None:
        self.jobs: dict[str, Registration] = {}
        self.current: dict[str, Occupant] = {}
        """By allocation ID, the newest allocation of each slot."""
        self.queues: dict[int, dict[str, None]] = {}
        """By port, the unfinished allocations that have it. The first holds it, the rest wait."""
        self.last_serial = 0
        self._slots: dict[str, dict[SlotKey, Occupant]] = defaultdict(dict)
        self._busy: Counter[str] = Counter()  # by job, the slots that are not at an end
        self._claimants: dict[int, set[str]] = defaultdict(set)  # by static port, job IDs
        self._children: dict[str, set[str]] = defaultdict(set)

    def slots_of(self, job_id: str) -> dict[SlotKey, Occupant]:
        return self._slots.get(job_id, {})

    def children_of(self, job_id: str) -> set[str]:
        return self._children.get(job_id, set())

    def is_busy(self, job_id: str) -> bool:
        """Whether it has an allocation that is unfinished, or is still to get one."""
        return self._busy[job_id] > 0

    def is_dead(self, job_id: str) -> bool:
        """Whether nothing more will come of it. A job that is scaled to zero is only idle."""
        job, counts, _, stopped, _ = self.jobs[job_id]
        idle = is_template(job) or not (any(counts.values()) or job.parent_id)
        return not self.is_busy(job_id) and (stopped or not idle)

    def claimants(self, port: int) -> list[str]:
        """The jobs that ask for this static port, and may yet need it."""
        return sorted(filter(self.is_busy, self._claimants.get(port, ())))

    def holds_its_ports(self, assignment: Assignment) -> bool:
        return all(next(iter(self.queues[port.port])) == assignment.id for port in assignment.ports)

    def put_job(self, job_id: str, new: Registration | None) -> None:
        if old := self.jobs.pop(job_id, None):
            for port, _ in static_ports(old):
                _discard(self._claimants, port, job_id)
            _discard(self._children, old.job.parent_id, job_id)
        if new:
            self.jobs[job_id] = new
            for port, _ in static_ports(new):
                self._claimants[port].add(job_id)
            if new.job.parent_id:
                self._children[new.job.parent_id].add(job_id)

    def put_slot(self, key: SlotKey, new: Occupant | None) -> list[str]:
        """Return the allocations that have come to the head of a port's queue."""
        old = self._slots[key.job].pop(key, None)
        if old:
            del self.current[old.assignment.id]
        if new:
            self._slots[key.job][key] = self.current[new.assignment.id] = new
            self.last_serial = max(self.last_serial, new.serial)
        self._busy[key.job] += _is_busy(new) - _is_busy(old)
        if not self._slots[key.job]:
            del self._slots[key.job], self._busy[key.job]
        before, after = _unfinished(old), _unfinished(new)
        if before is after:
            return []
        if after:
            for port in after.ports:
                self.queues.setdefault(port.port, {})[after.id] = None
        return self._leave_queues(before) if before else []

    def load(self, registrations: Iterable[Registration], occupants: Iterable[Occupant]) -> None:
        for registration in registrations:
            self.put_job(registration.job.id, registration)
        for occupant in occupants:
            key = key_of(occupant.assignment)
            if key.job not in self.jobs:
                raise ValueError(f"job {key.job!r} has allocations but no record")
            self.put_slot(key, occupant)

    def _leave_queues(self, assignment: Assignment) -> list[str]:
        heads = []
        for port in {port.port for port in assignment.ports}:
            queue = self.queues[port]
            del queue[assignment.id]
            if queue:
                heads.append(next(iter(queue)))
            else:
                del self.queues[port]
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


def _is_busy(occupant: Occupant | None) -> bool:
    return occupant is not None and occupant.slot.phase not in SLOT.ends


def _unfinished(occupant: Occupant | None) -> Assignment | None:
    return occupant.assignment if occupant and not occupant.ended else None


def _discard(index: dict[Key, set[str]], key: Key, job_id: str) -> None:
    if key in index:
        index[key].discard(job_id)
        if not index[key]:
            del index[key]
