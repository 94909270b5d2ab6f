"""A job file that has been read, as JSON that keeps its offsets, for an agent to judge."""

from typing import Any

from ..source import Position, Source
from .schema import Located

_ELSEWHERE = Source("", "")


def to_transfer(value: Any) -> Any:
    if isinstance(value, list):
        return [to_transfer(item) for item in value]
    if not isinstance(value, dict):
        return value
    items = {key: to_transfer(item) for key, item in value.items()}
    if not isinstance(value, Located):
        return {"items": items}
    places = {key: at.offset for key, at in value.places.items()}
    return {"items": items, "at": value.at.offset, "places": places}


def from_transfer(sent: Any) -> Any:
    """Its positions have their offsets, but no source."""
    if isinstance(sent, list):
        return [from_transfer(item) for item in sent]
    if not isinstance(sent, dict):
        return sent
    items = {key: from_transfer(item) for key, item in sent["items"].items()}
    if "at" not in sent:
        return items
    located = Located(Position(_ELSEWHERE, sent["at"]))
    located.update(items)
    located.places = {key: Position(_ELSEWHERE, at) for key, at in sent["places"].items()}
    return located
