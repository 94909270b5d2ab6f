"""HCL's values as Python's, and the conversions that HCL makes unasked.

A value is None, a bool, a number (int, or Decimal if it has a fraction), a str, a list or a dict.
Each conversion raises ValueError with a message for the user.
"""

import re
from decimal import Decimal
from typing import Any

Number = int | Decimal

MAX_DIGITS = 100

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,6})?", re.ASCII)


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
    return int(exact) if exact == int(exact) else exact


def to_whole(value: Any) -> int:
    number = to_number(value)
    if not isinstance(number, int):
        raise ValueError(f"expected a whole number, not {describe(value)}")
    return number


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
    members = distinct(to_list(value))
    numbers = all(isinstance(member, int | Decimal) for member in members)
    return Set(sorted(members) if numbers else sorted(members, key=str))


def identity(value: Any) -> Any:
    """A hashable stand-in, equal exactly when HCL's values are: true is not 1."""
    if isinstance(value, list):
        return tuple(map(identity, value))
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    return (bool, value) if isinstance(value, bool) else value


def distinct(items: list[Any]) -> list[Any]:
    return list({identity(item): item for item in items}.values())


def entries(collection: Any) -> list[tuple[Any, Any]]:
    """Keys and values, in the order in which HCL goes through them."""
    if isinstance(collection, dict):
        return [(key, collection[key]) for key in sorted(collection)]
    if isinstance(collection, Set):
        return [(member, member) for member in collection]
    return list(enumerate(to_list(collection)))


def from_plain(value: Any) -> Any:
    """From what a JSON or YAML library gives."""
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if isinstance(value, dict):
        return {to_text(key): from_plain(item) for key, item in value.items()}
    if isinstance(value, float):
        return to_number(value)
    return value if isinstance(value, int | None) else str(value)


def to_plain(value: Any) -> Any:
    """To what a JSON or YAML library takes."""
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in entries(value)}
    return float(value) if isinstance(value, Decimal) else value
