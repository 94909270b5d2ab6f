"""Each run has a cgroup beneath our own. Namespaces do not clear those away, so the rig does."""

import contextlib
import fcntl
import os
import uuid
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ....impl.linux.cgroup_layout import LEAF, Cgroup, claim_own, locate, write
from .processes import read_proc

PREFIX = "allocward-rig-"


@cache
def own() -> Cgroup:
    """The parts of this process's cgroup beneath which it may make others."""
    return claim_own(None)


@contextlib.contextmanager
def for_one_run() -> Iterator[Cgroup]:
    """A run holds a lock on its cgroup, so one without a lock was left by a run that was killed."""
    cgroup = own().child(PREFIX + uuid.uuid4().hex[:12])
    with contextlib.ExitStack() as stack:
        for directory in map(Path, cgroup.directories):
            with _locked(directory.parent):
                _sweep(directory.parent)
                directory.mkdir()
                stack.enter_context(_locked(directory))
            stack.callback(_remove, directory)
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
                _remove(child)


def made_for(pid: int) -> Cgroup:
    """Those of this process's cgroups that the rig is not in itself."""
    ours, theirs = _of(os.getpid()), _of(pid)
    return Cgroup(*(path if path not in ours else None for path in theirs))


def memory_limit(cgroup: Cgroup) -> int | None:
    name = "memory.limit_in_bytes" if cgroup.memory_v1 else "memory.max"
    with contextlib.suppress(OSError, ValueError):
        return int(Path(cgroup.memory, name).read_text()) if cgroup.memory else None
    return None


def _of(pid: int) -> Cgroup:
    return _located(read_proc(pid, "cgroup"))


@cache
def _located(memberships: bytes) -> Cgroup:
    return locate(os.fsdecode(memberships), _cgroup_mounts())


@cache
def _cgroup_mounts() -> str:
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    return "\n".join(line for line in lines if " - cgroup" in line)


def _sweep(parent: Path) -> None:
    for directory in parent.glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError), _locked(directory, fcntl.LOCK_NB):
            _remove(directory)


def _remove(directory: Path) -> None:
    """The kernel refuses while a process is in it. A later run then tries again."""
    for nested, _, _ in os.walk(directory, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(nested)


@contextlib.contextmanager
def _locked(directory: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
