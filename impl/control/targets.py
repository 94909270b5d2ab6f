"""Which allocation and task a command of `alloc` is for, with an agent or from its store alone."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from ...formats.assignment import Assignment
from ...formats.errors import InputError
from ...model.events import ClientStatus
from ...model.status import client_status
from ..embedded.records import job_key
from ..ports import Held, StoreError
from ..store.sqlite import SqliteStore
from .names import job_exactly, matching, one, within


def of_job(name: str, namespace: str | None, held: Mapping[str, Held]) -> Held:
    """The newest that runs, or else the newest. `name` may be the start of the job's ID."""
    placed = [(each, each.assignment) for each in held.values() if each.assignment]
    keys = {job_key(assignment.job) for _, assignment in placed}
    visible = {key.id for key in keys if within(namespace, key.namespace)}
    job_id = one("job with an allocation", name, namespace, matching(name, visible))
    key = job_exactly(job_id, namespace, keys)
    ranked = (
        (client_status(each.entry) is ClientStatus.RUNNING, assignment.create_time, each.id)
        for each, assignment in placed
        if job_key(assignment.job) == key
    )
    return held[max(ranked)[-1]]


def task_in(assignment: Assignment, task: str | None) -> str:
    names = [each.name for each in assignment.group.tasks]
    if task is None and len(names) > 1:
        raise InputError(f"name one of the allocation's tasks: {', '.join(names)}")
    if task is not None and task not in names:
        raise InputError(
            f"allocation {assignment.id[:8]} has no task {task!r}; it has {', '.join(names)}"
        )
    return task or names[0]


def in_store(data_dir: Path, name: str, by_job: bool, namespace: str | None) -> Held:
    """As the last agent left it."""
    try:
        with contextlib.closing(SqliteStore(data_dir, plane=None)) as store:
            held = {each.id: each for each in store.load()}
    except StoreError as error:
        raise InputError(str(error)) from None
    if by_job:
        return of_job(name, namespace, held)
    visible = [
        each.id
        for each in held.values()
        if each.assignment and within(namespace, each.assignment.job.namespace)
    ]
    return held[one("allocation", name, namespace, matching(name, visible))]
