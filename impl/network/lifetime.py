"""Makes and removes the whole of one allocation's network. Either may be cut short at any point."""

import asyncio
import contextlib
import logging
import re
import uuid
from collections.abc import Callable
from ipaddress import IPv4Network
from pathlib import Path

from ...formats.assignment import Assignment, NodeInfo, Port
from ...formats.node_offers import NodeOffers
from ..prepare.environment import environment_of
from ..prepare.errors import reason
from ..prepare.layout import alloc_dir
from . import bridge, firewall, leases, namespace, plugins
from .pause import PauseContainers
from .programs import NetworkError
from .records import NetworkRecord, load_network, save_network

BRIDGE_PATIENCE = 5.0
_PORT_PAUSE = 0.5
_DNS_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?", re.ASCII)

WaitingFor = Callable[[str], None]

log = logging.getLogger("allocward")


class NetworkMaker:
    def __init__(self, data_dir: Path, offers: NodeOffers) -> None:
        self._data_dir, self._pauses = data_dir, PauseContainers(data_dir, offers.docker)
        self._lock = bridge.BridgeLock()

    async def close(self) -> None:
        await self._pauses.close()

    def stands(self, alloc_id: str) -> bool:
        record = load_network(alloc_dir(self._data_dir, alloc_id))
        if not record or not record.is_whole:
            return False
        return namespace.stands(Path(record.namespace), record.pause_container, record.pause_pid)

    async def make(self, assignment: Assignment, node: NodeInfo, waiting_for: WaitingFor) -> None:
        """What an earlier try has left is removed first. Only its address is kept."""
        options, path = node.offers.bridge, namespace.path_of(assignment.id)
        directory, ports = alloc_dir(self._data_dir, assignment.id), _mapped_ports(assignment)
        if cause := plugins.why_no_bridge(options.cni_path):
            raise NetworkError(cause)
        record = load_network(directory)
        waiting_for("the removal of what is left of an earlier one")
        await self._disconnect(assignment.id, record)
        record = record or NetworkRecord(str(path), options.name, _subnet(options.subnet))
        record.is_whole = False
        save_network(directory, record)

        pause = None
        if any(task.driver == "docker" for task in assignment.group.tasks):
            hostname = _hostname(assignment, node, directory)
            await self._pauses.fetch_image(waiting_for)
            record.engine_asked, record.pause_run, record.pause_pid = True, uuid.uuid4().hex, 0
            save_network(directory, record)
            waiting_for("the Docker engine to start the pause container")
            pause = await self._pauses.start(assignment.id, record.pause_run, hostname)
            record.pause_container, record.pause_pid = pause
            save_network(directory, record)

        while True:
            waiting_for("the networks of other allocations")
            async with self._lock.held():
                waiting_for("iptables")
                if not (taken := await firewall.first_mapped(ports)):
                    await bridge.ensure(record.bridge, record.subnet)
                    await (namespace.borrow(path, *pause) if pause else namespace.make(path))
                    record.plugins_run = True
                    save_network(directory, record)
                    leases.release(leases.held_by(assignment.id))  # It gives a holder only one.
                    record.address, record.veth = await plugins.connect(
                        assignment.id, record, ports, options.cni_path, waiting_for
                    )
                    break
            waiting_for(f"port {taken.ip}:{taken.port}, which is mapped to another allocation")
            while await firewall.first_mapped([taken]):
                await asyncio.sleep(_PORT_PAUSE)
        record.is_whole = True
        save_network(directory, record)

    async def remove(self, assignment: Assignment) -> None:
        record = load_network(alloc_dir(self._data_dir, assignment.id))
        leases.release(await self._disconnect(assignment.id, record))
        if record:
            await self._remove_bridge(record)

    async def _disconnect(self, alloc_id: str, record: NetworkRecord | None) -> list[str]:
        """Remove all but its leases, which it returns."""
        addresses = leases.held_by(alloc_id)
        if addresses or (record and record.plugins_run):
            await firewall.remove_rules(alloc_id, addresses)
        await namespace.remove(namespace.path_of(alloc_id))
        if record and record.veth:  # Its namespace may have lost its name, and yet live on.
            await bridge.disconnect(record.veth)
        if record and record.engine_asked:
            await self._pauses.remove(record.pause_run, may_come_late=not record.pause_pid)
        return addresses

    async def _remove_bridge(self, record: NetworkRecord) -> None:
        """It is not this allocation's, so nothing here keeps that from finishing."""
        try:
            with contextlib.suppress(TimeoutError):  # A setup has the lock, and needs the bridge.
                async with asyncio.timeout(BRIDGE_PATIENCE) as patience:
                    if await bridge.is_unused(record.bridge, record.subnet):
                        async with self._lock.held():
                            patience.reschedule(None)
                            await bridge.remove_if_unused(record.bridge, record.subnet)
        except OSError as error:
            log.warning("the bridge %s is left as it is: %s", record.bridge, reason(error))


def _mapped_ports(assignment: Assignment) -> list[Port]:
    ports = list(assignment.ports_of(None).values())
    for port in ports:
        if ":" in port.ip:
            raise NetworkError(f'bridge mode is IPv4 only, but port "{port.label}" is on {port.ip}')
    return ports


def _subnet(given: str) -> str:
    """As iptables prints it."""
    try:
        return str(IPv4Network(given, strict=False))
    except ValueError:
        raise NetworkError(f"bridge_network_subnet is {given!r}, not an IPv4 subnet") from None


def _hostname(assignment: Assignment, node: NodeInfo, directory: Path) -> str:
    environment = environment_of(assignment, None, node, directory)
    hostname = environment.fill(assignment.group.networks[0].hostname)
    if hostname and not _DNS_NAME.fullmatch(hostname):
        raise NetworkError(f"the network's hostname, {hostname!r}, is not a DNS name")
    return hostname
