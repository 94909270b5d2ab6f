"""A job's blocks as Go sends them over RPC, where a field that is left out is zero."""

import functools
from collections.abc import Mapping
from typing import Any, get_args, get_origin

from pydantic.alias_generators import to_pascal

from .job_parts import Part


def with_zeros(kind: type[Part], sent: Any) -> Any:
    """A copy in which each number and flag that is left out is zero, and not a file's default."""
    if isinstance(sent, list):
        return [with_zeros(kind, each) for each in sent]
    if not isinstance(sent, dict):
        return sent
    filled = _zeros(kind) | sent
    for key, part in inner_blocks(kind).items():
        if _is_by_name(kind, key) and isinstance(sent.get(key), dict):
            filled[key] = {name: with_zeros(part, each) for name, each in sent[key].items()}
        elif key in sent:
            filled[key] = with_zeros(part, sent[key])
    return filled


def members(kind: type[Part], key: str, value: Any) -> list[dict[str, Any]]:
    """The blocks in a field that holds one, a list of them, or a map of them by name."""
    if _is_by_name(kind, key):
        value = list(value.values())
    return list(filter(None, value if isinstance(value, list) else [value]))


def _is_by_name(kind: type[Part], key: str) -> bool:
    return get_origin(keys_of(kind)[key]) is dict


def is_zero(value: Any) -> bool:
    """Servers fill in some blocks with nothing in them."""
    return all(map(is_zero, value.values())) if isinstance(value, dict) else not value


@functools.cache
def keys_of(kind: type[Part]) -> Mapping[str, Any]:
    """The type of each field that the model reads, under Nomad's name for it."""
    # Older releases of pydantic give a field its generated alias only once the model is built.
    fields = kind.model_fields.items()
    return {field.alias or to_pascal(name): field.annotation for name, field in fields}


@functools.cache
def inner_blocks(kind: type[Part]) -> Mapping[str, type[Part]]:
    return {
        key: part
        for key, annotation in keys_of(kind).items()
        for part in get_args(annotation) or (annotation,)
        if isinstance(part, type) and issubclass(part, Part)
    }


@functools.cache
def _zeros(kind: type[Part]) -> dict[str, Any]:
    return {key: each() for key, each in keys_of(kind).items() if each in (int, bool)}
