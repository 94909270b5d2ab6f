"""Holds one allocation against the table of signatures."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from ..conformance.findings import AllocFindings
from ..conformance.tolerances import GRACE, RACE
from ..histories.history import History, Timeline
from ..readers.observations import Observation, Problem
from . import clues
from .releases import Releases
from .table import RECORD, ROWS, Line, SignatureRow

_KINDS = frozenset(kind for row in ROWS for kind in row.line.kinds)


class _Hit(NamedTuple):
    """A line with a row's message, and what its task did before and after it."""

    seen: Observation | Problem
    task: Timeline | None
    earlier: list[Observation]
    later: list[Observation]


def check(history: History, versions: Sequence[str], findings: AllocFindings) -> None:
    hits = sorted(_hits(history), key=lambda pair: ROWS.index(pair[0]))
    shown = clues.of_history(history, versions) if hits else {}
    for row, hit in hits:
        name = hit.task.name if hit.task else ""
        applies = shown[name].allows_driver(row.drivers) and _has_role(row, hit.task)
        if not applies or not shown[name].allows_release(Releases.parse(row.releases)):
            continue
        context = _context(row, hit, history)
        if context is not None and not _is_said(row, hit, findings):
            sentence = row.sentence if hit.task else f"The allocation {row.sentence}"
            findings.add(row.signature, name, sentence, hit.seen, context)


@lru_cache(maxsize=1024)
def _rows_with(kind: str, text: str) -> tuple[SignatureRow, ...]:
    return tuple(row for row in ROWS if _has(row.line, kind, text))


def _has(line: Line, kind: str, text: str) -> bool:
    return kind in line.kinds and bool(re.search(line.pattern, text, re.DOTALL))


def _hits(history: History) -> Iterator[tuple[SignatureRow, _Hit]]:
    """Events come before log records, which may only repeat them."""
    for task in history.tasks:
        for at, step in enumerate(task.steps):
            seen = step.seen
            for row in _rows_with(seen.what, seen.text) if seen.what in _KINDS else ():
                earlier = [s.seen for s in task.steps[max(at - row.within, 0) : at]]
                later = [s.seen for s in task.steps[at + 1 : at + 1 + row.within]]
                yield row, _Hit(seen, task, earlier, later)
    for problem in history.problems:
        for row in _rows_with(problem.kind, problem.text) if problem.kind is RECORD else ():
            if problem.count >= row.repeats:
                yield row, _around(problem, history)


def _around(problem: Problem, history: History) -> _Hit:
    """A record of the whole allocation is held against all of its tasks."""
    task = next((task for task in history.tasks if task.name == problem.task), None)
    steps = [step.seen for one in ([task] if task else history.tasks) for step in one.steps]
    time = problem.time if problem.time is not None else 0
    earlier = [seen for seen in steps if seen.time <= time]
    return _Hit(problem, task, earlier, [seen for seen in steps if seen.time > time])


def _has_role(row: SignatureRow, task: Timeline | None) -> bool:
    return not row.role or (task is not None and task.known.facts.role is row.role)


def _context(row: SignatureRow, hit: _Hit, history: History) -> list[Observation] | None:
    """The lines that the row asks for around its message, or None if it does not fit."""
    time = hit.seen.time
    start = history.node.start_between(time - GRACE, time + RACE) if time is not None else None
    before = _first(row.after, [*reversed(hit.earlier), *filter(None, [start])])
    following = _first(row.then, hit.later)
    between = list(takewhile(lambda seen: seen is not following, hit.later))
    if (row.after and not before) or (row.then and not following) or _first(row.unless, between):
        return None
    return [seen for seen in (before or next(reversed(hit.earlier), None), following) if seen]


def _first(line: Line | None, candidates: list[Observation]) -> Observation | None:
    return next((s for s in candidates if line and _has(line, s.what, s.text)), None)


def _is_said(row: SignatureRow, hit: _Hit, findings: AllocFindings) -> bool:
    """Whether another finding covers it. A log record adds nothing to a finding of its kind."""
    if isinstance(hit.seen, Problem) and any(row.signature is s for s, _ in findings.by_kind):
        return True
    # The same message in a sibling task is a finding of its own.
    others = (signature for signature, _ in findings.by_kind if signature is not row.signature)
    return any(signature.invariant is row.explained_by for signature in others)
