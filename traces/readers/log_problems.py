"""Which records of an agent's log tell of trouble, and what a record is about."""

import re
from functools import lru_cache
from typing import NamedTuple

from .context import UUID
from .log_messages import MAX_TEXT, Keys
from .observations import ProblemKind

TROUBLE = ("warn", "error")

WAITS = (
    r"(?:alloc \S+ )?(?:waiting for|copying|copying from|streaming snapshot of)(?: remote)? "
    r"previous alloc|\(runner\) missing d|volume could not be |CSI plugin not ready"
    r"|bootstrapping (?:envoy|Consul)"
)
"""How the lines begin in which a hook says, below WARN, what it waits for."""

CHECKS = (
    r"check became unhealthy|restarting due to unhealthy check|alloc .{0,400}? became unhealthy"
    r"|restarting alloc .{0,300}? due to unhealthy check"
    r"|[Cc]heck (?:\S+ )?(?:is now critical|missed TTL|socket connection failed|timed out)"
)
NODES = (
    r"node (?:\S+ )?TTL expired|missed heartbeat|heartbeat missed|error heartbeating"
    r"|heartbeating failed|stopping alloc for stop_after_client_disconnect"
)
BELOW_WARNING = f"{WAITS}|{CHECKS}|{NODES}"
_NOTABLE = re.compile(f"(?P<waits>{WAITS})|(?P<check>{CHECKS})|(?P<node>{NODES})")
RUNS_TASKS = r"driver|hook|runner|executor|logmon|csi|vault|artifact|template"
_RUNS_TASKS = re.compile(RUNS_TASKS)
_TEMPLATE_RUNNER = re.compile(r"\((?:runner|view|watcher|child|clients)\) ")
_SOUNDS_BAD = re.compile(r"(?i)(?:failed|error|unable)\b|.*\berr(?:or)?=\S")

_ALLOC_KEYS = ("alloc", "allocID", "AllocID", "nomad_alloc_id")
_TASK = r"[\w.-]{1,128}"
_ALLOC_IN_TEXT = re.compile(rf"(?i)\balloc(?:ation)?(?:[ _]?id)?:? [\"'(]?({UUID})")
_TASK_IN_TEXT = re.compile(rf"\btask:? [\"']({_TASK})[\"']")
_ALLOC_PATH = re.compile(rf"alloc[/\\]+({UUID})(?:[/\\]+(?!alloc\b)({_TASK})[/\\])?")
_CONTAINER_NAME = re.compile(rf"/?({_TASK})-({UUID})")
_CONTAINER_ID = re.compile(r"container [\"']?([0-9a-f]{12})")
_OLD_NODE = re.compile(rf"node '({UUID})'")


class Record(NamedTuple):
    """A line of an agent's log, in any format."""

    level: str  # "" where a log viewer or syslog has dropped it
    module: str
    message: str
    keys: Keys


@lru_cache(maxsize=64)
def level_of(word: str) -> str:
    word = word.strip("[] ").lower()
    return {"err": "error", "warning": "warn"}.get(word, word)


def may_be_problem(level: str, text: str) -> bool:
    """A quick test of a record's text, before its keys are parsed."""
    return level in TROUBLE or bool(_NOTABLE.match(text) or (not level and _SOUNDS_BAD.match(text)))


def kind_of(record: Record, alloc: str) -> ProblemKind | None:
    """Of a record that may be a problem."""
    notable = _NOTABLE.match(record.message)
    if notable and not notable["waits"]:
        return ProblemKind.CHECK if notable["check"] else ProblemKind.NODE_DOWN
    is_of_tasks = _RUNS_TASKS.search(record.module) and "fingerprint" not in record.module
    if alloc or notable or is_of_tasks or _TEMPLATE_RUNNER.match(record.message):
        return ProblemKind.LOGGED
    return None


def is_waiting(record: Record) -> bool:
    return bool((notable := _NOTABLE.match(record.message)) and notable["waits"])


def text_of(record: Record) -> str:
    error = next(filter(None, map(record.keys.get, ("error", "err", "reason"))), None)
    return f"{record.message}: {error}"[:MAX_TEXT] if error else record.message[:MAX_TEXT]


def subject_of(record: Record, kind: ProblemKind) -> str:
    if kind is ProblemKind.NODE_DOWN:
        old = _OLD_NODE.search(record.message)
        return old[1] if old else str(record.keys.get("node_id") or "")[:128]
    if kind is ProblemKind.CHECK:
        old = re.search(r"[Cc]heck [\"']([^\"']+)", record.message)
        return (old[1] if old else str(record.keys.get("check") or ""))[:128]
    return record.module[:128]


def keyed_names(keys: Keys) -> tuple[str, str]:
    """The allocation and task that a record's keys give."""
    alloc, task = keys.get("alloc_id"), keys.get("task") or keys.get("task_name")
    if not (alloc and task) and str(keys.get("task_id")).count("/") == 2:
        alloc, task, _ = str(keys["task_id"]).split("/")
    return str(alloc or ""), str(task or "")[:128]


def names_of(record: Record) -> tuple[str, str]:
    """The allocation and task that a record names in any way."""
    keys = record.keys
    alloc, task = keyed_names(keys)
    if alloc := alloc or str(next(filter(None, map(keys.get, _ALLOC_KEYS)), "")):
        return alloc, task
    if found := _CONTAINER_NAME.fullmatch(str(keys.get("container_name"))):
        return found[2], found[1]
    text = text_of(record)
    if found := _ALLOC_IN_TEXT.search(text):
        # The only ID in "failed to query previous alloc" is that of another allocation.
        if not text.endswith("previous ", 0, found.start()):
            named = _TASK_IN_TEXT.search(text)
            return found[1], task or (named[1] if named else "")
    elif found := _ALLOC_PATH.search(text):
        return found[1], task or found[2] or ""
    return "", task


def container_of(record: Record) -> str:
    """The short ID of the container that a driver's record names."""
    keyed = record.keys.get("container_id") or record.keys.get("container")
    found = _CONTAINER_ID.search(f"container {keyed}" if keyed else record.message)
    return found[1] if found else ""
