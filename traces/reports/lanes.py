"""What a report keeps of a history, to draw it."""

from collections.abc import Iterator
from typing import NamedTuple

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


def lanes(history: History, findings: AllocFindings) -> Iterator[Lane]:
    cites = (one for finding in findings.by_kind.values() for one in finding.evidence)
    guilty = {(one.file, one.line, one.label) for one in cites if one.guilty}
    inferred = (LogSign.MARKED, LogSign.SHOWN_DEAD, LogSign.SHOWN_FINISHED)
    rows = [(t.name, [s.seen for s in t.steps if s.what not in inferred]) for t in history.tasks]
    for name, observations in [*rows, ("", history.signs)]:
        marks = [cite(seen) for seen in observations]
        for mark in marks:
            mark.guilty = (mark.file, mark.line, mark.label) in guilty
        first = next((at for at, mark in enumerate(marks) if mark.guilty), len(marks))
        start = max(min(first + MAX_MARKS // 2, len(marks)) - MAX_MARKS, 0)
        if shown := marks[start : start + MAX_MARKS]:
            task = shown_name(name) or ("(unnamed task)" if name else "")
            yield Lane(history.alloc, task, shown, len(marks) - len(shown))
