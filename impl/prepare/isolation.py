"""How a task's driver changes what is prepared for it."""

from collections.abc import Mapping
from pathlib import Path

from ...formats.job import TaskBlock

SYSTEM_PATHS = (
    "/bin", "/etc", "/lib", "/lib32", "/lib64", "/run/resolvconf", "/run/systemd/resolve", "/sbin",
    "/usr",
)  # fmt: skip


def is_isolated(task: TaskBlock) -> bool:
    """It has a root of its own, in which it finds /alloc, /local and /secrets."""
    return task.driver in ("exec", "docker")


def has_image(task: TaskBlock) -> bool:
    """Its user and its first variables are the image's, and not the host's."""
    return task.driver == "docker"


def host_user(task: TaskBlock) -> str:
    """Of a task without an image. Empty: the agent's."""
    return task.user or ("nobody" if task.driver == "exec" else "")


def system_paths(chroot_env: Mapping[str, str]) -> Mapping[str, str]:
    """Where an `exec` task sees each of these paths of the host."""
    return chroot_env or {path: path for path in SYSTEM_PATHS}


def is_overlaid(task: TaskBlock, chroot_env: Mapping[str, str], parts: tuple[str, ...]) -> bool:
    """Whether the task sees this file of its allocation laid over one of the host's directories."""
    roots = (
        Path("/", task.name, inside.lstrip("/")) for inside in system_paths(chroot_env).values()
    )
    return task.driver == "exec" and any(map(Path("/", *parts).is_relative_to, roots))
