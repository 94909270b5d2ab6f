"""When a periodic job is due. Expressions are read as Nomad reads them."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from .job_parts import Periodic

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_FIRST_YEAR, _LAST_YEAR = 1970, 2099
_YEARS = re.compile(r"(?:\*|(\d{4})(?:-(\d{4}))?)(?:/([1-9]\d?))?")
_NO_SUCH_DAY = re.compile(r" 3[01] (0?2|FEB) \*$")  # the usual way to say "never"
_LONG_NAME = re.compile(
    r"\b(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC|SUN|MON|TUE|WED|THU|FRI|SAT)[A-Z]+"
)


def next_launch(periodic: Periodic, after: datetime) -> datetime | None:
    """The first launch strictly after `after`, in UTC. Raises ValueError for a bad schedule."""
    start = after.astimezone(_zone(periodic.time_zone)).replace(microsecond=0)
    launches = (_next(expression, start) for expression in periodic.crons)
    return min((launch for launch in launches if launch), default=None)


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo("localtime" if name == "Local" else name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f'unknown time zone "{name}"') from None


def _next(expression: str, start: datetime) -> datetime | None:
    try:
        fields, years = _split(expression)
        if _NO_SUCH_DAY.search(fields):
            return None
        CronSim(fields, start)
    except (CronSimError, ValueError) as error:
        raise ValueError(f'bad cron expression "{expression}": {str(error).lower()}') from None
    for year in sorted(year for year in years if year >= start.year):
        eve = datetime(year, 1, 1, tzinfo=start.tzinfo) - timedelta(seconds=1)
        launches = CronSim(fields, start if year == start.year else eve)
        # In the hour that clocks repeat, a wall time may be one that has already passed.
        later = (t for t in launches if t.timestamp() > start.timestamp())
        launch = next(later, None)
        if launch is None or launch.year in years:
            return launch.astimezone(UTC) if launch else None
    return None


def _split(expression: str) -> tuple[str, set[int]]:
    """Five fields start with minutes; a sixth is the year; of seven, the first is seconds."""
    text = _NICKNAMES.get(expression.strip(), expression).upper().replace("?", "*")
    fields = _LONG_NAME.sub(r"\1", text).split()
    if not 5 <= len(fields) <= 7:
        raise ValueError("it needs five to seven fields")
    years = _years(fields.pop() if len(fields) > 5 else "*")
    if re.search(r"\dW", fields[-3]):
        raise ValueError("the nearest weekday, as in 15w, is not supported")
    if "*" not in (fields[-3], fields[-1]):
        # Either kind of day will do; the library wants both if one is written `*/2`.
        fields[-3], fields[-1] = fields[-3].replace("*", "1-31"), fields[-1].replace("*", "0-6")
    return " ".join(fields), years


def _years(field: str) -> set[int]:
    years: set[int] = set()
    for item in field.split(","):
        match = _YEARS.fullmatch(item)
        if not match:
            raise ValueError("bad year (of six fields the last is the year; seconds need seven)")
        first, last, step = match.groups()
        end = last or (first if first and not step else _LAST_YEAR)
        years.update(range(int(first or _FIRST_YEAR), int(end) + 1, int(step or 1)))
    return years
