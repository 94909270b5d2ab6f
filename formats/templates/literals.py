"""The values of Go's numbers, characters and strings. Each function raises ValueError."""

import math
import re

from .values import from_bytes, to_bytes

_LETTERS = dict(zip("abfnrtv\\", "\a\b\f\n\r\t\v\\", strict=True))
_ESCAPE = re.compile(
    r"\\(?:(?P<octal>[0-3][0-7]{2})|x(?P<byte>[0-9a-fA-F]{2})"
    r"|(?P<code>u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(?P<letter>.))"
)


def number(text: str) -> int | float | complex:
    try:
        if not text.endswith("i"):
            return _real(text)
        parts = re.fullmatch(r"(.*[^eEpP](?=[+-]))?(.+)i", text)
        return complex(to_float(parts[1] or "0"), to_float(parts[2])) if parts else _real(text)
    except ValueError:
        raise ValueError(f"{text[:40]} is not a number that Go can hold") from None


def _real(text: str) -> int | float:
    if re.search("[.pP]" if "x" in text.lower() else "[.eE]", text):
        return to_float(text)
    whole = int(text, 8 if re.match("[+-]?0[0-9_]", text) else 0)
    if not -(2**63) <= whole < 2**64:
        raise ValueError("the number is too large")
    return whole


def to_float(text: str) -> float:
    is_hexadecimal = re.match(r"[+-]?0x.*p", text, re.IGNORECASE)
    try:
        value = float.fromhex(text.replace("_", "")) if is_hexadecimal else float(text)
    except OverflowError:
        value = math.inf
    if math.isinf(value) and "inf" not in text.lower():
        raise ValueError("the number is too large")
    return value


def string(text: str) -> str:
    """From any of the three kinds of quotes."""
    if text[0] == "`":
        return text[1:-1].replace("\r", "")

    def unescaped(escape: re.Match[str]) -> str:
        if escape["octal"] or escape["byte"]:
            byte = int(escape["octal"], 8) if escape["octal"] else int(escape["byte"], 16)
            return from_bytes(bytes([byte]))
        if escape["code"] and is_character(code := int(escape["code"][1:], 16)):
            return chr(code)
        if letter := (_LETTERS | {text[0]: text[0]}).get(escape["letter"]):
            return letter
        raise ValueError(f"{escape[0]} is not an escape that Go knows")

    return from_bytes(to_bytes(_ESCAPE.sub(unescaped, text[1:-1])))


def character(text: str) -> int:
    if len(value := string(text)) != 1:
        raise ValueError(f"{text[:40]} is not one character; a string takes double quotes")
    return ord(value) if is_character(ord(value)) else to_bytes(value)[0]


def is_character(code: int) -> bool:
    return 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF
