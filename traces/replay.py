"""Replay: read evidence, follow it through a machine, and report."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from ..formats.collector import collector_paused
from ..formats.errors import InputError
from ..model.machine import SOUND, Machine
from .causes.commands import target
from .causes.summary import Summary
from .conformance import checks as conformance
from .conformance.findings import AllocFindings, Certainty
from .conformance.kinds import Signature
from .histories.history import histories
from .histories.timeline import grouped
from .readers.document import Reading, read_document
from .readers.inputs import Document, Skipped, documents, text_document
from .readers.observations import Evidence
from .readers.quotes import Quotes
from .reports.incidents import incidents
from .reports.lanes import lanes
from .reports.result import ReplayResult
from .signatures import checks as signatures
from .signatures import orphans
from .signatures.known_bugs import MatchedFinding
from .signatures.matching import BugMatcher

MAX_LANED = 40
"""Lanes are kept for this many allocations with findings, as many with a new cause, and as many
with neither."""


def replay_paths(paths: Iterable[str | Path], machine: Machine = SOUND) -> ReplayResult:
    """Replay files, folders and archives together. `-` is standard input."""
    return _replay(documents(paths), machine)


def replay_text(text: str, name: str = "pasted", machine: Machine = SOUND) -> ReplayResult:
    return _replay(text_document(name, text), machine)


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


def check(evidence: Evidence, machine: Machine = SOUND) -> ReplayResult:
    """Check observations, wherever they come from. The findings quote no text."""
    result = ReplayResult(evidence.count(), versions=evidence.versions)
    result.damage = list(dict.fromkeys(evidence.damage))
    found: list[MatchedFinding] = []
    bugs, summary = BugMatcher(evidence.versions), Summary(evidence)
    laned: Counter[tuple[bool, bool]] = Counter()
    met: Counter[Signature] = Counter()
    last_alloc = ""
    for history in histories(evidence):
        findings = AllocFindings(history.alloc, result.tested)
        conformance.check(history, machine, evidence.versions, findings)
        signatures.check(history, machine, evidence.versions, findings)
        found += bugs.of_history(history, findings.by_kind.values())
        result.incidents += incidents(history, findings, met)
        result.unexplained += findings.unexplained.values()
        result.allocations += history.alloc != last_alloc
        last_alloc = history.alloc
        result.followed += sum(sum(bool(s.letters) for s in t.steps[:8]) > 1 for t in history.tasks)
        new_causes = summary.add(history)
        laned[sort := (bool(findings.by_kind), bool(new_causes and not findings.by_kind))] += 1
        if laned[sort] <= MAX_LANED:
            result.lanes += lanes(history, findings, new_causes)
            result.targets.setdefault(history.alloc, target(history))
    result.explanations, result.troubled = summary.finish(), summary.tally
    left = orphans.check(evidence.sightings, result.tested)
    result.findings = _gravest_first(found + bugs.of_listings(evidence.sightings, left))
    result.exposures = bugs.exposures()
    return result


def _gravest_first(found: list[MatchedFinding]) -> list[MatchedFinding]:
    """An allocation is checked once for each clock, so only the first of its repeats is kept."""
    groups = grouped(found, lambda one: (one.signature, one.alloc or id(one), one.task))
    kept, kinds = (group[0] for group in groups.values()), list(Signature)
    return sorted(kept, key=lambda f: (f.level is Certainty.SUSPECTED, kinds.index(f.signature)))


def _replay(inputs: Iterable[Document | Skipped], machine: Machine) -> ReplayResult:
    with closing(Quotes()) as quotes, collector_paused():
        try:
            evidence, read, skipped = observe(inputs, quotes)
        except OSError as error:
            raise InputError(f"no room for a temporary file: {error.strerror}") from None
        result = check(evidence, machine)
        result.read, result.skipped = read, skipped
        quote_lines(result, quotes)
    return result


def quote_lines(result: ReplayResult, quotes: Quotes) -> None:
    groups = [f.evidence for f in result.findings] + [lane.marks for lane in result.lanes]
    groups += ([cite for cite in (u.step, u.before) if cite] for u in result.unexplained)
    groups += [one.evidence for one in result.explanations]
    groups += ([m.cite for m in one.marks if m.cite] for one in result.incidents)
    for one in (one for group in groups for one in group):
        one.quote = quotes.get(one.key)
