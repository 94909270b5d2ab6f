"""A task's log, in the frames that `nomad alloc logs` reads."""

import asyncio
import base64
import json
import time
from collections.abc import Callable
from pathlib import Path

from ..prepare.layout import alloc_dir
from ..task_logs import LogReader
from .wire import Channel, Message

POLL_SECONDS = 0.1
KEEPALIVE_SECONDS = 1.0


async def stream_log(
    channel: Channel, data_dir: Path, request: Message, still_here: Callable[[], bool]
) -> None:
    """Until its end; or, to follow it, until the user leaves or the allocation is collected."""
    folder = alloc_dir(data_dir, request["AllocID"])
    plain = request.get("PlainText")
    with LogReader(folder, request["Task"], request["LogType"]) as reader:
        _seek(reader, request.get("Origin") == "end", max(request.get("Offset") or 0, 0))
        sent_at = 0.0
        while not channel.stream.peer_finished:
            if data := reader.read():
                await channel.send({"Payload": data if plain else _frame(reader, data)})
                await asyncio.sleep(0)  # A long log must not keep the agent from its turn.
            elif not (request.get("Follow") and still_here()):
                return
            elif not plain and time.monotonic() > sent_at + KEEPALIVE_SECONDS:
                await channel.send({"Payload": b"{}\n"})
                sent_at = time.monotonic()
            else:
                await asyncio.sleep(POLL_SECONDS)


def _seek(reader: LogReader, from_end: bool, offset: int) -> None:
    if from_end and not offset:
        reader.seek_last_lines(0)
    else:
        reader.seek(-offset if from_end else offset)


def _frame(reader: LogReader, data: bytes) -> bytes:
    frame = {
        "File": f"alloc/logs/{reader.name}",
        "Offset": reader.offset,
        "Data": base64.b64encode(data).decode(),
    }
    return json.dumps(frame).encode() + b"\n"
