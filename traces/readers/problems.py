"""The problems of one file, with repeats folded and their number bounded."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

from .observations import Evidence, Problem
from .quotes import MAX_QUOTE, Quotes

MAX_PROBLEMS = 20_000
"""Beyond this, those of the allocation that has been quiet for longest are forgotten."""

MAX_OF_ALLOCATION = 50
MAX_UNNAMED = 2000

_DIGITS = b"0123456789"


def without_numbers(text: str) -> bytes:
    """Repeats of a line differ in their delays, ports and counters."""
    return text.encode(errors="replace").translate(None, _DIGITS)


@dataclass(slots=True)
class _Folded:
    problem: Problem
    line: str  # quoted only at the end, since a repeat may yet take its place


class Problems:
    def __init__(self, evidence: Evidence, quotes: Quotes) -> None:
        self._evidence, self._quotes = evidence, quotes
        self._by_alloc: OrderedDict[str, OrderedDict[Hashable, _Folded]] = OrderedDict()
        self._size = 0
        self.latest: Problem | None = None  # the last that was added, or the one that it repeats

    def add(self, problem: Problem, line: str, wording: Hashable = None) -> None:
        """Problems of one place are repeats if their `wording` is equal, or else their text."""
        place = problem.kind, problem.task, problem.subject, problem.container
        key = *place, problem.source.clock, wording or problem.text
        own = self._by_alloc.setdefault(problem.alloc, OrderedDict())
        self._by_alloc.move_to_end(problem.alloc)
        if known := own.get(key):
            own.move_to_end(key)
            _fold(known, problem, line[:MAX_QUOTE])
            self.latest = known.problem
            return
        self.latest = problem
        own[key] = _Folded(problem, line[:MAX_QUOTE])
        self._size += 1
        if len(own) > (MAX_OF_ALLOCATION if problem.alloc else MAX_UNNAMED):
            own.popitem(last=False)
            self._forget(1)
        if self._size > MAX_PROBLEMS:
            self._forget(len(self._by_alloc.popitem(last=False)[1]))

    def close(self) -> int:
        """Add them to the evidence in the order of their lines, and return their number."""
        kept = [folded for own in self._by_alloc.values() for folded in own.values()]
        kept = [folded for folded in kept if not folded.problem.is_over]
        problems = self._evidence.problems
        for folded in sorted(kept, key=lambda folded: folded.problem.line):
            folded.problem.quote = self._quotes.add(folded.line)
            problems.append(folded.problem)
        self._evidence.problems_left_out += max(len(problems) - MAX_PROBLEMS, 0)
        del problems[:-MAX_PROBLEMS]
        self._by_alloc.clear()
        return len(kept)

    def _forget(self, count: int) -> None:
        self._size -= count
        self._evidence.problems_left_out += count


def _fold(known: _Folded, new: Problem, line: str) -> None:
    old = known.problem
    times = [time for time in (old.since, old.time, new.time) if time is not None]
    # Some logs are newest first.
    if new.time is None or old.time is None or new.time >= old.time:
        known.problem, known.line = new, line
    known.problem.count = old.count + 1
    known.problem.since = min(times, default=None)
