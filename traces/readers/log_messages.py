"""Which of the agent's log messages say something about a lifecycle, and what."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from ...model.durations import go_duration
from ...model.events import EventType
from ...model.task_notes import WITHIN_POLICY
from .context import UUID
from .event_types import RESTORE_FAILED, event_type
from .messages import LEAKED
from .observations import LogSign
from .patterns import lazy

Keys = Mapping[str, Any]
Meaning = tuple[str, str] | None
"""What a line shows, and the text that goes with it."""

MAX_TEXT = 600

AGENT_START = "Starting Nomad agent..."
VIEW = "updated allocations"
NODE = "started client"
TASK_EVENT = "Task event"


def _text(keys: Keys, name: str) -> str:
    return str(keys.get(name) or "")[:MAX_TEXT]


def _means(what: str, key: str = "") -> Callable[[Keys], Meaning]:
    return lambda keys: (what, _text(keys, key))


def _event(type_key: str, text_key: str) -> Callable[[Keys], Meaning]:
    def read(keys: Keys) -> Meaning:
        name = _text(keys, type_key)
        return (event_type(name), _text(keys, text_key)) if name else None

    return read


def _delay(keys: Keys, name: str) -> str:
    """Text logs spell a duration out; JSON logs give nanoseconds."""
    value = keys.get(name)
    return (
        go_duration(value / 1e9) if type(value) is int and 0 <= value < 2**63 else _text(keys, name)
    )


def restarting_text(reason: str, delay: str) -> str:
    """The message of a Restarting event."""
    prefix = f"{reason} - " if reason not in ("", WITHIN_POLICY) else ""
    return f"{prefix}Task restarting in {delay}"


def _restarting(keys: Keys) -> Meaning:
    return EventType.RESTARTING, restarting_text(_text(keys, "reason"), _delay(keys, "delay"))


def _task_delay(keys: Keys) -> Meaning:
    delay = _delay(keys, "shutdown_delay")
    text = f"Waiting for shutdown_delay of {delay} before killing the task."
    return EventType.SHUTDOWN_DELAY, text


def _group_delay(keys: Keys) -> Meaning:
    return LogSign.GROUP_DELAY, _delay(keys, "shutdown_delay")


def _removals(keys: Keys) -> Meaning:
    return (LogSign.DROPPED, "") if str(keys.get("removed", 0)) != "0" else None


def _kill_given_up(keys: Keys) -> Meaning:
    return LogSign.KILL_FAILED, f"{LEAKED}: {_text(keys, 'error')}"


def _logmon_failed(keys: Keys) -> Meaning:
    return (LogSign.NO_HANDSHAKE, "") if "preface" in _text(keys, "error") else None


ECHOES: dict[str, Callable[[Keys], Meaning]] = {
    "lifecycle start condition has been met, proceeding": _means(LogSign.STARTING),
    "opening fifo": _means(LogSign.STARTING),
    "restarting task": _restarting,
    "running driver failed": _means(EventType.DRIVER_FAILURE, "error"),
    "prestart failed": _means(EventType.HOOK_FAILED, "error"),
    "waiting before killing task": _task_delay,
    "setting task state": _event("event", ""),
    "appending task event": _event("event", ""),
    "Kill requested": _event("event_type", "event_reason"),
    "Kill event": _event("event_type", "event_reason"),
    "task failed to restore; waiting to contact server before restarting": _means(RESTORE_FAILED),
}
"""All that a log before 1.5 shows of task events. From 1.5 they only repeat `Task event`."""

MESSAGES: dict[str, Callable[[Keys], Meaning]] = {
    **ECHOES,
    TASK_EVENT: _event("type", "msg"),
    "not restarting task": _means(LogSign.NOT_RESTARTED, "reason"),
    "task run loop exiting": _means(LogSign.LOOP_ENDED),
    "error recovering task; cleaning up": _means(LogSign.RECOVERY_FAILED),
    "failed to reattach to executor": _means(LogSign.REATTACH_FAILED),
    "failed to reattach to logmon process": _means(LogSign.REATTACH_FAILED),
    "failed to start logmon": _logmon_failed,
    "stdio service not available, stdout/stderr syncing unavailable": _means(LogSign.NO_HANDSHAKE),
    "error closing client during Kill": _means(LogSign.CLOSED_IN_ORDER),
    "plugin failed to exit gracefully": _means(LogSign.PLUGIN_KILLED),
    "reattached plugin process exited": _means(LogSign.REATTACHED_EXIT),
    "failed to kill task": _means(LogSign.KILL_FAILED, "error"),
    f"failed to kill task. {LEAKED}": _kill_given_up,
    "restarting due to unhealthy check": _means(LogSign.CHECK_FIRED),
    "delay before killing tasks": _group_delay,
    "waiting before removing group service": _group_delay,
    "marking allocation for GC": _means(LogSign.MARKED),
    "garbage collecting allocation": _means(LogSign.COLLECTING, "reason"),
    "alloc garbage collected": _means(LogSign.COLLECTED),
    "allocation updates": _removals,
    "using state directory": _means(LogSign.AGENT_STARTED),
    NODE: _means(LogSign.AGENT_STARTED),
    AGENT_START: _means(LogSign.AGENT_STARTED),
    "shutting down": _means(LogSign.AGENT_STOPPED),
    VIEW: lambda _: None,
}

OF_THE_NODE = frozenset((LogSign.AGENT_STARTED, LogSign.AGENT_STOPPED, LogSign.DROPPED))
OF_THE_ALLOCATION = frozenset((LogSign.CHECK_FIRED, LogSign.GROUP_DELAY, LogSign.MARKED,
                               LogSign.COLLECTING, LogSign.COLLECTED))  # fmt: skip

_ALLOC = rf"[\"']?(?P<alloc_id>{UUID})[\"']?"
_TASK = r"[\"']?(?P<task>[^\"']{1,128}?)[\"']?"
_EXIT = r"Wait returned exit code (?P<code>-?\d+), signal (?P<signal>\d+), and error (?P<error>.*)"

# Up to 0.8 the log was free prose: each form, and the later message that says the same.
PROSE: tuple[tuple[re.Pattern[str], str, Keys], ...] = tuple(
    (lazy(pattern), message, keys)
    for pattern, message, keys in (
        (r"updated allocations at index (?P<index>\d+)(?: \(total (?P<total>\d+)\))?", VIEW, {}),
        (r"allocs: \(added \d+\) \(removed (?P<removed>\d+)\)", "allocation updates", {}),
        (rf"Restarting task {_TASK} for alloc {_ALLOC} in (?P<delay>\S+)", "restarting task", {}),
        (rf"Not restarting task: {_TASK} for alloc: {_ALLOC}", "not restarting task", {}),
        (
            rf"task {_TASK} for alloc {_ALLOC} failed: {_EXIT}",
            TASK_EVENT,
            {"type": EventType.TERMINATED},
        ),
        (
            rf"task {_TASK} for alloc {_ALLOC} completed successfully",
            TASK_EVENT,
            {"type": EventType.TERMINATED, "msg": "Exit Code: 0"},
        ),
        (
            rf"failed to (?:start|initialize) task {_TASK} for alloc {_ALLOC}: (?P<error>.*)",
            "running driver failed",
            {},
        ),
        (rf"starting task context for {_TASK} \(alloc {_ALLOC}\)", "opening fifo", {}),
        (
            rf"failed to kill task {_TASK} (?:for )?alloc {_ALLOC}\.(?P<error>.*)",
            "failed to kill task",
            {},
        ),
        (rf"marking allocation {_ALLOC} for GC", "marking allocation for GC", {}),
        (
            rf"garbage collecting allocation {_ALLOC}(?: due to (?P<reason>.*))?",
            "garbage collecting allocation",
            {},
        ),
        (rf"garbage collected {_ALLOC}", "alloc garbage collected", {}),
        (r"using state directory ", "using state directory", {}),
    )
)
PROSE_STARTS = ("allocs: ", "Restarting task", "Not restarting task", "task [\"']", "failed to ",
                "starting task context", "marking allocation", "garbage collect")  # fmt: skip


def from_prose(text: str) -> tuple[str, Keys] | None:
    for pattern, message, fixed in PROSE:
        if found := pattern.match(text):
            keys = {**fixed, **found.groupdict()}
            if "code" in keys:
                signal = f", Signal: {keys['signal']}" if keys["signal"] != "0" else ""
                keys["msg"] = f"Exit Code: {keys['code']}{signal}"
            return message, keys
    return None
