"""Go's `print` and `printf`, which write a note such as `%!d(string=a)` where others would fail."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from ..go_text import check_length
from .literals import is_character
from .values import Byte, Struct, Uint64, check_size, is_whole, sorted_keys, to_bytes, type_name

_MAX_WIDTH = 1_000_000
_INDEX = r"\[(?:[^]]{0,20}\])?"
_VERB = re.compile(
    rf"%(?P<flags>[-+# 0]*)(?P<at_width>{_INDEX})?(?P<width>\*|[0-9]{{0,7}})"
    rf"(?:\.(?=.)(?P<at_precision>{_INDEX})?(?P<precision>\*|[0-9]{{0,7}}))?"
    rf"(?P<at_value>{_INDEX})?(?P<letter>.?)",
    re.DOTALL,
)
_ESCAPES = {
    sign: f"\\{letter}" for sign, letter in zip("\a\b\f\n\r\t\v\\", "abfnrtv\\", strict=True)
}
_PREFIXES = {"b": "0b", "o": "0", "x": "0x", "X": "0X"}


@dataclass(frozen=True)
class _Verb:
    letter: str = "v"
    flags: str = ""
    width: int = 0
    precision: int | None = None
    is_source: bool = False  # %#v
    names_fields: bool = False  # %+v

    def padded(self, text: str) -> str:
        if "-" in self.flags:
            return text.ljust(self.width)
        return text.rjust(self.width, "0" if "0" in self.flags else " ")

    def spaced(self, text: str) -> str:
        return text.ljust(self.width) if "-" in self.flags else text.rjust(self.width)

    def sign(self, is_negative: bool) -> str:
        if is_negative:
            return "-"
        return "+" if "+" in self.flags else " " * (" " in self.flags)

    @property
    def is_zero_padded(self) -> bool:
        return "0" in self.flags and "-" not in self.flags


def joined(texts: Iterable[str], separator: str = "") -> str:
    """Stops as soon as the result is too long."""
    parts, length = [], -len(separator)
    for text in texts:
        length += len(separator) + len(text)
        check_length(length)
        parts.append(text)
    return separator.join(parts)


def text_of(value: object) -> str:
    """As `%v` gives it."""
    return value if isinstance(value, str) else _argument(_Verb(), value)


def shown(value: object) -> str:
    """As an action writes it."""
    if isinstance(value, str):
        return value
    check_size(value)
    return "<no value>" if value is None else _formatted(_Verb(), value)


def sprint(*values: object) -> str:
    """A space stands between two values of which neither is a string."""
    return joined(
        " " * (n > 0 and str not in (type(values[n - 1]), type(value))) + text_of(value)
        for n, value in enumerate(values)
    )


def sprintf(pattern: str, *values: object) -> str:
    return joined(_Printf(values).parts(pattern))


class _Printf:
    def __init__(self, values: tuple[Any, ...]) -> None:
        self._values, self._next = values, 0
        self._is_reordered = self._has_bad_index = False

    def parts(self, pattern: str) -> Iterator[str]:
        end = 0
        for match in _VERB.finditer(pattern):
            yield pattern[end : match.start()]
            yield from self._filled(match)
            end = match.end()
        yield pattern[end:]
        if (extra := self._values[self._next :]) and not self._is_reordered:
            yield f"%!(EXTRA {joined((_with_type(_Verb(), value) for value in extra), ', ')})"

    def _filled(self, match: re.Match[str]) -> Iterator[str]:
        flags, letter, precision = match["flags"], match["letter"], None
        self._has_bad_index = False
        width = self._count(match["at_width"], match["width"])
        if width is None:
            yield "%!(BADWIDTH)"
        elif width < 0:
            flags += "-"
        if match["precision"] is not None:
            precision = self._count(match["at_precision"], match["precision"])
            if precision is None or precision < 0:
                precision = None
                yield "%!(BADPREC)"
        self._go_to(match["at_value"])
        if letter in ("", "%"):
            yield letter or "%!(NOVERB)"
        elif self._has_bad_index:
            yield f"%!{letter}(BADINDEX)"
        elif self._next >= len(self._values):
            yield f"%!{letter}(MISSING)"
        else:
            self._next += 1
            verb = _Verb(letter, flags, abs(width or 0), precision)
            if letter == "v":
                others = re.sub("[#+]", "", flags)
                verb = replace(
                    verb, flags=others, is_source="#" in flags, names_fields="+" in flags
                )
            yield _argument(verb, self._values[self._next - 1])

    def _count(self, index: str | None, text: str) -> int | None:
        """A width or a precision."""
        self._go_to(index)
        if text != "*":
            self._has_bad_index |= bool(index and text)
            return int(text or 0)
        if self._next >= len(self._values):
            return None
        count, self._next = self._values[self._next], self._next + 1
        return count if is_whole(count) and abs(count) <= _MAX_WIDTH else None

    def _go_to(self, index: str | None) -> None:
        if index:
            self._is_reordered = True
            if re.fullmatch(r"\[[0-9]+\]", index) and 1 <= int(index[1:-1]) <= len(self._values):
                self._next = int(index[1:-1]) - 1
            else:
                self._has_bad_index = True


def _argument(verb: _Verb, value: object) -> str:
    check_size(value)
    if verb.letter == "T" or (value is None and verb.letter == "v"):
        return verb.padded(type_name(value)[: None if value is None else verb.precision])
    if value is None:
        return f"%!{verb.letter}(<nil>)"
    is_pointer = type_name(value).startswith("*") and not _has_text(verb, value)
    return "&" * is_pointer + _formatted(verb, value)


def _has_text(verb: _Verb, value: object) -> bool:
    is_for_text = verb.letter in "vsqxX" and not verb.is_source
    return is_for_text and isinstance(value, Struct) and value.text is not None


def _with_type(verb: _Verb, value: object) -> str:
    verb = replace(verb, letter="v")
    return "<nil>" if value is None else f"{type_name(value)}={_argument(verb, value)}"


def _formatted(verb: _Verb, value: Any) -> str:
    text: str | None = None
    if value is None:
        text = "interface {}(nil)" if verb.is_source else "<nil>"
    elif _has_text(verb, value):
        text = _string(verb, value.text)
    elif isinstance(value, Struct) and isinstance(value.as_json, int):
        text = _whole(verb, value.as_json)
    elif isinstance(value, list | dict | Struct):
        text = _collection(verb, value)
    elif isinstance(value, str):
        text = _string(verb, value)
    elif isinstance(value, bool):
        text = verb.padded(str(value).lower()) if verb.letter in "tv" else None
    elif isinstance(value, int):
        text = _whole(verb, value)
    elif isinstance(value, float):
        text = _real(verb, value) if verb.letter in "vbeEfFgGxX" else None
    elif verb.letter in "vbeEfFgGxX":
        signed = replace(verb, letter=verb.letter.replace("v", "g"), flags=f"+{verb.flags}")
        text = f"({_real(verb, value.real)}{_real(signed, value.imag)}i)"
    return f"%!{verb.letter}({_with_type(verb, value)})" if text is None else text


def _collection(verb: _Verb, value: list[Any] | dict[str, Any] | Struct) -> str:
    if isinstance(value, list):
        start, end, members = "[", "]", (_formatted(verb, member) for member in value)
    elif isinstance(value, dict):
        start, end = "map[", "]"
        members = (
            f"{_formatted(verb, k)}:{_formatted(verb, value[k])}" for k in sorted_keys(value)
        )
    else:
        start, end = "{", "}"
        is_named = verb.is_source or verb.names_fields
        members = (f"{k}:" * is_named + _formatted(verb, v) for k, v in value.fields.items())
    if verb.is_source:
        return f"{type_name(value).lstrip('*')}{{{joined(members, ', ')}}}"
    return start + joined(members, " ") + end


def _string(verb: _Verb, text: str) -> str | None:
    if verb.letter in "xX":
        data, prefix = to_bytes(text)[: verb.precision], "0x" * ("#" in verb.flags)
        digits = data.hex(" ").replace(" ", f" {prefix}") if " " in verb.flags else data.hex()
        digits = digits and prefix + digits
        return verb.padded(digits.upper() if verb.letter == "X" else digits)
    text = text[: verb.precision]
    if verb.letter == "q" or verb.is_source:
        if "#" in verb.flags and not re.search("[\0-\x08\n-\x1f`\x7f\ufeff\ud800-\udfff]", text):
            return verb.padded(f"`{text}`")
        return verb.padded(quoted(text, is_ascii="+" in verb.flags))
    return verb.padded(text) if verb.letter in "sv" else None


def quoted(text: str, quote: str = '"', is_ascii: bool = False) -> str:
    def escaped(match: re.Match[str]) -> str:
        sign, code = match[0], ord(match[0])
        if sign in _ESCAPES or sign == quote:
            return _ESCAPES.get(sign, f"\\{quote}")
        if code < 0x80 or not is_character(code):
            return f"\\x{code & 0xFF:02x}"
        if sign.isprintable() and not is_ascii:
            return sign
        return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"

    return quote + re.sub(rf"[^ -~]|[\\{quote}]", escaped, text) + quote


def _whole(verb: _Verb, number: int) -> str | None:
    letter, is_marked = verb.letter, "#" in verb.flags
    sign = chr(number) if is_character(number) else "\ufffd"
    if letter in "cq":
        return verb.padded(sign if letter == "c" else quoted(sign, "'", "+" in verb.flags))
    if letter == "U":
        is_shown = is_marked and is_character(number) and sign.isprintable()
        digits = f"{number % 2**64:04X}".zfill(verb.precision or 0)
        return verb.spaced(f"U+{digits}" + f" '{sign}'" * is_shown)
    if letter not in "vdboOxX":
        return None
    if verb.precision == 0 and number == 0:
        return verb.spaced("")
    if verb.is_source and isinstance(number, Byte | Uint64):
        letter, is_marked = "x", True
    sign = verb.sign(number < 0)
    least = verb.precision or 0
    if verb.precision is None and verb.is_zero_padded:
        least = verb.width - len(sign)
    digits = format(abs(number), {"v": "d", "O": "o"}.get(letter, letter)).zfill(least)
    if is_marked and not (letter in "oO" and digits[0] == "0"):
        digits = _PREFIXES.get(letter.replace("O", "o"), "") + digits
    return verb.spaced(sign + "0o" * (letter == "O") + digits)


def _real(verb: _Verb, number: float) -> str:
    sign = verb.sign(math.copysign(1, number) < 0 and not math.isnan(number))
    if not math.isfinite(number):
        return verb.spaced(f"{sign}NaN" if math.isnan(number) else f"{sign or '+'}Inf")
    digits = _digits(verb, abs(number))
    digits = digits.upper() if verb.letter.isupper() else digits
    return verb.spaced(sign + digits.zfill(verb.width - len(sign) if verb.is_zero_padded else 0))


def _digits(verb: _Verb, number: float) -> str:
    letter, precision = verb.letter.lower().replace("v", "g"), verb.precision
    mark = "#" * ("#" in verb.flags)
    if letter == "b":
        exponent = max(math.frexp(number)[1] - 53, -1074) if number else -1074
        return f"{int(math.ldexp(number, -exponent))}p{exponent:+d}"
    if letter == "x":
        least = 4 if mark and verb.letter == "x" and precision is None else precision or 0
        return _hexadecimal(number, precision, least, bool(mark))
    if letter == "g" and precision is None:
        shortest = Decimal(repr(number)).normalize()
        if not mark or len(shortest.as_tuple().digits) > 6:
            text = format(shortest, "f" if -4 <= shortest.adjusted() < 6 else "e")
            return re.sub(r"(?<=e[+-])(?=\d$)", "0", text)
    return format(number, f"{mark}.{6 if precision is None else precision}{letter}")


def _hexadecimal(number: float, precision: int | None, least: int, has_point: bool) -> str:
    fraction, exponent = math.frexp(number)
    places = 13 if precision is None else min(precision, 13)
    digits = f"{round(fraction * 2 * 16**places):x}"
    if digits[0] == "2":  # It was rounded up to the next power.
        digits, exponent = f"1{digits[1:]}", exponent + 1
    rest = digits[1:].rstrip("0").ljust(least, "0")
    point = "." if rest or has_point else ""
    return f"0x{digits[0]}{point}{rest}p{exponent - 1 if number else 0:+03d}"
