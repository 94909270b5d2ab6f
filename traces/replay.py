"""Replay: read evidence, follow it through the machine, and judge it."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..formats.errors import InputError
from .conformance import kill_grace, late_events, lost_events, order, reruns, restarts, views
from .conformance.findings import Docket, Finding, Level, cite, shown_name
from .conformance.follow import follow
from .conformance.kinds import Signature
from .histories.history import History, histories
from .readers.document import Reading, read_document
from .readers.inputs import Document, Skipped, documents, text_document
from .readers.observations import Evidence, Sign
from .readers.quotes import Quotes
from .reports.result import Lane, Result
from .signatures import executors, host, known_bugs

MAX_LANED = 40
"""Lanes are kept for this many allocations with findings, and as many without."""

MAX_MARKS = 200
MAX_OTHER_KILLS = 200


def replay_paths(paths: Iterable[str | Path]) -> Result:
    """Judge files, folders and archives together. `-` is standard input."""
    return _replay(documents(paths))


def replay_text(text: str, name: str = "pasted") -> Result:
    return _replay(text_document(name, text))


def observe(
    inputs: Iterable[Document | Skipped], quotes: Quotes
) -> tuple[Evidence, list[Reading], list[Skipped]]:
    """Only read. Raises InputError if nothing could be."""
    evidence, read, skipped = Evidence(), [], []
    for found in inputs:
        if isinstance(found, Skipped):
            skipped.append(found)
            evidence.damage += [f"{found.name}: {found.why}"] * (not found.harmless)
        else:
            read.append(read_document(found, evidence, quotes))
    if not read or (evidence.damage and not evidence.count()):
        causes = evidence.damage or [f"{one.name}: {one.why}" for one in skipped]
        raise InputError("\n".join(list(dict.fromkeys(causes))[:5]) or "there is no file to read")
    return evidence, read, skipped


def judge(evidence: Evidence) -> Result:
    """Judge observations, wherever they come from. The findings quote no text."""
    result = Result(evidence.count(), versions=evidence.versions)
    result.damage = list(dict.fromkeys(evidence.damage))
    bench = _Bench(evidence, result)
    for history in histories(evidence):
        bench.hear(history)
    bench.add(host.judge_orphans(evidence.sightings, result.tested))
    gravity = list(Signature)
    result.findings.sort(key=lambda f: (f.level is not Level.VIOLATED, gravity.index(f.signature)))
    result.exposures = known_bugs.exposures(bench.version)
    return result


def _replay(inputs: Iterable[Document | Skipped]) -> Result:
    with closing(Quotes()) as quotes, _without_collector():
        try:
            evidence, read, skipped = observe(inputs, quotes)
        except OSError as error:
            raise InputError(f"no room for a temporary file: {error.strerror}") from None
        result = judge(evidence)
        result.read, result.skipped = read, skipped
        quote_lines(result, quotes)
    return result


def quote_lines(result: Result, quotes: Quotes) -> None:
    groups = [f.evidence for f in result.findings] + [lane.marks for lane in result.lanes]
    for one in (one for group in groups for one in group):
        one.quote = quotes.get(one.key)


@contextmanager
def _without_collector() -> Iterator[None]:
    """Observations form no cycles, and searching a million of them for one doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Bench:
    """Puts each allocation before every judge."""

    def __init__(self, evidence: Evidence, result: Result) -> None:
        self.result = result
        self.version = evidence.versions[0] if len(evidence.versions) == 1 else ""
        self._commands = evidence.commands
        kills = [sign for sign in evidence.log if sign.what == Sign.OTHER_KILLED]
        self._other_kills = kills[:MAX_OTHER_KILLS]
        is_one = len({snapshot.alloc[:8] for snapshot in evidence.snapshots}) == 1
        self._loose = [sighting for sighting in evidence.sightings if is_one and not sighting.alloc]
        self._laned = {True: 0, False: 0}
        self._findings: dict[tuple[Signature, str, str], Finding] = {}
        self._last_alloc = ""

    def hear(self, history: History) -> None:
        docket = Docket(history.alloc, self.result.tested)
        follow(history)
        reruns.judge(history, docket)
        views.judge(history, docket)
        late_events.judge(history, docket)
        restarts.judge(history, docket)
        kill_grace.judge(history, self._commands, docket)
        order.judge(history, docket)
        lost_events.judge(history, docket)
        executors.judge(history, self._other_kills, docket)
        host.judge(history, self._loose, self._commands, docket)
        self.add([docket])
        self.result.allocations += history.alloc != self._last_alloc
        self._last_alloc = history.alloc
        self.result.followed += sum(
            sum(bool(step.letters) for step in task.steps[:8]) > 1 for task in history.tasks
        )
        self._laned[bool(docket.findings)] += 1
        if self._laned[bool(docket.findings)] <= MAX_LANED:
            self.result.lanes += _lanes(history, docket)

    def add(self, dockets: list[Docket]) -> None:
        for finding in (finding for docket in dockets for finding in docket.findings.values()):
            key = finding.signature, finding.alloc, finding.task
            if not finding.alloc or self._findings.setdefault(key, finding) is finding:
                finding.known_bugs = list(known_bugs.fitting(finding.signature, self.version))
                self.result.findings.append(finding)


def _lanes(history: History, docket: Docket) -> Iterator[Lane]:
    guilty = {
        (one.file, one.line, one.label)
        for finding in docket.findings.values()
        for one in finding.evidence
        if one.guilty
    }
    inferred = (Sign.MARKED, Sign.SHOWN_DEAD, Sign.SHOWN_FINISHED)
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
