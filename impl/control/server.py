"""The agent's end of the control socket."""

import asyncio
import contextlib
import itertools
import json
import logging
import os
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.errors import InputError
from ..ports import StoreError
from .client import MAX_REQUEST_BYTES, PATIENCE, PROTOCOL, address
from .lock import AgentLock

Handler = Callable[[str, dict[str, Any]], Awaitable[object]]

log = logging.getLogger("allocward")


class Conversation(NamedTuple):
    """A handler's result that takes the connection over, and sends the first answer itself."""

    run: Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


def line_of(message: object) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


@contextlib.asynccontextmanager
async def serving(data_dir: Path, lock: AgentLock, handle: Handler) -> AsyncIterator[None]:
    with contextlib.ExitStack() as stack:
        folder = os.open(data_dir, os.O_PATH)
        stack.callback(os.close, folder)
        number = next(n for n in itertools.count(1) if _remove_if_stale(address(folder, n)))
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        os.fchmod(listener.fileno(), 0o600)  # the file is created with this mode
        listener.bind(address(folder, number))
        stack.callback(Path(address(folder, number)).unlink, missing_ok=True)
        server = await asyncio.start_unix_server(
            partial(_serve, handle), sock=listener, limit=MAX_REQUEST_BYTES, backlog=1024
        )
        stack.callback(server.close)
        lock.announce(number)
        yield


def _remove_if_stale(path: str) -> bool:
    """Remove a socket that a dead agent left. False if somebody else has the name."""
    if not os.path.lexists(path):
        return True
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            if Path(path).is_socket():
                os.unlink(path)
                return True
        except OSError:
            pass
    return False


async def _serve(
    handle: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    # A client may vanish, stall or send too much, and the agent may be shutting down.
    with (
        contextlib.closing(writer),
        contextlib.suppress(OSError, ValueError, asyncio.CancelledError),
    ):
        peer = writer.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if struct.unpack("iII", peer)[1] not in (0, os.geteuid()):  # PID, user, group
            return
        line = await asyncio.wait_for(reader.readline(), PATIENCE)
        answer = await _answer(handle, line)
        if isinstance(conversation := answer.get("result"), Conversation):
            try:
                await conversation.run(reader, writer)
                return
            except (InputError, OSError) as error:
                answer = {"error": str(error)}
        writer.write(line_of(answer))
        await asyncio.wait_for(writer.drain(), PATIENCE)


async def _answer(handle: Handler, line: bytes) -> dict[str, object]:
    try:
        return {"result": await handle(*_parse(line))}
    except (InputError, StoreError) as error:
        return {"error": str(error)}
    except Exception as error:
        log.exception("a request failed")
        return {"error": f"the agent failed on this request, and has logged why: {error!r}"}


def _parse(line: bytes) -> tuple[str, dict[str, Any]]:
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        raise InputError("the request is not JSON") from None
    match request:
        case {"protocol": protocol} if protocol != PROTOCOL:
            raise InputError("the agent is of another version of allocward: restart it")
        case {"command": str(command), "arguments": dict(arguments)}:
            return command, arguments
    raise InputError("the request needs a command and its arguments")
