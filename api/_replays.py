"""Judging evidence."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from ..formats.errors import InputError
from ..formats.phrases import printable
from ..properties.spec.markdown import escaped, table
from ..traces.bug_threads import load_report
from ..traces.causes.commands import NextCommand
from ..traces.causes.explanation import Explanation
from ..traces.conformance.findings import Cite, shown_name
from ..traces.readers.times import stamp
from ..traces.replay import replay_paths
from ..traces.replay import replay_text as _replay_text
from ..traces.reports import wording
from ..traces.reports.result import MAX_SHOWN, ReplayResult
from ..traces.reports.wording import excerpt, subject, what_was_read, where
from ..traces.reports.zones import in_one_zone
from ..traces.signatures.known_bugs import MatchedFinding
from ._figures import Figure
from ._reproductions import Reproduction
from ._verdicts import WithVerdict

MOST_BUGS = 3
MOST_LINES = 200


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

    @property
    def explanations(self) -> list[dict[str, Any]]:
        """Why each troubled task is stuck or failing, root causes first, as in `to_json`."""
        found: list[dict[str, Any]] = self.to_json()["explanations"]
        return found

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
        rows, notes = [], []
        for alloc, theirs in marks.items():
            cites, zones = in_one_zone([cite for _, cite in theirs])
            theirs = [(task, cite) for (task, _), cite in zip(theirs, cites, strict=True)]
            notes += [f"\n\n{_cell(zones)}"] * bool(zones)
            if all(cite.time for _, cite in theirs):
                theirs.sort(key=lambda mark: mark[1].time or 0)
            name = _cell(shown_name(alloc)[:8] or "(ID not shown)")
            for at, (task, cite) in enumerate(theirs):
                rows.append(["" if at else name, _cell(task), *_cells(cite)])
        cut = f"\n\nand {len(rows) - MOST_LINES:,} more" * (len(rows) > MOST_LINES)
        shown = table(("Allocation", "Task", "Line", "Time", "Read as"), rows[:MOST_LINES])
        return Figure(f"{_cell(what_was_read(self._result))}.\n\n{shown}{cut}{''.join(notes[:1])}")

    def reproduce(self, subjects: Iterable[str | type] = ()) -> Reproduction:
        """Search for the steps behind the gravest finding, and run them on these `subjects` too."""
        return Reproduction(self._result, subjects)

    def __str__(self) -> str:
        return "\n".join(map(printable, _text(self._result)))

    def _repr_markdown_(self) -> str:
        return "\n\n".join(_markdown(self._result))


def replay(*paths: str | os.PathLike[str]) -> Replay:
    """Judge files, folders and archives together."""
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("give each path as an argument of its own, as in replay(*paths)")
    return Replay(replay_paths([os.fspath(path) for path in paths]))


def reproduce(*paths: str | os.PathLike[str], subjects: Iterable[str | type] = ()) -> Reproduction:
    """Turn evidence into steps that show the bug, as `allocward reproduce` does."""
    return replay(*paths).reproduce(subjects)


def replay_text(text: str) -> Replay:
    """Judge evidence that is already in memory."""
    if not isinstance(text, str):
        raise InputError(f"replay_text takes a str, not {type(text).__name__}")
    return Replay(_replay_text(text))


def report(number: int) -> Replay:
    """Judge the observations kept from one of Nomad's bug threads, by its number."""
    return Replay(load_report(number).judge())


def _text(result: ReplayResult) -> Iterator[str]:
    yield f"{result.verdict}: {result.headline}"
    for one in result.explanations[:MAX_SHOWN]:
        yield from ("", _heading(one), f"  {one.cause}", *_lines(one.evidence), f"  {one.advice}")
        yield from (f"    {command.line}" for command in one.commands)
    if more := wording.more_trouble(result, MAX_SHOWN):
        yield from ("", more)
    for group in result.groups():
        yield from ("", _title(group), f"  {group[0].sentence}", *_lines(group[0].evidence))
        yield from (f"  Like {url}" for url in _known_bugs(group[0]))
    if result.unexplained:
        yield from ("", _unexplained(result))
    for step in result.unexplained[:MAX_SHOWN]:
        yield from (f"  {step.sentence}", *_lines(wording.lines_of(step)))
    yield from (f"Missing: {damage}" for damage in result.damage)
    if advice := wording.further(result, MAX_SHOWN):
        yield from ("", f"{wording.COLLECT}:", *(f"  {command.line}" for command in advice))


def _markdown(result: ReplayResult) -> Iterator[str]:
    yield f"**{result.verdict.capitalize()}.** {result.headline}"
    for one in result.explanations[:MAX_SHOWN]:
        yield from (f"**{_cell(_heading(one))}**<br>{_cell(one.cause)}", _table(one.evidence))
        yield from (_cell(one.advice), *_commands(one.commands))
    if more := wording.more_trouble(result, MAX_SHOWN):
        yield more
    for group in result.groups():
        yield f"**{_cell(_title(group))}**<br>{_cell(group[0].sentence)}"
        yield _table(group[0].evidence)
        if urls := _known_bugs(group[0]):
            yield "Like " + ", ".join(f"[{url.rpartition('/')[2]}]({url})" for url in urls)
    if result.unexplained:
        yield f"**{_unexplained(result)}**"
    for step in result.unexplained[:MAX_SHOWN]:
        yield from (_cell(step.sentence), _table(wording.lines_of(step)))
    yield from (f"Missing: {_cell(damage)}" for damage in result.damage)
    if advice := wording.further(result, MAX_SHOWN):
        yield from (f"{wording.COLLECT}:", *_commands(advice))


def _heading(one: Explanation) -> str:
    others = f", and {one.count - 1:,} more for the same cause" * (one.count > 1)
    return ": ".join(wording.title(one)) + others


def _unexplained(result: ReplayResult) -> str:
    count = len(result.unexplained)
    return wording.UNEXPLAINED + f", the first {MAX_SHOWN} of {count:,}" * (count > MAX_SHOWN)


def _lines(cites: list[Cite]) -> Iterator[str]:
    cites, zones = in_one_zone(cites)
    for cite in cites:
        yield from (f"  {'>' if cite.guilty else ' '} {where(cite)}", f"      {excerpt(cite)}")
    if zones:
        yield f"    {zones}"


def _table(cites: list[Cite]) -> str:
    cites, zones = in_one_zone(cites)
    return f"{table(('Line', 'Time', 'Read as'), map(_cells, cites))}\n\n{_cell(zones)}".rstrip()


def _commands(commands: list[NextCommand]) -> Iterator[str]:
    """An indented block, which no backtick in a task's name can end."""
    if commands:
        yield "\n".join(f"    {line}  # {purpose}" for line, purpose in commands)


def _title(group: list[MatchedFinding]) -> str:
    first = group[0]
    place = f" in {subject(first)}" if subject(first) else ""
    others = f", and {len(group) - 1:,} more like it" * (len(group) > 1)
    return f"{first.invariant} is {first.level}{place}{others}"


def _known_bugs(finding: MatchedFinding) -> list[str]:
    return finding.threads[:MOST_BUGS]


def _cell(text: str) -> str:
    return escaped(printable(text))


def _cells(cite: Cite) -> list[str]:
    said = _cell(excerpt(cite))
    line = _cell(f"{cite.file}:{cite.line}")
    return [line, stamp(cite.time, cite.clock), f"**{said}**" if cite.guilty else said]
