"""One connection to whichever server answers, and calls over it."""

import asyncio
import os
import random
import ssl
from collections.abc import Awaitable, Callable, Iterable

from .options import Address, Cluster
from .wire import CALL, Channel, Message
from .yamux import Session, Stream

CONNECT_SECONDS = 5.0
CALL_SECONDS = 30.0

_TLS, _MULTIPLEX = b"\x04", b"\x06"
# Errors that another server may not have. All others would be the same from any.
_THIS_SERVER_CANNOT = (
    "No cluster leader",
    "failed to get conn",
    "Not ready to serve consistent reads",
    "not leader",
    "leadership lost",
    "EOF",
    "connection refused",
)


class CallFailed(Exception):
    """The call may or may not have taken effect."""


class CallRefused(CallFailed):
    """The servers understood the call and said no."""


class Servers:
    def __init__(
        self, cluster: Cluster, secret: str, serve: Callable[[Stream], Awaitable[None]]
    ) -> None:
        self._cluster, self._secret, self._serve = cluster, secret, serve
        self._queue = random.sample(cluster.servers, len(cluster.servers))
        self._session: Session | None = None
        self.address = self._queue[0]

    async def connect(self) -> None:
        """Leave the present server, if any, for the next in turn."""
        self.close()
        self.address = self._queue.pop(0)
        self._queue.append(self.address)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                self._session = await self._dial(self.address)
        except OSError as error:
            raise CallFailed(_cause(error)) from None

    @property
    def connected(self) -> bool:
        return self._session is not None and not self._session.closed.is_set()

    def close(self) -> None:
        if self._session:
            self._session.close("the connection was given up")

    def learn(self, advertised: Iterable[Address]) -> None:
        """The servers' own list replaces their last one. The user's addresses always stay."""
        known = {*advertised, *self._cluster.servers}
        new = list(known.difference(self._queue))
        self._queue = random.sample(new, len(new)) + [a for a in self._queue if a in known]

    async def call(
        self, method: str, timeout: float = CALL_SECONDS, **arguments: object
    ) -> Message:
        """One attempt. If the fault may be this server's, the connection to it is closed."""
        session = self._session
        if session is None:
            raise CallFailed("not connected")
        request = {"Region": self._cluster.region, "AuthToken": self._secret} | arguments
        try:
            async with asyncio.timeout(timeout):
                error, body = await _exchange(session, method, request)
        except OSError as failure:
            session.close(_cause(failure))
            raise CallFailed(_cause(failure)) from None
        if not error:
            return body
        error = error.replace("rpc error: ", "").replace(self._secret, "(the node's secret)")
        if any(text in error for text in _THIS_SERVER_CANNOT):
            session.close(error)
            raise CallFailed(error)
        raise CallRefused(error)

    async def _dial(self, address: Address) -> Session:
        reader, writer = await asyncio.open_connection(address.host, address.port)
        try:
            if self._cluster.tls:
                writer.write(_TLS)
                name = f"server.{self._cluster.region}.nomad"
                await writer.start_tls(self._cluster.tls, server_hostname=name)
            writer.write(_MULTIPLEX)
        except BaseException:
            writer.transport.abort()
            raise
        return Session(reader, writer, self._serve)


async def together(*works: Awaitable[object]) -> None:
    """Like a task group, but the first failure is raised as itself."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _exchange(session: Session, method: str, request: Message) -> tuple[str, Message]:
    channel = Channel(session.open())
    try:
        await channel.send({"ServiceMethod": method, "Seq": 0}, request, prefix=CALL)
        header = await channel.receive()
        return str(header.get("Error") or ""), await channel.receive()
    finally:
        channel.stream.close()


def _cause(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"the server's certificate is refused: {error.verify_message}"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if isinstance(error, ssl.SSLError) or not error.errno or error.errno < 0:
        return str(error) or "the server closed the connection"
    return os.strerror(error.errno)
