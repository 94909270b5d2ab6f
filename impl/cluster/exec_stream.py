"""A command in a task, in the frames of `nomad alloc exec` and Nomad's web page."""

import asyncio
import contextlib
import json
from typing import Any

from ...formats.assignment import Assignment
from ...formats.errors import InputError
from ..exec_session import ExecInput, ExecRequest, WindowSize, relay
from ..plane import HostView
from .wire import Channel, Message

_SIZE_SECONDS = 0.5  # The size of a terminal follows the request, if the caller sends any.
_MAX_ERROR_BYTES = 123  # A websocket closes without a reason that is longer.


async def stream_exec(
    channel: Channel, host: HostView, assignment: Assignment, request: Message
) -> None:
    caller, tty = _RemoteCaller(channel), bool(request.get("Tty"))
    size = await caller.await_size() if tty else None
    command = ExecRequest(request.get("Cmd") or (), tty, size)
    try:
        async with host.exec_session(assignment, request["Task"], command) as session:
            await relay(session, caller)
    except (InputError, OSError) as error:
        cause = str(error).encode(errors="replace")[:_MAX_ERROR_BYTES]
        raise InputError(cause.decode(errors="ignore")) from None


class _RemoteCaller:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._early: ExecInput | None = None

    async def await_size(self) -> WindowSize | None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SIZE_SECONDS):
                self._early = await self.receive()
        return self._early.size if self._early else None

    async def receive(self) -> ExecInput:
        if early := self._early:
            self._early = None
            return early
        message = await self._channel.receive()
        stdin, size = message.get("Stdin") or {}, message.get("TtySize")
        data = stdin.get("Data") or b""
        return ExecInput(
            data.encode(errors="surrogateescape") if isinstance(data, str) else data,
            bool(stdin.get("Close")),
            WindowSize.of(size.get("Height") or 0, size.get("Width") or 0) if size else None,
        )

    async def send(self, frame: dict[str, Any]) -> None:
        if self._channel.stream.peer_finished:
            raise ConnectionError("the caller has gone")
        await self._channel.send({"Payload": json.dumps(frame).encode()})
