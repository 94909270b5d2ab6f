"""The functions that every Go template has, but for `and` and `or`, which the interpreter runs."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote_plus

from .printing import joined, shown, sprint, sprintf, text_of
from .values import (
    Byte,
    Callee,
    Strings,
    Struct,
    TypedMap,
    from_bytes,
    is_whole,
    to_bytes,
    type_name,
)

_HTML = str.maketrans(
    {"\0": "\ufffd", '"': "&#34;", "'": "&#39;", "&": "&amp;", "<": "&lt;", ">": "&gt;"}
)


def _members(value: object) -> Any:
    if not isinstance(value, str | list | dict):
        raise ValueError(f"expected a string, a list or a map, not {type_name(value)}")
    return to_bytes(value) if isinstance(value, str) else value


def _position(index: Any, highest: int) -> int:
    if not is_whole(index):
        raise ValueError(f"an index must be an integer, not {type_name(index)}")
    if not 0 <= index <= highest:
        raise ValueError(f"the index {index} is out of range")
    return int(index)


def _index(value: Any, *indexes: Any) -> object:
    for index in indexes:
        members = _members(value)
        if isinstance(members, dict):
            zero = members.zero if isinstance(members, TypedMap) else None
            value = (
                members.get(index, zero) if isinstance(index, str | int | float | None) else None
            )
        else:
            member = members[_position(index, len(members) - 1)]
            value = Byte(member) if isinstance(members, bytes) else member
    return value


def _slice(value: Any, *indexes: Any) -> object:
    if not isinstance(value, str | list):
        raise ValueError(f"expected a string or a list, not {type_name(value)}")
    if len(indexes) > (2 if isinstance(value, str) else 3):
        raise ValueError("there are too many indexes")
    members = _members(value)
    bounds = [_position(index, len(members)) for index in indexes]
    if bounds != sorted(bounds):
        raise ValueError("the indexes are not in order")
    start, stop, *_ = [*bounds, None, None]
    part = members[start:stop]
    if isinstance(value, str):
        return from_bytes(part)
    return Strings(part) if isinstance(value, Strings) else part


def _check_alike(left: object, right: object) -> None:
    if type(left) is not type(right) and not (is_whole(left) and is_whole(right)):
        raise ValueError(f"{type_name(left)} cannot be compared with {type_name(right)}")


def _equal(left: object, right: object) -> bool:
    if left is None or right is None:
        return left is right
    if isinstance(left, list | dict):
        raise ValueError("lists and maps cannot be compared")
    _check_alike(left, right)
    if isinstance(left, Struct) and isinstance(right, Struct):  # Their fields may be lists.
        return left is right or (left.text is not None and left == right)
    return left == right


def _less(left: Any, right: Any) -> bool:
    _check_alike(left, right)
    if isinstance(left, str):
        return to_bytes(left) < to_bytes(right)
    if not is_whole(left) and not isinstance(left, float):
        raise ValueError(f"values of type {type_name(left)} have no order")
    return bool(left < right)


def _call(value: object, *arguments: object) -> None:
    raise ValueError(f"{type_name(value)} is not a function")  # No value of a template is one.


def _escaping(escape: Callable[[str], str]) -> Callee:
    return (
        lambda *values: escape(sprint(*(shown(v) if v is None else v for v in values))),
        object,
        ...,
    )


def _for_javascript(match: re.Match[str]) -> str:
    sign = match[0]
    if sign in "\\'\"":
        return f"\\{sign}"
    is_kept = sign > "\x7f" and (sign.isprintable() or "\ud800" <= sign <= "\udfff")
    return sign if is_kept else f"\\u{ord(sign):04X}"


GO_FUNCTIONS: dict[str, Callee] = {
    "call": (_call, object, object, ...),
    "eq": (lambda left, *others: any(_equal(left, o) for o in others), object, object, object, ...),
    "ge": (lambda left, right: not _less(left, right), object, object),
    "gt": (lambda left, right: not (_less(left, right) or left == right), object, object),
    "html": _escaping(lambda text: text.translate(_HTML)),
    "index": (_index, object, object, ...),
    "js": _escaping(lambda text: re.sub(r"""[\\'"<>&=]|[^ -\x7f]""", _for_javascript, text)),
    "le": (lambda left, right: _less(left, right) or left == right, object, object),
    "len": (lambda value: len(_members(value)), object),
    "lt": (_less, object, object),
    "ne": (lambda left, right: not _equal(left, right), object, object),
    "not": (lambda value: not value, object),
    "print": (sprint, object, ...),
    "printf": (sprintf, str, object, ...),
    "println": (lambda *values: joined(map(text_of, values), " ") + "\n", object, ...),
    "slice": (_slice, object, object, ...),
    "urlquery": _escaping(lambda text: quote_plus(to_bytes(text))),
}
