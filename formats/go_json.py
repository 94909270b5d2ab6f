"""JSON as Go reads and writes it, for job files and templates alike."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from .go_text import check_length

_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_ESCAPED = re.compile(r'["\\<>&\x00-\x1f\u2028\u2029\ud800-\udfff]')
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class InOrder(dict[str, Any]):
    """The fields of a struct, which are not sorted as the keys of a map are."""


def decode(text: str, number: Callable[[str], Any]) -> Any:
    """`number` makes each number's value from its digits. Raises ValueError."""

    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not JSON")

    return _repaired(json.loads(text, parse_int=number, parse_float=number, parse_constant=refuse))


def _repaired(value: Any) -> Any:
    if isinstance(value, list):
        return [_repaired(item) for item in value]
    if isinstance(value, dict):
        return {_repaired(key): _repaired(item) for key, item in value.items()}
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def encode(value: Any, indent: str = "", margin: str = "\n") -> str:
    """On one line, unless there is an `indent`. Raises ValueError."""
    inner = margin + indent
    if isinstance(value, dict):
        colon, brackets = ": " if indent else ":", "{}"
        keys = value if isinstance(value, InOrder) else sorted(value)
        items = [encode(key) + colon + encode(value[key], indent, inner) for key in keys]
    elif isinstance(value, list):
        items, brackets = [encode(item, indent, inner) for item in value], "[]"
    else:
        return _scalar(value)
    if indent and items:
        check_length(sum(len(item) + len(inner) for item in items))
        return brackets[0] + inner + f",{inner}".join(items) + margin + brackets[1]
    return brackets[0] + ",".join(items) + brackets[1]


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        return f'"{_ESCAPED.sub(_escape, value)}"'
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"JSON cannot hold {value}")
        shortest = Decimal(repr(value)).normalize()
        return format(shortest, "f" if value == 0 or 1e-6 <= abs(value) < 1e21 else "e")
    return json.dumps(value)


def _escape(match: re.Match[str]) -> str:
    if _SURROGATE.match(match[0]):  # a byte that was not UTF-8
        return "\\ufffd"
    return _ESCAPES.get(match[0]) or f"\\u{ord(match[0]):04x}"
