"""A record of an agent's log, and the allocation, task and container that it is about."""

from functools import lru_cache
from typing import NamedTuple

from .context import UUID
from .log_messages import MAX_TEXT, Keys
from .patterns import lazy

ALLOC_ID = lazy(r"[\w<>\[\]-]{4,64}")
"""People shorten IDs, and put words in their place."""

_DETAILS = ("error", "err", "reason", "stderr")
_ALLOC_KEYS = ("alloc", "allocID", "AllocID", "nomad_alloc_id")
_TASK = r"[\w.-]{1,128}"
_ALLOC_IN_TEXT = lazy(rf"(?i)\balloc(?:ation)?(?:[ _]?id)?:? [\"'(]?({UUID})")
_TASK_IN_TEXT = lazy(rf"\btask:? [\"']({_TASK})[\"']")
_ALLOC_PATH = lazy(rf"alloc[/\\]+({UUID})(?:[/\\]+(?!alloc\b)({_TASK})[/\\])?")
_CONTAINER_NAME = lazy(rf"/?({_TASK})-({UUID})")
_CONTAINER_ID = lazy(r"container [\"']?([0-9a-f]{12})")


class LogRecord(NamedTuple):
    """A line of an agent's log, in any format."""

    level: str  # "" where a log viewer or syslog has dropped it
    module: str
    message: str
    keys: Keys


@lru_cache(maxsize=64)
def level_of(word: str) -> str:
    word = word.strip("[] ").lower()
    return {"err": "error", "warning": "warn"}.get(word, word)


def text_of(record: LogRecord) -> str:
    """Its message, and then its error."""
    details = (str(detail).strip() for detail in map(record.keys.get, _DETAILS) if detail)
    return ": ".join([record.message, *details])[:MAX_TEXT]


def keyed_names(keys: Keys) -> tuple[str, str]:
    """The allocation and task that a record's keys give."""
    alloc, task = keys.get("alloc_id"), keys.get("task") or keys.get("task_name")
    if not (alloc and task) and str(keys.get("task_id")).count("/") == 2:
        alloc, task, _ = str(keys["task_id"]).split("/")
    return str(alloc or ""), str(task or "")[:128]


def names_of(record: LogRecord) -> tuple[str, str]:
    """The allocation and task that a record names in any way."""
    keys = record.keys
    alloc, task = keyed_names(keys)
    if alloc := alloc or str(next(filter(None, map(keys.get, _ALLOC_KEYS)), "")):
        return alloc, task
    if found := _CONTAINER_NAME.fullmatch(str(keys.get("container_name"))):
        return found[2], found[1]
    text = text_of(record)
    named = None if task else _TASK_IN_TEXT.search(text)
    task = named[1] if named else task
    if found := _ALLOC_IN_TEXT.search(text):
        # The only ID in "failed to query previous alloc" is that of another allocation.
        if not text.endswith("previous ", 0, found.start()):
            return found[1], task
    elif found := _ALLOC_PATH.search(text):
        return found[1], task or found[2] or ""
    return "", task


def container_of(record: LogRecord) -> str:
    """The short ID of the container that a driver's record names."""
    keyed = record.keys.get("container_id") or record.keys.get("container")
    found = _CONTAINER_ID.search(f"container {keyed}" if keyed else record.message)
    return found[1] if found else ""
