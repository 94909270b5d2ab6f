"""The job language's functions on lists and objects that take more than a line."""

import itertools
import math
from typing import Any

from .arithmetic import calculate
from .values import List, Map, Number, Set, describe, entries, identity, to_object, to_set, unified

MAX_RANGE = 1024  # as in Nomad
MAX_PRODUCT = 100_000


def chunks(items: list[Any], size: int) -> List:
    if size < 0:
        raise ValueError("the size cannot be negative")
    size = size or len(items) or 1
    items = unified(items)
    return List(List(items[start : start + size]) for start in range(0, len(items), size))


def first_not_null(*values: Any) -> Any:
    for value in values:
        if value is not None:
            return value
    raise ValueError("none of its arguments has a value")


def concat(*lists: list[Any]) -> list[Any]:
    if all(isinstance(items, List) for items in lists):
        return List(itertools.chain(*unified(list(lists))))
    return list(itertools.chain(*lists))


def contains(items: list[Any], item: Any) -> bool:
    return identity(item) in map(identity, items)


def column(pairs: dict[str, Any], position: int) -> list[Any]:
    """The keys, or the values."""
    items = [entry[position] for entry in entries(pairs)]
    return List(items) if isinstance(pairs, Map) else items


def element(items: list[Any], position: int) -> Any:
    if not items:
        raise ValueError(f"there is no element {position} in a list of {len(items)}")
    return items[position % len(items)]


def flatten(items: list[Any]) -> list[Any]:
    return [
        leaf for item in items for leaf in (flatten(item) if isinstance(item, list) else [item])
    ]


def index(collection: Any, key: Any) -> Any:
    """Nomad's takes a key and gives its value, unlike Terraform's."""
    for candidate, value in entries(collection):
        if identity(candidate) == identity(key):
            return value
    raise ValueError(f"{describe(key)} is not a key of the collection")


def length(collection: Any) -> int:
    if isinstance(collection, str):
        raise ValueError("takes a list or an object; for a string, use strlen")
    return len(entries(collection))


def lookup(pairs: dict[str, Any], key: str, *default: Any) -> Any:
    if key not in pairs and not default:
        raise ValueError(f'there is no "{key}", and no default')
    if key in pairs:
        return pairs[key]
    return unified([default[0], *pairs.values()])[0] if isinstance(pairs, Map) else default[0]


def merge(*objects: Any) -> dict[str, Any]:
    given = [to_object(pairs) for pairs in objects if pairs is not None]
    merged = {key: value for pairs in given for key, value in pairs.items()}
    return Map(merged) if {type(pairs) for pairs in given} == {Map} else merged


def number_range(*numbers: Number) -> List:
    number, end, *rest = (0, *numbers) if len(numbers) == 1 else numbers
    step = rest[0] if rest else 1 if number <= end else -1
    if len(rest) > 1 or (number != end and (step == 0 or (number < end) != (step > 0))):
        raise ValueError("takes a start, an end and a step that leads from one to the other")
    result = List()
    while number < end if step > 0 else number > end:
        if len(result) == MAX_RANGE:
            raise ValueError(f"gives more than {MAX_RANGE} numbers")
        result.append(number)
        number = calculate("+", number, step)
    return result


def intersection(*lists: list[Any]) -> Set:
    first, *others = unified([to_set(items) for items in lists])
    members = [set(map(identity, other)) for other in others]
    return to_set([item for item in first if all(identity(item) in other for other in members)])


def product(*lists: list[Any]) -> list[Any]:
    if math.prod(map(len, lists)) * len(lists) > MAX_PRODUCT:
        raise ValueError(f"gives more than {MAX_PRODUCT} values")
    combinations = List(map(list, itertools.product(*map(unified, lists))))
    return to_set(combinations) if Set in map(type, lists) else combinations


def part(items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise ValueError(f"{start} to {end} is not within a list of {len(items)}")
    return List(items[start:end]) if isinstance(items, List) else items[start:end]


def zip_map(keys: list[str], values: list[Any]) -> dict[str, Any]:
    if len(keys) != len(values):
        raise ValueError(f"there are {len(keys)} keys but {len(values)} values")
    return (Map if isinstance(values, List) else dict)(zip(keys, values, strict=True))
