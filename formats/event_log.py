"""The agent's event log: JSON lines in the shape of Nomad's own, so that one reader serves both."""

import json

from .history import TaskEvent, rfc3339

FORMAT_VERSION = 1
_VERSION = {"allocward_log": FORMAT_VERSION}  # on every line, since logs are rotated and cut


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
    return json.dumps(head | keys | _VERSION, separators=(",", ":")) + "\n"
