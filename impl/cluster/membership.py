"""Being a node of the cluster: its registration and its heartbeats."""

import asyncio
import contextlib
import logging
import re
from pathlib import Path

from ...formats.assignment import NodeInfo
from ...formats.errors import InputError
from .description import registration
from .introduction import introductions
from .options import Address
from .rights import DENIED
from .servers import CallRefused, Servers
from .wire import Message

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
        self._registered: dict[str, str] | None = None  # with these attributes
        self._ttl = 0.0
        self._evaluation_wanted = asyncio.Event()
        self._warnings: set[str] = set()

    async def join(self) -> None:
        """Show that the node is alive, registering it if the servers do not know it as it is."""
        if self._registered == self._node.attributes:
            try:
                await self._beat()
                return
            except CallRefused as refusal:
                if not any(text in str(refusal) for text in _UNKNOWN_NODE):
                    raise
        await self._register()
        await self._beat()

    async def keep_beating(self) -> None:
        pause = min(FIRST_BEAT_AFTER, self._ttl / 2)
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._evaluation_wanted.wait(), pause)
            if self._registered != self._node.attributes:
                await self._register()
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
        node = registration(self._node, self._data_dir, self._servers.cluster.reserved)
        await self._introduce(node)
        self._registered = node["Attributes"]

    async def _introduce(self, node: Message) -> None:
        """A node that the servers know needs only its secret, so its introduction may expire."""
        if await self._is_admitted(node, self._secret):
            return
        found = introductions(self._node, self._data_dir, self._servers.cluster.intro_token)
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
