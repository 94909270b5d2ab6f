"""Cron expressions, read as Nomad reads them, with a note wherever that may surprise."""

import re
from dataclasses import dataclass, field

_NICKNAMES = {
    "@yearly": "0 0 0 1 1 * *",
    "@annually": "0 0 0 1 1 * *",
    "@monthly": "0 0 0 1 * * *",
    "@weekly": "0 0 0 * * 0 *",
    "@daily": "0 0 0 * * * *",
    "@hourly": "0 0 * * * * *",
}
_SPAN = re.compile(r"([*?]|\w+)(?:-(\w+))?(?:/(\d{1,9}))?", re.ASCII)
_NEAREST_WORKDAY = re.compile(r"(\d+)w")
_LAST_DAY = re.compile(r"(lw?)(/0*[1-9]\d*)?")
_NTH_WEEKDAY = re.compile(r"(\w+)(?:l|#(0*)([1-5]))")
_LONGEST_STEP = 59

LAST = -1  # in place of the number of a day or of a week


@dataclass(frozen=True, slots=True)
class _Unit:
    name: str
    first: int
    last: int
    words: str = ""


_SECOND, _MINUTE, _HOUR = _Unit("second", 0, 59), _Unit("minute", 0, 59), _Unit("hour", 0, 23)
_DAY, _YEAR = _Unit("day of the month", 1, 31), _Unit("year", 1970, 2099)
_WEEKDAY = _Unit(
    "day of the week", 0, 6, "sunday monday tuesday wednesday thursday friday saturday"
)
_MONTH = _Unit(
    "month",
    1,
    12,
    "january february march april may june july august september october november december",
)


@dataclass(slots=True)
class Days:
    """A day is chosen if any of these names it. Sunday is weekday 0."""

    numbers: set[int] = field(default_factory=set)
    nearest_workdays: set[int] = field(default_factory=set)
    weekdays: set[int] = field(default_factory=set)
    nth_weekdays: set[tuple[int, int]] = field(default_factory=set)  # the week, and the weekday


class Schedule:
    """Five fields start with minutes; a sixth is the year; of seven, the first is seconds."""

    def __init__(self, expression: str) -> None:
        """Raises ValueError."""
        self.notes: list[str] = []
        fields = re.sub("|".join(_NICKNAMES), lambda m: _NICKNAMES[m[0]], expression).split()
        if len(fields) < 5:
            raise ValueError("it needs five to seven fields")
        if len(fields) > 7:
            self.notes.append("fields after the seventh are ignored, as in Nomad")
        fields = fields if len(fields) >= 7 else ["0", *fields, "*"]
        second, minute, hour, day, month, weekday, year = map(str.lower, fields[:7])
        self.is_fixed_time = not minute.startswith(("*", "?")) and not hour.startswith(("*", "?"))
        self.seconds = self._numbers(second, _SECOND)
        self.minutes = self._numbers(minute, _MINUTE)
        self.hours = self._numbers(hour, _HOUR)
        self.days = self._days(_entries(day, _DAY), _entries(weekday, _WEEKDAY))
        self.months = self._numbers(month, _MONTH)
        self.years = self._numbers(year, _YEAR)

    def _numbers(self, text: str, unit: _Unit) -> list[int]:
        numbers: set[int] = set()
        for entry in _entries(text, unit):
            numbers.update(self._span(entry, unit))
            if entry in ("*", "?"):  # Nomad reads no further.
                break
        return sorted(numbers)

    def _days(self, of_month: list[str], of_week: list[str]) -> Days:
        days = Days()
        for entry in of_month:
            if last := _LAST_DAY.fullmatch(entry):
                self._only_here(entry, bool(last[2]))
                (days.numbers if last[1] == "l" else days.nearest_workdays).add(LAST)
            elif nearest := _NEAREST_WORKDAY.fullmatch(entry):
                days.nearest_workdays.add(self._value(nearest[1], _DAY))
            else:
                days.numbers.update(self._span(entry, _DAY))
        for entry in of_week:
            if nth := _NTH_WEEKDAY.fullmatch(entry):
                self._only_here(entry, bool(nth[2]))
                days.nth_weekdays.add((int(nth[3] or LAST), self._value(nth[1], _WEEKDAY)))
            else:
                days.weekdays.update(self._span(entry, _WEEKDAY))
        # A bare star leaves the choice to the other field. Otherwise either kind of day will do.
        if {"*", "?"} & {*of_week}:
            return Days(days.numbers, days.nearest_workdays)
        if {"*", "?"} & {*of_month}:
            return Days(weekdays=days.weekdays, nth_weekdays=days.nth_weekdays)
        return days

    def _span(self, entry: str, unit: _Unit) -> range:
        match = _SPAN.fullmatch(entry)
        if not match or (match[1] in "*?" and match[2]) or (step := int(match[3] or 1)) == 0:
            raise _bad(entry, unit)
        start, end, written_step = match.groups()
        if written_step:
            too_long = step > min(unit.last, _LONGEST_STEP) or len(written_step) > 2
            self._only_here(entry, too_long or start == "?")
        first = unit.first if start in "*?" else self._value(start, unit)
        if not end:
            last = unit.last if written_step or start in "*?" else first
            return range(first, last + 1, step)
        last = self._value(end, unit)
        if unit is _WEEKDAY and last == 0:
            last = unit.last
            self.notes.append(f'"{entry}" runs up to Saturday, as in Nomad; list Sunday by itself')
        if last < first:
            self.notes.append(f'"{entry}" matches nothing, as in Nomad: ranges do not wrap around')
        return range(first, last + 1, step)

    def _value(self, text: str, unit: _Unit) -> int:
        for number, word in enumerate(unit.words.split(), unit.first):
            if text.isalpha() and text.startswith(word[:3]):
                self._only_here(text, text not in (word, word[:3]))
                return number
        if not re.fullmatch(r"[0-9]{4}" if unit is _YEAR else r"0*[0-9]{1,2}", text):
            raise _bad(text, unit)
        number = int(text)
        if unit is _YEAR:
            self._only_here(text, not unit.first <= number <= unit.last)
            return number
        if not unit.first <= number <= unit.last + (unit is _WEEKDAY):
            raise _bad(text, unit)
        self._only_here(text, len(text) > 2)
        if unit is _WEEKDAY and len(text) == 2 and number % 7:
            self.notes.append(f'the day of the week "{text}" is Sunday, as in Nomad; drop the zero')
            return 0
        return number % 7 if unit is _WEEKDAY else number

    def _only_here(self, text: str, nomad_refuses: bool) -> None:
        if nomad_refuses:
            self.notes.append(f'Nomad would refuse "{text}"')


def _entries(text: str, unit: _Unit) -> list[str]:
    if entries := list(filter(None, text.split(","))):
        return entries
    raise _bad(text, unit)


def _bad(text: str, unit: _Unit) -> ValueError:
    hint = " (of six fields the last is the year; seconds need seven)" if unit is _YEAR else ""
    return ValueError(f'bad {unit.name} "{text}"{hint}')
