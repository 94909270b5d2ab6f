"""Plain text for the supervisor's commands, which must start faster than rich can be imported."""

import json
import re
import sys
import time
from collections.abc import Iterable, Sequence

from ..formats.phrases import printable

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f](?:(?<=\x1b)(\[[0-9;]{0,32}m)|(?<=\r)(\n))?"


def tamed(output: str) -> str:
    """A task's output for a terminal: lines, tabs and colours stay, and no other control."""
    return re.sub(
        _CONTROL, lambda match: match[0] if match.lastindex else repr(match[0])[1:-1], output
    )


def columns(rows: Iterable[Sequence[object]], gap: str = "  ") -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(gap.join(map(str.ljust, row, widths)).rstrip() for row in cells)


def one_line(text: str, limit: int) -> str:
    words = " ".join(text.split())
    return words if len(words) <= limit else f"{words[:limit]}…"


def check_answer(status_code: int, output: str, limit: int) -> str:
    code = f"HTTP {status_code}" if status_code else ""
    return ": ".join(filter(None, (code, one_line(output, limit))))


def timestamp(nanoseconds: int) -> str:
    text = time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(nanoseconds // 10**9))
    return f"{text[:-2]}:{text[-2:]}".replace("+00:00", "Z")


def ago(nanoseconds: int) -> str:
    seconds = max(0, time.time_ns() - nanoseconds) // 10**9
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit} ago"
    return f"{seconds}s ago"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))
