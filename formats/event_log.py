"""The agent's event log: JSON lines in the shape of Nomad's own, so that one reader serves both."""

import json
from collections.abc import Mapping

from .errors import InputError
from .history import TaskEvent, rfc3339

FORMAT_VERSION = 1
VERSION_KEY = "allocward_log"  # on every line, since logs are rotated and cut


def check_version(record: Mapping[str, object], place: str) -> None:
    """A line of a later format may look like ours, and mean something else."""
    version = str(record[VERSION_KEY]).removesuffix(".0")  # Collectors change numbers' types.
    if version == str(FORMAT_VERSION):
        return
    if not version.isdecimal() or not version.strip("0"):
        raise InputError(f"{place}: {VERSION_KEY} is {version[:20]!r}, which is no format version")
    raise InputError(
        f"{place}: the event log has format version {version[:20]}, and this allocward reads "
        f"version {FORMAT_VERSION}: it needs a newer allocward"
    )


def agent_started(time: int, node_id: str) -> str:
    return _line(time, "client", "started client", node_id=node_id)


def task_event(alloc_id: str, event: TaskEvent) -> str:
    note = event.note
    return _line(
        event.time,
        "client.alloc_runner.task_runner",
        "Task event",
        alloc_id=alloc_id,
        task=note.task,
        type=str(note.type),
        msg=note.message,
        failed=note.fails,
    )


def finished(time: int, alloc_id: str) -> str:
    return _line(time, "client.gc", "marking allocation for GC", alloc_id=alloc_id)


def collected(time: int, alloc_id: str) -> str:
    return _line(time, "client.gc", "alloc garbage collected", alloc_id=alloc_id)


def _line(time: int, module: str, message: str, **keys: object) -> str:
    head = {"@level": "info", "@message": message, "@module": module, "@timestamp": rfc3339(time)}
    return json.dumps(head | keys | {VERSION_KEY: FORMAT_VERSION}, separators=(",", ":")) + "\n"
