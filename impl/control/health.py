"""How an allocation is doing: its checks and processes, and the evidence that explains trouble."""

from typing import Any

from ...formats.history import task_states
from ...model.events import Container, Identity
from ...model.specs import Role
from ...model.status import TaskState, client_status, task_state
from ..plane import HostView
from ..ports import CheckResult, Held

MAX_MEASURED = 200
"""CPU and memory are left out of a list of more allocations: reading them holds up the agent."""
MAX_EXPLAINED = 10
RECENT = 600 * 10**9
"""A task that was restarted this lately may be in a loop, though it runs."""

_TOLD = {"name", "driver", "lifecycle", "leader", "restart", "kill_timeout", "shutdown_delay"}


def readings(held: Held, host: HostView) -> dict[str, Any]:
    processes = []
    for task in held.entry.allocation.tasks if held.entry.allocation else ():
        if task_state(task) is TaskState.RUNNING:
            run = task.process
            processes.append(
                {
                    "Task": task.spec.name,
                    "PID": run.pid if isinstance(run, Identity) else None,
                    "ContainerID": run.id if isinstance(run, Container) else None,
                }
            )
    return {"Checks": list(map(_check, host.check_results(held.id))), "Processes": processes}


def usage(allocations: list[Held], host: HostView) -> list[dict[str, Any]]:
    """Apart from the allocations, as in Nomad: it differs at every look."""
    return [
        {"alloc": held.id, "task": task, "cpu_percent": round(cpu, 1), "memory_bytes": memory}
        for held in (allocations if len(allocations) <= MAX_MEASURED else ())
        for task, (cpu, memory) in host.usage(held.id).items()
    ]


def _check(result: CheckResult) -> dict[str, Any]:
    return {
        "Check": result.name,
        "Service": result.service,
        "Task": result.task or "",
        "Status": result.status,
        "StatusCode": result.status_code,
        "Output": result.output,
        "Timestamp": result.at // 10**9,
    }


def troubled(
    allocations: list[Held], views: list[dict[str, Any]], now: int, *, with_past: bool
) -> list[tuple[Held, dict[str, Any]]]:
    """Those that are worth explaining, newest first. Only that shows if anything is wrong."""
    replaced = {held.assignment.previous_id for held in allocations if held.assignment}
    found = [
        (held, view)
        for held, view in zip(allocations, views, strict=True)
        if _may_be_troubled(held, view, now) and (with_past or not _is_past(view, replaced))
    ]
    return sorted(found, key=lambda pair: -pair[0].modified)


def _may_be_troubled(held: Held, view: dict[str, Any], now: int) -> bool:
    if any(check["Status"] == "failure" for check in view["Checks"]):
        return True
    if client_status(held.entry).is_terminal:
        return any(each.failed for each in held.histories.values())
    if any(each.failed or each.last_restart > now - RECENT for each in held.histories.values()):
        return True
    tasks = held.entry.allocation.tasks if held.entry.allocation else ()
    return view["DesiredStatus"] == "stop" or any(
        task_state(task) is TaskState.PENDING and task.spec.role is not Role.POSTSTOP
        for task in tasks
    )


def _is_past(view: dict[str, Any], replaced: set[str | None]) -> bool:
    has_ended = view["ClientStatus"] in ("complete", "failed")
    return has_ended and (view["DesiredStatus"] == "stop" or view["ID"] in replaced)


def evidence(held: Held, view: dict[str, Any]) -> dict[str, Any]:
    """The allocation as Nomad's API would give it, with the settings that explain its events."""
    told = view | {"TaskStates": task_states(held.entry, held.histories)}
    if placed := held.assignment:
        tasks = [task.model_dump(by_alias=True, include=_TOLD) for task in placed.group.tasks]
        group = {"Name": placed.group_name, "ShutdownDelay": placed.group.shutdown_delay}
        told["Job"] = {"Type": placed.job.type, "TaskGroups": [group | {"Tasks": tasks}]}
    return told
