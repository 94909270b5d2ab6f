"""The values that a template can hold.

They are None, bool, int, float, complex, str, list, dict, and the classes below. A template reads
only the keys of a dict and the `fields` and `methods` listed here, never an attribute of Python's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..go_text import check_length

# What to call, and then the type of each parameter. After the last, `...` means any number of it.
# The piped value is the last argument. A function raises ValueError with a message for the user.
Callee = tuple[Any, ...]


class Int64(int):
    """Go's `int` is as wide, but has another name."""


class Uint64(int):
    pass


class Byte(int):
    pass


class Strings(list[str]):
    pass


class NilList(list[Any]):
    """It is empty, and null in JSON."""


class TypedMap(dict[str, Any]):
    """A map whose missing keys give `zero`."""

    def __init__(self, items: Mapping[str, Any], type_name: str, zero: object) -> None:
        super().__init__(items)
        self.type_name, self.zero = type_name, zero
        self.methods: dict[str, Callee] = {}


@dataclass
class Struct:
    type_name: str
    fields: dict[str, Any] = field(default_factory=dict)
    methods: dict[str, Callee] = field(default_factory=dict, compare=False)
    text: str | None = None  # What Go's `String` method gives, if it has one.
    as_json: str | int | None = None  # What JSON has instead of the fields.


_TYPE_NAMES = {
    type(None): "<nil>",
    bool: "bool",
    int: "int",
    Int64: "int64",
    Uint64: "uint64",
    Byte: "uint8",
    float: "float64",
    complex: "complex128",
    str: "string",
    list: "[]interface {}",
    NilList: "[]interface {}",
    Strings: "[]string",
    dict: "map[string]interface {}",
}


def type_name(value: object) -> str:
    return value.type_name if isinstance(value, Struct | TypedMap) else _TYPE_NAMES[type(value)]


def is_whole(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def wrapped(number: int) -> Int64:
    return Int64((number + 2**63) % 2**64 - 2**63)


def to_bytes(text: str) -> bytes:
    """Go's strings may hold any bytes."""
    return text.encode(errors="surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def sorted_keys(pairs: Mapping[str, Any]) -> list[str]:
    return sorted(pairs, key=to_bytes)


def check_size(value: object, before: int = 0) -> int:
    """Call it before going through all of a value, which can hold another one many times over."""
    size = before + (len(value) if isinstance(value, str) else 1)
    check_length(size)
    value = value.fields if isinstance(value, Struct) else value
    if isinstance(value, list | dict):
        for member in [*value, *value.values()] if isinstance(value, dict) else value:
            size = check_size(member, size + 1)
    return size
