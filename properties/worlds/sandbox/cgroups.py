"""Each run has a cgroup beneath our own."""

import contextlib
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ....impl.linux.cgroup_layout import LEAF, Cgroup, locate, write
from ...lab import cgroups as lab
from .processes import read_proc


@contextlib.contextmanager
def for_one_run() -> Iterator[Cgroup]:
    """It also removes what killed runs have left and, at its end, what Nomad's clients had."""
    cgroup = lab.own().child(lab.new_name())
    lab.sweep()
    with contextlib.ExitStack() as stack:
        stack.callback(lab.sweep)
        for directory in cgroup.directories:
            stack.enter_context(lab.held(Path(directory)))
        yield cgroup


def enter(cgroup: Cgroup) -> None:
    """Only for a process with one thread."""
    if cgroup.memory_v1:
        write(cgroup.memory_v1, "tasks", 0)
    if cgroup.unified:
        os.mkdir(f"{cgroup.unified}/{LEAF}")
        write(f"{cgroup.unified}/{LEAF}", "cgroup.procs", 0)


def empty(cgroup: Cgroup) -> None:
    """Remove all that was made beneath it, as a reboot does."""
    for directory in map(Path, cgroup.directories):
        for child in directory.iterdir():
            if child.is_dir() and child.name != LEAF:
                lab.remove(child)


def made_for(pid: int) -> Cgroup:
    """Those of this process's cgroups that the rig is not in itself."""
    ours, theirs = _of(os.getpid()), _of(pid)
    return Cgroup(*(path if path not in ours else None for path in theirs))


def memory_limit(cgroup: Cgroup) -> int | None:
    name = "memory.limit_in_bytes" if cgroup.memory_v1 else "memory.max"
    with contextlib.suppress(OSError, ValueError):
        return int(Path(cgroup.memory, name).read_text()) if cgroup.memory else None
    return None


def make_limited(parent: Cgroup, name: str, limit: int) -> Cgroup:
    """A memory cgroup of the rig's own, for a process that its supervisor has given no limit."""
    cgroup = parent.child(name)
    assert parent.memory and cgroup.memory
    if not parent.memory_v1:
        write(parent.memory, "cgroup.subtree_control", "+memory")
    os.mkdir(cgroup.memory)
    write(cgroup.memory, "memory.limit_in_bytes" if cgroup.memory_v1 else "memory.max", limit)
    return cgroup


def forbid_swap(cgroup: Cgroup) -> None:
    """The file is missing where the kernel does not account for swap."""
    with contextlib.suppress(FileNotFoundError):
        write(f"{cgroup.memory}", "memory.swappiness" if cgroup.memory_v1 else "memory.swap.max", 0)


def _of(pid: int) -> Cgroup:
    return _located(read_proc(pid, "cgroup"))


@cache
def _located(memberships: bytes) -> Cgroup:
    return locate(os.fsdecode(memberships), _cgroup_mounts())


@cache
def _cgroup_mounts() -> str:
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    return "\n".join(line for line in lines if " - cgroup" in line)
