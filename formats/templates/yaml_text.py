"""`toYAML`. libyaml does the syntax; the quotes and the order of keys are Nomad's choice."""

import base64
import functools
import re
from collections.abc import Iterator

import yaml

from ..go_text import trim_space
from .printing import text_of
from .values import Struct, check_size, to_bytes

_NOT_FINITE = {"+Inf": ".inf", "-Inf": "-.inf", "NaN": ".nan"}
_WORDS = ("y", "yes", "true", "on", "n", "no", "false", "off", "null")
# Strings that would be read back as something else.
_RESERVED = {form for word in _WORDS for form in (word, word.title(), word.upper())} | {"", "~"}
_NUMBER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|\.(inf|Inf|INF))|\.(nan|NaN|NAN)"
    r"|[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?|[-+]?\d+(:[0-5]?\d)+(\.\d*)?"
    r"|\d{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12]\d|3[01])"
    r"([Tt]\d\d?:\d\d?:\d\d?(\.\d+)?(Z|[-+]\d\d:\d\d)| \d\d?:\d\d?:\d\d?(\.\d+)?)?",
    re.ASCII,
)


def to_yaml(value: object) -> str:
    check_size(value)
    start = (yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=False))
    end = (yaml.DocumentEndEvent(explicit=False), yaml.StreamEndEvent())
    events = [*start, *_events(value), *end]
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True)
    return trim_space(text.removesuffix("\n...\n"))


def _events(value: object) -> Iterator[yaml.Event]:
    if isinstance(value, complex):
        raise ValueError("YAML cannot hold a complex number")
    if isinstance(value, Struct) and not value.fields and value.as_json is not None:
        yield yaml.ScalarEvent(None, None, (True, True), str(value.as_json))
    elif isinstance(value, Struct | dict):
        if isinstance(value, Struct):
            pairs = [(name.lower(), field) for name, field in value.fields.items()]
        else:
            pairs = [(key, value[key]) for key in sorted(value, key=functools.cmp_to_key(_order))]
        yield yaml.MappingStartEvent(None, None, True, flow_style=False)
        for key, member in pairs:
            yield _string(key)
            yield from _events(member)
        yield yaml.MappingEndEvent()
    elif isinstance(value, list):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=False)
        for member in value:
            yield from _events(member)
        yield yaml.SequenceEndEvent()
    elif isinstance(value, str):
        yield _string(value)
    else:
        text = "null" if value is None else text_of(value)
        yield yaml.ScalarEvent(None, None, (True, True), _NOT_FINITE.get(text, text))


def _string(text: str) -> yaml.Event:
    if re.search("[\ud800-\udfff]", text):
        text = base64.b64encode(to_bytes(text)).decode()
        text = re.sub(".{1,70}", "\\g<0>\n", text) if len(text) >= 70 else text
        tag = "tag:yaml.org,2002:binary"
        return yaml.ScalarEvent(None, tag, (False, False), text, style="|" * ("\n" in text))
    is_number = not text.startswith("_") and _NUMBER.fullmatch(text.replace("_", ""))
    style = "|" if "\n" in text else '"' if is_number or text in _RESERVED else None
    return yaml.ScalarEvent(None, None, (True, True), text, style=style)


def _order(left: str, right: str) -> int:
    """Where two keys first differ, signs come first, then numbers by value, then letters."""
    at = next((n for n, pair in enumerate(zip(left, right, strict=False)) if len({*pair}) > 1), -1)
    if at < 0:
        return len(left) - len(right)
    is_within_number = bool(re.search(r"[1-9][0-9]*\Z", left[max(at - 20, 0) : at]))

    def rank(key: str) -> tuple[bool, int, int, str]:
        digits = re.split("[^0-9]", key[at : at + 19])[0]
        return key[at].isalpha(), int("1" * is_within_number + digits or 0), len(digits), key[at]

    return -1 if rank(left) < rank(right) else 1
