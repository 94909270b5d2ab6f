"""Reads the facts out of a write of the control plane's records."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from ....formats.assignment import Assignment
from ....impl.embedded.records import JobKey, job_key, versions_from
from . import history as h
from .steps import SlotName

_VERDICTS = {"healthy": True, "unhealthy": False}
_parsed = lru_cache(1024)(json.loads)


def news_in(
    records: Mapping[str, Any], stored: Mapping[str, Any], now: float, *, is_asked: bool
) -> list[h.NodeFact]:
    """Causes come before their effects: jobs, turns, allocations, and then deployments."""
    jobs, allocs, deployments = list[h.NodeFact](), list[h.NodeFact](), list[h.NodeFact]()
    turns = []
    for key, record in records.items():
        kind, namespace, name, *rest = _parsed(key)
        job, old = JobKey(namespace, name), stored.get(key)
        if kind == "job" and not record:
            jobs.append(h.JobForgotten(now, job))
        elif kind == "job" and old and not is_asked and old.job.version != record.job.version:
            jobs.append(h.JobReverted(now, job, record.job))
        elif kind == "slot" and record:
            allocs += _of_slot(record, old, now)
            if not record.fields["slot"]["outdated"]:
                turns.append(SlotName(job, rest[-1]))
        elif kind == "version":
            deployment = record and next(iter(versions_from({key: record}))).deployment
            status = str(deployment.phase) if deployment else "forgotten"
            deployments.append(h.DeploymentShown(now, job, rest[-1], status))
    return [*jobs, *[h.TurnsHad(now, tuple(turns))] * bool(turns), *allocs, *deployments]


def whereabouts(assignment: Assignment) -> tuple[SlotName, int]:
    """Its slot, and its static port or 0."""
    port = next((each.port for each in assignment.ports), 0)
    return SlotName(job_key(assignment.job), assignment.index), port


def _of_slot(record: Any, old: Any, now: float) -> Iterator[h.NodeFact]:
    new, health = _assignment(record), record.fields["slot"]["health"]
    if not old or _assignment(old).id != new.id:
        yield h.AllocPlaced(now, new.id, *whereabouts(new), new.job)
    elif (
        health in _VERDICTS
        and health != old.fields["slot"]["health"]
        and not record.fields["ended"]
    ):
        yield h.AllocJudged(now, new.id, _VERDICTS[health])


def _assignment(record: Any) -> Assignment:
    return Assignment.from_json(record.fields["assignment"], record.job)
