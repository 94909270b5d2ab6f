"""Allocations as the servers send them, and as they want them reported."""

import contextlib
import re
import time
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from ...formats.assignment import Assignment, Port
from ...formats.group_spec import group_spec
from ...formats.history import task_states
from ...formats.job import Group, Job
from ...formats.job_parts import Service
from ...formats.job_support import without_address
from ...formats.sent_fields import refused_fields
from ...model.cluster import is_counted_on
from ...model.events import ClientStatus, Copy, EventType
from ...model.status import DESCRIPTIONS, client_status
from ..network.namespace import INTERFACE
from ..network.records import network_of
from ..ports import Held
from ..prepare.layout import alloc_dir
from .answers import AllocatedResources, AllocationHead, WholeAllocation
from .wire import Message, go_time

REPORTED_EVENTS = 10  # As Nomad's client sends: every report is a write to the servers' log.

UNUSABLE = (ValueError, LookupError, TypeError, NotImplementedError)

Jobs = dict[tuple[object, ...], Job]


class ServerPlacement(NamedTuple):
    """What a copy says that is for this adapter and not for the machine."""

    wanted: bool
    with_services: Assignment | None  # As the servers have it, if it has any of Nomad's.
    updated: bool  # Its job is newer than the allocation.
    deployment: str | None
    canary: bool
    judged: bool  # The servers hold a verdict on its health.
    counted_on: bool


def placement_of(sent: Message, assignment: Assignment) -> ServerPlacement:
    head, group = head_of(sent), assignment.group
    is_service = assignment.job.type == "service"
    return ServerPlacement(
        _wanted(head),
        assignment if any(each.provider == "nomad" for each in _services_of(group)) else None,
        (sent.get("Job") or {}).get("JobModifyIndex", 0) > head.create_index,
        head.deployment_id or None,
        head.deployment_status.canary,
        head.deployment_status.healthy is not None,
        is_counted_on(shown_status(head), is_service=is_service, wanted=_wanted(head)),
    )


def assignment_of(sent: Message, jobs: Jobs) -> Assignment:
    """`jobs` lets the allocations of one answer share a job. Raises one of `UNUSABLE`."""
    whole = WholeAllocation.model_validate(sent)
    index = re.search(r"\[(\d+)\]$", whole.name)
    return Assignment(
        id=whole.id,
        name=whole.name,
        index=int(index[1]) if index else 0,
        job=_job_as_allocated(whole, jobs),
        group_name=whole.task_group,
        ports=_ports(whole.allocated_resources),
        previous_id=whole.previous_allocation or next(iter(whole.preempted_allocations), None),
        deployment_id=whole.deployment_id or None,
        create_time=whole.create_time,
        cores={
            name: sorted(own.cpu.reserved_cores)
            for name, own in whole.allocated_resources.tasks.items()
            if own.cpu.reserved_cores
        },
    )


def copy_of(sent: Message, assignment: Assignment) -> Copy:
    head, spec = head_of(sent), group_spec(assignment.job, assignment.group)
    if head.desired_transition.no_shutdown_delay and not _wanted(head):
        tasks = tuple(task._replace(shutdown_delay=0) for task in spec.tasks)
        spec = spec._replace(shutdown_delay=0, tasks=tasks)
    return Copy(spec, head.alloc_modify_index, _wanted(head), shown_status(head))


def head_of(sent: Message) -> AllocationHead:
    return AllocationHead.model_validate(sent)


def shown_status(head: AllocationHead) -> ClientStatus:
    return ClientStatus(head.client_status or "pending")


def why_unusable(error: Exception) -> str:
    """Without the values, which may be a job's secrets."""
    if isinstance(error, NotImplementedError):
        return f"allocward does not support {error}"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"allocward cannot read the job's {'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"allocward cannot read the job: {error!r}"


def _services_of(group: Group) -> list[Service]:
    return [*group.services, *(service for task in group.tasks for service in task.services)]


def _wanted(head: AllocationHead) -> bool:
    return head.desired_status == "run"


def _job_as_allocated(whole: WholeAllocation, jobs: Jobs) -> Job:
    """The servers may allocate other resources than the job asks for, such as no `memory_max`."""
    version = whole.namespace, whole.job_id, whole.job.get("JobModifyIndex", 0)
    if version not in jobs:
        jobs[version] = Job.from_servers(whole.job)
    amounts = {
        name: (own.cpu.cpu_shares, own.memory.memory_mb, own.memory.memory_max_mb)
        for name, own in whole.allocated_resources.tasks.items()
    }
    key = *version, whole.task_group, frozenset(amounts.items())
    if key not in jobs:
        group = jobs[version].group(whole.task_group)
        _refuse_what_would_be_lost(whole.job, group)
        tasks = (task for task in group.tasks if task.name in amounts)
        allocated = {task.name: task.resources.as_allocated(*amounts[task.name]) for task in tasks}
        jobs[key] = jobs[version].with_resources(group.name, allocated)
    return jobs[key]


def _refuse_what_would_be_lost(sent_job: Message, group: Group) -> None:
    for _, service in without_address(group):  # Others would be sent to the wrong address.
        mode = f'address_mode = "{service.address_mode}"'
        raise NotImplementedError(f'{mode} in service "{service.name}"')
    if fields := refused_fields(sent_job, group.name):
        raise NotImplementedError(", ".join(fields))


def _ports(resources: AllocatedResources) -> tuple[Port, ...]:
    ports = [
        Port(port.label, port.host_ip, port.value, max(port.to, 0))
        for port in resources.shared.ports
    ]
    for task, own in resources.tasks.items():
        for network in own.networks:
            for port in (*network.reserved_ports, *network.dynamic_ports):
                ports.append(Port(port.label, network.ip, port.value, port.to, task))
    return tuple(ports)


def report_of(held: Held, node_id: str, data_dir: Path) -> Message:
    status = client_status(held.entry)
    states = task_states(held.entry, held.histories)
    for name, state in states.items():
        history = held.histories[name]
        state["StartedAt"] = go_time(history.started_at)
        state["LastRestart"] = go_time(history.last_restart)
        state["FinishedAt"] = state["FinishedAt"] and go_time(history.events[-1].time)
        state["Events"] = state["Events"][-REPORTED_EVENTS:]
    return {
        "ID": held.id,
        "NodeID": node_id,
        "ClientStatus": str(status),
        "ClientDescription": DESCRIPTIONS.get(status, ""),
        "TaskStates": states,
        "NetworkStatus": _network_status(held, data_dir),
    }


def _network_status(held: Held, data_dir: Path) -> Message | None:
    if held.assignment and held.assignment.group.has_network:
        with contextlib.suppress(OSError):
            address = network_of(alloc_dir(data_dir, held.id)).address
            return {"InterfaceName": INTERFACE, "Address": address, "DNS": {}}
    return None


def verdict(healthy: bool) -> Message:
    return {"DeploymentStatus": {"Healthy": healthy, "Timestamp": go_time(time.time_ns())}}


def unusable_report(sent: Message, node_id: str, cause: str) -> Message:
    """The failure of an allocation whose job cannot be used, and so never reaches the machine."""
    now = time.time_ns()
    event = {"Type": str(EventType.SETUP_FAILURE), "Time": now, "DisplayMessage": cause}
    state = {"State": "dead", "Failed": True, "FinishedAt": go_time(now), "Events": [event]}
    tasks = (sent.get("AllocatedResources") or {}).get("Tasks") or ()
    return verdict(healthy=False) | {
        "ID": head_of(sent).id,
        "NodeID": node_id,
        "ClientStatus": str(ClientStatus.FAILED),
        "ClientDescription": cause,
        "TaskStates": dict.fromkeys(tasks, state),
    }
