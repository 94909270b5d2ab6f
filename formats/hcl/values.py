"""HCL's values as Python's, and the conversions that HCL makes unasked.

A value is None, a bool, a number (int, or Decimal if it has a fraction), a str, a list or a dict.
A plain list is what HCL calls a tuple, and a plain dict an object.
Each conversion raises ValueError with a message for the user.
"""

import re
import unicodedata
from decimal import Context, Decimal
from typing import Any

Number = int | Decimal

MAX_DIGITS = 100

_WIDE = Context(prec=160)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,6})?", re.ASCII)


class List(list[Any]):
    """Its members have one type. It never equals a tuple, such as `[]`."""


class Map(dict[str, Any]):
    """Its values have one type. It never equals an object, such as `{}`."""


class Set(list[Any]):
    """Sorted and without repeats. In a `for`, each member is its own key."""


def describe(value: Any) -> str:
    if isinstance(value, str):
        return f'"{value[:40]}"'
    if isinstance(value, int | Decimal):
        return to_text(value)
    return "null" if value is None else "a list" if isinstance(value, list) else "an object"


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Decimal):
        return format(value, "f").rstrip("0").removesuffix(".")
    raise ValueError(f"expected a string, not {describe(value)}")


def to_number(value: Any) -> Number:
    if isinstance(value, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        value = Decimal(str(value))
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        raise ValueError(f"expected a number, not {describe(value)}")
    exact = Decimal(value)
    if not exact.is_finite():
        raise ValueError(f"expected a number, not {exact}")
    if exact and abs(exact.adjusted()) >= MAX_DIGITS:
        raise ValueError(f"a number has more than {MAX_DIGITS} digits")
    return int(exact) if exact == int(exact) else exact.normalize(_WIDE)


def to_whole(value: Any) -> int:
    number = to_number(value)
    # Binary arithmetic can leave a result such as (1 - 0.9) * 10 a hair off.
    if abs(_WIDE.subtract(number, round(number))) > Decimal(f"1e-{MAX_DIGITS}"):
        raise ValueError(f"expected a whole number, not {describe(value)}")
    return round(number)


def to_bool(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value in ("true", "false", "1", "0"):
        return value in ("true", "1")
    raise ValueError(f"expected true or false, not {describe(value)}")


def to_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"expected a list, not {describe(value)}")
    return value


def to_texts(value: Any) -> list[str]:
    return [to_text(item) for item in to_list(value)]


def to_object(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected an object, not {describe(value)}")
    return value


def to_set(value: Any) -> Set:
    members = distinct(unified(to_list(value)))
    present = [member for member in members if member is not None]
    numbers = all(isinstance(member, int | Decimal) for member in present)
    nulls = [None] * (len(members) - len(present))
    return Set([*sorted(present, key=None if numbers else _order), *nulls])


def _order(member: Any) -> str:
    """Of two collections that start alike, Nomad puts the longer first."""
    if isinstance(member, list | dict):
        return "".join(f"{key}:{_order(item)}\0" for key, item in entries(member)) + "\U0010ffff"
    return str(member)


def unified(values: list[Any]) -> List:
    """The values in the one type that suits them all: beside a string, a number is a string."""
    present = [value for value in values if value is not None]
    if all(isinstance(value, list) for value in present):
        present = _unified_collections(present, Set if _all_sets(present) else List)
    elif all(isinstance(value, dict) for value in present):
        present = _unified_collections(present, Map)
    elif {type(value) for value in present} - {int, Decimal, bool} == {str}:
        present = [to_text(value) for value in present]
    converted = iter(present)
    return List(None if value is None else next(converted) for value in values)


def _all_sets(lists: list[Any]) -> bool:
    kinds = {type(items) for items in lists}
    return Set in kinds and List not in kinds


def _unified_collections(collections: list[Any], kind: type) -> list[Any]:
    if len(collections) < 2:
        return collections
    keys: list[list[Any]] = [list(c if kind is Map else range(len(c))) for c in collections]
    is_plain = all(type(each) in (list, dict) for each in collections)
    if is_plain and all(sorted(own) == sorted(keys[0]) for own in keys):
        # Tuples of one length, and objects with the same keys, are unified place by place.
        columns = {key: unified([each[key] for each in collections]) for key in keys[0]}
        rows = [{key: columns[key][n] for key in columns} for n in range(len(collections))]
        return [row if kind is Map else list(row.values()) for row in rows]
    members = (each[key] for each, own in zip(collections, keys, strict=True) for key in own)
    converted = iter(unified(list(members)))
    rows = [{key: next(converted) for key in own} for own in keys]
    collect = to_set if kind is Set else List
    return [Map(row) if kind is Map else collect(list(row.values())) for row in rows]


def composed(value: Any) -> Any:
    """Nomad keeps every string in Unicode's composed form, NFC."""
    if isinstance(value, list):
        return type(value)(map(composed, value))
    if isinstance(value, dict):
        return type(value)((composed(key), composed(item)) for key, item in value.items())
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def identity(value: Any) -> Any:
    """A hashable stand-in, equal exactly when HCL's values are: true is not 1."""
    if isinstance(value, list):
        return type(value), tuple(map(identity, value))
    if isinstance(value, dict):
        return type(value), frozenset((key, identity(item)) for key, item in value.items())
    return (bool, value) if isinstance(value, bool) else value


def distinct(items: list[Any]) -> List:
    return List({identity(item): item for item in items}.values())


def entries(collection: Any) -> list[tuple[Any, Any]]:
    """Keys and values, in the order in which HCL goes through them."""
    if isinstance(collection, dict):
        return [(key, collection[key]) for key in sorted(collection)]
    if isinstance(collection, Set):
        return [(member, member) for member in collection]
    return list(enumerate(to_list(collection)))


def from_plain(value: Any) -> Any:
    """From what a JSON library gives."""
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if isinstance(value, dict):
        return {to_text(key): from_plain(item) for key, item in value.items()}
    if isinstance(value, float):
        return to_number(value)
    return value if isinstance(value, int | None) else str(value)


def to_plain(value: Any) -> Any:
    """To what a JSON library takes."""
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in entries(value)}
    return float(value) if isinstance(value, Decimal) else value
