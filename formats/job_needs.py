"""What a job needs that an agent must offer or allow, and the flag that does it."""

import os
from collections.abc import Callable

from . import exec_config
from .job import Group, TaskBlock
from .job_support import Found
from .node_offers import NodeOffers

_FLAGS = {
    **dict.fromkeys(("privileged", "security_opt"), "--allow-privileged"),
    "devices": "--allow-devices",
    "cap_add": "--allow-caps",
    **dict.fromkeys(("volumes", "mount", "mounts"), "--allow-host-paths"),
}


def why_no_driver(name: str) -> str | None:
    if name == "exec" and os.geteuid() != 0:
        return "the exec driver needs an agent that runs as root, to make namespaces and mounts"
    return None


def unmet_needs(group: Group, count: int, offers: NodeOffers, fill: Callable[[str], str]) -> Found:
    """For `count` allocations. `fill` puts in the node's variables."""
    yield from _volumes(group, count, offers)
    for name in dict.fromkeys(fill(port.host_network) for _, port in group.port_requests()):
        if name != "default" and name not in offers.host_networks:
            flag = f"--host-network {name}=CIDR"
            yield ("Networks",), f'the host network "{name}" needs an agent with {flag}'
    for index, task in enumerate(group.tasks):
        for where, message in _in_config(task, offers):
            flag = _FLAGS.get(str(where[-1]), "--config")
            yield ("Tasks", index, *where), f"{message} (see {flag})"


def _volumes(group: Group, count: int, offers: NodeOffers) -> Found:
    for label, volume in group.volumes.items():
        names = (volume.source_of(index) for index in range(count if volume.type == "host" else 0))
        for name in names:
            if name not in offers.host_volumes:
                need = f"needs an agent with --host-volume {name}=PATH"
            elif offers.host_volumes[name].read_only and not volume.read_only:
                need = "is read-only here, so the job's volume needs read_only = true"
            else:
                continue
            yield ("Volumes", label), f'the host volume "{name}" {need}'
            break


def _in_config(task: TaskBlock, offers: NodeOffers) -> Found:
    if task.driver == "exec":
        yield from exec_config.not_allowed(task, offers.exec)
    elif task.driver == "docker":
        from .docker_config import needed

        yield from ((("Config", key), text) for key, text in needed(task.config, offers.docker))
