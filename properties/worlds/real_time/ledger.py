"""All that a round knows without asking the agent. Times are the rig's, on the steady clock."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from .workload import DrawnJob

# What is checked beside the machine's invariants.
COMMANDS_KEPT, NO_CRASH, CLEAN_REPLAY = "commands-kept", "no-crash", "clean-replay"


@dataclass
class Lifetime:
    """Of one process. Each time is when the rig heard of it, which is never before it happened."""

    pid: int
    began: float
    ended: float = math.inf
    code: int | None = None  # the exit code that it said it would end with
    signals: list[tuple[float, str]] = field(default_factory=list)
    had_company: bool = False  # An earlier copy, or a child of one, was alive when it began.

    @property
    def is_alive(self) -> bool:
        return self.ended == math.inf


class Verb(StrEnum):
    JOB_RUN = auto()
    JOB_STOP = auto()
    ALLOC_STOP = auto()
    ALLOC_RESTART = auto()
    ALLOC_SIGNAL = auto()
    GC = auto()


class Delivery(StrEnum):
    ACKNOWLEDGED = auto()
    REFUSED = auto()
    LOST = auto()  # It may or may not have been stored.


@dataclass
class SentCommand:
    verb: Verb
    sent: float
    alloc: str | None = None  # None: all of the job's
    task: str | None = None  # None: all of the allocation's
    answered: float = math.inf
    delivery: Delivery = Delivery.LOST


@dataclass
class AllocationTruth:
    job: DrawnJob
    promised: float = math.inf  # when the agent said that it has placed it
    runs: dict[str, list[Lifetime]] = field(default_factory=dict)  # by task, oldest first
    children: dict[str, list[Lifetime]] = field(default_factory=dict)


class StoryLine(NamedTuple):
    at: float
    job: str  # empty: it concerns all
    text: str


class Ledger:
    def __init__(self) -> None:
        self.jobs: dict[str, DrawnJob] = {}
        self.allocations: dict[str, AllocationTruth] = {}
        self.commands: dict[str, list[SentCommand]] = {}  # by job
        self.strangers: list[Lifetime] = []
        self.keeper_kills: list[float] = []
        self.counts: Counter[str] = Counter()
        self.story: list[StoryLine] = []

    def tell(self, text: str, job: str = "") -> None:
        self.story.append(StoryLine(time.monotonic(), job, text))

    def allocation(self, job: str, alloc: str) -> AllocationTruth:
        return self.allocations.setdefault(alloc, AllocationTruth(self.jobs[job]))

    def commands_for(self, alloc: str, task: str | None, *verbs: Verb) -> list[SentCommand]:
        """Those that may have been stored."""
        return [
            command
            for command in self.commands.get(self.allocations[alloc].job.name, ())
            if command.verb in verbs and command.delivery is not Delivery.REFUSED
            if command.alloc in (None, alloc) and command.task in (None, task)
        ]
