"""Those of Nomad's template functions that need nothing but their arguments and the environment."""

import base64
import hashlib
import math
import operator
import re
import time
from collections.abc import Callable
from typing import Any

import regex

from .. import go_regexp, go_text
from . import times
from .json_text import from_json, to_json
from .limits import MAX_ROUNDS
from .literals import to_float
from .printing import joined
from .values import Callee, Int64, Strings, from_bytes, is_whole, to_bytes, wrapped

Lookup = Callable[[str], str | None]

_NOT_INTEGERS = "expected integers, as from parseInt; a number from parseJSON is a float"
# From a word's first letter that has a case. One apostrophe, dot or colon does not end a word.
_IN_WORD = r"[\p{Cased}\p{WB=LE}\p{WB=HL}\p{WB=NU}\p{WB=EX}\p{WB=Extend}\p{WB=FO}\p{WB=ZWJ}]"
_JOINS_WORD = r"[\p{WB=ML}\p{WB=MB}\p{WB=SQ}]"
_WORD = regex.compile(rf"(\p{{Cased}})((?:{_JOINS_WORD}?{_IN_WORD})*)")


def environment_functions(lookup: Lookup) -> dict[str, Callee]:
    def or_default(name: object, default: object) -> object:
        value = lookup(name) if isinstance(name, str) else None
        return default if value is None else value

    def must_env(name: str) -> str:
        if not (value := lookup(name)):
            raise ValueError(f"required environment variable {name} is empty")
        return value

    return {
        "env": (lambda name: or_default(name, ""), object),
        "envOrDefault": (or_default, object, object),
        "mustEnv": (must_env, str),
    }


def _arithmetic(
    of_wholes: Callable[[int, int], int], of_floats: Callable[[float, float], float]
) -> Callee:
    def function(right: Any, left: Any) -> float:
        if is_whole(left) and is_whole(right):
            return wrapped(of_wholes(left, right))
        if not all(is_whole(number) or isinstance(number, float) for number in (left, right)):
            raise ValueError("expected numbers; parseInt makes one of a string")
        return of_floats(float(left), float(right))

    return function, object, object


def quotient(left: int, right: int) -> int:
    """Rounded towards zero."""
    if right == 0:
        raise ValueError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _ratio(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def remainder(left: int, right: int) -> int:
    return left - right * quotient(left, right)


def _no_remainder(left: float, right: float) -> float:
    raise ValueError(_NOT_INTEGERS)


def _parse_int(text: str) -> int:
    try:
        number = int(text or 0)
    except ValueError:
        raise ValueError(f'"{text[:40]}" is not an integer') from None
    if number != wrapped(number):
        raise ValueError("the number is too large")
    return Int64(number)


def _parse_json(text: object) -> object:
    if text and not isinstance(text, str):
        raise ValueError("expected a string")
    return from_json(str(text or "{}"))


def _parse_bool(text: str) -> bool:
    if text.lower() not in ("", "0", "f", "false", "1", "t", "true"):
        raise ValueError(f'"{text}" is neither true nor false')
    return text.lower() in ("1", "t", "true")


def _contains(item: Any, collection: Any) -> bool:
    """Nomad looks only into strings and lists, and finds only a string or a number of its type."""
    if isinstance(collection, str):
        return isinstance(item, str) and item in collection
    if not isinstance(collection, list) or not (is_whole(item) or isinstance(item, str | float)):
        return False
    kind = int if is_whole(item) else type(item)
    return any(isinstance(m, kind) and not isinstance(m, bool) and m == item for m in collection)


def _indent(spaces: int, text: str) -> str:
    go_text.check_length(spaces * (text.count("\n") + 1))
    return re.sub(r"(?m)^(?=.)", " " * spaces, text)


def _join(separator: str, words: list[Any]) -> str:
    if not all(isinstance(word, str) for word in words):
        raise ValueError("expected a list of strings")
    return joined(words, separator)


def _split(separator: str, text: str) -> Strings:
    trimmed = go_text.trim_space(text)
    return Strings(go_text.split(separator, trimmed) if trimmed else [])


def _loop(first: Any, second: Any = None, *others: object) -> list[Int64]:
    if others:
        raise ValueError(f"it takes 1 or 2 arguments, not {2 + len(others)}")
    bounds = [first] if second is None else [first, second]
    if not all(is_whole(bound) or isinstance(bound, str) for bound in bounds):
        raise ValueError(_NOT_INTEGERS)
    numbers = range(*(_parse_int(b) if isinstance(b, str) else b for b in bounds))
    if numbers[MAX_ROUNDS:]:
        raise ValueError(f"a loop has at most {MAX_ROUNDS} rounds")
    return [Int64(number) for number in numbers]


def _timestamp(layout: str = times.RFC_3339, *others: str) -> str:
    if others:
        raise ValueError("it takes at most 1 argument")
    now = time.time_ns()
    return str(now // 10**9) if layout == "unix" else times.formatted(now, layout, is_local=False)


def _to_yaml(value: object) -> str:
    from .yaml_text import to_yaml

    return to_yaml(value)


NOMAD_FUNCTIONS: dict[str, Callee] = {
    "add": _arithmetic(operator.add, operator.add),
    "subtract": _arithmetic(operator.sub, operator.sub),
    "multiply": _arithmetic(operator.mul, operator.mul),
    "divide": _arithmetic(quotient, _ratio),
    "modulo": _arithmetic(remainder, _no_remainder),
    "base64Decode": (lambda text: from_bytes(go_text.from_base64(text)), str),
    "base64Encode": (lambda text: base64.b64encode(to_bytes(text)).decode(), str),
    "contains": (_contains, object, object),
    "in": (lambda collection, item: _contains(item, collection), object, object),
    "indent": (_indent, int, str),
    "join": (_join, str, list),
    "loop": (_loop, object, object, ...),
    "md5sum": (lambda text: hashlib.md5(to_bytes(text)).hexdigest(), str),
    "parseBool": (_parse_bool, str),
    "parseFloat": (lambda text: to_float(text or "0"), str),
    "parseInt": (_parse_int, str),
    "parseJSON": (_parse_json, object),
    "regexMatch": (go_regexp.search, str, str),
    "regexReplaceAll": (go_regexp.replace, str, str, str),
    "replaceAll": (lambda old, new, text: go_text.replace(text, old, new), str, str, str),
    "sha256Hex": (lambda text: hashlib.sha256(to_bytes(text)).hexdigest(), str),
    "split": (_split, str, str),
    "timestamp": (_timestamp, str, ...),
    "toJSON": (to_json, object),
    "toJSONPretty": (lambda value: to_json(value, "  "), object),
    "toLower": (go_text.lower, str),
    "toTitle": (lambda text: _WORD.sub(lambda word: word[1].title() + word[2], text), str),
    "toUpper": (go_text.upper, str),
    "toYAML": (_to_yaml, object),
    "trimPrefix": (lambda prefix, text: text.removeprefix(prefix), str, str),
    "trimSpace": (go_text.trim_space, str),
    "trimSuffix": (lambda suffix, text: text.removesuffix(suffix), str, str),
}
