"""A scenario's allocation as a job in the JSON of Nomad's API, made of fake tasks."""

from pathlib import Path
from typing import Any

from ....formats.job_parts import HOUR, SECOND
from ....model.specs import Role, TaskSpec
from ...steps import Placement
from .sandbox import PROGRAMS
from .test_processes import ARGUMENTS, PYTHON

GROUP = "group"
MEMORY_MB = 16
CHECK_NAME, CHECK_PORT = "alive", 17999

Json = dict[str, Any]


def program(alloc: str, task: str) -> Path:
    """Each task has a link of its own to Python, so that its program can go missing."""
    return PROGRAMS / f"{alloc}.{task}"


def install_program(alloc: str, task: str) -> None:
    program(alloc, task).symlink_to(PYTHON)


def check_path(alloc: str, task: str | None) -> str:
    return f"/{alloc}/{task or ''}"


def job_json(placement: Placement, *, checks: bool) -> Json:
    spec = placement.group
    group: Json = {
        "Name": GROUP,
        "Tasks": [_task(placement.id, task, checks) for task in spec.tasks],
        "ShutdownDelay": _nanoseconds(spec.shutdown_delay),
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": False},
        "Services": [_service(placement.id, None)] * checks,
    }
    if spec.stop_after_disconnect is not None:
        group["StopAfterClientDisconnect"] = _nanoseconds(spec.stop_after_disconnect)
    batch = any(task.batch for task in spec.tasks if task.role is Role.MAIN)
    if not batch:
        group["Update"] = {"MaxParallel": 0}
    return {"ID": placement.id, "Type": "batch" if batch else "service", "TaskGroups": [group]}


def _task(alloc: str, spec: TaskSpec, checks: bool) -> Json:
    policy, hook = spec.restart, {"Hook": str(spec.role), "Sidecar": spec.sidecar}
    return {
        "Name": spec.name,
        "Driver": "raw_exec",
        "Config": {
            "command": str(program(alloc, spec.name)),
            "args": [*ARGUMENTS, f"{alloc}/{spec.name}"],
        },
        "Lifecycle": None if spec.role is Role.MAIN else hook,
        "Leader": spec.leader,
        "KillSignal": spec.kill_signal,
        "KillTimeout": _nanoseconds(spec.kill_timeout),
        "ShutdownDelay": _nanoseconds(spec.shutdown_delay),
        "RestartPolicy": {
            "Attempts": policy.attempts,
            "Interval": _nanoseconds(policy.interval),
            "Delay": _nanoseconds(policy.delay),
            "Mode": str(policy.mode),
        },
        "Resources": {"CPU": 1, "MemoryMB": MEMORY_MB},
        "Services": [_service(alloc, spec.name)] * checks,
    }


def _service(alloc: str, task: str | None) -> Json:
    """The rig leaves the check's first request unanswered until it is to fail."""
    check = {
        "Name": CHECK_NAME,
        "Type": "http",
        "Path": check_path(alloc, task),
        "Interval": SECOND // 100,
        "Timeout": HOUR,
        "CheckRestart": {"Limit": 1, "Grace": 0},
    }
    where = {"Address": "127.0.0.1", "PortLabel": str(CHECK_PORT)}
    return {"Name": task or GROUP, "Provider": "nomad", "Checks": [check], **where}


def _nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)
