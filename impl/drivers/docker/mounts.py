"""What a container is shown of the host."""

import os
from pathlib import Path
from typing import Any

from ....formats.docker_config import DockerConfig, DockerMount
from ....formats.names import RECORDS_DIR, SHARED_DIR
from ...prepare.environment import Environment
from ...prepare.errors import DRIVER_FAILURE, PrepareError
from ...prepare.volumes import volume_binds
from ..protocol import TaskContext

_LOGS = "/alloc/logs"
_PROPAGATION = {"private": "rprivate", "host-to-task": "rslave", "bidirectional": "rshared"}


def host_path(context: TaskContext, source: str) -> str:
    """A relative one starts at the task's directory. Links are followed, as the engine would."""
    return os.path.realpath(context.alloc_dir / context.task.name / source)


def is_inside(context: TaskContext, source: str) -> bool:
    """The allocation's directory itself does not count, since it holds the agent's records."""
    path, root = Path(host_path(context, source)), context.alloc_dir.resolve()
    return root in path.parents and not path.is_relative_to(root / RECORDS_DIR)


def bind(
    source: str, target: str, read_only: bool = False, propagation: str = ""
) -> dict[str, Any]:
    mount = {"Type": "bind", "Source": source, "Target": target, "ReadOnly": read_only}
    return mount | {"BindOptions": {"Propagation": propagation}}


def binds_of(context: TaskContext, config: DockerConfig) -> list[str]:
    """Unlike a mount, each of `volumes` has the engine make a source that is missing."""
    parts = (volume.rstrip(":").split(":") for volume in config.volumes)
    return [":".join((host_path(context, source), *rest)) for source, *rest in parts]


def mounts_of(
    context: TaskContext, config: DockerConfig, environment: Environment
) -> list[dict[str, Any]]:
    own = {
        f"../{SHARED_DIR}": "/alloc",
        # As a mount point, so that the task cannot put a link where the agent writes.
        f"../{SHARED_DIR}/logs": _LOGS,
        "local": "/local",
        "secrets": "/secrets",
    }
    for source, target in own.items():
        if not is_inside(context, source):
            message = f"the task's {target} is a link that leads out of the allocation"
            raise PrepareError(message, False, DRIVER_FAILURE)
    volumes = volume_binds(context.assignment, context.task, context.node, environment)
    targets = [volume.split(":")[1] for volume in config.volumes]
    targets += [volume.destination for volume in volumes]
    targets += [mount.target for mount in (*config.mount, *config.mounts)]
    if _LOGS in map(os.path.normpath, targets):  # Nomad allows that, and it is a mount point too.
        del own[f"../{SHARED_DIR}/logs"]
    return [
        *(bind(host_path(context, source), target) for source, target in own.items()),
        *(bind(*volume[:3], _PROPAGATION[volume.propagation]) for volume in volumes),
        *(_stated(context, mount) for mount in (*config.mount, *config.mounts)),
    ]


def _stated(context: TaskContext, mount: DockerMount) -> dict[str, Any]:
    if mount.type == "bind":
        source = host_path(context, mount.source)
        return bind(source, mount.target, mount.readonly, mount.bind_options.propagation)
    common = {"Type": mount.type, "Target": mount.target, "ReadOnly": mount.readonly}
    if mount.type == "tmpfs":
        tmpfs = mount.tmpfs_options
        return common | {"TmpfsOptions": {"SizeBytes": tmpfs.size, "Mode": tmpfs.mode}}
    volume = mount.volume_options
    driver = {"Name": volume.driver_config.name, "Options": volume.driver_config.options}
    options = {"NoCopy": volume.no_copy, "Labels": volume.labels, "DriverConfig": driver}
    return common | {"Source": mount.source, "VolumeOptions": options}
