"""The bridge, which all allocations share, even those of other data directories."""

import asyncio
import contextlib
import fcntl
import json
import os
import socket
from collections.abc import AsyncIterator
from ipaddress import IPv4Network
from typing import Any

from . import firewall, leases
from .programs import NetworkError, run

LOCK = "/run/allocward-bridge.lock"
_LOOK_EVERY = 0.02


class BridgeLock:
    """The plugins race for what they share, so one at a time runs them on the whole machine."""

    def __init__(self) -> None:
        self._in_this_agent = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        async with self._in_this_agent:
            file = os.open(LOCK, os.O_RDONLY | os.O_CREAT, 0o600)
            try:
                while not _try_lock(file):
                    await asyncio.sleep(_LOOK_EVERY)
                yield
            finally:
                os.close(file)


async def ensure(name: str, subnet: str) -> None:
    """Under the lock. Raises NetworkError if the name or the subnet is somebody else's."""
    link = next((link for link in await _ip("link") if link["ifname"] == name), None)
    if link and link.get("address") != _mark(subnet):
        raise NetworkError(
            f"the interface {name} exists, and is not a bridge that allocward made for {subnet}; "
            "delete it, or set another bridge_network_name"
        )
    if not link:
        ours = IPv4Network(subnet)
        for route in await _ip("-4", "route"):
            if route["dst"] != "default" and IPv4Network(route["dst"]).subnet_of(ours):
                raise NetworkError(
                    f"the subnet {subnet} is in use, by the route to {route['dst']} on "
                    f"{route.get('dev', 'no interface')}; set another bridge_network_subnet"
                )
        await run("ip", "link", "add", "name", name, "address", _mark(subnet), "type", "bridge")
    await firewall.admit(name, subnet)


async def disconnect(veth: str) -> None:
    try:
        await run("ip", "link", "delete", "dev", veth)
    except NetworkError:
        if any(name == veth for _, name in socket.if_nameindex()):
            raise


async def is_unused(name: str, subnet: str) -> bool:
    """Whether it is ours, and nothing is connected to it."""
    links = await _ip("link")
    is_ours = any((link["ifname"], link.get("address")) == (name, _mark(subnet)) for link in links)
    return is_ours and not any(link.get("master") == name for link in links)


async def remove_if_unused(name: str, subnet: str) -> None:
    """Under the lock."""
    if await is_unused(name, subnet):
        leases.release(leases.held_by(leases.NOBODY))
        await firewall.stop_admitting(name, subnet)
        await run("ip", "link", "delete", "dev", name)


def _mark(subnet: str) -> str:
    """A private hardware address, by which any agent knows whose bridge it is and for what."""
    network = IPv4Network(subnet)
    return bytes((0xA6, network.prefixlen, *network.network_address.packed)).hex(":")


def _try_lock(file: int) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


async def _ip(*words: str) -> list[dict[str, Any]]:
    return list(json.loads(await run("ip", "-json", *words, "show") or "[]"))
