"""Which of the kernel's kills for lack of memory ended a task. Many of its lines name no task."""

from datetime import UTC, datetime

from ..histories.history import Timeline
from ..histories.timeline import grouped
from ..readers import messages
from ..readers.observations import ClockKind, Observation, Problem
from ..readers.times import MAX_ZONE, QUARTER_HOUR

EXIT_FOLLOWS = range(-2, 11)
"""The seconds from a kill to the exit that it causes. A parent takes a moment to give up."""

_MAX_CANDIDATES = 20
_NAME_LENGTH = 15  # The kernel cuts a process's name to this.


class KernelKills:
    def __init__(self, unnamed: list[Problem], is_single: bool) -> None:
        timed = [kill for kill in unnamed if kill.time is not None]
        # Zones and years shift a time by whole quarters of an hour.
        self._by_second = grouped(timed, lambda kill: int(kill.time or 0) % QUARTER_HOUR)
        self._untimed = [kill for kill in unnamed if kill.time is None][-_MAX_CANDIDATES:]
        self._is_single = is_single

    def of(self, task: Timeline, end: Observation, own: list[Problem]) -> Problem | None:
        """`own` are the kills whose cgroup names the task or its allocation."""
        if not (own or self._by_second or self._untimed):
            return None
        seconds = ((int(end.time) - gap) % QUARTER_HOUR for gap in sorted(EXIT_FOLLOWS, key=abs))
        near = [k for at in seconds for k in self._by_second.get(at, [])[-_MAX_CANDIDATES:]]
        timely = (kill for kill in [*own[::-1], *near] if _precedes(kill, end))
        is_untimed = end.source.clock is ClockKind.NONE
        vague = [kill for kill in own if kill.time is None or is_untimed]
        fits = self._is_single and messages.by_sigkill(end)
        vague += (kill for kill in self._untimed[::-1] if fits or is_named_after(kill, task))
        return next(timely, None) or next(iter(vague), None)


def _precedes(kill: Problem, end: Observation) -> bool:
    clocks = {kill.source.clock, end.source.clock}
    if kill.time is None or ClockKind.NONE in clocks:
        return False
    if ClockKind.YEARLESS in clocks:
        gap = _without_year(end.time) - _without_year(kill.time)
    else:
        gap = end.time - kill.time
    zone = round(gap / QUARTER_HOUR) * QUARTER_HOUR if len(clocks) > 1 else 0
    return abs(zone) <= MAX_ZONE and int(gap - zone) in EXIT_FOLLOWS


def _without_year(time: float) -> float:
    if not 0 < time < 2**37:
        return time
    return datetime.fromtimestamp(time, UTC).replace(year=2000).timestamp()


def is_named_after(kill: Problem, task: Timeline) -> bool:
    program = (task.known.facts.command or "").partition(" ")[0].rpartition("/")[2]
    return bool(kill.subject) and kill.subject in (task.name[:_NAME_LENGTH], program[:_NAME_LENGTH])
