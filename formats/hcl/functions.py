"""The functions of Nomad's job language. Each raises ValueError with a message for the user."""

import base64
import hashlib
import itertools
import math
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from .. import go_text
from . import collections, texts
from .values import (
    distinct,
    entries,
    identity,
    to_list,
    to_number,
    to_object,
    to_set,
    to_text,
    to_texts,
    to_whole,
)

Conversion = Callable[[Any], Any]

NOT_SUPPORTED = ("bcrypt", "cidrsubnets", "convert", "formatdate", "rsadecrypt", "timeadd")


@dataclass(frozen=True, slots=True)
class Function:
    body: Callable[..., Any]
    takes: tuple[Conversion, ...]
    more: Conversion | None = None  # for any further arguments

    def __call__(self, arguments: list[Any]) -> Any:
        count = len(self.takes)
        if len(arguments) < count or (len(arguments) > count and self.more is None):
            wanted = f"{'at least ' if self.more else ''}{count} argument{'s' * (count != 1)}"
            raise ValueError(f"takes {wanted}, not {len(arguments)}")
        conversions = itertools.chain(self.takes, itertools.repeat(self.more or _any))
        return self.body(*(to(value) for to, value in zip(conversions, arguments, strict=False)))


def functions_in(directory: Path) -> dict[str, Function]:
    """All functions, with those that read files starting from `directory`."""

    def to_path(value: Any) -> Path:
        return directory / os.path.expanduser(to_text(value))

    return _FUNCTIONS | {
        "file": _of(lambda path: texts.decoded(texts.read_file(path)), to_path),
        "filebase64": _of(lambda path: base64.b64encode(texts.read_file(path)).decode(), to_path),
        "fileexists": _of(os.path.isfile, to_path),
        "fileset": _of(texts.file_set, to_path, to_text),
    }


def _of(body: Callable[..., Any], *takes: Conversion, more: Conversion | None = None) -> Function:
    return Function(body, takes, more)


def _any(value: Any) -> Any:
    return value


def _digest(name: str) -> Function:
    return _of(lambda text: hashlib.new(name, text.encode()).hexdigest(), to_text)


def _join(separator: str, *lists: list[str]) -> str:
    words = list(itertools.chain(*lists))
    go_text.check_length(len(separator) * len(words))
    return separator.join(words)


def _substr(text: str, offset: int, length: int) -> str:
    return text[offset:] if length < 0 else text[offset:][:length]


def _uuidv5(namespace: str, name: str) -> str:
    known = getattr(uuid, f"NAMESPACE_{namespace.upper()}", None)
    return str(uuid.uuid5(known or uuid.UUID(namespace), name))


_FUNCTIONS = {
    # Numbers
    "abs": _of(abs, to_number),
    "ceil": _of(math.ceil, to_number),
    "floor": _of(math.floor, to_number),
    "log": _of(lambda number, base: to_number(math.log(number, base)), to_number, to_number),
    "max": _of(lambda *numbers: max(numbers), to_number, more=to_number),
    "min": _of(lambda *numbers: min(numbers), to_number, more=to_number),
    "parseint": _of(lambda text, base: to_number(int(text, base)), to_text, to_whole),
    "pow": _of(lambda base, power: to_number(math.pow(base, power)), to_number, to_number),
    "signum": _of(lambda number: int(Decimal(number).compare(0)), to_number),
    # Strings
    "chomp": _of(lambda text: text.rstrip("\r\n"), to_text),
    "format": _of(texts.format_text, to_text, more=_any),
    "formatlist": _of(texts.format_list, to_text, more=_any),
    "indent": _of(texts.indent, to_whole, to_text),
    "join": _of(_join, to_text, to_texts, more=to_texts),
    "lower": _of(str.lower, to_text),
    "regex_replace": _of(texts.regex_replace, to_text, to_text, to_text),
    "replace": _of(go_text.replace, to_text, to_text, to_text),
    "reverse": _of(
        lambda value: (value if isinstance(value, list) else to_text(value))[::-1], _any
    ),
    "split": _of(go_text.split, to_text, to_text),
    "strlen": _of(len, to_text),
    "strrev": _of(lambda text: text[::-1], to_text),
    "substr": _of(_substr, to_text, to_whole, to_whole),
    "title": _of(go_text.title, to_text),
    "trim": _of(str.strip, to_text, to_text),
    "trimprefix": _of(str.removeprefix, to_text, to_text),
    "trimspace": _of(str.strip, to_text),
    "trimsuffix": _of(str.removesuffix, to_text, to_text),
    "upper": _of(str.upper, to_text),
    # Collections
    "chunklist": _of(collections.chunks, to_list, to_whole),
    "coalesce": _of(collections.first_not_null, more=_any),
    "coalescelist": _of(lambda *lists: collections.first_not_null(*filter(None, lists)), more=_any),
    "compact": _of(lambda items: [to_text(i) for i in items if i not in ("", None)], to_list),
    "concat": _of(lambda *lists: list(itertools.chain(*lists)), to_list, more=to_list),
    "contains": _of(lambda items, item: identity(item) in identity(items), to_list, _any),
    "distinct": _of(distinct, to_list),
    "element": _of(collections.element, to_list, to_whole),
    "flatten": _of(collections.flatten, to_list),
    "index": _of(collections.index, _any, _any),
    "keys": _of(sorted, to_object),
    "length": _of(collections.length, _any),
    "lookup": _of(collections.lookup, to_object, to_text, more=_any),
    "merge": _of(collections.merge, more=_any),
    "range": _of(collections.number_range, to_number, more=to_number),
    "setintersection": _of(collections.intersection, to_list, more=to_list),
    "setproduct": _of(collections.product, to_list, to_list, more=to_list),
    "setunion": _of(lambda *lists: to_set(list(itertools.chain(*lists))), to_list, more=to_list),
    "slice": _of(collections.part, to_list, to_whole, to_whole),
    "sort": _of(sorted, to_texts),
    "values": _of(lambda pairs: [value for _, value in entries(pairs)], to_object),
    "zipmap": _of(collections.zip_map, to_texts, to_list),
    # Encodings
    "base64decode": _of(lambda text: texts.decoded(go_text.from_base64(text)), to_text),
    "base64encode": _of(lambda text: base64.b64encode(text.encode()).decode(), to_text),
    "csvdecode": _of(texts.from_csv, to_text),
    "jsondecode": _of(texts.from_json, to_text),
    "jsonencode": _of(texts.to_json, _any),
    "urlencode": _of(quote_plus, to_text),
    "yamldecode": _of(texts.from_yaml, to_text),
    "yamlencode": _of(texts.to_yaml, _any),
    **{name: _digest(name) for name in ("md5", "sha1", "sha256", "sha512")},
    "uuidv4": _of(lambda: str(uuid.uuid4())),
    "uuidv5": _of(_uuidv5, to_text, to_text),
    # Addresses and paths
    "cidrhost": _of(texts.cidr_host, to_text, to_whole),
    "cidrnetmask": _of(lambda prefix: str(texts.network(prefix).netmask), to_text),
    "cidrsubnet": _of(texts.cidr_subnet, to_text, to_whole, to_whole),
    "abspath": _of(os.path.abspath, to_text),
    "basename": _of(lambda path: os.path.basename(path.rstrip("/")) or path[:1] or ".", to_text),
    "dirname": _of(lambda path: os.path.normpath(os.path.dirname(path)), to_text),
    "pathexpand": _of(os.path.expanduser, to_text),
}
