"""The check machine: when a failing check restarts its task. One runs for each registered check."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from .effects import Act
from .table import OTHERWISE, STAY, Table, Turn, ignore, move, section


class Watching(StrEnum):
    GRACE = auto()
    COUNTING = auto()
    FIRED = auto()


class Seen(StrEnum):
    GRACE_OVER = auto()
    PASSED = auto()
    FAILED = auto()


class CheckWatch(NamedTuple):
    limit: int  # of check_restart; 0 never restarts
    phase: Watching = Watching.GRACE
    failures: int = 0


class CheckEvent(NamedTuple):
    kind: Seen


@dataclass(frozen=True, slots=True)
class ReportUnhealthy(Act):
    """Send UNHEALTHY to the check's task, or to its group."""


_Turn = Turn[CheckWatch, CheckEvent]


def reaches_limit(t: _Turn) -> bool:
    return t.state.failures + 1 == t.state.limit


def count_failure(t: _Turn) -> None:
    t.state = t.state._replace(failures=min(t.state.failures + 1, t.state.limit))


def clear_failures(t: _Turn) -> None:
    t.state = t.state._replace(failures=0)


def report_unhealthy(t: _Turn) -> None:
    t.emit(ReportUnhealthy())


GRACE, COUNTING, FIRED = Watching

# fmt: off
CHECK: Table[CheckWatch, CheckEvent] = Table("check", Watching, [FIRED], section(
    "check_restart",
    move(GRACE, Seen.GRACE_OVER, COUNTING,
         why="The grace period starts anew with each registration."),
    move(COUNTING, Seen.PASSED, STAY, do=[clear_failures],
         why="One pass clears the count."),
    move(COUNTING, Seen.FAILED, STAY, unless=[reaches_limit], do=[count_failure],
         why="Only failures in a row count."),
    move(COUNTING, Seen.FAILED, FIRED, when=[reaches_limit], do=[report_unhealthy],
         why="It fires once. The restart registers the check again."),
    ignore(OTHERWISE, Seen, why="Results count neither during the grace period nor after firing."),
))
# fmt: on
