"""What the agent and the keeper say to each other: JSON objects, one a line.

The agent sends `{"id", "op", "key", ...}`, where the key names a task of an allocation. The keeper
answers `{"id", ...}`, with `error` if it failed. Every request may be put again to the next keeper.

    hello    take over from the last agent              -> version, features
    spawn    fork a child that waits at a gate          -> process
    release  journal that it runs, then open the gate   -> record, once exec has succeeded or failed
    record   reap whatever has exited                   -> record, or null if it was never released
    adopt    read the task's FIFOs
    drop     kill a child that has not reached exec, and reap it
    forget   drain and close the logs, and drop the record

Without an ID, the keeper sends `warning`, or before it gives up starting, `fatal` or `busy`.
"""

import json
import socket

from .messages import Message, encode
from .poller import is_readable

VERSION = 1
CONFINEMENT = "confinement"
"""A feature, and the field of `spawn` that needs it. A keeper without it would ignore the field."""

MAX_LINE = 64 << 20
READ_BYTES = 1 << 16
"""About a dozen spawns. The agent works on their answers while the keeper does the next dozen."""


class Wire:
    """One end of a connection. It never blocks."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.ended = False  # the peer has gone, or does not speak this protocol
        self._received = bytearray()
        self._unsent = bytearray()

    def send(self, message: Message) -> None:
        self._unsent += f"{encode(message)}\n".encode()

    def flush(self) -> bool:
        """Whether all is sent. A peer that has gone is noticed by `receive`."""
        try:
            while self._unsent:
                del self._unsent[: self.socket.send(self._unsent, socket.MSG_NOSIGNAL)]
        except ConnectionError:
            self._unsent.clear()
        except OSError:  # It is full, or the kernel is short of memory.
            return False
        return True

    def has_more(self) -> bool:
        """Whether `receive` would find anything, be it the end."""
        return not self.ended and is_readable(self.socket.fileno())

    def receive(self) -> list[Message]:
        """The messages that one read completes. More may be waiting."""
        try:
            data = self.socket.recv(READ_BYTES)
        except BlockingIOError:
            return []
        except ConnectionError:
            data = b""
        self._received += data
        self.ended |= not data
        lines: list[bytearray] = []
        if b"\n" in data:
            *lines, self._received = self._received.split(b"\n")
        try:
            messages = [json.loads(line) for line in lines]
        except (ValueError, RecursionError):
            messages = [None]
        if len(self._received) >= MAX_LINE or not all(type(item) is dict for item in messages):
            self.ended = True
            return []
        return messages
