"""`alloc exec` in a container. Docker has no call that ends such a command, so the agent does."""

import asyncio
import contextlib
import logging
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....formats.errors import InputError
from ...exec_session import (
    END_OF_INPUT,
    HANGUP_SECONDS,
    ExecExit,
    ExecOutput,
    ExecRequest,
    WindowSize,
)
from ...keeper.sessions import signal_session
from ...threads import in_thread_or_here
from .engine import PATIENCE, Engine
from .errors import EngineError, NoEngineAnswer, NotInEngine

if TYPE_CHECKING:
    from aiodocker.execs import Exec
    from aiodocker.stream import Stream

_POLL_SECONDS = 0.02
_KILL_ROUNDS = 50
_STDERR = 2
# They cannot be turned off, and the usual ones would hold back Ctrl-P.
_DETACH_KEYS = "ctrl-^,ctrl-],ctrl-^,ctrl-],ctrl-^,ctrl-_"

log = logging.getLogger("allocward")


async def open_session(engine: Engine, container: str, request: ExecRequest) -> "ContainerSession":
    """The user, the environment and the working directory are the container's."""
    from aiodocker.execs import Exec

    body = dict.fromkeys(("AttachStdin", "AttachStdout", "AttachStderr"), True) | {
        "Cmd": list(request.argv),
        "Tty": request.tty,
        "ConsoleSize": request.size if request.tty else None,
        "DetachKeys": _DETACH_KEYS,
    }
    async with engine._call() as docker:  # aiodocker's own call cannot give the size.
        made = await docker._query_json(f"containers/{container}/exec", method="POST", data=body)
        command = Exec(docker, made["Id"], request.tty)
    session = ContainerSession(engine, container, command, request.tty)
    try:
        await session.start()
        if request.size:
            await session.resize(request.size)  # for engines before 23.0
    except BaseException:
        await session.close()
        raise
    return session


class ContainerSession:
    def __init__(self, engine: Engine, container: str, command: "Exec", tty: bool) -> None:
        self._engine, self._container, self._command, self._tty = engine, container, command, tty
        self._stream: Stream = command.start(detach=False)
        self._pid = 0  # while it may run
        self._input_ended = False

    async def start(self) -> None:
        async with self._engine._call():
            await self._stream.__aenter__()
            while not (shown := await self._command.inspect())["Pid"] and not _has_ended(shown):
                await asyncio.sleep(_POLL_SECONDS)
            self._pid = 0 if _has_ended(shown) else int(shown["Pid"])

    async def read(self) -> ExecOutput | ExecExit:
        try:
            async with self._engine._call(None):
                if message := await self._stream.read_out():
                    stream = "stderr" if message.stream == _STDERR else "stdout"
                    return ExecOutput(stream, bytes(message.data))
            return await self._exit()
        except NotInEngine:
            self._pid = 0
            raise InputError("the task has ended, and the command with it") from None

    async def _exit(self) -> ExecExit:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            async with self._engine._call():
                if _has_ended(shown := await self._command.inspect()):
                    self._pid = 0
                    return ExecExit(int(shown["ExitCode"]))
            await asyncio.sleep(_POLL_SECONDS)
        raise NoEngineAnswer("the Docker engine stopped passing on the command's output")

    async def write(self, data: bytes) -> None:
        if self._transport() and not self._input_ended:
            with contextlib.suppress(EngineError):
                async with self._engine._call(None):
                    await self._stream.write_in(data)

    async def end_input(self) -> None:
        if self._tty:
            await self.write(END_OF_INPUT)
        elif (transport := self._transport()) and transport.can_write_eof():
            self._input_ended = True
            with contextlib.suppress(OSError):
                transport.write_eof()  # aiodocker can only close both ways at once.

    async def resize(self, size: WindowSize) -> None:
        if self._tty:
            with contextlib.suppress(EngineError):  # It may have ended.
                async with self._engine._call():
                    await self._command.resize(h=size.height, w=size.width)

    async def close(self) -> None:
        self._stream._closed = True
        if transport := self._transport():
            transport.abort()  # A close would wait for input that nobody reads.
        if response := self._stream._resp:
            response.close()
        if self._pid:
            await in_thread_or_here(self._hang_up)

    def _transport(self) -> asyncio.Transport | None:
        connection = self._stream._resp.connection if self._stream._resp else None
        transport = connection.transport if connection else None
        return transport if transport and not transport.is_closing() else None

    def _hang_up(self) -> None:
        """The runtime makes the command the leader of a session."""
        if not signal_session(self._pid, signal.SIGHUP, self._is_in_container):
            log.info(
                "a command of alloc exec has lost its caller. Unless it has ended, the agent "
                "cannot signal it, and it runs on in container %s",
                self._container[:12],
            )
            return
        time.sleep(HANGUP_SECONDS)
        for _ in range(_KILL_ROUNDS):
            if not signal_session(self._pid, signal.SIGKILL, self._is_in_container):
                return
            time.sleep(_POLL_SECONDS)

    def _is_in_container(self, pid: int) -> bool:
        """The engine's numbers may be of another machine or PID namespace."""
        with contextlib.suppress(OSError):
            return self._container.encode() in Path(f"/proc/{pid}/cgroup").read_bytes()
        return False


def _has_ended(shown: dict[str, Any]) -> bool:
    return not shown["Running"] and shown["ExitCode"] is not None
