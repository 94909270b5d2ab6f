"""Nomad's msgpack: maps under Go's field names, one after another on a stream."""

import struct
from typing import Any

import msgpack

from .yamux import Stream

Message = dict[str, Any]

CALL, STREAMING = b"\x01", b"\x05"  # The first byte of a stream.
MAX_MESSAGE = 256 * 1024 * 1024
_SECONDS_BEFORE_1970 = 62_135_596_800


def go_time(unix_nanoseconds: int | None) -> bytes | None:
    """A `time.Time` in UTC, in the binary form that alone is accepted."""
    if not unix_nanoseconds:
        return None
    seconds, nanoseconds = divmod(unix_nanoseconds, 1_000_000_000)
    return struct.pack(">BqIh", 1, seconds + _SECONDS_BEFORE_1970, nanoseconds, -1)


class Channel:
    def __init__(self, stream: Stream, already_read: bytes = b"") -> None:
        self.stream = stream
        # Go sends bytes as strings, which need not be UTF-8.
        self._unpacker = msgpack.Unpacker(
            unicode_errors="surrogateescape", strict_map_key=False, max_buffer_size=MAX_MESSAGE
        )
        self._unpacker.feed(already_read)

    async def send(self, *messages: Message, prefix: bytes = b"") -> None:
        packed = (msgpack.packb(message, unicode_errors="replace") for message in messages)
        await self.stream.write(prefix + b"".join(packed))

    async def receive(self) -> Message:
        try:
            while True:
                for message in self._unpacker:
                    if not isinstance(message, dict | None):
                        raise ValueError("a message is not a map")
                    return message or {}
                if not (data := await self.stream.read()):
                    raise ConnectionError("the server closed the stream")
                self._unpacker.feed(data)
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            raise ConnectionError(f"the server's message cannot be read: {error!r}") from None
