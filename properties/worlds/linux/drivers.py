"""What the rig needs for each driver, and what it cannot try with it."""

from collections.abc import Sequence

from ....formats.errors import Inconclusive, InputError
from ...lab import cgroups, namespaces
from ...lab.engine import why_no_engine
from ...steps import Placement

_PULL_SECONDS = 2

_NO_ENGINE = "containers, the faults of their engine, and bridge networks are not tried"
_NOT_TRIED = {
    "raw_exec": _NO_ENGINE,
    "exec": _NO_ENGINE,
    "docker": "containers share the rig's network, so bridge networks and published ports are not "
    "tried; nor are reused PIDs and stray children, which a container cannot have; random runs "
    "have no templates and no sticky data",
}


def limits(driver: str) -> list[str]:
    """What is not tried with this driver, or cannot be on this machine."""
    own = cgroups.own()
    return [
        _NOT_TRIED[driver],
        *["no cgroup can be made, so children stay in their task's process group"]
        * (not own.directories),
        *["there is no memory cgroup to use, so OOM kills were not tried"] * (not own.memory),
    ]


def require(driver: str) -> None:
    if driver == "exec" and not namespaces.is_real_root():
        raise Inconclusive("the exec driver runs only as root")
    if driver == "docker" and (reason := why_no_engine()):
        raise Inconclusive(f"cannot start a Docker engine: {reason}")


def as_run_by(driver: str, placements: Sequence[Placement]) -> Sequence[Placement]:
    """Under docker, a scenario that names no container has every task put in one."""
    if networked := [each.id for each in placements if each.group.has_network]:
        raise Inconclusive(
            f"allocation {networked[0]} has a network of its own, which only --world sim can run"
        )
    contained = [task.name for each in placements for task in each.group.tasks if task.in_container]
    if contained and driver != "docker":
        raise InputError(f"task {contained[0]} runs in a container: use --driver docker")
    return placements if contained or driver != "docker" else list(map(_contained, placements))


def _contained(placement: Placement) -> Placement:
    tasks = tuple(
        task._replace(in_container=True, prepare_timeout=task.prepare_timeout or _PULL_SECONDS)
        for task in placement.group.tasks
    )
    return placement._replace(group=placement.group._replace(tasks=tasks))
