"""An allocation's files, in the shapes that `nomad alloc fs` and Nomad's web page read."""

import asyncio
import base64
import json
import sys
import time

from ...formats.errors import InputError
from ..alloc_files import AllocFiles, FileInfo, FileReader
from ..threads import in_thread_or_here
from .log_stream import KEEPALIVE_SECONDS, POLL_SECONDS
from .wire import Channel, Message, go_time

_FRAME_BYTES = 1 << 16


async def list_files(files: AllocFiles, request: Message) -> Message:
    path = request.get("Path") or "/"
    return {"Files": await in_thread_or_here(lambda: list(map(_shape, files.entries(path))))}


async def stat_file(files: AllocFiles, request: Message) -> Message:
    path = request.get("Path") or "/"
    return {"Info": _shape(await in_thread_or_here(lambda: files.stat(path)))}


def _shape(info: FileInfo) -> Message:
    return {
        "Name": info.name,
        "IsDir": info.is_dir,
        "Size": info.size,
        "FileMode": info.mode,
        "ModTime": go_time(info.modified or 1),
        "ContentType": info.content_type,
    }


async def stream_file(channel: Channel, files: AllocFiles, request: Message) -> None:
    """Until its end or the limit; or, to follow it, until the user leaves or it is deleted."""
    path, plain = request.get("Path") or "/", request.get("PlainText")
    left = max(request.get("Limit") or 0, 0) or sys.maxsize

    async def send(data: bytes = b"", event: str = "") -> None:
        encoded = base64.b64encode(data).decode()
        frame = {"File": path, "Offset": reader.offset, "Data": encoded, "FileEvent": event}
        text = json.dumps({key: value for key, value in frame.items() if value})
        await channel.send({"Payload": data if plain else f"{text}\n".encode()})

    with await in_thread_or_here(lambda: files.open(path)) as file:
        reader, sent_at = FileReader(file), 0.0
        _seek(reader, request.get("Origin") or "start", request.get("Offset") or 0)
        while left and not channel.stream.peer_finished:
            was_deleted = reader.is_deleted()  # first, so that its last bytes are not missed
            if data := reader.read(min(left, _FRAME_BYTES)):
                left -= len(data)
                await send(data)
                await asyncio.sleep(0)  # A long file must not keep the agent from its turn.
            elif not request.get("Follow"):
                return
            elif was_deleted:
                await send(event="file deleted")
                return
            elif reader.rewind_if_truncated():
                await send(event="file truncated")
            elif not plain and time.monotonic() > sent_at + KEEPALIVE_SECONDS:
                await channel.send({"Payload": b"{}\n"})
                sent_at = time.monotonic()
            else:
                await asyncio.sleep(POLL_SECONDS)


def _seek(reader: FileReader, origin: str, offset: int) -> None:
    if origin not in ("start", "end") or offset < 0:
        raise InputError("the origin must be start or end, and the offset 0 or more")
    if origin == "end":
        reader.seek_last_bytes(offset)
    else:
        reader.offset = min(offset, reader.size())
