"""`yamldecode` and `yamlencode`. libyaml does the syntax; what a scalar means is Nomad's choice."""

import base64
import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from typing import Any

import yaml

from .. import go_text
from .values import entries, to_number, to_text

_TAG = "tag:yaml.org,2002:"
_WORDS = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_WHOLE = re.compile(r"(?!_)[-+]?(0o[0-7_]+|0x[0-9a-fA-F_]+|[0-9_]*)")
_REAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+\.?[0-9]*)([eE][-+]?[0-9]+)?")
_TIME = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)"
    r"(?:(?:(?P<t>[Tt])| +)(\d\d?):(\d\d?):(\d\d?)(?:[.,]\d+)?(?(t)(Z|[-+]\d\d:\d\d)))?",
    re.ASCII,
)


def decode(text: str) -> Any:
    try:
        events = yaml.parse(text, yaml.CSafeLoader)
        reader = _YamlReader(events)
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        documents = [reader.value(next(events)) for _ in starts]
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if len(documents) > 1:
        raise ValueError("expected a single document")
    return documents[0] if documents else None


class _YamlReader:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._length = 0  # with every alias written out, which can be far more than the text

    def value(self, event: Any) -> Any:
        before = self._length
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f'the anchor "{event.anchor}" is not defined before its use')
            value, length = self._anchors[event.anchor]
            go_text.check_length(before + length)
            self._length += length
            return value
        self._anchors.pop(event.anchor, None)
        self._length += 8 + len(getattr(event, "value", ""))
        tag = (event.tag or "").replace(_TAG, "!!")
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event.value, "" if tag == "!" else tag, event.style or "")
        elif isinstance(event, yaml.SequenceStartEvent) and tag in ("", "!", "!!seq"):
            value = [self.value(item) for item in self._members()]
        elif isinstance(event, yaml.MappingStartEvent) and tag in ("", "!", "!!map"):
            value = self._mapping()
        else:
            raise ValueError(f'the tag "{tag}" is not supported')
        if event.anchor:
            self._anchors[event.anchor] = value, self._length - before
        return value

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self) -> dict[str, Any]:
        pairs: dict[str, Any] = {}
        for event in self._members():
            key, value = to_text(self.value(event)), self.value(next(self._events))
            if key != "<<" or getattr(event, "tag", None):
                pairs[key] = value
                continue
            # Unlike in YAML's own rules, a merge also replaces the keys that stand before it.
            for merged in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(merged, dict):
                    raise ValueError("only a mapping can be merged with <<")
                pairs |= merged
        return pairs


def _scalar(text: str, tag: str, style: str) -> Any:
    if tag not in ("", "!!str", "!!binary", "!!bool", "!!int", "!!float", "!!null", "!!timestamp"):
        raise ValueError(f'the tag "{tag}" is not supported')
    if tag == "!!binary":
        base64.b64decode(text.replace("\n", ""), validate=True)  # Nomad checks it, and keeps it.
    if tag in ("!!str", "!!binary") or style in ("'", '"'):
        return text
    value = _resolved(text, tag)
    # Nomad resolves a block scalar too, and then makes a string of the result.
    return to_text(value) if style and not tag and value is not None else value


def _resolved(text: str, tag: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f'"{text}" is not supported: a number must be finite')
    if tag in ("", "!!timestamp") and (moment := _timestamp(text)):
        return moment
    if _WHOLE.fullmatch(text) or _REAL.fullmatch(text) or tag in ("!!int", "!!float"):
        digits = text.replace("_", "")
        if re.fullmatch(r"[-+]?0[box][0-9a-f]+", digits, re.IGNORECASE):
            return to_number(int(digits, 0))
        return to_number(digits) if tag or digits.strip("+-") else text
    if tag in ("!!bool", "!!timestamp"):
        raise ValueError(f'"{text[:40]}" is not a {tag}')
    return None if tag else text


def _timestamp(text: str) -> str | None:
    """In the form of RFC 3339, to the second."""
    if not (match := _TIME.fullmatch(text)):
        return None
    year, month, day, hour, minute, second = (int(match[n] or 0) for n in (1, 2, 3, 5, 6, 7))
    try:
        # Python has no year 0, and the calendar repeats after 400 years.
        moment = datetime(year or 400, month, day, hour, minute, second)
    except ValueError:
        return None
    zone = match[8] if match[8] and match[8][1:] != "00:00" else "Z"
    return f"{year:04}{moment.isoformat()[4:]}{zone}"


def encode(value: Any) -> str:
    start = (yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=False))
    end = (yaml.DocumentEndEvent(explicit=False), yaml.StreamEndEvent())
    text: str = yaml.emit(
        [*start, *_events(value), *end], Dumper=yaml.CSafeDumper, allow_unicode=True
    )
    # Nomad's older libyaml marks the document's end after a bare scalar, and nowhere else.
    text = text.removesuffix("...\n") if text.endswith("\n...\n") else text
    return f"{text}...\n" if isinstance(value, int | Decimal | None) else text


def _events(value: Any) -> Iterator[yaml.Event]:
    if isinstance(value, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=False)
        for key, item in entries(value):
            yield from (*_events(key), *_events(item))
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=False)
        for item in value:
            yield from _events(item)
        yield yaml.SequenceEndEvent()
    else:
        style = ("|" if "\n" in value else '"') if isinstance(value, str) else None
        text = "null" if value is None else to_text(value)
        yield yaml.ScalarEvent(None, None, (True, True), text, style=style)
