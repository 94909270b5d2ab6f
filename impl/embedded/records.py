"""What the embedded control plane keeps, and its stored form."""

import json
from typing import Any, NamedTuple

from ...formats.assignment import Assignment
from ...formats.job import Job
from ...formats.job_parts import SECOND
from ...model.deployments import Deployment
from ...model.events import ClientStatus
from ...model.launches import Launches
from ...model.slots import Slot
from ..store.codec import checked, plain
from ..store.sqlite import JobRecord


class JobKey(NamedTuple):
    namespace: str
    id: str

    def __str__(self) -> str:
        """As a message names the job."""
        where = "" if self.namespace == "default" else f' in namespace "{self.namespace}"'
        return f'"{self.id}"{where}'


class SlotKey(NamedTuple):
    job: JobKey
    group: str
    number: int


class Registration(NamedTuple):
    job: Job
    counts: dict[str, int]  # by group, the slots that it has on this node
    submitted: int  # Unix nanoseconds, as are all times here
    stopped: bool = False
    purged: bool = False  # It is stopped, and goes with its allocations once they have ended.


class JobVersion(NamedTuple):
    """One entry of a job's history."""

    job: Job
    submitted: int
    stable: bool = False
    deployment: Deployment | None = None


VersionKey = tuple[JobKey, int]


class Occupant(NamedTuple):
    """A slot, with the newest allocation that was placed in it."""

    slot: Slot
    assignment: Assignment
    serial: int  # the order of placement, which is the order of waiting for a port
    placed: int  # its `create_time`, until the clock jumps
    wanted: bool = True
    ended: ClientStatus | None = None
    rescheduled: tuple[int, ...] = ()  # when, as far back as the policy looks
    due: int = 0  # when the next reschedule is
    delay: float = 0  # bounds that wait, if the clock is set back

    @property
    def failed(self) -> int:
        """When the wait for the next reschedule began, if there is one."""
        return self.due and self.due - round(self.delay * SECOND)

    @property
    def last_event(self) -> int:
        return max(self.placed, self.failed, *self.rescheduled)

    def shifted(self, by: int) -> "Occupant":
        return self._replace(
            placed=self.placed + by,
            rescheduled=tuple(at + by for at in self.rescheduled),
            due=self.due and self.due + by,
        )


class _SavedRegistration(NamedTuple):
    counts: dict[str, int]
    submitted: int
    stopped: bool
    purged: bool = False


class _SavedVersion(NamedTuple):
    submitted: int
    stable: bool = False
    deployment: Deployment | None = None


class _SavedOccupant(NamedTuple):
    slot: Slot
    assignment: str
    serial: int
    placed: int
    wanted: bool
    ended: ClientStatus | None
    rescheduled: tuple[int, ...]
    due: int
    delay: float


def is_template(job: Job) -> bool:
    """Whether the job runs only through the children that are launched from it."""
    return job.periodic is not None or is_parameterized(job)


def is_parameterized(job: Job) -> bool:
    return job.parameterized is not None and not job.dispatched


def launches_itself(job: Job) -> bool:
    return job.periodic is not None and job.periodic.enabled and not is_parameterized(job)


def job_key(job: Job) -> JobKey:
    return JobKey(job.namespace, job.id)


def parent_key(job: Job) -> JobKey:
    return JobKey(job.namespace, job.parent_id)


def key_of(assignment: Assignment) -> SlotKey:
    return SlotKey(job_key(assignment.job), assignment.group_name, assignment.index)


def record_key(kind: str, job: JobKey, *place: str | int) -> str:
    return json.dumps([kind, *job, *place])


def to_records(
    jobs: dict[JobKey, Registration | None],
    slots: dict[SlotKey, Occupant | None],
    launches: dict[JobKey, Launches | None],
) -> dict[str, JobRecord | None]:
    records: dict[str, JobRecord | None] = {}
    for job, registration in jobs.items():
        records[record_key("job", job)] = registration and JobRecord(
            registration.job, plain(_SavedRegistration(*registration[1:]))
        )
    for key, occupant in slots.items():
        records[record_key("slot", *key)] = occupant and JobRecord(
            occupant.assignment.job, plain(occupant) | {"assignment": occupant.assignment.to_json()}
        )
    for job, settled in launches.items():
        # This record outlasts its job, so it holds on to nothing of it but the name.
        name = Job.model_validate({"ID": job.id, "Namespace": job.namespace})
        records[record_key("launches", job)] = settled and JobRecord(name, plain(settled))
    return records


def version_records(versions: dict[VersionKey, JobVersion | None]) -> dict[str, JobRecord | None]:
    return {
        record_key("version", *key): each and JobRecord(each.job, plain(_SavedVersion(*each[1:])))
        for key, each in versions.items()
    }


def versions_from(records: dict[str, JobRecord]) -> list[JobVersion]:
    return [
        JobVersion(job, *checked(_SavedVersion, fields))
        for key, (job, fields) in records.items()
        if json.loads(key)[0] == "version"
    ]


def from_records(
    records: dict[str, JobRecord],
) -> tuple[list[Registration], list[Occupant], dict[JobKey, Launches]]:
    """The occupants come in the order of their placement."""
    registrations, occupants, launches = [], [], {}
    for key, (job, fields) in records.items():
        kind = json.loads(key)[0]
        if kind == "job":
            registrations.append(Registration(job, *checked(_SavedRegistration, fields)))
        elif kind == "launches":
            launches[job_key(job)] = checked(Launches, fields)
        elif kind != "version":
            saved: dict[str, Any] = checked(_SavedOccupant, fields)._asdict()
            saved["assignment"] = Assignment.from_json(saved["assignment"], job)
            occupants.append(Occupant(**saved))
    return registrations, sorted(occupants, key=lambda occupant: occupant.serial), launches
