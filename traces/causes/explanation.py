"""What is said of one troubled task, allocation, task group or node."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from ..conformance.findings import Citable, Cite, cite
from ..readers.observations import ClockKind, Problem, Snapshot
from .commands import NextCommand, Target

MAX_EVIDENCE = 3
MAX_MESSAGE = 600


class Condition(StrEnum):
    """Finer than Nomad's three states of a task, which do not tell a failure from an end."""

    PENDING = auto()
    RUNNING = auto()
    EXITED = auto()  # and what Nomad then decided is not shown
    RESTARTING = auto()
    STOPPING = auto()
    STOPPED = auto()
    FINISHED = auto()
    FAILED = auto()
    LOST = auto()
    DISCONNECTED = auto()
    EVICTED = auto()
    UNPLACED = auto()
    DRAINING = auto()
    DOWN = auto()
    NOT_SHOWN = "not shown"


ENDED_STATES = (Condition.STOPPED, Condition.FINISHED, Condition.FAILED)


class Rank(IntEnum):
    """The order of a report. It puts every root cause before its consequences."""

    FAILED = auto()
    FAILING = auto()
    WAITING = auto()  # for a stated reason
    UNSTATED = auto()  # in trouble, for a reason that the evidence does not give
    CONSEQUENCE = auto()
    STOPPED = auto()  # it was in trouble when it was stopped
    UNCLEAR = auto()  # perhaps only slow, or the evidence ends too soon
    RECOVERED = auto()

    @property
    def is_current(self) -> bool:
        return self <= Rank.CONSEQUENCE


class Trouble(StrEnum):
    """What went wrong. `advice.toml` has advice for each."""

    CRASH = auto()
    SIGNAL = auto()
    SIGNALLED = auto()  # by Nomad, for an operator or a template
    OOM = auto()
    CLEAN_EXIT = "clean-exit"
    EXIT_UNKNOWN = "exit-unknown"
    START = auto()
    SETUP = auto()
    KILLED = auto()  # by one of the task's hooks
    RERENDERED = auto()
    CHECK = auto()
    UNHEALTHY = auto()
    TEMPLATE = auto()
    LOGGED = auto()
    RESTORE = auto()
    TURN = auto()  # in the lifecycle order
    SLOW_START = "slow-start"
    NOT_SET_UP = "not-set-up"
    SLOW_STOP = "slow-stop"
    SIBLING = auto()
    UNSTATED = auto()
    PLACEMENT = auto()
    DRAIN = auto()
    NODE = auto()
    EVALUATION = auto()
    DEPLOYMENT = auto()
    PLUGIN = auto()
    PANIC = auto()
    EVICTED = auto()


class Cause(NamedTuple):
    kind: Trouble
    sentence: str
    message: str  # Nomad's own words, by which advice is chosen and causes are grouped
    lines: tuple[Citable | None, ...]  # the decisive one first
    culprit: str = ""  # another task, whose output is the one to read


Ranked = tuple[Rank, Cause]


@dataclass
class Explanation:
    state: Condition
    since: Cite | None  # the line that shows it enter that state
    rank: Rank
    kind: Trouble
    cause: str
    message: str
    evidence: list[Cite]  # the decisive line first
    culprit: str = ""
    target: Target = field(default_factory=Target)
    advice: str = ""
    commands: list[NextCommand] = field(default_factory=list)
    count: int = 1  # of those with this cause
    others: list[Target] = field(default_factory=list)  # the first few of them


def explained(
    state: Condition, since: Citable | None, rank: Rank, cause: Cause, more: str = ""
) -> Explanation:
    """`more` is a sentence that follows the cause."""
    evidence = _evidence([*cause.lines, since])
    text = f"{cause.sentence} {more}".strip()
    entered = cite(since) if since else None
    if entered and isinstance(since, Problem):
        entered.time = since.since or since.time
    elif entered and isinstance(since, Snapshot):
        entered.time, entered.clock = since.modified, ClockKind.ZONED
    return Explanation(
        state, entered, rank, cause.kind, text, cause.message, evidence, cause.culprit
    )


def quoting(lead: str, message: str) -> str:
    """A sentence that ends in Nomad's message. Go puts the root of an error last, so that stays."""
    text, half = " ".join(message.split()), MAX_MESSAGE // 2
    if len(text) > MAX_MESSAGE:
        text = f"{text[:half]} … {text[-half:]}"
    stop = "" if text.endswith(".") else "."
    return f"{lead}: “{text}”{stop}" if text else f"{lead}."


def _evidence(lines: Iterable[Citable | None]) -> list[Cite]:
    distinct: dict[tuple[str, int, int], Cite] = {}
    for one in map(cite, filter(None, lines)):
        one.guilty = not distinct
        distinct.setdefault((one.file, one.line, one.key), one)
    return list(distinct.values())[:MAX_EVIDENCE]
