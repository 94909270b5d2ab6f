"""Those of Nomad's template functions that need neither Consul nor Vault.

Go's numbers are Python's: an int stands for an int64, and a float for a float64. The piped value
is the last argument. Each function raises ValueError with a message for the user.
"""

import base64
import hashlib
import math
import operator
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import regex

from . import go_json, go_regexp, go_text

Lookup = Callable[[str], str | None]

MAX_ITERATIONS = 100_000

_NOT_INTEGERS = "expected integers, as from parseInt; a number from parseJSON is a float"
_INT64 = range(-(2**63), 2**63)
# From a word's first letter that has a case. One apostrophe, dot or colon does not end a word.
_IN_WORD = r"[\p{Cased}\p{WB=LE}\p{WB=HL}\p{WB=NU}\p{WB=EX}\p{WB=Extend}\p{WB=FO}\p{WB=ZWJ}]"
_JOINS_WORD = r"[\p{WB=ML}\p{WB=MB}\p{WB=SQ}]"
_WORD = regex.compile(rf"(\p{{Cased}})((?:{_JOINS_WORD}?{_IN_WORD})*)")


def functions_for(lookup: Lookup) -> dict[str, Callable[..., object]]:
    """All of them, with those that read variables asking `lookup`."""

    def must_env(name: str) -> str:
        if not (value := lookup(name)):
            raise ValueError(f"required environment variable {name} is empty")
        return value

    return _FUNCTIONS | {
        "env": lambda name: lookup(name) or "",
        "envOrDefault": lambda name, default: default if lookup(name) is None else lookup(name),
        "mustEnv": must_env,
    }


def _arithmetic(
    of_wholes: Callable[[int, int], int], of_floats: Callable[[float, float], float]
) -> Callable[[Any, Any], float]:
    def function(right: Any, left: Any) -> float:
        kinds = {type(left), type(right)}
        if not kinds <= {int, float}:
            raise ValueError("expected numbers; parseInt makes one of a string")
        if float in kinds:
            return of_floats(float(left), float(right))
        return (of_wholes(left, right) - _INT64.start) % 2**64 + _INT64.start

    return function


def _quotient(left: int, right: int) -> int:
    """Rounded towards zero."""
    if right == 0:
        raise ValueError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _ratio(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _remainder(left: int, right: int) -> int:
    return left - right * _quotient(left, right)


def _no_remainder(left: float, right: float) -> float:
    raise ValueError(_NOT_INTEGERS)


def _parse_int(text: str) -> int:
    if (number := int(text or 0)) not in _INT64:
        raise ValueError("the number is too large")
    return number


def _parse_float(text: str) -> float:
    is_hexadecimal = re.match(r"[+-]?0x.*p", text, re.IGNORECASE)
    number = float.fromhex(text.replace("_", "")) if is_hexadecimal else float(text or 0)
    if math.isinf(number) and "inf" not in text.lower():
        raise ValueError("the number is too large")
    return number


def _parse_bool(text: str) -> bool:
    if text.lower() not in ("", "0", "f", "false", "1", "t", "true"):
        raise ValueError(f'"{text}" is neither true nor false')
    return text.lower() in ("1", "t", "true")


def _contains(item: Any, collection: Any) -> bool:
    """Nomad looks only into strings and lists, and finds only a string or a number of its type."""
    if isinstance(collection, str):
        return isinstance(item, str) and item in collection
    if not isinstance(collection, list) or type(item) not in (str, int, float):
        return False
    return any(type(member) is type(item) and member == item for member in collection)


def _indent(spaces: Any, text: str) -> str:
    if type(spaces) not in (int, float) or spaces != int(spaces):
        raise ValueError("expected a whole number of spaces")
    go_text.check_length(spaces * (text.count("\n") + 1))
    return re.sub(r"(?m)^(?=.)", " " * int(spaces), text)


def _join(separator: str, words: list[str]) -> str:
    go_text.check_length(len(separator) * len(words))
    return separator.join(words)


def _split(separator: str, text: str) -> list[str]:
    return go_text.split(separator, trimmed) if (trimmed := go_text.trim_space(text)) else []


def _loop(first: Any, second: Any = None) -> list[int]:
    bounds = [first] if second is None else [first, second]
    if any(type(bound) not in (int, str) for bound in bounds):
        raise ValueError(_NOT_INTEGERS)
    numbers = range(*(int(bound or 0) for bound in bounds))
    if numbers[MAX_ITERATIONS:]:
        raise ValueError(f"a loop has at most {MAX_ITERATIONS} rounds")
    return list(numbers)


def _timestamp(layout: Any = None) -> str:
    now = datetime.now(UTC)
    forms = {None: now.strftime("%Y-%m-%dT%H:%M:%SZ"), "unix": str(int(now.timestamp())), "": ""}
    if layout not in forms:
        raise ValueError('timestamp takes no layout but "unix"')
    return forms[layout]


def _bytes(text: str) -> bytes:
    """Go's strings may hold any bytes."""
    return text.encode(errors="surrogateescape")


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "add": _arithmetic(operator.add, operator.add),
    "subtract": _arithmetic(operator.sub, operator.sub),
    "multiply": _arithmetic(operator.mul, operator.mul),
    "divide": _arithmetic(_quotient, _ratio),
    "modulo": _arithmetic(_remainder, _no_remainder),
    "base64Decode": lambda text: go_text.from_base64(text).decode(errors="surrogateescape"),
    "base64Encode": lambda text: base64.b64encode(_bytes(text)).decode(),
    "contains": _contains,
    "in": lambda collection, item: _contains(item, collection),
    "indent": _indent,
    "join": _join,
    "loop": _loop,
    "md5sum": lambda text: hashlib.md5(_bytes(text)).hexdigest(),
    "parseBool": _parse_bool,
    "parseFloat": _parse_float,
    "parseInt": _parse_int,
    "parseJSON": lambda text: go_json.decode(text or "{}", _parse_float),
    "regexMatch": go_regexp.search,
    "regexReplaceAll": go_regexp.replace,
    "replaceAll": lambda old, new, text: go_text.replace(text, old, new),
    "sha256Hex": lambda text: hashlib.sha256(_bytes(text)).hexdigest(),
    "split": _split,
    "timestamp": _timestamp,
    "toJSON": lambda value: go_json.encode(value),
    "toJSONPretty": lambda value: go_json.encode(value, "  "),
    "toLower": go_text.lower,
    "toTitle": lambda text: _WORD.sub(lambda word: word[1].title() + word[2], text),
    "toUpper": go_text.upper,
    "trimPrefix": lambda prefix, text: text.removeprefix(prefix),
    "trimSpace": go_text.trim_space,
    "trimSuffix": lambda suffix, text: text.removesuffix(suffix),
}
