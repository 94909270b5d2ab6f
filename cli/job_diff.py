"""How two versions of a job differ, laid out as `nomad job history -p` does."""

import difflib
import json
from collections.abc import Iterator
from typing import Any

from ..formats.phrases import printable
from ..model.durations import go_duration
from .job_validate import without_passwords

_NOT_SETTINGS = ("Version", "Status", "Stable", "Stop", "SubmitTime", "Deployment")
_USERS_KEYS = ("Config", "Env", "Meta", "Header", "GetterOptions", "GetterHeaders")
_DURATIONS = ("Timeout", "Delay", "Interval", "Time", "Deadline", "Stagger", "Grace", "Splay")
_BLOCKS = {
    "TaskGroups": ("Task Group", "Name"),
    "Tasks": ("Task", "Name"),
    "Services": ("Service", "Name"),
    "Checks": ("Check", "Name"),
    "Templates": ("Template", "DestPath"),
    "ReservedPorts": ("Static Port", "Label"),
    "DynamicPorts": ("Dynamic Port", "Label"),
}
"""Lists whose items are matched by a name: what one is called, and the key of that name."""


def diff(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    old, new = (
        {key: value for key, value in job.items() if key not in _NOT_SETTINGS}
        for job in (before, after)
    )
    if old == new:
        return []
    old, new = (_settings(without_passwords(job)) for job in (old, new))
    lines = [*_changes(f"Job: {_shown(after['ID'])}", old, new)]
    if old == new:
        lines.append("  +/- only what is not shown here, such as a registry's password")
    return [printable(line) for line in lines]


def _settings(block: dict[str, Any], *, is_users: bool = False) -> dict[str, Any]:
    """By heading, each a value or more settings. What is unset is left out."""
    found: dict[str, Any] = {}
    for key, value in block.items():
        if isinstance(value, dict):
            if inner := _settings(value, is_users=is_users or key in _USERS_KEYS):
                found[key] = inner
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            for heading, item in _headed(key, value, is_users):
                found[heading] = _settings(item, is_users=is_users)
        elif is_users:
            found[key] = value
        elif value not in (None, ""):
            is_duration = isinstance(value, int) and key.endswith(_DURATIONS)
            found[key] = go_duration(value / 1e9) if is_duration else value
    return found


def _headed(key: str, items: list[dict[str, Any]], is_users: bool) -> Iterator[tuple[str, Any]]:
    kind, label = _BLOCKS.get(key, (key, ""))
    names = [_shown(item.get(label)) for item in items]
    by_name = label and not is_users and len(set(names)) == len(names)
    for number, item in enumerate(items):
        yield f"{kind}: {names[number]}" if by_name else f"{key}[{number}]", item


def _changes(heading: str, old: Any, new: Any) -> Iterator[str]:
    mark = "+" if old is None else "-" if new is None else "+/-"
    if all(isinstance(each, dict | None) for each in (old, new)):
        yield f"{mark} {heading}"
        old, new = old or {}, new or {}
        for key in old | new:
            if old.get(key) != new.get(key):
                yield from (f"  {line}" for line in _changes(key, old.get(key), new.get(key)))
    elif isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
        yield f"{mark} {heading}:"
        lines = difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=1)
        yield from (f"    {line}" for line in list(lines)[2:])
    else:
        values = (_shown(each) for each in (old, new) if each is not None)
        yield f"{mark} {heading}: {' => '.join(values)}"


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
