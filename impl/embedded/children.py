"""The jobs that are launched from a periodic or a parameterized one."""

import uuid

from ...formats.errors import InputError
from ...formats.job import Job
from ...formats.job_parts import SECOND

MAX_PAYLOAD_BYTES = 16 << 10


def periodic_child(parent: Job, due: int) -> Job:
    return _child(parent, f"periodic-{due // SECOND}", periodic=None)


def dispatched_child(parent: Job, meta: dict[str, str], payload: bytes, now: int) -> Job:
    rules = parent.parameterized
    if rules is None or parent.dispatched:
        raise InputError(f'job "{parent.id}" is not parameterized, so it cannot be dispatched')
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InputError(f"the payload is larger than {MAX_PAYLOAD_BYTES >> 10} KiB")
    if rules.payload == ("forbidden" if payload else "required"):
        needs = "takes no payload" if payload else "needs a payload: give a file, or - for stdin"
        raise InputError(f'job "{parent.id}" {needs}')
    allowed = (*rules.meta_required, *rules.meta_optional)
    if unknown := sorted(set(meta) - set(allowed)):
        raise InputError(
            f'job "{parent.id}" does not take the meta {", ".join(unknown)}; '
            f"it takes {', '.join(allowed) or 'none'}"
        )
    if missing := [key for key in rules.meta_required if key not in meta]:
        raise InputError(f'job "{parent.id}" needs --meta for {", ".join(missing)}')
    if any("\0" in value for value in meta.values()):
        raise InputError("a meta value cannot hold a NUL character")
    suffix = f"dispatch-{now // SECOND}-{uuid.uuid4().hex[:8]}"
    return _child(parent, suffix, meta=parent.meta | meta, payload=payload, dispatched=True)


def as_launched(job: Job, launched: Job) -> Job:
    """A file cannot state what only a launch gives a job, so running it keeps that."""
    kept = {name: getattr(launched, name) for name in ("parent_id", "dispatched", "payload")}
    return job.model_copy(update=kept)


def _child(parent: Job, suffix: str, **changes: object) -> Job:
    child_id = f"{parent.id}/{suffix}"
    names = {"id": child_id, "name": child_id, "parent_id": parent.id, "version": 0}
    return parent.model_copy(update=names | changes)
