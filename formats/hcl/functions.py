"""The functions of Nomad's job language. Each raises ValueError with a message for the user."""

import base64
import itertools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from .. import go_json, go_text
from . import collections, files, printf, texts
from .arithmetic import negated
from .values import (
    List,
    composed,
    distinct,
    to_list,
    to_number,
    to_object,
    to_set,
    to_text,
    to_texts,
    to_whole,
    unified,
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
        return Path(files.clean(str(directory / files.expand_home(to_text(value)))))

    return _FUNCTIONS | {
        "file": _of(lambda path: texts.decoded(files.read_file(path)), to_path),
        "filebase64": _of(lambda path: base64.b64encode(files.read_file(path)).decode(), to_path),
        "fileexists": _of(os.path.isfile, to_path),
        "fileset": _of(files.file_set, to_path, to_text),
    }


def _of(body: Callable[..., Any], *takes: Conversion, more: Conversion | None = None) -> Function:
    return Function(body, takes, more)


def _any(value: Any) -> Any:
    return value


def _digest(name: str) -> Function:
    def digest(text: str) -> str:
        import hashlib

        return hashlib.new(name, text.encode()).hexdigest()

    return _of(digest, to_text)


def _join(separator: str, *lists: list[str]) -> str:
    words = list(itertools.chain(*lists))
    go_text.check_length(len(separator) * len(words))
    return separator.join(words)


def _decoding(decode: Callable[[str], Any]) -> Function:
    return _of(lambda text: composed(decode(text)), to_text)


def _reverse(value: Any) -> Any:
    if isinstance(value, list):
        return value[::-1]
    return "".join(reversed(texts.characters(to_text(value))))


def _uuidv4() -> str:
    import uuid

    return str(uuid.uuid4())


def _uuidv5(namespace: str, name: str) -> str:
    import uuid

    known = getattr(uuid, f"NAMESPACE_{namespace.upper()}", None)
    return str(uuid.uuid5(known or uuid.UUID(namespace), name))


_FUNCTIONS = {
    # Numbers
    "abs": _of(lambda number: max(number, negated(number)), to_number),
    "ceil": _of(math.ceil, to_number),
    "floor": _of(math.floor, to_number),
    "log": _of(lambda number, base: to_number(math.log(number, base)), to_number, to_number),
    "max": _of(lambda *numbers: max(numbers), to_number, more=to_number),
    "min": _of(lambda *numbers: min(numbers), to_number, more=to_number),
    "parseint": _of(texts.parse_whole, to_text, to_whole),
    "pow": _of(lambda base, power: to_number(math.pow(base, power)), to_number, to_number),
    "signum": _of(lambda number: int(Decimal(number).compare(0)), to_number),
    # Strings
    "chomp": _of(lambda text: text.rstrip("\r\n"), to_text),
    "format": _of(printf.format_text, to_text, more=_any),
    "formatlist": _of(printf.format_list, to_text, more=_any),
    "indent": _of(texts.indent, to_whole, to_text),
    "join": _of(_join, to_text, to_texts, more=to_texts),
    "lower": _of(go_text.lower, to_text),
    "regex_replace": _of(texts.regex_replace, to_text, to_text, to_text),
    "replace": _of(go_text.replace, to_text, to_text, to_text),
    "reverse": _of(_reverse, _any),
    "split": _of(lambda separator, text: List(go_text.split(separator, text)), to_text, to_text),
    "strlen": _of(lambda text: len(texts.characters(text)), to_text),
    "strrev": _of(_reverse, to_text),
    "substr": _of(texts.substring, to_text, to_whole, to_whole),
    "title": _of(go_text.title, to_text),
    "trim": _of(str.strip, to_text, to_text),
    "trimprefix": _of(str.removeprefix, to_text, to_text),
    "trimspace": _of(go_text.trim_space, to_text),
    "trimsuffix": _of(str.removesuffix, to_text, to_text),
    "upper": _of(go_text.upper, to_text),
    # Collections
    "chunklist": _of(collections.chunks, to_list, to_whole),
    "coalesce": _of(lambda *values: collections.first_not_null(*unified(list(values))), more=_any),
    "coalescelist": _of(lambda *lists: collections.first_not_null(*filter(None, lists)), more=_any),
    "compact": _of(lambda items: List(to_text(i) for i in items if i not in ("", None)), to_list),
    "concat": _of(collections.concat, to_list, more=to_list),
    "contains": _of(collections.contains, to_list, _any),
    "distinct": _of(lambda items: distinct(unified(items)), to_list),
    "element": _of(collections.element, to_list, to_whole),
    "flatten": _of(collections.flatten, to_list),
    "index": _of(collections.index, _any, _any),
    "keys": _of(lambda pairs: collections.column(pairs, 0), to_object),
    "length": _of(collections.length, _any),
    "lookup": _of(collections.lookup, to_object, to_text, more=_any),
    "merge": _of(collections.merge, more=_any),
    "range": _of(collections.number_range, to_number, more=to_number),
    "setintersection": _of(collections.intersection, to_list, more=to_list),
    "setproduct": _of(collections.product, to_list, to_list, more=to_list),
    "setunion": _of(lambda *lists: to_set(list(itertools.chain(*lists))), to_list, more=to_list),
    "slice": _of(collections.part, to_list, to_whole, to_whole),
    "sort": _of(lambda words: List(sorted(words)), to_texts),
    "values": _of(lambda pairs: collections.column(pairs, 1), to_object),
    "zipmap": _of(collections.zip_map, to_texts, to_list),
    # Encodings
    "base64decode": _of(lambda text: texts.decoded(go_text.from_base64(text)), to_text),
    "base64encode": _of(lambda text: base64.b64encode(text.encode()).decode(), to_text),
    "csvdecode": _decoding(texts.from_csv),
    "jsondecode": _decoding(texts.from_json),
    "jsonencode": _of(go_json.encode, _any),
    "urlencode": _of(quote_plus, to_text),
    "yamldecode": _decoding(texts.from_yaml),
    "yamlencode": _of(texts.to_yaml, _any),
    **{name: _digest(name) for name in ("md5", "sha1", "sha256", "sha512")},
    "uuidv4": _of(_uuidv4),
    "uuidv5": _of(_uuidv5, to_text, to_text),
    # Addresses and paths
    "cidrhost": _of(texts.cidr_host, to_text, to_whole),
    "cidrnetmask": _of(lambda prefix: str(texts.network(prefix).netmask), to_text),
    "cidrsubnet": _of(texts.cidr_subnet, to_text, to_whole, to_whole),
    "abspath": _of(lambda path: files.clean(os.path.abspath(path)), to_text),
    "basename": _of(lambda path: os.path.basename(path.rstrip("/")) or path[:1] or ".", to_text),
    "dirname": _of(lambda path: files.clean(os.path.dirname(path)), to_text),
    "pathexpand": _of(files.expand_home, to_text),
}
