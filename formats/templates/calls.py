"""Call a function with a template's arguments, and hold its result to the limits."""

from typing import Any

from ..go_text import check_length
from .limits import TemplateBudget
from .values import Callee, Struct, from_bytes, is_whole, to_bytes, type_name

_KINDS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    list: "a list",
    dict: "a map",
}
# These give a value that was there before, and so take no more memory.
_SELECTING = {"index", "Get", "sprig_get", "sprig_set", "sprig_default"}
_BYTES_PER_MEMBER = 8


def checked_arguments(callee: Callee, arguments: list[Any]) -> list[Any]:
    """Raises ValueError, which names types but no value."""
    kinds = callee[1:]
    if repeats := ... in kinds:
        kinds = kinds[:-2] + kinds[-2:-1] * (len(arguments) - len(kinds) + 2)
    if len(arguments) != len(kinds):
        count = f"{'at least ' * repeats}{len(kinds)} argument{'s' * (len(kinds) != 1)}"
        raise ValueError(f"it takes {count}, not {len(arguments)}")
    return [_converted(n + 1, arguments[n], kind) for n, kind in enumerate(kinds)]


def _converted(number: int, value: Any, kind: type) -> Any:
    if kind is int and isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return int(value)
    if kind is float and is_whole(value):
        return float(value)
    if not (is_whole(value) if kind is int else isinstance(value, kind)):
        wanted = _KINDS.get(kind, "of another type")
        has_value = isinstance(value, Struct) and "Value" in value.fields
        advice = "; its text is in .Value" if has_value else ""
        raise ValueError(f"argument {number} must be {wanted}, not {type_name(value)}{advice}")
    return value


def checked_result(name: str, arguments: list[Any], result: Any, budget: TemplateBudget) -> Any:
    """Raises ValueError."""
    if name in _SELECTING or not isinstance(result, str | list | dict):
        return result
    check_length(len(result))
    if isinstance(result, str):
        budget.count_made(len(result))
        # Stray bytes that now stand together may be a character.
        return result if result.isascii() else from_bytes(to_bytes(result))
    # Only its top is counted, so the text that it may have been parsed from stands for the rest.
    parsed = sum(len(argument) for argument in arguments if isinstance(argument, str))
    budget.count_made(_BYTES_PER_MEMBER * (len(result) + parsed))
    return result
