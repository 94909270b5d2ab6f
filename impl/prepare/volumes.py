"""Where a task's `volume_mount` blocks lead on this node."""

from typing import NamedTuple

from ...formats.assignment import Assignment, NodeInfo
from ...formats.job import TaskBlock
from .environment import Environment
from .errors import HOOK_FAILED, PrepareError


class VolumeBind(NamedTuple):
    source: str  # on the host
    destination: str  # in the task's root
    read_only: bool
    propagation: str  # "private", "host-to-task" or "bidirectional"


def volume_binds(
    assignment: Assignment, task: TaskBlock, node: NodeInfo, environment: Environment
) -> list[VolumeBind]:
    binds = []
    for mount in task.volume_mounts:
        request = assignment.group.volumes.get(environment.fill(mount.volume))
        if request is None:
            message = f'volumes: the group has no volume "{mount.volume}"'
            raise PrepareError(message, False, HOOK_FAILED)
        name = request.source_of(assignment.index)
        offered = node.offers.host_volumes.get(name)
        if offered is None:
            message = f'volumes: this node has no host volume "{name}"'
            raise PrepareError(message, False, HOOK_FAILED)
        read_only = offered.read_only or request.read_only or mount.read_only
        destination = "/" + environment.fill(mount.destination).lstrip("/")
        binds.append(VolumeBind(offered.path, destination, read_only, mount.propagation_mode))
    return binds
