"""An allocation's network namespace, under a name that `ip netns` knows."""

import contextlib
import os
from ipaddress import IPv4Address
from pathlib import Path

from ..prepare.layout import path_safe
from .programs import NetworkError, ProgramFailed, run

INTERFACE = "eth0"
DIRECTORY = Path("/run/netns")


def path_of(alloc_id: str) -> Path:
    return DIRECTORY / f"allocward-{path_safe(alloc_id)}"


async def make(path: Path) -> None:
    await run("ip", "netns", "add", path.name)


async def set_hardware_address(path: str, address: str) -> None:
    """It follows from the IP address, so what neighbours know of an earlier holder stays true.

    With a random one, they would not reach it until their entries expired, most of a minute later.
    """
    hardware = bytes((0xA6, 0, *IPv4Address(address).packed)).hex(":")
    await run("ip", "-netns", Path(path).name, "link", "set", "dev", INTERFACE, "address", hardware)


async def borrow(path: Path, container: str, pid: int) -> None:
    """Name a container's namespace, so that its interface can be found after its death."""
    if not _is_in_container(pid, container):
        raise NetworkError(
            f"the pause container's process, {pid}, is not to be seen: "
            "the Docker engine must run on this machine, in the agent's PID namespace"
        )
    await run("ip", "netns", "attach", path.name, str(pid))


def stands(path: Path, container: str | None, pid: int) -> bool:
    """The engine is not asked, since it may be down while its containers run."""
    return os.path.ismount(path) and (container is None or _is_held(path, container, pid))


async def remove(path: Path) -> None:
    if os.path.ismount(path):
        # The kernel would delete it only later, and not while any process is in the namespace.
        try:
            await run("ip", "-netns", path.name, "link", "delete", INTERFACE)
        except ProgramFailed:
            if f" {INTERFACE}@" in await run("ip", "-netns", path.name, "link", "show"):
                raise
        await run("ip", "netns", "delete", path.name)
    elif os.path.lexists(path):
        path.unlink()


def _is_held(path: Path, container: str, pid: int) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return _is_in_container(pid, container) and path.samefile(f"/proc/{pid}/ns/net")
    return False


def _is_in_container(pid: int, container: str) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return container in Path(f"/proc/{pid}/cgroup").read_text()
    return False
