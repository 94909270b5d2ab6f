"""One connection to whichever server answers, and calls over it."""

import asyncio
import logging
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

log = logging.getLogger("allocward")


class CallFailed(Exception):
    """The call may or may not have taken effect."""


class CallRefused(CallFailed):
    """The servers understood the call and said no."""


class Servers:
    def __init__(
        self, cluster: Cluster, secret: str, serve: Callable[[Stream], Awaitable[None]]
    ) -> None:
        self.cluster, self._secret, self._serve = cluster, secret, serve
        self._queue = random.sample(cluster.servers, len(cluster.servers))
        self._session: Session | None = None
        self.address = self._queue[0]
        self.has_answered = False  # on the present connection
        self._tls = self._dialled_with = cluster.tls
        self._doubtful_tls: ssl.SSLContext | None = None  # renewed, but not yet seen to work
        self._trial: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        """Leave the present server, if any, for the next in turn."""
        self.close()
        self.address = self._queue.pop(0)
        self._queue.append(self.address)
        self._dialled_with = self._tls
        if self._doubtful_tls and not self.has_answered:
            # Taking turns could pair each server with the wrong one for ever.
            self._dialled_with = random.choice((self._tls, self._doubtful_tls))
        self.has_answered = False
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                self._session = await self._dial(self._dialled_with)
        except OSError as error:
            raise CallFailed(_cause(error)) from None

    @property
    def connected(self) -> bool:
        return self._session is not None and not self._session.closed.is_set()

    @property
    def has_tls(self) -> bool:
        return self._tls is not None

    def renew_tls(self, tls: ssl.SSLContext) -> None:
        """For later connections. The present one stays, and with it the logs that users follow."""
        if self._trial:
            self._trial.cancel()
        self._trial = asyncio.create_task(self._try_tls(tls))

    def close(self) -> None:
        if self._session:
            self._session.close("the connection was given up")

    def learn(self, advertised: Iterable[Address]) -> None:
        """The servers' own list replaces their last one. The user's addresses always stay."""
        known = {*advertised, *self.cluster.servers}
        new = list(known.difference(self._queue))
        self._queue = random.sample(new, len(new)) + [a for a in self._queue if a in known]

    async def call(
        self, method: str, timeout: float = CALL_SECONDS, **arguments: object
    ) -> Message:
        """One attempt. If the fault may be this server's, the connection to it is closed."""
        session = self._session
        if session is None:
            raise CallFailed("not connected")
        request = {"Region": self.cluster.region, "AuthToken": self._secret} | arguments
        try:
            async with asyncio.timeout(timeout):
                error, body = await _exchange(session, method, request)
        except OSError as failure:
            session.close(_cause(failure))
            raise CallFailed(_cause(failure)) from None
        self.has_answered = True
        if self._doubtful_tls and self._dialled_with is self._doubtful_tls:
            self._adopt_tls(self._doubtful_tls)
        if not error:
            return body
        error = error.replace("rpc error: ", "").replace(self._secret, "(the node's secret)")
        if token := str(request["AuthToken"]):
            error = error.replace(token, "(the token)")
        if any(text in error for text in _THIS_SERVER_CANNOT):
            session.close(error)
            raise CallFailed(error)
        raise CallRefused(error)

    async def _try_tls(self, tls: ssl.SSLContext) -> None:
        """Files that load may still be expired, or of a CA that the servers have yet to learn."""
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                session = await self._dial(tls)
                try:
                    await _exchange(session, "Status.Ping", {})
                finally:
                    session.close("the trial is over")
        except OSError as error:
            self._doubtful_tls = tls
            log.error(
                "SIGHUP: the new TLS files do not work with server %s (%s); the agent keeps "
                "those that it had, and tries both whenever it cannot connect",
                self.address,
                _cause(error),
            )
        else:
            self._adopt_tls(tls)

    def _adopt_tls(self, tls: ssl.SSLContext) -> None:
        self._tls, self._doubtful_tls = tls, None
        log.info("the new TLS files are in use: server %s takes them", self.address)

    async def _dial(self, tls: ssl.SSLContext | None) -> Session:
        reader, writer = await asyncio.open_connection(*self.address)
        try:
            if tls:
                writer.write(_TLS)
                await writer.start_tls(tls, server_hostname=f"server.{self.cluster.region}.nomad")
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
