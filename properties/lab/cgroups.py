"""Cgroups beneath our own. Namespaces do not clear those away, so a process outside them does.

Whoever makes one holds a lock on it. One without a lock is left over, and `sweep` removes it.
"""

import contextlib
import fcntl
import os
import select
import signal
import time
import uuid
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ...formats.errors import Inconclusive
from ...impl.linux.cgroup_layout import Cgroup, claim_own, directories_by_controller, write
from . import namespaces

PREFIX = "allocward-rig-"

# The controllers that a Nomad client uses from 1.7 on.
_ON_V1 = ("cpu", "cpuset", "freezer", "memory")
_ENGINE_ON_V1 = (*_ON_V1, "blkio", "cpuacct", "devices", "pids")
_OF_SYSTEMD = "name=systemd"  # containerd sees no OOM kill unless each hierarchy is mounted.
_ON_V2 = ("cpu", "cpuset", "io", "memory", "pids")


class NoCgroups(Inconclusive):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"from 1.7 on, a Nomad client needs cgroups of its own, and {reason}. "
            "A client of Nomad 1.6 needs none"
        )
        self.reason = reason


@cache
def own() -> Cgroup:
    """The parts of this process's cgroup beneath which it may make others."""
    return claim_own(None)


def new_name() -> str:
    return PREFIX + uuid.uuid4().hex[:12]


@contextlib.contextmanager
def held(directory: Path) -> Iterator[None]:
    """Make a cgroup that no sweep removes meanwhile."""
    with contextlib.ExitStack() as stack:
        with _locked(directory.parent):
            directory.mkdir()
            stack.enter_context(_locked(directory))
        stack.callback(remove, directory)
        yield


def for_a_client(stack: contextlib.ExitStack) -> dict[str, str]:
    """New cgroups for a Nomad client, by controller, until `stack` closes. On v2 the key is ""."""
    if not namespaces.is_real_root():
        raise NoCgroups("it uses them only as root")
    return _new_cgroups(stack, _ON_V1)


def for_an_engine(stack: contextlib.ExitStack) -> dict[str, str]:
    try:
        return _new_cgroups(stack, (*_ENGINE_ON_V1, *_own_on_v1().keys() & {_OF_SYSTEMD}))
    except NoCgroups as error:
        raise Inconclusive(f"Docker needs cgroups of its own, and {error.reason}") from None


def _new_cgroups(stack: contextlib.ExitStack, on_v1: tuple[str, ...]) -> dict[str, str]:
    name = new_name()
    try:
        made = {controller: parent / name for controller, parent in _parents(on_v1).items()}
        for directory in set(made.values()):  # Controllers may share a hierarchy.
            stack.enter_context(held(directory))
        if cpuset := made.get("cpuset"):  # A new one takes no process until it has both.
            for file in ("cpuset.cpus", "cpuset.mems"):
                write(str(cpuset), file, (cpuset.parent / file).read_text())
    except OSError as error:
        raise NoCgroups(f"the kernel refuses to make them: {error}") from None
    return {controller: str(directory) for controller, directory in made.items()}


def why_no_client() -> str | None:
    """Why a client of 1.7 or later cannot have cgroups here, or None if it can."""
    try:
        with contextlib.ExitStack() as stack:
            for_a_client(stack)
    except NoCgroups as error:
        return str(error)
    return None


def sweep() -> None:
    for parent in {*map(Path, own().directories), *_own_on_v1().values()}:
        with contextlib.suppress(OSError), _locked(parent):
            for directory in parent.glob(f"{PREFIX}*"):
                with contextlib.suppress(OSError), _locked(directory, fcntl.LOCK_NB):
                    remove(directory)


def sweep_until_end(pid: int, timeout: float = float("inf")) -> None:
    """Wait for a warden. A task that Nomad had just frozen keeps its namespace until a sweep."""
    deadline, pidfd = time.monotonic() + timeout, namespaces.pidfd_open(pid)
    try:
        while not select.select([pidfd], [], [], 2)[0] and time.monotonic() < deadline:
            sweep()
    finally:
        os.close(pidfd)


def end_isolated(outer_pid: int) -> None:
    """The process outside passes the signal on, and exits only once the namespaces are empty."""
    os.kill(outer_pid, signal.SIGTERM)
    sweep_until_end(outer_pid)
    os.waitpid(outer_pid, 0)


def remove(directory: Path) -> None:
    """The kernel refuses while a process is in it. A later sweep then tries again."""
    for nested, _, files in os.walk(directory, topdown=False):
        with contextlib.suppress(OSError):
            if "freezer.state" in files:
                write(nested, "freezer.state", "THAWED")
            os.rmdir(nested)


def _parents(wanted: tuple[str, ...]) -> dict[str, Path]:
    if on_v1 := _own_on_v1():
        if missing := [name for name in wanted if name not in on_v1]:
            raise NoCgroups(f"these controllers of cgroup v1 are not mounted: {', '.join(missing)}")
        return {name: on_v1[name] for name in wanted}
    unified, memory = own()
    offered = Path(unified, "cgroup.controllers").read_text().split() if unified else ()
    advice = "Run this command under `systemd-run --scope -p Delegate=yes`"
    if not unified:
        raise NoCgroups("no cgroup that this process may write to is mounted")
    if missing := [name for name in _ON_V2 if name not in offered]:
        raise NoCgroups(f"{unified} lacks these controllers: {', '.join(missing)}. {advice}")
    if not memory:
        raise NoCgroups(f"{unified} cannot have any while other processes are in it. {advice}")
    write(unified, "cgroup.subtree_control", " ".join(f"+{name}" for name in _ON_V2))
    return {"": Path(unified)}


@cache
def _own_on_v1() -> dict[str, Path]:
    """A fork inherits the answer, so it makes its cgroups where its parent sweeps."""
    try:
        texts = [Path("/proc/self", name).read_bytes() for name in ("cgroup", "mountinfo")]
    except OSError:
        return {}
    found = directories_by_controller(*map(os.fsdecode, texts))
    return {name: Path(found[name]) for name in (*_ENGINE_ON_V1, _OF_SYSTEMD) if name in found}


@contextlib.contextmanager
def _locked(directory: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
