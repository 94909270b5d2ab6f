"""Allocations as the servers send them, and as they want them reported."""

import re
import time
from typing import NamedTuple

from pydantic import ValidationError

from ...formats.assignment import Assignment, Port
from ...formats.group_spec import group_spec
from ...formats.history import task_states
from ...formats.job import Job
from ...model.cluster import is_counted_on
from ...model.events import ClientStatus, Copy, EventType
from ...model.status import DESCRIPTIONS, client_status
from ..ports import Held
from .wire import Message, go_time

REPORTED_EVENTS = 10  # As Nomad's client sends: every report is a write to the servers' log.

UNUSABLE = (ValueError, LookupError, TypeError, NotImplementedError)

Jobs = dict[tuple[object, ...], Job]


class ServerPlacement(NamedTuple):
    """What a copy says that is for this adapter and not for the machine."""

    wanted: bool
    namespace: str
    has_services: bool
    deployment: str | None
    canary: bool
    judged: bool  # The servers hold a verdict on its health.
    counted_on: bool


def placement_of(sent: Message, assignment: Assignment) -> ServerPlacement:
    health = sent.get("DeploymentStatus") or {}
    job, group = assignment.job, assignment.group
    return ServerPlacement(
        _wanted(sent),
        job.namespace,
        bool(group.services) or any(task.services for task in group.tasks),
        sent.get("DeploymentID"),
        bool(health.get("Canary")),
        health.get("Healthy") is not None,
        is_counted_on(shown_status(sent), is_service=job.type == "service", wanted=_wanted(sent)),
    )


def assignment_of(sent: Message, jobs: Jobs) -> Assignment:
    """`jobs` lets the allocations of one answer share a job. Raises one of `UNUSABLE`."""
    job = _job_as_allocated(sent, jobs)
    disk = job.group(sent["TaskGroup"]).ephemeral_disk
    if disk.sticky or disk.migrate:  # Run without it, each update would silently lose the data.
        raise NotImplementedError("sticky or migrate in ephemeral_disk")
    index = re.search(r"\[(\d+)\]$", sent["Name"])
    preempted = sent.get("PreemptedAllocations") or [None]
    return Assignment(
        id=sent["ID"],
        name=sent["Name"],
        index=int(index[1]) if index else 0,
        job=job,
        group_name=sent["TaskGroup"],
        ports=_ports(sent.get("AllocatedResources") or {}),
        previous_id=sent.get("PreviousAllocation") or preempted[0],
        deployment_id=sent.get("DeploymentID"),
        create_time=sent.get("CreateTime", 0),
    )


def copy_of(sent: Message, assignment: Assignment) -> Copy:
    spec = group_spec(assignment.job, assignment.group)
    if (sent.get("DesiredTransition") or {}).get("NoShutdownDelay") and not _wanted(sent):
        tasks = tuple(task._replace(shutdown_delay=0) for task in spec.tasks)
        spec = spec._replace(shutdown_delay=0, tasks=tasks)
    return Copy(spec, sent["AllocModifyIndex"], _wanted(sent), shown_status(sent))


def shown_status(sent: Message) -> ClientStatus:
    return ClientStatus(sent.get("ClientStatus", "pending"))


def why_unusable(error: Exception) -> str:
    """Without the values, which may be a job's secrets."""
    if isinstance(error, NotImplementedError):
        return f"allocward does not support {error}"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"allocward cannot read the job's {'.'.join(map(str, first['loc']))}: {first['msg']}"
    return f"allocward cannot read the job: {error!r}"


def _wanted(sent: Message) -> bool:
    return sent.get("DesiredStatus") == "run"


def _job_as_allocated(sent: Message, jobs: Jobs) -> Job:
    """The servers may allocate other resources than the job asks for, such as no `memory_max`."""
    version = sent["Namespace"], sent["JobID"], sent["Job"]["JobModifyIndex"]
    if version not in jobs:
        jobs[version] = Job.from_servers(sent["Job"])
    amounts = {
        name: (
            own["Cpu"]["CpuShares"],
            own["Memory"]["MemoryMB"],
            own["Memory"].get("MemoryMaxMB", 0),
        )
        for name, own in ((sent.get("AllocatedResources") or {}).get("Tasks") or {}).items()
    }
    key = *version, sent["TaskGroup"], frozenset(amounts.items())
    if key not in jobs:
        tasks = (t for t in jobs[version].group(sent["TaskGroup"]).tasks if t.name in amounts)
        allocated = {task.name: task.resources.as_allocated(*amounts[task.name]) for task in tasks}
        jobs[key] = jobs[version].with_resources(sent["TaskGroup"], allocated)
    return jobs[key]


def _ports(resources: Message) -> tuple[Port, ...]:
    ports = [
        Port(port["Label"], port["HostIP"], port["Value"], max(port["To"], 0))
        for port in (resources.get("Shared") or {}).get("Ports") or ()
    ]
    for task, own in (resources.get("Tasks") or {}).items():
        for network in own.get("Networks") or ():
            for port in (*(network["ReservedPorts"] or ()), *(network["DynamicPorts"] or ())):
                ports.append(Port(port["Label"], network["IP"], port["Value"], port["To"], task))
    return tuple(ports)


def report_of(held: Held, node_id: str) -> Message:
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
    }


def verdict(healthy: bool) -> Message:
    return {"DeploymentStatus": {"Healthy": healthy, "Timestamp": go_time(time.time_ns())}}


def unusable_report(sent: Message, node_id: str, cause: str) -> Message:
    """The failure of an allocation whose job cannot be used, and so never reaches the machine."""
    now = time.time_ns()
    event = {"Type": str(EventType.SETUP_FAILURE), "Time": now, "DisplayMessage": cause}
    state = {"State": "dead", "Failed": True, "FinishedAt": go_time(now), "Events": [event]}
    tasks = (sent.get("AllocatedResources") or {}).get("Tasks") or ()
    return verdict(healthy=False) | {
        "ID": sent["ID"],
        "NodeID": node_id,
        "ClientStatus": str(ClientStatus.FAILED),
        "ClientDescription": cause,
        "TaskStates": dict.fromkeys(tasks, state),
    }
