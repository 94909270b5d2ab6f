"""What the engine is told about a container that it is to create."""

import re
from typing import Any, NamedTuple

from ....formats import docker_config
from ....formats.docker_config import DockerConfig
from ....formats.job import TaskBlock
from ....formats.node_offers import DEFAULT_CAPABILITIES, capability
from ...prepare.environment import Environment, core_ranges, cpu_mhz
from ...prepare.errors import DRIVER_FAILURE, FAILED_VALIDATION, PrepareError
from ...prepare.task import task_environment
from ..protocol import TaskContext
from .creates import RUN_LABEL
from .mounts import binds_of, is_inside, mounts_of
from .networking import network_settings

MIB = 1 << 20

_ENGINES_CAPABILITIES = DEFAULT_CAPABILITIES | {"net_raw"}
_LEAST_SHARES, _MOST_SHARES = 2, 1 << 18


class ContainerRequest(NamedTuple):
    config: DockerConfig
    name: str
    body: dict[str, Any]


def container_request(context: TaskContext, run: str, enforce_memory: bool) -> ContainerRequest:
    """Raises PrepareError, also for what this agent does not allow."""
    assignment, task, node, _ = context
    environment = task_environment(*context)
    config = _allowed_config(context, environment)
    network = network_settings(context, config, environment.fill)
    mapped = {f"NOMAD_PORT_{label.replace('-', '_')}": to for label, to in config.port_map.items()}
    labels = {
        "com.hashicorp.nomad.alloc_id": assignment.id,
        "com.hashicorp.nomad.job_name": assignment.job.name,
        "com.hashicorp.nomad.task_name": task.name,
        "com.hashicorp.nomad.node_id": node.id,
        RUN_LABEL: run,
    }
    host = {
        **network,
        **_resources(context, config, enforce_memory),
        **_privileges(context, config),
        "Binds": binds_of(context, config),
        "Mounts": [*mounts_of(context, config, environment), *network.get("Mounts", ())],
        "Init": config.init or None,
        "LogConfig": _log_config(task),
    }
    body: dict[str, Any] = {
        "Image": config.image,
        "Entrypoint": config.entrypoint,
        "Cmd": [config.command, *config.args] if config.command else config.args or None,
        "Env": [f"{name}={value}" for name, value in (environment.variables | mapped).items()],
        "User": task.user,
        "WorkingDir": config.work_dir,
        "Hostname": config.hostname,
        "Tty": config.tty,
        "OpenStdin": config.interactive,
        "Labels": config.labels | labels,
        "ExposedPorts": {port: {} for port in network.get("PortBindings", ())},
        "HostConfig": host,
    }
    name = re.sub(r"[^\w.-]", "_", f"{task.name}-{assignment.id}", flags=re.ASCII).lstrip("_.-")
    return ContainerRequest(config, name, body)


def log_limits(task: TaskBlock) -> tuple[int, int] | None:
    files, megabytes = max(task.logs.max_files, 1), max(task.logs.max_file_size_mb, 1)
    return None if task.logs.disabled else (files, megabytes * MIB)


def _allowed_config(context: TaskContext, environment: Environment) -> DockerConfig:
    try:
        config = docker_config.read(context.task.config, environment.fill_config)
    except ValueError as error:
        raise PrepareError(str(error), False, FAILED_VALIDATION) from None
    options = context.node.offers.docker
    faults = docker_config.not_allowed(config, options, lambda path: is_inside(context, path))
    if message := "; ".join(message for _, message in faults):
        raise PrepareError(message, False, DRIVER_FAILURE)
    return config


def _log_config(task: TaskBlock) -> dict[str, Any]:
    """Two large files: Docker skips a file that is rotated away while its reader is behind."""
    files, size = log_limits(task) or (0, 0)
    limits = {"max-file": "2", "max-size": f"{max(files * size // MIB, 2)}m"}
    return {"Type": "json-file", "Config": limits}


def _resources(context: TaskContext, config: DockerConfig, enforce_memory: bool) -> dict[str, Any]:
    resources = context.task.resources
    ulimits = {name: value.split(":") for name, value in config.ulimit.items()}
    settings = {
        "CpuShares": min(max(cpu_mhz(context.task, context.node), _LEAST_SHARES), _MOST_SHARES),
        "CpusetCpus": core_ranges(context.assignment.cores.get(context.task.name, ())),
        "PidsLimit": config.pids_limit or None,
        "ShmSize": config.shm_size,
        "Ulimits": [{"Name": n, "Soft": int(v[0]), "Hard": int(v[-1])} for n, v in ulimits.items()],
    }
    if not enforce_memory or resources.memory_max_mb < 0:
        return settings
    most = max(config.memory_hard_limit, resources.memory_max_mb) * MIB
    usual = resources.memory_mb * MIB
    limits = {"Memory": most or usual, "MemorySwap": most or usual}  # The two alike mean no swap.
    return settings | limits | {"MemoryReservation": usual if most else 0}


def _privileges(context: TaskContext, config: DockerConfig) -> dict[str, Any]:
    allowed = set(map(capability, context.node.offers.docker.allow_caps))
    withheld = frozenset() if "all" in allowed else _ENGINES_CAPABILITIES - allowed
    dropped = {"all"} if "all" in config.cap_drop else withheld.union(config.cap_drop)
    return {
        "Privileged": config.privileged,
        "CapAdd": sorted(map(str.upper, config.cap_add)),
        "CapDrop": sorted(map(str.upper, dropped)),
        "GroupAdd": config.group_add,
        "ReadonlyRootfs": config.readonly_rootfs,
        "Runtime": config.runtime,
        "SecurityOpt": config.security_opt,
        "Sysctls": config.sysctl,
        "Devices": [
            {
                "PathOnHost": device.host_path,
                "PathInContainer": device.container_path or device.host_path,
                "CgroupPermissions": device.cgroup_permissions,
            }
            for device in config.devices
        ],
    }
