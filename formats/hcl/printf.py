"""`format` and `formatlist`, whose verbs are close to Go's but not the same."""

import re
from decimal import Context, Decimal
from typing import Any

from .. import go_json, go_text
from .arithmetic import binary
from .texts import characters
from .values import List, to_bool, to_number, to_text, to_whole

_VERB = re.compile(
    r"%(?P<flags>[-+# 0]*)(?P<width>\d{0,4})(?:\.(?P<precision>\d{0,3}))?"
    r"(?:\[(?P<position>\d{1,4})\])?(?P<letter>.?)",
    re.DOTALL,
)
_PREFIXES = {"d": "", "b": "0b", "o": "0", "x": "0x", "X": "0X"}
_EXACT = Context(prec=1000)  # enough for every digit of a binary number


def format_text(pattern: str, *values: Any) -> str:
    position = highest = length = 0

    def filled(verb: re.Match[str]) -> str:
        nonlocal position, highest, length
        if verb["letter"] == "%":
            return "%"
        position = int(verb["position"] or position + 1)
        highest = max(highest, position)
        if not 1 <= position <= len(values):
            raise ValueError(f"there is no value for {verb[0]}")
        text = _formatted(verb, values[position - 1])
        length += len(text)
        go_text.check_length(length)
        return text

    result = _VERB.sub(filled, pattern)
    if highest < len(values):
        raise ValueError("there are more values than the format uses")
    return result


def format_list(pattern: str, *values: Any) -> List:
    lengths = {len(value) for value in values if isinstance(value, list)} or {1}
    if len(lengths) > 1:
        raise ValueError("its lists must be equally long")
    lines, length = List(), 0
    for n in range(lengths.pop()):
        lines.append(format_text(pattern, *(v[n] if isinstance(v, list) else v for v in values)))
        length += len(lines[-1])
        go_text.check_length(length)
    return lines


def _formatted(verb: re.Match[str], value: Any) -> str:
    letter, flags, width = verb["letter"], verb["flags"], int(verb["width"] or 0)
    precision = None if verb["precision"] is None else int(verb["precision"] or 0)
    if letter in _PREFIXES:
        whole = to_whole(value)
        digits = format(abs(whole), letter).zfill(precision or 0) if whole or precision != 0 else ""
        start = _sign(whole < 0, flags) + (_PREFIXES[letter] if "#" in flags else "")
        flags = flags if precision is None else flags.replace("0", "")
        return _padded_number(start, digits, flags, width) if digits else ""
    if letter and letter in "eEfgG":
        number = Decimal(to_number(value))
        digits = _real(number.copy_abs(), letter.lower(), precision)
        digits = digits.upper() if letter.isupper() else digits
        return _padded_number(_sign(number < 0, flags), digits, flags, width)
    if letter == "t":
        return to_text(to_bool(value))
    if letter in ("s", "q"):
        text = "".join(characters(to_text(value))[: precision or None])
        text = go_json.encode(text) if letter == "q" else text
    elif letter == "v":
        text = go_json.encode(value) if "#" in flags else _plain(value)
    else:
        raise ValueError(f'unknown verb "{verb[0]}"')
    padding = ("0" if "0" in flags else " ") * (width and width - len(characters(text)))
    return text + padding if "-" in flags else padding + text


def _plain(value: Any) -> str:
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return _sign(value < 0, "") + _real(Decimal(value).copy_abs(), "g", None)
    return value if isinstance(value, str) else go_json.encode(value)


def _sign(is_negative: bool, flags: str) -> str:
    return "-" if is_negative else "+" if "+" in flags else " " if " " in flags else ""


def _padded_number(start: str, digits: str, flags: str, width: int) -> str:
    if "-" in flags:
        return (start + digits).ljust(width)
    return (start + digits.zfill(width - len(start) if "0" in flags else 0)).rjust(width)


def _real(number: Decimal, letter: str, precision: int | None) -> str:
    held = binary(number)
    exact = _EXACT.divide(held.numerator, held.denominator)
    if letter == "g":
        limit = 6 if precision is None else precision or 1
        shown = number.normalize(_EXACT) if precision is None else exact.normalize(Context(limit))
        text = format(shown, "f" if -4 <= shown.adjusted() < limit else "e")
    else:
        # Decimal gives zero an exponent that depends on the precision.
        text = format(exact or 0.0, f".{6 if precision is None else precision}{letter}")
    return re.sub(r"(?<=e[+-])(?=\d$)", "0", text)
