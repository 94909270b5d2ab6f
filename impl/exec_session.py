"""A command that runs in a task for `alloc exec`, and the relay between it and its caller."""

import asyncio
import base64
import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ..formats.errors import InputError

KEEPALIVE_SECONDS = 1.0
"""Nomad's servers notice that a caller has gone only when they have something to send it."""
HANGUP_SECONDS = 1.0
"""From the SIGHUP to the SIGKILL of a command whose caller has gone."""
END_OF_INPUT = b"\x04"  # on a terminal

_MAX_CELLS = 0xFFFF


class WindowSize(NamedTuple):
    height: int
    width: int

    @classmethod
    def of(cls, height: int, width: int) -> "WindowSize":
        return cls(*(min(max(int(cells), 0), _MAX_CELLS) for cells in (height, width)))


class ExecRequest(NamedTuple):
    argv: Sequence[str]
    tty: bool
    size: WindowSize | None = None


class ExecInput(NamedTuple):
    data: bytes = b""
    is_last: bool = False
    size: WindowSize | None = None


class ExecOutput(NamedTuple):
    stream: str  # stdout or stderr
    data: bytes


class ExecExit(NamedTuple):
    code: int  # after a signal, 128 more than its number
    signal: int = 0


class NotRunning(InputError):
    def __init__(self, task: str) -> None:
        super().__init__(f"task {task!r} is not running")


class ExecSession(Protocol):
    async def read(self) -> ExecOutput | ExecExit:
        """The exit comes last. Raises InputError or OSError if it cannot be learnt."""

    async def write(self, data: bytes) -> None:
        """What the command no longer reads is dropped."""

    async def end_input(self) -> None: ...

    async def resize(self, size: WindowSize) -> None: ...

    async def close(self) -> None:
        """Ends the command, if it still runs."""


class ExecCaller(Protocol):
    """Both raise ConnectionError once the caller has gone."""

    async def receive(self) -> ExecInput: ...

    async def send(self, frame: dict[str, Any]) -> None:
        """The frames are those of Nomad's API."""


async def relay(session: ExecSession, caller: ExecCaller) -> None:
    """Until the command has ended, or the caller has gone."""
    sending, input_ended = asyncio.Lock(), asyncio.Event()

    async def send(frame: dict[str, Any]) -> None:
        async with sending:
            await caller.send(frame)

    async def pass_output() -> None:
        while isinstance(item := await session.read(), ExecOutput):
            await send({item.stream: {"data": base64.b64encode(item.data).decode()}})
            await asyncio.sleep(0)  # A flood must not keep the agent from its turn.
        await send({"exited": True, "result": {"exit_code": item.code, "signal": item.signal}})

    async def pass_input() -> None:
        while True:
            given = await caller.receive()
            if given.size:
                await session.resize(given.size)
            if given.data and not input_ended.is_set():
                await session.write(given.data)
            if given.is_last:
                input_ended.set()
            await asyncio.sleep(0)

    async def end_input() -> None:
        """Again and again: on a terminal the end is a key, which one read or a new mode uses up."""
        await input_ended.wait()
        while True:
            await session.end_input()
            await asyncio.sleep(KEEPALIVE_SECONDS)

    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(KEEPALIVE_SECONDS)
            await send({})

    jobs = [
        asyncio.create_task(work()) for work in (pass_output, pass_input, end_input, keep_alive)
    ]
    try:
        done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(ConnectionError):
            done.pop().result()
    finally:
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
