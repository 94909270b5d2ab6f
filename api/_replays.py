"""Judging evidence."""

import json
import os
from collections.abc import Iterator
from typing import Any

from ..formats.errors import InputError
from ..formats.phrases import printable
from ..properties.spec.markdown import escaped, table
from ..traces.bug_threads import load_report
from ..traces.conformance.findings import Cite, shown_name
from ..traces.readers.times import stamp
from ..traces.replay import replay_paths
from ..traces.replay import replay_text as _replay_text
from ..traces.reports.result import ADVICE, ReplayResult, ReplayVerdict
from ..traces.reports.wording import excerpt, subject, what_was_read, where
from ..traces.signatures.known_bugs import MatchedFinding
from ._figures import Figure
from ._verdicts import WithVerdict

MOST_BUGS = 3
MOST_LINES = 200

_ADVICE = "Collect better evidence with:"


class Replay(WithVerdict):
    """Evidence, judged as `allocward replay` judges it."""

    def __init__(self, result: ReplayResult) -> None:
        self._result = result

    @property
    def verdict(self) -> str:
        return str(self._result.verdict)

    @property
    def broken(self) -> tuple[str, ...]:
        return tuple(sorted({str(finding.invariant) for finding in self._result.findings}))

    def to_json(self) -> dict[str, Any]:
        """What `allocward replay --json` writes, with every finding and its lines."""
        plain: dict[str, Any] = json.loads(json.dumps(self._result.to_json()))
        return plain

    def evidence(self) -> Figure:
        """The events read about each allocation, those with findings first: at most 200."""
        marks: dict[str, list[tuple[str, Cite]]] = {}
        for lane in sorted(
            self._result.lanes, key=lambda one: not any(m.guilty for m in one.marks)
        ):
            marks.setdefault(lane.alloc, []).extend((lane.task, cite) for cite in lane.marks)
        for finding in self._result.findings:  # What a host showed is in no lane.
            if (theirs := marks.get(finding.alloc)) is not None:
                lines = {(cite.file, cite.line) for _, cite in theirs}
                theirs += (("", c) for c in finding.evidence if (c.file, c.line) not in lines)
        rows = []
        for alloc, theirs in marks.items():
            if all(cite.time for _, cite in theirs):
                theirs.sort(key=lambda mark: mark[1].time or 0)
            name = _cell(shown_name(alloc)[:8] or "(unnamed)")
            for at, (task, cite) in enumerate(theirs):
                rows.append(["" if at else name, _cell(task), *_cells(cite)])
        cut = f"\n\nand {len(rows) - MOST_LINES:,} more" * (len(rows) > MOST_LINES)
        shown = table(("Allocation", "Task", "Line", "Time", "Read as"), rows[:MOST_LINES])
        return Figure(f"{_cell(what_was_read(self._result))}.\n\n{shown}{cut}")

    def __str__(self) -> str:
        lines = [f"{self.verdict}: {self._result.headline}"]
        for group in self._result.groups():
            first = group[0]
            lines += ["", _title(group), f"  {first.sentence}"]
            for cite in first.evidence:
                lines += [
                    f"  {'>' if cite.guilty else ' '} {where(cite)}",
                    f"      {excerpt(cite)}",
                ]
            lines += (f"  Like {url}" for url in _known_bugs(first))
        lines += (f"Missing: {damage}" for damage in self._result.damage)
        if self._result.verdict is ReplayVerdict.INCONCLUSIVE:
            lines += [_ADVICE, *(f"  {command}" for command, _ in ADVICE)]
        return "\n".join(map(printable, lines))

    def _repr_markdown_(self) -> str:
        return "\n\n".join(self._blocks())

    def _blocks(self) -> Iterator[str]:
        yield f"**{self.verdict.capitalize()}.** {self._result.headline}"
        for group in self._result.groups():
            yield f"**{_cell(_title(group))}**<br>{_cell(group[0].sentence)}"
            yield table(("Line", "Time", "Read as"), map(_cells, group[0].evidence))
            if urls := _known_bugs(group[0]):
                yield "Like " + ", ".join(f"[{url.rpartition('/')[2]}]({url})" for url in urls)
        yield from (f"Missing: {_cell(damage)}" for damage in self._result.damage)
        if self._result.verdict is ReplayVerdict.INCONCLUSIVE:
            yield _ADVICE
            yield "\n".join(f"- `{command}`: {purpose}" for command, purpose in ADVICE)


def replay(*paths: str | os.PathLike[str]) -> Replay:
    """Judge files, folders and archives together."""
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("give each path as an argument of its own, as in replay(*paths)")
    return Replay(replay_paths([os.fspath(path) for path in paths]))


def replay_text(text: str) -> Replay:
    """Judge evidence that is already in memory."""
    if not isinstance(text, str):
        raise InputError(f"replay_text takes a str, not {type(text).__name__}")
    return Replay(_replay_text(text))


def report(number: int) -> Replay:
    """Judge the observations kept from one of Nomad's bug threads, by its number."""
    return Replay(load_report(number).judge())


def _title(group: list[MatchedFinding]) -> str:
    first = group[0]
    place = f" in {subject(first)}" if subject(first) else ""
    others = f", and {len(group) - 1:,} more like it" * (len(group) > 1)
    return f"{first.invariant} is {first.level}{place}{others}"


def _known_bugs(finding: MatchedFinding) -> list[str]:
    return list(dict.fromkeys(match.bug.url for match in finding.known_bugs))[:MOST_BUGS]


def _cell(text: str) -> str:
    return escaped(printable(text))


def _cells(cite: Cite) -> list[str]:
    said = _cell(excerpt(cite))
    line = _cell(f"{cite.file}:{cite.line}")
    return [line, stamp(cite.time, cite.clock), f"**{said}**" if cite.guilty else said]
