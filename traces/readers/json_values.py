"""Taking what is wanted from JSON of any shape. A value of the wrong type counts as absent."""

from typing import Any

from .log_messages import MAX_TEXT

Object = dict[str, Any]

_KEPT = ("ID", "ModifyIndex", "ModifyTime", "ClientStatus", "DesiredStatus", "TaskGroup",
         "TaskStates", "Job", "ClientDescription", "DesiredDescription")  # fmt: skip
_KEPT_OF_EVENTS = ("Type", "Time", "DisplayMessage")
_KEPT_OF_TASKS = ("Name", "Lifecycle", "Leader", "RestartPolicy", "KillSignal", "KillTimeout",
                  "ShutdownDelay", "Driver")  # fmt: skip


def as_object(value: Any) -> Object:
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def text_at(value: Object, key: str) -> str:
    text = value.get(key)
    return text[:MAX_TEXT] if type(text) is str else ""


def word_at(value: Object, key: str) -> str:
    return text_at(value, key).strip().lower()


def as_integer(value: Any) -> int | None:
    return value if type(value) is int and abs(value) < 2**64 else None


def as_seconds(nanoseconds: Any) -> float | None:
    # Tools that fear for 64-bit numbers put them in quotes.
    if type(nanoseconds) is str and nanoseconds.isdecimal() and len(nanoseconds) < 20:
        nanoseconds = int(nanoseconds)
    usable = type(nanoseconds) in (int, float) and 0 <= nanoseconds < 2**63
    return nanoseconds / 1e9 if usable else None


def pare(allocation: Any) -> Object:
    """An allocation with only what is read of it, for keeping."""
    kept = _only(allocation, *_KEPT)
    lifecycles = _only(as_object(allocation).get("AllocatedResources"), "TaskLifecycles")
    states = {
        name: _only(state, "State")
        | {"Events": [_only(e, *_KEPT_OF_EVENTS) for e in as_list(as_object(state).get("Events"))]}
        for name, state in as_object(kept.get("TaskStates")).items()
    }
    groups = [
        _only(group, "Name", "ShutdownDelay", "RestartPolicy")
        | {"Tasks": [_only(task, *_KEPT_OF_TASKS) for task in as_list(group.get("Tasks"))]}
        for group in map(as_object, as_list(as_object(kept.get("Job")).get("TaskGroups")))
        if group.get("Name") == kept.get("TaskGroup")
    ]
    job = _only(kept.pop("Job", None), "Type") | {"TaskGroups": groups}
    return kept | {"AllocatedResources": lifecycles, "TaskStates": states, "Job": groups and job}


def _only(value: Any, *keys: str) -> Object:
    return {key: value[key] for key in keys if key in as_object(value)}
