"""How far a version of a job has got, for `job run -wait`, `job history` and `status`."""

from collections.abc import Mapping
from typing import Any

from ...model import deployments
from ...model.events import ClientStatus
from ...model.status import client_status
from ..embedded.deployments import deployed_groups
from ..embedded.records import JobKey, JobVersion, Occupant, job_key
from ..embedded.registry import Registry
from ..ports import Held


def deployment(registry: Registry, version: JobVersion) -> dict[str, Any] | None:
    """In Nomad's words. Only that of the current version has slots to count."""
    if version.deployment is None:
        return None
    key, (phase, description, reverted_to) = job_key(version.job), version.deployment
    is_current = version.job.version == registry.jobs[key].job.version
    groups = deployed_groups(version.job, registry.slots_of(key)) if is_current else ()
    return {
        "JobVersion": version.job.version,
        "Status": str(deployments.RUNNING if phase is deployments.REVERTING else phase),
        "StatusDescription": description,
        "RevertedTo": reverted_to,
        "TaskGroups": {
            group.name: {
                "DesiredTotal": registry.jobs[key].counts.get(group.name, 0),
                "HealthyAllocs": sum(deployments.is_healthy(each.slot) for each in group.slots),
                "UnhealthyAllocs": sum(deployments.is_unhealthy(each.slot) for each in group.slots),
                "OutdatedAllocs": sum(deployments.awaits_turn(each.slot) for each in group.slots),
            }
            for group in groups
        },
    }


def latest_deployments(registry: Registry, key: JobKey) -> list[dict[str, Any]]:
    """That of the current version, after the one whose failure brought that version back."""
    *earlier, current = (deployment(registry, each) for each in registry.versions_of(key).values())
    reverted = [each for each in earlier[-1:] if each and each["RevertedTo"] is not None]
    return [*reverted, *filter(None, [current])]


def progress(registry: Registry, version: JobVersion, held: Mapping[str, Held]) -> dict[str, Any]:
    key, number = job_key(version.job), version.job.version
    return {
        "Deployment": deployment(registry, version),
        "Status": _status_of_slots(registry, version, held),
        "Type": version.job.type,
        "Allocations": [
            {"ID": each.id, "Name": placed.name, "ClientStatus": str(client_status(each.entry))}
            for each in held.values()
            if (placed := each.assignment)
            and (job_key(placed.job), placed.job.version) == (key, number)
        ],
    }


def _status_of_slots(registry: Registry, version: JobVersion, held: Mapping[str, Held]) -> str:
    key = job_key(version.job)
    if registry.jobs[key].stopped or registry.jobs[key].job.version != version.job.version:
        return deployments.CANCELLED
    slots = [(each.slot, _status(each, held)) for each in registry.slots_of(key).values()]
    is_batch = version.job.type in ("batch", "sysbatch")
    return deployments.state_without_deployment(slots, is_batch=is_batch)


def _status(occupant: Occupant, held: Mapping[str, Held]) -> ClientStatus:
    known = held.get(occupant.assignment.id) if occupant.wanted else None
    return occupant.ended or (client_status(known.entry) if known else ClientStatus.PENDING)
