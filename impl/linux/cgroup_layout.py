"""Finds the agent's own cgroups, and whether it may make others beneath them."""

import contextlib
import os
import re
from pathlib import Path
from typing import NamedTuple

LEAF = "allocward-agent"
"""On cgroup v2 a group that hands out memory may hold no process, so the agent runs in this leaf.

systemd's `DelegateSubgroup=` starts it there. The leaf's parent then counts as the agent's own.
"""


class Cgroup(NamedTuple):
    """One place in both hierarchies, as directories. On pure v2 the two are the same."""

    unified: str | None = None
    memory: str | None = None

    def child(self, name: str) -> "Cgroup":
        return Cgroup(*(path and f"{path}/{name}" for path in self))

    @property
    def directories(self) -> list[str]:
        return [path for path in dict.fromkeys(self) if path]

    @property
    def memory_v1(self) -> str | None:
        return None if self.memory == self.unified else self.memory


def write(directory: str, name: str, value: object) -> None:
    descriptor = os.open(f"{directory}/{name}", os.O_WRONLY)
    try:
        os.write(descriptor, str(value).encode())
    finally:
        os.close(descriptor)


def exists(directory: str) -> bool:
    """Unlike `os.path.isdir`, it raises OSError where it cannot tell."""
    try:
        os.stat(directory)
    except FileNotFoundError:
        return False
    return True


def locate(memberships: str, mounts: str) -> Cgroup:
    """Where a process is, from its /proc/PID/cgroup and /proc/PID/mountinfo."""
    found = directories_by_controller(memberships, mounts)
    return Cgroup(found.get(""), found.get("memory"))


def directories_by_controller(memberships: str, mounts: str) -> dict[str, str]:
    """The key of cgroup v2 is ""."""
    paths: dict[str, str] = {}
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), path)
    found: dict[str, str] = {}
    for line in mounts.splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        for controller in {"cgroup2": [""], "cgroup": options.split(",")}.get(kind, []):
            root, point = map(_unescape, mount.split(" ")[3:5])
            own = Path(paths.get(controller, ".."))
            if own.is_relative_to(root) and ".." not in own.parts:
                found[controller] = str(point / own.relative_to(root))
    return found


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def claim_own(keeper: int | None) -> Cgroup:
    """The parts of the agent's cgroup that it can use. It and the keeper may move to LEAF."""
    unified, memory = _cgroup_of(os.getpid())
    if unified and os.path.basename(unified) == LEAF and _usable(os.path.dirname(unified)):
        unified = os.path.dirname(unified)
    unified, memory = (path if path and _usable(path) else None for path in (unified, memory))
    # On v2 a keeper from elsewhere needs rights over all that lies between it and the task.
    elsewhere = _cgroup_of(keeper).unified if keeper else None
    if unified and elsewhere and not _usable(os.path.commonpath([unified, elsewhere])):
        unified = None
    if unified and not memory:
        with contextlib.suppress(OSError):
            memory = unified if _hand_out_memory(unified, keeper) else None
    return Cgroup(unified, memory)


def own_cpuset_v1() -> str | None:
    return directories_by_controller(*_texts_of(os.getpid())).get("cpuset")


def _cgroup_of(pid: int) -> Cgroup:
    return locate(*_texts_of(pid))


def _texts_of(pid: int) -> list[str]:
    try:
        paths = f"/proc/{pid}/cgroup", "/proc/self/mountinfo"
        return [os.fsdecode(Path(path).read_bytes()) for path in paths]
    except OSError:
        return ["", ""]


def _usable(directory: str) -> bool:
    return os.access(directory, os.W_OK) and os.access(f"{directory}/cgroup.procs", os.W_OK)


def _hand_out_memory(own: str, keeper: int | None) -> bool:
    if "memory" not in Path(own, "cgroup.controllers").read_text().split():
        return False
    if os.path.exists(f"{own}/cgroup.type"):  # which the root lacks; it alone may hold processes
        members = set(map(int, Path(own, "cgroup.procs").read_text().split()))
        # The keeper's session is the keeper and its forker. 0 is in another PID namespace.
        if not all(pid and (pid == os.getpid() or os.getsid(pid) == keeper) for pid in members):
            return False
        for pid in members:
            os.makedirs(f"{own}/{LEAF}", exist_ok=True)
            write(f"{own}/{LEAF}", "cgroup.procs", pid)
    if "memory" not in Path(own, "cgroup.subtree_control").read_text().split():
        write(own, "cgroup.subtree_control", "+memory")
    return True
