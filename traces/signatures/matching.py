"""Which known bugs can be behind a finding, and which others fit what the input shows."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from ..conformance.findings import Finding
from ..histories.history import History
from ..readers.observations import Sighting
from . import clues
from .clues import WINDOWS, Clues
from .known_bugs import Bug, Match, MatchedFinding, catalogue
from .releases import REWRITTEN, Release, Releases, release

_FEATURES = frozenset({"connect", "csi", "disconnect", "dispatch"})
"""Most jobs do without these, so a bug that needs one is not cited on the chance of it."""


class _Candidate(NamedTuple):
    match: Match
    points: int  # those that are the same for every task


class BugMatcher:
    """Takes the allocations of one replay in turn."""

    def __init__(self, versions: Sequence[str]) -> None:
        self._versions = versions
        self._version = versions[0] if len(versions) == 1 else ""
        self._cited: set[str] = set()
        silent = (bug for bug in catalogue() if bug.silent) if self._version else ()
        self._silent = [bug for bug in silent if bug.is_in(self._version)]
        self._unfitted = self._silent  # those that no task has shown the signs of
        self._candidates = cache(self._find_candidates)

    def of_history(self, history: History, findings: Iterable[Finding]) -> list[MatchedFinding]:
        """Give each finding its known bugs, and look for the bugs that a log need not show."""
        findings = list(findings)
        if not (findings or self._unfitted):
            return []
        by_task = clues.of_history(history, self._versions)
        for shown in [by_task[task.name] for task in history.tasks] or [by_task[""]]:
            self._unfitted = [bug for bug in self._unfitted if not _fits_unseen(bug, shown)]
        return [self._matched(one, _of_finding(one, history, by_task)) for one in findings]

    def of_listings(
        self, sightings: list[Sighting], findings: Iterable[Finding]
    ) -> list[MatchedFinding]:
        """For findings that come from process listings alone."""
        findings = list(findings)
        shown = clues.of_sightings(sightings if findings else [], self._versions)
        return [self._matched(one, shown) for one in findings]

    def exposures(self) -> list[Match]:
        """Of a bug that was fixed in stages, only the first missing fix is given."""
        first: dict[str, Bug] = {}
        for bug in self._silent:
            if bug not in self._unfitted and bug.url not in self._cited:
                first.setdefault(bug.url, bug)
        return [self._match(bug) for bug in first.values()]

    def _matched(self, finding: Finding, shown: Clues) -> MatchedFinding:
        candidates = self._candidates(finding.signature.slug, shown.releases)
        fitting = [one for one in candidates if _is_possible(one.match.bug, shown)]
        fitting.sort(key=lambda one: one.points + _points(one.match.bug, shown), reverse=True)
        self._cited.update(one.match.bug.url for one in fitting)
        return MatchedFinding(**vars(finding), known_bugs=tuple(one.match for one in fitting))

    def _find_candidates(self, slug: str, releases: tuple[Releases, ...]) -> list[_Candidate]:
        """The bugs with a signature that these releases can have, newest first."""
        bugs = [
            bug
            for bug in catalogue()
            if slug in bug.signatures and _is_in_any(bug, self._versions, releases)
        ]
        return [
            _Candidate(self._match(bug), _fixed_points(bug, slug, self._versions, releases))
            for bug in sorted(bugs, key=_newest, reverse=True)
        ]

    def _match(self, bug: Bug) -> Match:
        return Match(bug, self._version, bug.is_fixed_in(self._version) if self._version else None)


def _of_finding(finding: Finding, history: History, by_task: dict[str, Clues]) -> Clues:
    """A finding about the only task may lack its name, or have it from a listing."""
    if len(history.tasks) == 1:
        return by_task[history.tasks[0].name]
    return by_task.get(finding.task, by_task[""])


def _is_in_any(bug: Bug, versions: Sequence[str], releases: Sequence[Releases]) -> bool:
    return any(map(bug.is_in, versions) if versions else map(bug.may_be_in, releases))


def _is_possible(bug: Bug, shown: Clues) -> bool:
    """Whether nothing in the input rules it out, its release aside."""
    return (
        (not bug.message or bool(bug.message.search(shown.text)))
        and shown.allows_driver(bug.drivers)
        and shown.shows(_FEATURES.intersection(bug.when))
        and (not bug.platform or shown.platform in ("", bug.platform))
    )


def _fits_unseen(bug: Bug, shown: Clues) -> bool:
    """With no finding to point to it, the input must show all that sets it off."""
    return (
        (not bug.drivers or _has_its_driver(bug, shown))
        and shown.shows(bug.when)
        and _is_possible(bug, shown)
        and (bug.platform != WINDOWS or shown.platform == WINDOWS)
    )


def _has_its_driver(bug: Bug, shown: Clues) -> bool:
    return bool(shown.drivers) and shown.drivers <= bug.drivers


def _fixed_points(
    bug: Bug, slug: str, versions: Sequence[str], releases: Sequence[Releases]
) -> int:
    lines = {release(version)[:2] for version in versions}
    return (
        4 * bool(bug.message)
        + 3 * any(release(version)[:2] in lines for version in bug.seen_in)
        + (bug.signatures[0] == slug)
        - 3 * (any(map(REWRITTEN.overlaps, releases)) and not bug.may_be_in(REWRITTEN))
    )


def _points(bug: Bug, shown: Clues) -> int:
    """What the bug needs counts for it where the input shows it, and against it where not."""
    points = 0
    if bug.when:
        points += 2 if shown.shows(bug.when) else -2
    if bug.drivers:
        points += 1 if shown.drivers else -1
    if bug.platform:
        points += 1 if shown.platform else -1
    return points


def _newest(bug: Bug) -> Release:
    """Of two bugs that fit equally well, the later is likelier to be met today."""
    return max(map(release, bug.seen_in or bug.fixed_in[:1]), default=())
