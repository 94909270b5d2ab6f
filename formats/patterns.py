"""Users' regular expressions, which are Go's. Go's never backtrack, so ours have a time limit."""

import math
import re

import regex

from .go_text import check_length

MAX_SECONDS = 2
MAX_REPEATS = 1_000_000

_GROUP_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})", re.ASCII)
_REPEAT = re.compile(r"\\.|\{(\d+)(?:,\d*)?\}")


def search(pattern: str, text: str) -> bool:
    """Raises ValueError for a bad or too slow pattern, as `replace` does."""
    try:
        return _compiled(pattern).search(text, timeout=MAX_SECONDS) is not None
    except TimeoutError:
        raise ValueError(f"matching took more than {MAX_SECONDS} s") from None


def spans(pattern: str, text: str) -> list[tuple[int, int]]:
    """Where each match starts and ends."""
    try:
        return [match.span() for match in _compiled(pattern).finditer(text, timeout=MAX_SECONDS)]
    except TimeoutError:
        raise ValueError(f"matching took more than {MAX_SECONDS} s") from None


def replace(pattern: str, replacement: str, text: str) -> str:
    """Replace every match. `$1`, `${1}` and `${name}` stand for its groups."""
    length = 0

    def expanded(match: regex.Match[str]) -> str:
        nonlocal length
        length += len(replacement) + replacement.count("$") * len(match[0])
        check_length(length)
        groups = {str(n): group for n, group in enumerate((match[0], *match.groups()))}
        groups |= match.groupdict() | {"$": "$"}
        return _GROUP_REFERENCE.sub(
            lambda reference: groups.get(reference[1] or reference[2] or "$") or "", replacement
        )

    try:
        return _compiled(pattern).sub(expanded, text, timeout=MAX_SECONDS)
    except TimeoutError:
        raise ValueError(f"matching took more than {MAX_SECONDS} s") from None


def _compiled(pattern: str) -> regex.Pattern[str]:
    # Counted repeats are unrolled when compiled, which no time limit covers.
    if math.prod(int(count or 1) or 1 for count in _REPEAT.findall(pattern)) > MAX_REPEATS:
        raise ValueError("its repeat counts are too large")
    try:
        return regex.compile(pattern.replace(r"\z", r"\Z"))
    except (regex.error, RecursionError) as error:
        raise ValueError(str(error)) from None
