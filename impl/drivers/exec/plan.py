"""How an `exec` task is to be started, and what its root is to show."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from ....formats import exec_config
from ....formats.names import SHARED_DIR
from ...keeper.confinement import Isolation
from ...keeper.root import Root
from ...prepare.environment import Environment
from ...prepare.errors import DRIVER_FAILURE, FAILED_VALIDATION, PrepareError
from ...prepare.isolation import system_paths
from ...prepare.layout import task_dir
from ...prepare.task import LaunchPlan, files_of, filled_command, task_environment
from ...prepare.volumes import volume_binds
from ..protocol import TaskContext
from .dns import resolver_binds


def isolated_plan(context: TaskContext) -> tuple[LaunchPlan, Isolation]:
    task, environment = context.task, task_environment(*context)
    argv, cwd = filled_command(task, environment)
    fill = environment.fill_config
    try:
        own_pids = exec_config.is_private(task, "pid_mode", fill)
        own_ipc = exec_config.is_private(task, "ipc_mode", fill)
        names = exec_config.capabilities(task, context.node.offers.exec, fill)
    except ValueError as error:
        raise PrepareError(str(error), False, FAILED_VALIDATION) from None
    numbers = sorted(map(exec_config.CAPABILITIES.index, names))
    user = files_of(task, context.alloc_dir).owner
    plan = LaunchPlan(argv, environment.variables, Path(cwd or "/"), user)
    return plan, Isolation(_root(context, environment), own_pids, own_ipc, numbers)


def _root(context: TaskContext, environment: Environment) -> Root:
    alloc_dir = context.alloc_dir.absolute()
    system = _system(context.node.offers.exec.chroot_env)
    data_dir = alloc_dir.parent.parent.resolve()
    hidden = [
        str(Path(destination) / data_dir.relative_to(real))
        for source, destination in system
        if data_dir.is_relative_to(real := os.path.realpath(source))
    ]
    directory, shared = task_dir(alloc_dir, context.task.name), alloc_dir / SHARED_DIR
    return Root(str(directory), str(shared), system, hidden, _volumes(context, environment))


def _system(chroot_env: Mapping[str, str]) -> list[tuple[str, str]]:
    """As in Nomad, a path that the host lacks is left out."""
    paths = system_paths(chroot_env)
    present = [(source, _inside(to)) for source, to in paths.items() if os.path.exists(source)]
    return sorted(present, key=lambda pair: pair[1])


def _volumes(context: TaskContext, environment: Environment) -> list[tuple[str, str, bool, str]]:
    assignment, task, node, _ = context
    given = volume_binds(assignment, task, node, environment) + resolver_binds(context, environment)
    binds = [bind._replace(destination=_inside(bind.destination)) for bind in given]
    binds.sort(key=lambda bind: bind.destination)
    for index, outer in enumerate(binds):
        for inner in binds[index + 1 :] if outer.propagation == "bidirectional" else ():
            if PurePosixPath(inner.destination).is_relative_to(outer.destination):
                message = (
                    f"{inner.destination} cannot be mounted within the bidirectional volume at "
                    f"{outer.destination}, since the mount would appear on the host"
                )
                raise PrepareError(message, False, DRIVER_FAILURE)
    return list(binds)


def _inside(destination: str) -> str:
    path = posixpath.normpath("/" + destination.lstrip("/"))
    if path == "/" or "\0" in path:
        message = f"nothing can be mounted at {destination!r}: name a path beneath the task's root"
        raise PrepareError(message, False, DRIVER_FAILURE)
    return path
