"""The lines of the journal, which both the keeper and its children write.

Each is `CRC32 JSON`: a whole record, some changed fields of one, or its removal. Every write begins
with a newline, so a torn line spoils only itself.
"""

import binascii
import json

from .messages import Message, encode

VERSION = 1


def line_of(entry: Message) -> bytes:
    body = encode({"v": VERSION} | entry).encode()
    return b"\n%08x %s" % (binascii.crc32(body), body)


def change_line(key: str, pid: int, changes: Message) -> bytes:
    return line_of({"key": key, "pid": pid, "set": changes})


def entry_in(line: bytes) -> Message | None:
    """None if the line is torn."""
    checksum, _, body = line.rstrip(b"\n\0").partition(b" ")
    return json.loads(body) if body and checksum == b"%08x" % binascii.crc32(body) else None
