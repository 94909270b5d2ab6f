"""A scenario's allocation as a job in the JSON of Nomad's API, made of fake tasks."""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from ....formats.job_parts import SECOND
from ....model.specs import ChangeRule, Role, TaskSpec
from ...lab.engine import BUSYBOX_IMAGE
from ...steps import Placement
from .fake_task import OTHER_ADDRESS
from .sandbox import PROGRAMS
from .test_processes import ARGUMENTS, PYTHON

GROUP = "group"
CHECK_NAME, CHECK_PORT = "alive", 17999
LOCAL, DATA = "NOMAD_TASK_DIR", "NOMAD_ALLOC_DIR/data"  # as a fake task is told of them
SOCKET = "rig.sock"  # among the programs

_PROGRAMS_INSIDE = "/programs"

Json = dict[str, Any]


class HttpCheck(NamedTuple):
    timings: Json
    port: int = CHECK_PORT
    is_reserved: bool = False  # Nomad takes no bare number for a port.


def memory_mb(in_container: bool) -> int:
    return 48 if in_container else 16


def shown_paths() -> dict[str, str]:
    """What a fake task needs in a root of its own, and where it finds that."""
    system = "/lib", "/lib64", "/usr", "/etc/ld.so.cache"
    wanted = {*system, sys.base_prefix, os.path.realpath(sys.base_prefix), PYTHON, ARGUMENTS[-1]}
    outermost = (p for p in wanted if wanted.isdisjoint(map(str, Path(p).parents)))
    return {p: p for p in outermost if os.path.exists(p)} | {str(PROGRAMS): _PROGRAMS_INSIDE}


def program(alloc: str, task: str) -> Path:
    """Each task has a link of its own to Python, so that its program can go missing."""
    return PROGRAMS / f"{alloc}.{task}"


def install_program(alloc: str, task: str) -> None:
    program(alloc, task).symlink_to(PYTHON)


def check_path(alloc: str, task: str | None) -> str:
    return f"/{alloc}/{task or ''}"


def variable_path(alloc: str, task: str) -> str:
    return f"rig/{alloc}/{task}"


def template_name(position: int) -> str:
    """Of its file in `local`, and of the item that it reads."""
    return f"template{position}"


def rendered(alloc: str, value: object) -> str:
    return f"{alloc} has {value}"


def job_json(placement: Placement, *, check: HttpCheck | None, driver: str = "raw_exec") -> Json:
    """With a `check`, the group and each task have a service with one."""
    spec = placement.group
    group: Json = {
        "Name": GROUP,
        "Tasks": [_task(placement.id, task, check, driver) for task in spec.tasks],
        "ShutdownDelay": _nanoseconds(spec.shutdown_delay),
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": False},
        "Services": _services(placement.id, None, check),
    }
    if check and check.is_reserved:
        group["Networks"] = [{"ReservedPorts": [{"Label": CHECK_NAME, "Value": check.port}]}]
    if spec.has_network:
        group["Networks"] = [{"Mode": "bridge"}]
        for task in group["Tasks"]:
            task["Config"].pop("network_mode", None)
            programs = Path(task["Config"]["command"]).parent
            task["Env"] = {OTHER_ADDRESS.decode(): str(programs / SOCKET)}
    if spec.is_sticky:
        group["EphemeralDisk"] = {"Sticky": True}
    if spec.stop_after_disconnect is not None:
        group["StopAfterClientDisconnect"] = _nanoseconds(spec.stop_after_disconnect)
    batch = any(task.batch for task in spec.tasks if task.role is Role.MAIN)
    if not batch:
        group["Update"] = {"MaxParallel": 0}
    return {"ID": placement.id, "Type": "batch" if batch else "service", "TaskGroups": [group]}


def _config(alloc: str, task: str, driver: str) -> Json:
    command = program(alloc, task)
    config = {
        "command": str(command) if driver == "raw_exec" else f"{_PROGRAMS_INSIDE}/{command.name}",
        "args": [*ARGUMENTS, f"{alloc}/{task}"],
    }
    if driver != "docker":
        return config
    volumes = [f"{source}:{target}:ro" for source, target in shown_paths().items()]
    return config | {"image": BUSYBOX_IMAGE, "network_mode": "host", "volumes": volumes}


def task_json(spec: TaskSpec, driver: str, config: Json) -> Json:
    policy, hook = spec.restart, {"Hook": str(spec.role), "Sidecar": spec.sidecar}
    return {
        "Name": spec.name,
        "Driver": driver,
        "Config": config,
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
    }


def _task(alloc: str, spec: TaskSpec, check: HttpCheck | None, driver: str) -> Json:
    if driver == "docker" and not spec.in_container:
        driver = "raw_exec"
    return task_json(spec, driver, _config(alloc, spec.name, driver)) | {
        "Resources": {"CPU": 1, "MemoryMB": memory_mb(spec.in_container)},
        "Services": _services(alloc, spec.name, check),
        "Templates": [_template(alloc, spec.name, *each) for each in enumerate(spec.templates)],
    }


def _template(alloc: str, task: str, position: int, rule: ChangeRule) -> Json:
    name, path = template_name(position), variable_path(alloc, task)
    value = '{{ with nomadVar "' + path + '" }}{{ .' + name + " }}{{ end }}"
    return {
        "DestPath": f"local/{name}",
        "EmbeddedTmpl": rendered(alloc, value),
        "ChangeMode": str(rule.mode),
        "ChangeSignal": rule.signal,
        "Splay": _nanoseconds(rule.splay),
    }


def _services(alloc: str, task: str | None, check: HttpCheck | None) -> list[Json]:
    if check is None:
        return []
    asks = {"Name": CHECK_NAME, "Type": "http", "Path": check_path(alloc, task), **check.timings}
    where = {
        "Address": "127.0.0.1",
        "PortLabel": CHECK_NAME if check.is_reserved else f"{check.port}",
    }
    return [{"Name": task or GROUP, "Provider": "nomad", "Checks": [asks], **where}]


def _nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)
