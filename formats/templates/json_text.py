"""A template's values to and from JSON."""

from typing import Any

from .. import go_json
from .literals import to_float
from .values import NilList, Struct, check_size


def from_json(text: str) -> Any:
    return go_json.decode(text, to_float)


def to_json(value: object, indent: str = "") -> str:
    check_size(value)
    return go_json.encode(_plain(value), indent)


def _plain(value: object) -> object:
    if isinstance(value, complex):
        raise ValueError("JSON cannot hold a complex number")
    if isinstance(value, NilList):
        return None
    if isinstance(value, Struct) and value.as_json is not None:
        return value.as_json
    if isinstance(value, Struct):
        return go_json.InOrder({name: _plain(field) for name, field in value.fields.items()})
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items()}
    return [_plain(member) for member in value] if isinstance(value, list) else value
