"""When a periodic job is due."""

import calendar
import functools
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

from .cron_syntax import LAST, Days, Schedule
from .job_parts import Periodic

_MINUTE = timedelta(minutes=1)


def next_launch(periodic: Periodic, after: datetime) -> datetime | None:
    """The first launch strictly after `after`, in UTC. Raises ValueError for a bad schedule."""
    zone = time_zone(periodic.time_zone)
    launches = (_next(schedule(each), zone, after.astimezone(UTC)) for each in periodic.crons)
    return min((launch for launch in launches if launch), default=None)


def time_zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo("localtime" if name == "Local" else name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'unknown time zone "{name}"') from None


@functools.lru_cache(maxsize=256)
def schedule(expression: str) -> Schedule:
    try:
        return Schedule(expression)
    except ValueError as error:
        raise ValueError(f'bad cron expression "{expression}": {error}') from None


def _next(when: Schedule, zone: tzinfo, after: datetime) -> datetime | None:
    if not (when.hours and when.minutes and when.seconds):
        return None
    # Once clocks are put back, a later moment can have an earlier reading.
    earliest = min(
        (after + (moment.astimezone(zone).utcoffset() or timedelta())).replace(tzinfo=None)
        for moment in (after - timedelta(days=1), after + timedelta(days=1))
    )
    best: datetime | None = None
    for reading in _minutes(when, earliest.replace(second=0, microsecond=0)):
        if best and not _is_skipped(reading, zone) and reading.replace(tzinfo=zone) > best:
            break
        later = [launch for launch in _launches(when, reading, zone) if launch > after]
        best = min([*later, best] if best else later, default=None)
    return best


def _is_skipped(reading: datetime, zone: tzinfo) -> bool:
    first, second = (reading.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first > second


def _launches(when: Schedule, reading: datetime, zone: tzinfo) -> list[datetime]:
    """A fixed time comes once even if the clocks skip or repeat it. Any other follows them."""
    if _is_skipped(reading, zone):
        while when.is_fixed_time and _is_skipped(reading, zone):
            reading += _MINUTE
        return [reading.replace(tzinfo=zone).astimezone(UTC)] if when.is_fixed_time else []
    folds = (0,) if when.is_fixed_time else (0, 1)
    starts = {reading.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in folds}
    return [start + timedelta(seconds=second) for start in starts for second in when.seconds]


def _minutes(when: Schedule, start: datetime) -> Iterator[datetime]:
    """The readings of the clock that match, in order."""
    # Months differ only in their first weekday and their length.
    days_of = functools.cache(functools.partial(_days, when.days))
    months = ((year, month) for year in when.years for month in when.months)
    for year, month in (each for each in months if each >= (start.year, start.month)):
        days = (date(year, month, day) for day in days_of(*calendar.monthrange(year, month)))
        for day in (day for day in days if day >= start.date()):
            for hour in when.hours:
                if (day, hour) >= (start.date(), start.hour):
                    readings = (datetime.combine(day, time(hour, each)) for each in when.minutes)
                    yield from (reading for reading in readings if reading >= start)


def _days(days: Days, first_weekday: int, length: int) -> list[int]:
    chosen = set()
    for day in range(1, length + 1):
        weekday = (first_weekday + day) % 7  # Python's week starts on Monday, and cron's on Sunday
        numbers = {day, LAST} if day == length else {day}
        weeks = {(day + 6) // 7, LAST} if day + 7 > length else {(day + 6) // 7}
        is_nth = any((week, weekday) in days.nth_weekdays for week in weeks)
        if numbers & days.numbers or weekday in days.weekdays or is_nth:
            chosen.add(day)
        if numbers & days.nearest_workdays:
            # From a weekend to the nearest Friday or Monday within the month.
            moves = {6: -1 if day > 1 else 2, 0: 1 if day < length else -2}
            chosen.add(day + moves.get(weekday, 0))
    return sorted(chosen)
