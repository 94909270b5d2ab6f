"""What a check finds, with the lines that show it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum, auto

from ...model.invariants import Invariant
from ..histories.identity import UNNAMED
from ..histories.timeline import TaskStep
from ..readers.observations import (
    AllocList,
    ClockKind,
    Observation,
    Problem,
    Sighting,
    Snapshot,
    Sourced,
)
from .kinds import Signature

MAX_CITES = 8
MAX_UNEXPLAINED = 20  # of one allocation

Citable = Sourced | TaskStep


class Certainty(StrEnum):
    VIOLATED = auto()  # the input proves it
    SUSPECTED = auto()  # the input shows a known bug's signature


@dataclass(slots=True)
class Cite:
    """One line of the input."""

    file: str
    line: int
    label: str  # what was read from it
    time: float | None
    clock: ClockKind
    guilty: bool = False
    quote: str = ""  # empty where only observations were kept, and not the text
    key: int = field(default=-1, repr=False, compare=False)


@dataclass
class Finding:
    signature: Signature
    level: Certainty
    alloc: str  # empty where the evidence does not name it
    task: str
    sentence: str
    evidence: list[Cite]
    count: int = 1

    @property
    def invariant(self) -> Invariant:
        return self.signature.invariant

    @property
    def consequence(self) -> str:
        return self.signature.consequence


@dataclass
class UnexplainedStep:
    """An event that cannot come where it does, or when."""

    alloc: str
    task: str
    sentence: str
    step: Cite
    before: Cite | None  # the event that it cannot follow


def shown_name(name: str) -> str:
    return "" if name.startswith(UNNAMED) else name


def cite(thing: Citable, guilty: bool = False) -> Cite:
    seen = thing.seen if isinstance(thing, TaskStep) else thing
    time = seen.time if isinstance(seen, Observation | AllocList | Problem) else None
    source = seen.source
    return Cite(source.file, seen.line, _label(seen), time, source.clock, guilty, key=seen.quote)


def _label(seen: Sourced) -> str:
    match seen:
        case Observation():
            return f"{seen.what}: {seen.text}" if seen.text else str(seen.what)
        case AllocList():
            return f"list at index {seen.index}" + ", empty" * (seen.total == 0)
        case Snapshot():
            desired = f", desired {seen.desired}" if seen.desired else ""
            return f"shown as {seen.client or 'is'}{desired}"
        case Problem():
            return seen.text
        case Sighting():
            return f"{seen.thing} {'alive' if seen.alive else 'gone'}"
    return "settings"


class AllocFindings:
    """Gathers the findings about one allocation, and which invariants could be put to the test."""

    def __init__(self, alloc: str, tested: set[Invariant]) -> None:
        self.alloc = alloc
        self.by_kind: dict[tuple[Signature, str], Finding] = {}
        self.unexplained: dict[tuple[str, str, int], UnexplainedStep] = {}
        self._tested = tested

    def tested(self, *invariants: Invariant) -> None:
        self._tested.update(invariants)

    def has(self, invariant: Invariant) -> bool:
        return any(signature.invariant is invariant for signature, _ in self.by_kind)

    def cannot_explain(
        self, task: str, sentence: str, step: Observation | Snapshot, before: Observation | None
    ) -> None:
        """The sentence is said of the task. Several sources can show one step."""
        what, time = (step.what, step.time) if isinstance(step, Observation) else (step.client, 0)
        key = task, what, int(time)
        if key not in self.unexplained and len(self.unexplained) < MAX_UNEXPLAINED:
            names = shown_name(self.alloc), shown_name(task)
            cites = cite(step), cite(before) if before else None
            self.unexplained[key] = UnexplainedStep(*names, _said_of(task, sentence), *cites)

    def add(
        self,
        signature: Signature,
        task: str,
        sentence: str,
        guilty: Citable,
        context: Iterable[Citable | None] = (),
        proved: bool = False,
    ) -> None:
        """A sentence without a capital is said of the task. A repeat adds to the first's count."""
        self.tested(signature.invariant)
        level = Certainty.VIOLATED if proved else Certainty.SUSPECTED
        first = self.by_kind.get((signature, task))
        if first and (first.level is Certainty.VIOLATED or not proved):
            first.count += 1
            if len(first.evidence) < MAX_CITES:
                first.evidence = _in_order([*first.evidence, cite(guilty, guilty=True)])
            return
        cites = [cite(guilty, guilty=True), *(cite(thing) for thing in context if thing)]
        sentence = _said_of(task, sentence)
        names, count = (shown_name(self.alloc), shown_name(task)), first.count + 1 if first else 1
        finding = Finding(signature, level, *names, sentence, _in_order(cites), count)
        self.by_kind[signature, task] = finding


def _said_of(task: str, sentence: str) -> str:
    subject = f'Task "{task}"' if shown_name(task) else "A task"
    return sentence if sentence[0].isupper() else f"{subject} {sentence}"


def _in_order(cites: list[Cite]) -> list[Cite]:
    distinct: dict[tuple[str, int, str, float | None], Cite] = {}
    for one in cites:
        kept = distinct.setdefault((one.file, one.line, one.label, one.time), one)
        kept.guilty |= one.guilty
    return sorted(distinct.values(), key=lambda one: (one.time is None, one.time or 0, one.guilty))
