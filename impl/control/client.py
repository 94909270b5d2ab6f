"""One request to the agent: a line of JSON out, and one back. Kept quick to import."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from ...formats.errors import Inconclusive, InputError
from . import lock

PROTOCOL = 1
PATIENCE = 60.0
MAX_REQUEST_BYTES = 32 << 20


class NoAgent(InputError):
    pass


class UnknownCommand(InputError):
    pass


def address(folder: int, number: int) -> str:
    """A socket's address holds about 100 bytes, so it goes through the open directory."""
    return f"/proc/self/fd/{folder}/{lock.socket_name(number)}"


def ask(data_dir: str, command: str, **arguments: object) -> Any:
    """The agent's answer. Raises InputError if it refuses, and Inconclusive if it gives none."""
    with _connection(data_dir) as (connection, stream):
        answer = _exchange(connection, stream, data_dir, command, arguments)
    if answer.get("error") == f"bad {command} request: namespace: Unexpected keyword argument":
        if arguments.pop("namespace") == "default":
            return ask(data_dir, command, **arguments)
        raise InputError(
            f"the agent in {data_dir} is of an earlier release, which does not keep namespaces "
            "apart. Restart it; its tasks run on"
        )
    return _result(answer, command)


@contextlib.contextmanager
def conversation(
    data_dir: str, command: str, arguments: Mapping[str, object]
) -> Iterator[tuple[socket.socket, BinaryIO]]:
    """For a request after whose answer both sides go on sending lines."""
    with _connection(data_dir) as (connection, stream):
        _result(_exchange(connection, stream, data_dir, command, arguments), command)
        connection.settimeout(None)
        yield connection, stream


@contextlib.contextmanager
def _connection(data_dir: str) -> Iterator[tuple[socket.socket, BinaryIO]]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        _connect(connection, data_dir)
        with connection.makefile("rb") as stream:
            yield connection, stream


def _exchange(
    connection: socket.socket,
    stream: BinaryIO,
    data_dir: str,
    command: str,
    arguments: Mapping[str, object],
) -> Any:
    request = json.dumps({"protocol": PROTOCOL, "command": command, "arguments": arguments})
    if len(request) >= MAX_REQUEST_BYTES:
        raise InputError(f"the request is larger than {MAX_REQUEST_BYTES >> 20} MiB")
    try:
        connection.sendall(request.encode() + b"\n")
        return json.loads(stream.readline())
    except (OSError, ValueError) as error:
        how = "did not answer" if isinstance(error, TimeoutError) else "went away"
        raise Inconclusive(
            f"the agent in {data_dir} {how}; the request may or may not have been stored"
        ) from None


def _result(answer: Mapping[str, Any], command: str) -> Any:
    if answer.get("error") == f"the agent knows no command {command!r}":
        raise UnknownCommand(
            f"{answer['error']}, so it is of an earlier release. Restart it; its tasks run on"
        )
    if "error" in answer:
        raise InputError(answer["error"])
    return answer["result"]


def _connect(connection: socket.socket, data_dir: str) -> None:
    try:
        number = _await_socket(data_dir)
        folder = os.open(data_dir, os.O_PATH)
        try:
            connection.connect(address(folder, number))
        finally:
            os.close(folder)
    except PermissionError:
        raise InputError(f"only its own user and root may use the agent in {data_dir}") from None
    except (ConnectionRefusedError, FileNotFoundError):
        raise NoAgent(
            f"the agent in {data_dir} is shutting down, or its socket was removed: start it again"
        ) from None
    except OSError as error:
        raise InputError(f"cannot reach an agent in {data_dir}: {error.strerror}") from None


def _await_socket(data_dir: str) -> int:
    deadline = time.monotonic() + PATIENCE
    while (number := lock.announced(data_dir)) == lock.STARTING:
        if time.monotonic() > deadline:
            raise Inconclusive(f"the agent in {data_dir} is still starting")
        time.sleep(0.01)
    if number is None:
        import shlex

        raise NoAgent(
            f"no agent is running in {data_dir}. Start one with:\n"
            f"  allocward agent --data-dir {shlex.quote(data_dir)}"
        )
    return number
