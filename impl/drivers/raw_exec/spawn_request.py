"""What the keeper is told about a task that it is to start."""

import logging
from pathlib import Path

from ....formats.job import TaskBlock
from ...keeper.confinement import Confinement, Isolation
from ...keeper.logs import LogSpec
from ...keeper.messages import Message
from ...keeper.wire import CONFINEMENT
from ...linux.cgroups import Cgroups, oom_counter
from ...linux.inherited import settle_process
from ...network.records import network_of
from ...prepare.environment import core_ranges
from ...prepare.errors import DRIVER_FAILURE, PrepareError
from ...prepare.layout import log_dir
from ...prepare.task import LaunchPlan
from ..protocol import TaskContext

MIB = 1 << 20

log = logging.getLogger("allocward")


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


def confinement_request(
    context: TaskContext, isolation: Isolation | None, cgroups: Cgroups, key: str
) -> Message:
    """Empty for a task that any keeper can start."""
    cores = context.assignment.cores.get(context.task.name, [])
    has_network = context.assignment.group.has_network
    if not (cores or has_network or isolation):
        return {}
    network = network_of(context.alloc_dir).namespace if has_network else None
    try:
        cpuset = cgroups.hold_to_cores(key, core_ranges(cores)) if cores else None
    except OSError as error:
        cpuset = None
        message = "task %s gets no cpuset (%s); its cores are only an affinity, which it can change"
        log.warning(message, key, error.strerror)
    return {CONFINEMENT: Confinement(cores, cpuset, network, isolation)._asdict()}


def log_spec(alloc_dir: Path, task: TaskBlock) -> LogSpec | None:
    if task.logs.disabled:
        return None
    files, megabytes = max(task.logs.max_files, 1), max(task.logs.max_file_size_mb, 1)
    return LogSpec(str(log_dir(alloc_dir)), task.name, files, megabytes * MIB)
