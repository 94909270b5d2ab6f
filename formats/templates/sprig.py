"""The commonly used functions of the Sprig library, which Nomad offers as `sprig_NAME`."""

import contextlib
import functools
import hashlib
import math
import operator
import re
import time
from collections.abc import Callable
from typing import Any

from .. import go_regexp, go_text
from . import literals, times
from .json_text import from_json, to_json
from .limits import MAX_ROUNDS
from .nomad_functions import NOMAD_FUNCTIONS, quotient, remainder
from .printing import joined, quoted, text_of
from .values import (
    Callee,
    NilList,
    Strings,
    Struct,
    TypedMap,
    check_size,
    from_bytes,
    is_whole,
    sorted_keys,
    to_bytes,
    type_name,
    wrapped,
)

_NUMERAL = re.compile(r"[-+.\w]{1,1000}", re.ASCII)


def _texts(values: Any) -> Strings:
    """Of a list or of one value, leaving out nil."""
    values = list(values) if isinstance(values, list | tuple) else [values]
    check_size(values)
    return Strings(text_of(value) for value in values if value is not None)


def _repeat(count: int, text: str) -> str:
    if count < 0:
        raise ValueError("the count is negative")
    go_text.check_length(count * len(text))
    return text * count


def _indent(spaces: int, text: str) -> str:
    margin = _repeat(spaces, " ")
    return margin + go_text.replace(text, "\n", f"\n{margin}")


def _substring(start: int, end: int, text: str) -> str:
    data = to_bytes(text)
    end = len(data) if start >= 0 and not 0 <= end <= len(data) else end
    if not max(start, 0) <= end <= len(data):
        raise ValueError("the positions are out of range")
    return from_bytes(data[max(start, 0) : end])


def _truncate(count: int, text: str) -> str:
    return from_bytes(to_bytes(text)[count:] if count < 0 else to_bytes(text)[:count])


def _trim_all(signs: str, text: str) -> str:
    """Python's `strip` takes time for each sign at each place."""
    unwanted = set(signs)
    start = next((n for n, sign in enumerate(text) if sign not in unwanted), len(text))
    cut = next((n for n, sign in enumerate(reversed(text)) if sign not in unwanted), 0)
    return text[start : len(text) - cut]


def _split_to_map(separator: str, text: str) -> TypedMap:
    parts = {f"_{n}": part for n, part in enumerate(go_text.split(separator, text))}
    return TypedMap(parts, "map[string]string", "")


def _matches(pattern: str, text: str, most: int) -> list[str]:
    spans = go_regexp.spans(pattern, text)[: None if most < 0 else most]
    return Strings(text[start:end] for start, end in spans) or NilList()


def _from_json(text: str) -> object:
    try:
        return from_json(text)
    except ValueError:
        return None


def _fail(message: str) -> None:
    raise ValueError(message)


def _kind(value: object) -> str:
    kinds: dict[type, str] = {type(None): "invalid", list: "slice", dict: "map", Struct: "struct"}
    kind = next((kinds[each] for each in kinds if isinstance(value, each)), type_name(value))
    return "ptr" if type_name(value).startswith("*") else kind


def _identities(values: Any) -> list[object]:
    """Two are the same if their values are, at every depth and in type."""

    def identity(value: Any) -> object:
        kind = type_name(value)
        value = value.fields or value.text if isinstance(value, Struct) else value
        if isinstance(value, dict):
            return kind, frozenset((key, identity(member)) for key, member in value.items())
        return kind, tuple(map(identity, value)) if isinstance(value, list) else value

    check_size(list(values))
    return [identity(value) for value in values]


def _without(values: list[Any], *unwanted: object) -> list[Any]:
    left_out = set(_identities(unwanted))
    return [v for v, same in zip(values, _identities(values), strict=True) if same not in left_out]


def _has(wanted: object, values: object) -> bool:
    if not isinstance(values, list | None):
        raise ValueError(f"expected a list, not {type_name(values)}")
    return _identities([wanted])[0] in _identities(values or [])


def _concat(*lists: list[Any]) -> list[Any]:
    go_text.check_length(sum(map(len, lists)))
    return [member for members in lists for member in members] or NilList()


def _until(count: int) -> list[int]:
    if abs(count) > MAX_ROUNDS:
        raise ValueError(f"a loop has at most {MAX_ROUNDS} rounds")
    return list(range(0, count, -1 if count < 0 else 1))


def _dict(*words: object) -> dict[str, Any]:
    check_size(list(words[::2]))
    return dict(zip(map(text_of, words[::2]), (*words[1::2], ""), strict=False))


def _set(pairs: dict[str, Any], key: str, value: object) -> dict[str, Any]:
    pairs[key] = value
    return pairs


def _unset(pairs: dict[str, Any], key: str) -> dict[str, Any]:
    pairs.pop(key, None)
    return pairs


def _whole(value: object) -> int:
    """What is no number counts as 0."""
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        with contextlib.suppress(ValueError):
            value = literals.number(re.sub(r"\.0+\Z", "", value))
        return value if isinstance(value, int) and value < 2**63 else 0
    return int(value) if isinstance(value, int | float) and math.isfinite(value) else 0


def _decimal(text: str) -> int:
    is_number = re.fullmatch(r"[+-]?[0-9]{1,4000}", text)
    return max(-(2**63), min(int(text), 2**63 - 1)) if is_number else 0


def _real(value: object) -> float:
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        with contextlib.suppress(ValueError):
            return literals.to_float(value)
    return float(value) if isinstance(value, int | float) else 0.0


def _folding(step: Callable[[int, int], int], *kinds: object) -> Callee:
    def function(first: object = 0, *others: object) -> int:
        wholes = map(_whole, others)
        return functools.reduce(lambda a, b: wrapped(step(a, b)), wholes, wrapped(_whole(first)))

    return function, *kinds


def _round(value: object, places: int, threshold: float = 0.5, *ignored: float) -> float:
    scale = 10.0**places
    if not scale:
        raise ValueError("the number of places is out of range")
    scaled = _real(value) * scale
    return (math.ceil(scaled) if math.modf(scaled)[0] >= threshold else math.floor(scaled)) / scale


def _date(layout: str, when: Any) -> str:
    if is_whole(when) and abs(when) > 10**11:
        raise ValueError("the time is out of range")
    moment = when * 10**9 if is_whole(when) else time.time_ns()
    moment = when.nanoseconds if isinstance(when, times.TimeValue) else moment
    return times.formatted(moment, layout, is_local=True)


_FUNCTIONS: dict[str, Callee] = {
    # Strings
    "b64dec": NOMAD_FUNCTIONS["base64Decode"],
    "b64enc": NOMAD_FUNCTIONS["base64Encode"],
    "cat": (lambda *values: joined(_texts(values), " "), object, ...),
    "contains": (lambda part, text: part in text, str, str),
    "hasPrefix": (lambda prefix, text: text.startswith(prefix), str, str),
    "hasSuffix": (lambda suffix, text: text.endswith(suffix), str, str),
    "indent": (_indent, int, str),
    "join": (lambda separator, values: joined(_texts(values), separator), str, object),
    "lower": NOMAD_FUNCTIONS["toLower"],
    "nindent": (lambda spaces, text: f"\n{_indent(spaces, text)}", int, str),
    "nospace": (lambda text: re.sub("[\t-\r ]", "", text), str),
    "quote": (lambda *values: joined(map(quoted, _texts(values)), " "), object, ...),
    "regexFind": (lambda pattern, text: "".join(_matches(pattern, text, 1)), str, str),
    "regexFindAll": (_matches, str, str, int),
    "regexMatch": NOMAD_FUNCTIONS["regexMatch"],
    "regexReplaceAll": (lambda old, text, new: go_regexp.replace(old, new, text), str, str, str),
    "repeat": (_repeat, int, str),
    "replace": NOMAD_FUNCTIONS["replaceAll"],
    "sha1sum": (lambda text: hashlib.sha1(to_bytes(text)).hexdigest(), str),
    "sha256sum": NOMAD_FUNCTIONS["sha256Hex"],
    "split": (_split_to_map, str, str),
    "splitList": (lambda separator, text: Strings(go_text.split(separator, text)), str, str),
    "squote": (lambda *values: joined((f"'{t}'" for t in _texts(values)), " "), object, ...),
    "substr": (_substring, int, int, str),
    "title": (go_text.title, str),
    "toString": (text_of, object),
    "trim": NOMAD_FUNCTIONS["trimSpace"],
    "trimAll": (_trim_all, str, str),
    "trimPrefix": NOMAD_FUNCTIONS["trimPrefix"],
    "trimSuffix": NOMAD_FUNCTIONS["trimSuffix"],
    "trunc": (_truncate, int, str),
    "upper": NOMAD_FUNCTIONS["toUpper"],
    # Choices
    "coalesce": (lambda *values: next(filter(None, values), None), object, ...),
    "default": (lambda default, given=None, *_: given or default, object, object, ...),
    "empty": (operator.not_, object),
    "fail": (_fail, str),
    "kindIs": (lambda kind, value: kind == _kind(value), str, object),
    "ternary": (lambda yes, no, condition: yes if condition else no, object, object, bool),
    # JSON
    "fromJson": (_from_json, str),
    "toJson": (to_json, object),
    "toPrettyJson": NOMAD_FUNCTIONS["toJSONPretty"],
    # Lists
    "append": (lambda values, value: [*values, value], list, object),
    "compact": (lambda values: list(filter(None, values)), list),
    "concat": (_concat, list, ...),
    "first": (lambda values: values[0] if values else None, list),
    "has": (_has, object, object),
    "initial": (lambda values: values[:-1] if values else NilList(), list),
    "last": (lambda values: values[-1] if values else None, list),
    "list": (lambda *values: list(values), object, ...),
    "prepend": (lambda values, value: [value, *values], list, object),
    "rest": (lambda values: values[1:] if values else NilList(), list),
    "reverse": (lambda values: values[::-1], list),
    "sortAlpha": (lambda values: Strings(sorted(_texts(values), key=to_bytes)), object),
    "uniq": (lambda vs: list(dict(zip(_identities(vs), vs, strict=True)).values()), list),
    "until": (_until, int),
    "without": (_without, list, object, ...),
    # Maps
    "dict": (_dict, object, ...),
    "get": (lambda pairs, key: pairs.get(key, ""), dict, str),
    "hasKey": (lambda pairs, key: key in pairs, dict, str),
    "keys": (lambda *maps: Strings(_concat(*map(sorted_keys, maps))), dict, ...),
    "set": (_set, dict, str, object),
    "unset": (_unset, dict, str),
    "values": (lambda pairs: [pairs[key] for key in sorted_keys(pairs)], dict),
    # Numbers
    "add": _folding(operator.add, object, ...),
    "add1": (lambda value: wrapped(_whole(value) + 1), object),
    "atoi": (_decimal, str),
    "ceil": (lambda value: float(math.ceil(_real(value))), object),
    "div": _folding(quotient, object, object),
    "float64": (_real, object),
    "floor": (lambda value: float(math.floor(_real(value))), object),
    "int": (lambda value: int(wrapped(_whole(value))), object),
    "int64": (lambda value: wrapped(_whole(value)), object),
    "max": _folding(max, object, object, ...),
    "min": _folding(min, object, object, ...),
    "mod": _folding(remainder, object, object),
    "mul": _folding(operator.mul, object, object, ...),
    "round": (_round, object, int, float, ...),
    "sub": _folding(operator.sub, object, object),
    # Times
    "date": (_date, str, object),
    "now": (lambda: times.TimeValue(time.time_ns()),),
    "unixEpoch": (lambda moment: str(moment.nanoseconds // 10**9), times.TimeValue),
}
SPRIG_FUNCTIONS = {f"sprig_{name}": callee for name, callee in _FUNCTIONS.items()}
