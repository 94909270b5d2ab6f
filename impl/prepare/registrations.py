"""The rows that stand for a task's or a group's services in Nomad's own catalogue."""

from pathlib import Path
from typing import Any

from ...formats.assignment import Assignment, NodeInfo
from .services import resolve_services


def registrations(
    assignment: Assignment, task: str | None, node: NodeInfo, alloc_dir: Path, canary: bool = False
) -> list[dict[str, Any]]:
    block = assignment.group.task(task) if task else None
    resolved = resolve_services(assignment, block, node, alloc_dir)
    native = (service for service in resolved if service.provider == "nomad")
    return [
        keys
        | {
            "ServiceName": service.name,
            "NodeID": node.id,
            "Datacenter": node.datacenter,
            "JobID": assignment.job.id,
            "AllocID": assignment.id,
            "Tags": (canary and service.canary_tags) or service.tags,
            "Address": service.address,
            "Port": service.port,
        }
        for keys, service in zip(registration_keys(assignment, task), native, strict=True)
    ]


def registration_keys(assignment: Assignment, task: str | None) -> list[dict[str, Any]]:
    """Enough to withdraw each service, with nothing filled in, since that can fail."""
    owner = assignment.group.task(task) if task else assignment.group
    native = (service for service in owner.services if service.provider == "nomad")
    return [
        {
            "ID": registration_id(assignment, task, position),
            "ServiceName": service.name,
            "Namespace": assignment.job.namespace,
        }
        for position, service in enumerate(native)
    ]


def registration_id(assignment: Assignment, task: str | None, position: int) -> str:
    return f"_nomad-task-{scope_of(assignment, task)}-{position}"


def scope_of(assignment: Assignment, task: str | None) -> str:
    return f"{assignment.id}-" + (f"task-{task}" if task else "group")
