"""What the embedded control plane keeps, and its stored form."""

import json
from typing import Any, NamedTuple

from ...formats.assignment import Assignment
from ...formats.job import Job
from ...model.events import ClientStatus
from ...model.slots import Slot
from ..store.codec import checked, plain
from ..store.sqlite import Record


class SlotKey(NamedTuple):
    job: str
    group: str
    number: int


class Registration(NamedTuple):
    job: Job
    counts: dict[str, int]  # by group, the slots that it has on this node
    submitted: int  # Unix nanoseconds, as are all times here
    stopped: bool = False
    launched: int = 0  # of a periodic job: no launch is made for this time or an earlier one


class Occupant(NamedTuple):
    """A slot, with the newest allocation that was placed in it."""

    slot: Slot
    assignment: Assignment
    serial: int  # the order of placement, which is the order of waiting for a port
    wanted: bool = True
    ended: ClientStatus | None = None
    rescheduled: tuple[int, ...] = ()  # when, as far back as the policy looks
    due: int = 0  # when the next reschedule is
    delay: float = 0  # bounds that wait, if the clock is set back


class _SavedRegistration(NamedTuple):
    counts: dict[str, int]
    submitted: int
    stopped: bool
    launched: int


class _SavedOccupant(NamedTuple):
    slot: Slot
    assignment: str
    serial: int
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


def key_of(assignment: Assignment) -> SlotKey:
    return SlotKey(assignment.job.id, assignment.group_name, assignment.index)


def to_records(
    jobs: dict[str, Registration | None], slots: dict[SlotKey, Occupant | None]
) -> dict[str, Record | None]:
    records: dict[str, Record | None] = {}
    for job_id, registration in jobs.items():
        records[json.dumps(["job", job_id])] = registration and Record(
            registration.job, plain(_SavedRegistration(*registration[1:]))
        )
    for key, occupant in slots.items():
        records[json.dumps(["slot", *key])] = occupant and Record(
            occupant.assignment.job, plain(occupant) | {"assignment": occupant.assignment.to_json()}
        )
    return records


def from_records(records: dict[str, Record]) -> tuple[list[Registration], list[Occupant]]:
    """The occupants come in the order of their placement."""
    registrations, occupants = [], []
    for key, (job, fields) in records.items():
        if json.loads(key)[0] == "job":
            registrations.append(Registration(job, *checked(_SavedRegistration, fields)))
        else:
            saved: dict[str, Any] = checked(_SavedOccupant, fields)._asdict()
            saved["assignment"] = Assignment.from_json(saved["assignment"], job)
            occupants.append(Occupant(**saved))
    return registrations, sorted(occupants, key=lambda occupant: occupant.serial)
