"""Jobs and allocations in the shape of Nomad's API."""

from typing import Any

from ...formats.assignment import Assignment, NodeInfo
from ...formats.history import task_states
from ...model.status import DESCRIPTIONS, client_status
from ..embedded.periodic import launch_due
from ..embedded.records import JobKey, JobVersion, is_parameterized, job_key
from ..embedded.registry import Registry
from ..ports import Held
from .progress import deployment, latest_deployments


def in_order(allocations: list[Held]) -> list[Held]:
    """By job, oldest first. One comes before its replacement, whatever the clock showed."""
    placed = {held.id: held.assignment for held in allocations if held.assignment}
    if len(placed) < len(allocations):
        return allocations  # A tombstone is shown alone.
    created = {alloc_id: each.create_time for alloc_id, each in placed.items()}
    for each in placed.values():
        while (earlier := placed.get(each.previous_id or "")) and created[earlier.id] >= created[
            each.id
        ]:
            created[earlier.id], each = created[each.id] - 1, earlier

    def place(held: Held) -> tuple[JobKey, int, int]:
        job = placed[held.id].job
        return job_key(job), job.version, created[held.id]

    return sorted(allocations, key=place)


def summary(held: Held, wanted: bool) -> dict[str, Any]:
    """What a row of a list needs. A tombstone no longer knows its job."""
    placed = held.assignment
    return {
        "ID": held.id,
        "Name": placed.name if placed else "",
        "Namespace": placed.job.namespace if placed else "",
        "JobID": placed.job.id if placed else "",
        "JobVersion": placed.job.version if placed else 0,
        "TaskGroup": placed.group_name if placed else "",
        "DesiredStatus": "run" if wanted else "stop",
        "ClientStatus": str(client_status(held.entry)),
        "CreateTime": placed.create_time if placed else 0,
        "ModifyTime": held.modified,
    }


def whole(held: Held, wanted: bool, node: NodeInfo) -> dict[str, Any]:
    placed = held.assignment
    return summary(held, wanted) | {
        "NodeID": node.id,
        "NodeName": node.name,
        "ClientDescription": DESCRIPTIONS.get(client_status(held.entry), ""),
        "Collected": placed is None,
        **(_placement(placed) if placed else {}),
        "TaskStates": task_states(held.entry, held.histories),
    }


def _placement(placed: Assignment) -> dict[str, Any]:
    ports = [
        {"Label": port.label, "Value": port.port, "To": port.to, "HostIP": port.ip}
        for port in placed.ports
    ]
    return {
        "JobType": placed.job.type,
        "PreviousAllocation": placed.previous_id or "",
        "AllocatedResources": {"Shared": {"Ports": ports}},
    }


def jobs(registry: Registry, now: int) -> list[dict[str, Any]]:
    return [_job(registry, key, now) for key in sorted(registry.jobs)]


def version(registry: Registry, entry: JobVersion) -> dict[str, Any]:
    """The whole job, as `job run` reads it back."""
    key = job_key(entry.job)
    registration = registry.jobs[key]
    is_current = entry.job.version == registration.job.version
    return entry.job.model_dump(mode="json", by_alias=True) | {
        "Status": "running" if is_current and not registry.is_dead(key) else "dead",
        "Stop": is_current and registration.stopped,
        "SubmitTime": entry.submitted,
        "Stable": entry.stable,
        "Deployment": deployment(registry, entry),
    }


def _job(registry: Registry, key: JobKey, now: int) -> dict[str, Any]:
    registration = registry.jobs[key]
    job = registration.job
    occupants = registry.slots_of(key).values()
    unfinished = [occupant.assignment for occupant in occupants if not occupant.ended]
    waits = [occupant.due for occupant in occupants if occupant.due]
    return {
        "ID": job.id,
        "Namespace": job.namespace,
        "ParentID": job.parent_id,
        "Type": job.type,
        "Version": job.version,
        "Status": "dead" if registry.is_dead(key) else "running",
        "Stop": registration.stopped,
        "Purge": registration.purged,
        "Periodic": job.periodic is not None,
        "ParameterizedJob": is_parameterized(job),
        "SubmitTime": registration.submitted,
        "Failed": sum(occupant.ended == "failed" for occupant in occupants),
        "Deployments": latest_deployments(registry, key),
        "NextLaunch": launch_due(registry, key, now),
        "NextReschedule": min(waits, default=None),
        "WaitingForPorts": sum(not registry.holds_its_ports(placed) for placed in unfinished),
    }
