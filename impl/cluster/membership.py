"""Being a node of the cluster: what it registers as, and its heartbeats."""

import asyncio
import contextlib
import dataclasses
import logging
import re
from importlib.metadata import version
from pathlib import Path

from ...formats.assignment import NodeInfo
from ...formats.errors import InputError
from .. import fingerprint
from .host_stats import disk_stats
from .introduction import introductions
from .options import Address, Reserved
from .rights import DENIED
from .servers import CallRefused, Servers
from .wire import Message

PROTOCOL_VERSION = "1.6.3"
OLDEST_TESTED, NEWEST_TESTED = "1.6", "1.11"
BEAT_TIMEOUT = 8.0  # Above the 5 s for which a server holds a call while it has no leader.
FIRST_BEAT_AFTER = 1.0  # A returning node becomes ready on the first beat after its reports.

_UNKNOWN_NODE = ("node not found", DENIED)

log = logging.getLogger("allocward")


class OutOfStep(Exception):
    """The servers' state may have changed unseen, so everything must be fetched and sent again."""


class Membership:
    def __init__(self, servers: Servers, node: NodeInfo, secret: str, data_dir: Path) -> None:
        self._servers, self._node, self._secret, self._data_dir = servers, node, secret, data_dir
        self._registered = False
        self._ttl = 0.0
        self._evaluation_wanted = asyncio.Event()
        self._warnings: set[str] = set()

    async def join(self) -> None:
        """Show that the node is alive, registering it if the servers do not know it as it is."""
        if self._registered:
            try:
                await self._beat()
                return
            except CallRefused as refusal:
                if not any(text in str(refusal) for text in _UNKNOWN_NODE):
                    raise
        await self._register()
        self._registered = True
        await self._beat()

    async def keep_beating(self) -> None:
        pause = min(FIRST_BEAT_AFTER, self._ttl / 2)
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._evaluation_wanted.wait(), pause)
            if self._evaluation_wanted.is_set():
                await self._beat("initializing")
                self._evaluation_wanted.clear()
            if await self._beat():
                raise OutOfStep
            pause = self._ttl / 2

    def ask_for_evaluation(self) -> None:
        """Have the schedulers look at this node's jobs, as they do whenever it becomes ready."""
        self._evaluation_wanted.set()

    async def warn_of_untested_servers(self) -> None:
        try:
            members = (await self._servers.call("Status.Members")).get("Members") or ()
        except CallRefused as refusal:
            self._warn_once(f"the servers do not tell their version ({refusal})")
            return
        for tags in (member.get("Tags") or {} for member in members):
            if tags.get("region") == self._node.region and not is_tested(tags.get("build", "")):
                self._warn_once(f"a server runs Nomad {tags.get('build')}")

    async def _register(self) -> None:
        """A node that the servers know needs only its secret, so its introduction may expire."""
        cluster = self._servers.cluster
        node = registration(self._node, self._data_dir, cluster.reserved)
        if await self._is_admitted(node, self._secret):
            return
        found = introductions(self._node, self._data_dir, cluster.intro_token)
        for introduction in found:
            if introduction.token and await self._is_admitted(node, introduction.token):
                return
        if not await self._is_admitted(node, ""):
            raise CallRefused(f"the servers refuse this node: {found[-1].why_refused()}")
        if found[-1].token:
            log.warning("the servers let this node in without its token: %s", found[-1].flaw())

    async def _is_admitted(self, node: Message, token: str) -> bool:
        node = node | {"SecretID": self._secret}
        try:
            await self._servers.call("Node.Register", BEAT_TIMEOUT, Node=node, AuthToken=token)
        except CallRefused as refusal:
            if DENIED not in str(refusal):
                raise
            return False
        return True

    async def _beat(self, status: str = "ready") -> bool:
        """Whether this beat changed the node's status."""
        answer = await self._servers.call(
            "Node.UpdateStatus", BEAT_TIMEOUT, NodeID=self._node.id, Status=status
        )
        self._ttl = max(answer.get("HeartbeatTTL", 0) / 1e9, 0.2)
        with contextlib.suppress(InputError):
            advertised = (server["RPCAdvertiseAddr"] for server in answer.get("Servers") or ())
            self._servers.learn([Address.parse(address) for address in advertised])
        return bool(answer.get("Index"))

    def _warn_once(self, finding: str) -> None:
        if finding not in self._warnings:
            self._warnings.add(finding)
            log.warning(
                "%s; only %s to %s are tested, and the protocol is internal to Nomad",
                finding,
                OLDEST_TESTED,
                NEWEST_TESTED,
            )


def is_tested(build: str) -> bool:
    """`build` is as a server tells it, such as `1.9.7`, `1.10.0-rc.1` or `1.8.4+ent`."""
    oldest, given, newest = (
        [int(number) for number in re.findall(r"\d+", text)[:2]]
        for text in (OLDEST_TESTED, build, NEWEST_TESTED)
    )
    return oldest <= given <= newest


def joined(node: NodeInfo, data_dir: Path) -> NodeInfo:
    """The node as both the servers and its tasks know it."""
    disk = disk_stats(data_dir)
    attributes = {
        # Schedulers and servers go by `nomad.version` for what a node can be asked.
        "nomad.version": PROTOCOL_VERSION,
        "allocward.version": version("allocward"),
        "unique.storage.volume": disk["Device"],
        "unique.storage.bytestotal": str(disk["Size"]),
        "unique.storage.bytesfree": str(disk["Available"]),
    }
    return dataclasses.replace(node, attributes=attributes | dict(node.attributes), is_joined=True)


def registration(node: NodeInfo, data_dir: Path, reserved: Reserved) -> Message:
    """With no `HTTPAddr`, Nomad's command reaches the node through the servers."""
    has, network = fingerprint.resources(data_dir), fingerprint.network(node.network_interface)
    networks = [{"Mode": "host", "Device": network.device, "CIDR": network.cidr, "IP": network.ip}]
    speed = fingerprint.link_mbits(network.device)
    address = {"Family": "ipv4", "Alias": "default", "Address": network.ip}
    return {
        "ID": node.id,
        "Name": node.name,
        "Datacenter": node.datacenter,
        "NodeClass": node.node_class,
        "NodePool": node.pool,
        "Meta": dict(node.meta),
        "Attributes": dict(node.attributes),
        "Drivers": {
            "raw_exec": {"Detected": True, "Healthy": True, "HealthDescription": "Healthy"}
        },
        "NodeResources": {
            "Cpu": {"CpuShares": has.cpu_mhz, "TotalCpuCores": has.cores},
            "Memory": {"MemoryMB": has.memory_mb},
            "Disk": {"DiskMB": has.disk_mb},
            "Networks": [each | {"MBits": speed} for each in networks],
            "NodeNetworks": [{"Mode": "host", "Device": network.device, "Addresses": [address]}],
        },
        # `nomad node status` crashes without this from 1.7 on, and before without the older forms.
        "ReservedResources": {
            "Cpu": {"CpuShares": reserved.cpu_mhz},
            "Memory": {"MemoryMB": reserved.memory_mb},
            "Disk": {"DiskMB": reserved.disk_mb},
            "Networks": {"ReservedHostPorts": reserved.ports},
        },
        "Resources": {"CPU": has.cpu_mhz, "MemoryMB": has.memory_mb, "DiskMB": has.disk_mb},
        "Reserved": {
            "CPU": reserved.cpu_mhz,
            "MemoryMB": reserved.memory_mb,
            "DiskMB": reserved.disk_mb,
        },
    }
