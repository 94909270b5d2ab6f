"""What the keeper is told about a task that it is to start."""

from pathlib import Path

from ....formats.job import TaskBlock
from ...keeper.logs import LogSpec
from ...keeper.messages import Message
from ...linux.cgroups import Cgroups, oom_counter
from ...linux.inherited import settle_process
from ...prepare.errors import DRIVER_FAILURE, PrepareError
from ...prepare.layout import log_dir
from ...prepare.task import LaunchPlan

MIB = 1 << 20


def spawn_request(
    plan: LaunchPlan, logs: LogSpec | None, cgroups: Cgroups, key: str, memory_mb: int
) -> Message:
    """Makes the run's cgroup too."""
    try:
        cgroup = cgroups.create(key, memory_mb * MIB)
    except OSError as error:
        message = f"failed to make the task's cgroup: {error.strerror}"
        raise PrepareError(message, True, DRIVER_FAILURE) from None
    return {
        "argv": plan.argv,
        "env": plan.env,
        "cwd": str(plan.cwd),
        "user": plan.user and [plan.user.uid, plan.user.gid, *plan.user.groups],
        **settle_process()._asdict(),
        "logs": logs,
        "unified": cgroup.unified,
        "memory": cgroup.memory_v1,
        "oom_counter": oom_counter(cgroup),
        "limited": bool(memory_mb),
    }


def log_spec(alloc_dir: Path, task: TaskBlock) -> LogSpec | None:
    if task.logs.disabled:
        return None
    files, megabytes = max(task.logs.max_files, 1), max(task.logs.max_file_size_mb, 1)
    return LogSpec(str(log_dir(alloc_dir)), task.name, files, megabytes * MIB)
