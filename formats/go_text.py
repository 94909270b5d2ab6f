"""String operations as Go does them, for job files and templates alike."""

import base64
import re

MAX_TEXT_LENGTH = 4 * 1024 * 1024

# Python also counts the four separators from U+001C on as white space.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_SPACE += "".join(map(chr, range(0x2000, 0x200B)))
_UNIT_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9}
_UNIT_NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_DURATION_PART = re.compile(rf"(?=\.?\d)(\d{{0,20}})\.?(\d{{0,20}})({'|'.join(_UNIT_NANOSECONDS)})")


def check_length(length: int) -> None:
    """Call it before making a text that could be far larger than its ingredients."""
    if length > MAX_TEXT_LENGTH:
        raise ValueError(f"the result is longer than {MAX_TEXT_LENGTH} characters")


def duration(text: str) -> int:
    """Nanoseconds, from a form such as `1m30s`."""
    parts = text[1:] if text.startswith(("+", "-")) else text
    if parts != "0" and (not parts or _DURATION_PART.sub("", parts)):
        raise ValueError(f'expected a duration such as "30s", "5m" or "24h", not "{text[:40]}"')
    total = sum(
        int(whole + fraction) * _UNIT_NANOSECONDS[unit] // int(10 ** len(fraction))
        for whole, fraction, unit in _DURATION_PART.findall(parts)
    )
    return -total if text.startswith("-") else total


def replace(text: str, old: str, new: str) -> str:
    check_length(text.count(old) * len(new))
    return text.replace(old, new)


def split(separator: str, text: str) -> list[str]:
    return text.split(separator) if separator else list(text)


def trim_space(text: str) -> str:
    return text.strip(_SPACE)


def upper(text: str) -> str:
    """Letter for letter, so that ß stays as it is."""
    return "".join(_one_of(letter.upper(), letter.title(), letter) for letter in text)


def lower(text: str) -> str:
    return "".join(letter.lower()[0] for letter in text)


def title(text: str) -> str:
    """As Go's `strings.Title`: a word starts after white space or ASCII punctuation."""
    return re.sub(
        rf"(?:\A|(?<=[\x00-/:-@\[-^`{{-\x7f{_SPACE}])).",
        lambda first: _one_of(first[0].title(), first[0]),
        text,
    )


def _one_of(*forms: str) -> str:
    return next(form for form in forms if len(form) == 1)


def from_base64(text: str) -> bytes:
    return base64.b64decode(text.replace("\r", "").replace("\n", ""), validate=True)
