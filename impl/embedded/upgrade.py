"""Brings the records of format version 1, which knew a job by its ID alone, to today's form."""

import json

from ...formats.job import Job
from ...formats.job_parts import HOUR, SECOND
from ...model.launches import Launches, starting_from
from ...model.slots import SLOT, Change, Slot, SlotEvent
from ..store.codec import checked, plain
from ..store.sqlite import JobRecord
from .records import Registration, job_key, parent_key, record_key, to_records

_KEY_LENGTHS = {"job": 2, "slot": 4}
_TRUSTED = HOUR
"""Version 1 kept only the time of the newest launch, which a wrong clock may have put far ahead.
All that is known to be settled is this long before it, and the slots of the children that remain.
"""


def from_version_1(stored: dict[str, JobRecord]) -> dict[str, JobRecord | None]:
    """The changes to make, which are none for today's form. None deletes."""
    old = {key: words for key in stored if _is_old(words := json.loads(key))}
    changes: dict[str, JobRecord | None] = dict.fromkeys(old)
    stored = {key: stored[key]._replace(job=_without_update(stored[key].job)) for key in old}
    jobs = {words[1]: stored[key] for key, words in old.items() if words[0] == "job"}
    for job, fields in jobs.values():
        kept = {name: value for name, value in fields.items() if name != "launched"}
        changes[record_key("job", job_key(job))] = JobRecord(job, kept)
        if job.periodic:
            launches = _launches(job, checked(int, fields["launched"]), jobs)
            changes |= to_records({}, {}, {job_key(job): launches})
    for key, (kind, job_id, *place) in old.items():
        if kind == "slot":
            changes |= _slot(stored[key], place, jobs[job_id].job)
    return changes


def _is_old(words: list[str]) -> bool:
    return len(words) == _KEY_LENGTHS.get(words[0])


def _without_update(job: Job) -> Job:
    """Version 1 gave every service an `update` block, whether or not its file stated one."""
    groups = tuple(group.model_copy(update={"update": None}) for group in job.groups)
    return job.model_copy(update={"groups": groups})


def _slot(record: JobRecord, place: list[str], registered: Job) -> dict[str, JobRecord | None]:
    job, placed = record.job, json.loads(record.fields["assignment"])["create_time"]
    fields = record.fields | {"placed": placed}
    changes = {}
    if job.namespace != registered.namespace:
        # A namesake was replacing it, so it has been asked to stop. It goes back to its own job,
        # as a stopped one, and the plane fills the slot that this leaves the namesake.
        slot = SLOT.apply(checked(Slot, fields["slot"]), SlotEvent(Change.UNWANTED))[0]
        fields["slot"] = plain(slot)
        changes = to_records({job_key(job): Registration(job, {}, placed, stopped=True)}, {}, {})
    return changes | {record_key("slot", job_key(job), *place): JobRecord(job, fields)}


def _launches(parent: Job, launched: int, jobs: dict[str, JobRecord]) -> Launches:
    launches = Launches(spans=((launched - _TRUSTED, launched),))
    for child, _ in jobs.values():
        slot = child.id.removeprefix(f"{parent.id}/periodic-")
        if parent_key(child) == job_key(parent) and slot.isdecimal():
            launches = starting_from(launches, int(slot) * SECOND)
    return launches._replace(seen=launched)
