"""Times, durations and ages, in every spelling that Nomad and its surroundings use."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from .observations import ClockKind
from .patterns import lazy

MAX_ZONE = 14 * 3600
QUARTER_HOUR = 900
"""Every time zone is a whole number of these from UTC."""

FINE, COARSE = 0.005, 1.0
"""Log lines are out of order by a millisecond or so; tables are cut to the second."""

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_LOCAL_MONTHS = {
    "fév": 2, "mär": 3, "mrz": 3, "mrt": 3, "avr": 4, "abr": 4, "mai": 5, "mei": 5, "maj": 5,
    "mag": 5, "juin": 6, "giu": 6, "juil": 7, "lug": 7, "aoû": 8, "ago": 8, "set": 9, "okt": 10,
    "ott": 10, "out": 10, "déc": 12, "dez": 12, "dic": 12, "ene": 1, "gen": 1,
}  # fmt: skip
# Abbreviations with two meanings, such as CST and IST, are left out and so stay local.
_ZONES = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4,
    "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}  # fmt: skip

_HMS = r"\d\d?:\d\d:\d\d"
_OFFSET = r"[+-]\d\d(?::?\d\d)?"
_ABBREVIATION = r"(?:UTC|[A-Z]{1,3}[TK])\b"
_ISO = rf"\d{{4}}[-/]\d\d[-/]\d\d[T ]{_HMS}(?:[.,]\d+)?(?:Z| ?{_OFFSET})?(?: {_ABBREVIATION})?"
_AMERICAN = rf"\d\d?/\d\d?/\d\d(?:\d\d)?,? {_HMS}(?: [AP]M)?(?: (?:{_OFFSET}|{_ABBREVIATION}))?"
_TIME_FIRST = rf"{_HMS} \d\d/\d\d/\d\d"
WEB = rf"[A-Z][a-z]{{2}} \d\d?, (?:'|20)?\d\d,? {_HMS}(?: {_OFFSET})?"
_DATE_COMMAND = (
    rf"[A-Z][a-z]{{2}} (?:[A-Z][a-z]{{2}} +\d\d? {_HMS}(?: [AP]M)?(?: \S+)? \d{{4}}"
    rf"|\d\d? [A-Z][a-z]{{2}} \d{{4}} {_HMS}(?: [AP]M)?(?: \S+)?)"
)
DATED = f"(?:{_ISO}|{_AMERICAN}|{_TIME_FIRST}|{WEB}|{_DATE_COMMAND})"
SYSLOG = rf"[^\W\d]{{3,5}}\.? +\d\d? {_HMS}(?:\.\d+)?"

_CLOCK = lazy(r"(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?: ([AP])M)? ?(Z|[+-][\d:]+|[A-Z]{3,4})?")
_DATED, _SYSLOG = lazy(DATED), lazy(SYSLOG)
_DURATION = lazy(r"(\d+(?:\.\d+)?|an?(?= )) ?([a-zµμ]+)")
_UNITS = {
    "ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "second": 1, "m": 60,
    "minute": 60, "h": 3600, "hour": 3600, "d": 86400, "day": 86400, "week": 7 * 86400,
    "mo": 30 * 86400, "month": 30 * 86400, "y": 365 * 86400, "year": 365 * 86400,
}  # fmt: skip


class Moment(NamedTuple):
    time: float
    clock: ClockKind
    resolution: float


def moment(text: str) -> Moment | None:
    """Read text that matches `DATED` or `SYSLOG`. A date that cannot be gives None."""
    found = _CLOCK.search(text)
    if not found:
        return None
    hour, minute, second, fraction, half, zone = found.groups()
    hours = int(hour) % 12 + 12 * (half == "P") if half else int(hour)
    try:
        year, month, day = _date(f"{text[: found.start()]} {text[found.end() :]}")
        when = datetime(year or 2000, month, day, hours, int(minute), int(second), tzinfo=UTC)
    except ValueError:
        return None
    offset = _offset(zone or "")
    clock = (
        ClockKind.YEARLESS if not year else ClockKind.LOCAL if offset is None else ClockKind.ZONED
    )
    time = when.timestamp() + float(f"0.{fraction or 0}") - (offset or 0)
    return Moment(time, clock, FINE if fraction else COARSE) if when.year > 1 else None


def last_moment(text: str) -> Moment | None:
    """The last time in some text. One of syslog's counts only where there is no full one."""
    times = _DATED.findall(text) or _SYSLOG.findall(text)
    return moment(times[-1]) if times else None


def _date(text: str) -> tuple[int | None, int, int]:
    numbers = re.findall(r"\d+", text)
    month = next(filter(None, map(_month, re.findall(r"[^\W\d]{3,}", text))), None)
    if month:
        day, *rest = sorted(numbers[:2], key=lambda number: len(number) == 4)
        return (_year(rest[0]) if rest else None), month, int(day)
    first, second, third = numbers[:3]
    if len(first) == 4:
        return int(first), int(second), int(third)
    return _year(third), int(first), int(second)


def _year(digits: str) -> int:
    return int(digits) + (2000 if len(digits) == 2 else 0)


def _month(word: str) -> int | None:
    word = word.lower()
    if word[:3] in _MONTHS:
        return _MONTHS.index(word[:3]) + 1
    return _LOCAL_MONTHS.get(word[:4]) or _LOCAL_MONTHS.get(word[:3])


def _offset(zone: str) -> int | None:
    if zone[:1] in ("+", "-"):
        digits = zone[1:].replace(":", "")[:4].ljust(4, "0")
        return (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if zone[0] == "-" else 1)
    return _ZONES[zone] * 3600 if zone in _ZONES else None


def duration(text: str) -> float | None:
    """Read `1m30s`, `3d1h ago` or `About an hour ago`."""
    parts = [
        (1 if amount[0] == "a" else float(amount)) * size
        for amount, unit in _DURATION.findall(text[:80])
        if (size := _UNITS.get(unit) or _UNITS.get(unit.removesuffix("s")))
    ]
    return sum(parts) if parts else 0 if text == "0" else None


def span(seconds: float) -> str:
    """A length of time for a sentence: `2 ms`, `8 s`, `3 h 55 min`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "no time"
    if seconds < 100:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    minutes = round(seconds / 60)
    days, hours, minutes = minutes // 1440, minutes // 60 % 24, minutes % 60
    parts = ((days, "d"), (hours, "h")) if days else ((hours, "h"), (minutes, "min"))
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)


def stamp(time: float | None, clock: ClockKind) -> str:
    """A time for a timeline: in UTC where the zone is known, else as it was written."""
    if time is None or clock is ClockKind.NONE or not 0 < time < 2**37:
        return ""
    when = datetime.fromtimestamp(time, UTC)
    text = when.strftime("%m-%d %H:%M:%S" if clock is ClockKind.YEARLESS else "%Y-%m-%d %H:%M:%S")
    return text + ("Z" if clock is ClockKind.ZONED else "")
