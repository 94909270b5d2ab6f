"""What Nomad 1.11 refuses in a host volume, and in a task's mount of one."""

from ..job import Group, Job, TaskBlock
from ..job_support import Faults
from ..source import suggestion


def volume_faults(job: Job, group: Group) -> Faults:
    for name, volume in group.volumes.items():
        if volume.type == "host" and not volume.source:
            yield ("Volumes", name, "Source"), f'the volume "{name}" needs a source'
        if volume.per_alloc and job.type in ("system", "sysbatch"):
            yield ("Volumes", name, "PerAlloc"), f"a {job.type} job cannot have per_alloc"
        if volume.per_alloc and group.update and group.update.canary:
            yield ("Volumes", name, "PerAlloc"), "per_alloc and canary exclude each other"


def mount_faults(group: Group, task: TaskBlock) -> Faults:
    for index, mount in enumerate(task.volume_mounts):
        where, volume = ("VolumeMounts", index, "Volume"), group.volumes.get(mount.volume)
        if volume is None:
            hint = suggestion(mount.volume, group.volumes)
            yield where, f'the group has no volume "{mount.volume}"{hint}', "Volumes"
        elif volume.type not in ("host", "csi"):
            yield where, f'the volume "{mount.volume}" needs type = "host"', "Volumes"
        if not mount.destination.strip("/") or "\0" in mount.destination:
            message = 'a volume_mount needs a destination, such as "/data"'
            yield ("VolumeMounts", index, "Destination"), message
