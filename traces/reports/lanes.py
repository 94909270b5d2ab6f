"""What a report keeps of a history, to draw it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..causes.explanation import Explanation
from ..conformance.findings import AllocFindings, Cite, cite, shown_name
from ..histories.history import History
from ..readers.observations import LogSign

MAX_MARKS = 200


class Lane(NamedTuple):
    """One task's observations in order, or those of the allocation as a whole."""

    alloc: str
    task: str
    marks: list[Cite]
    left_out: int


def lanes(history: History, findings: AllocFindings, causes: list[Explanation]) -> Iterator[Lane]:
    cites = [one for finding in findings.by_kind.values() for one in finding.evidence]
    guilty = {(one.file, one.line, one.label) for one in cites if one.guilty}
    inferred = (LogSign.MARKED, LogSign.SHOWN_DEAD, LogSign.SHOWN_FINISHED)
    rows = [(t.name, [s.seen for s in t.steps if s.what not in inferred]) for t in history.tasks]
    rows.append(("", history.signs))
    cites += (replace(one, guilty=False) for cause in causes for one in cause.evidence)
    elsewhere = _elsewhere(cites, history)
    for name, observations in rows:
        marks = [cite(seen) for seen in observations] + ([] if name else elsewhere)
        for mark in marks:
            mark.guilty = (mark.file, mark.line, mark.label) in guilty
        first = next((at for at, mark in enumerate(marks) if mark.guilty), len(marks))
        start = max(min(first + MAX_MARKS // 2, len(marks)) - MAX_MARKS, 0)
        if shown := marks[start : start + MAX_MARKS]:
            task = shown_name(name) or ("(name not shown)" if name else "")
            yield Lane(history.alloc, task, shown, len(marks) - len(shown))


def _elsewhere(cites: list[Cite], history: History) -> list[Cite]:
    """The cited moments that are no step of the allocation, such as a kill that the host saw."""
    steps = [step.seen for task in history.tasks for step in task.steps] + history.signs
    drawn = {(seen.source.file, seen.line) for seen in steps} if cites else set()
    others = (one for one in cites if one.time and (one.file, one.line) not in drawn)
    return list({(one.file, one.line): _placed(one) for one in others}.values())


def _placed(one: Cite) -> Cite:
    """A guilty line that gives only the second is drawn after what led to it in that second."""
    is_coarse = one.guilty and one.time is not None and one.time % 1 == 0
    return replace(one, time=(one.time or 0) + 0.999 * is_coarse)
