"""Nomad's public lifecycle bugs: which fit a finding, and whether a release has the fix."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from ..conformance.findings import Finding
from ..conformance.kinds import Signature

UNKNOWN = "unknown"
_PLUGINS_SINCE = (0, 9, 0)
"""Every silent bug is in code that came with this release's rewrite of the client."""


class Bug(NamedTuple):
    url: str
    seen_in: str
    fixed_in: tuple[str, ...]  # the first release with the fix, then backports; empty if unknown
    signatures: tuple[str, ...]
    silent: bool
    symptom: str

    def is_fixed_in(self, version: str) -> bool | None:
        if not self.fixed_in:
            return None
        release = _release(version)
        return release >= _release(self.fixed_in[0]) or any(
            release[:2] == _release(backport)[:2]
            and release >= _release(backport)
            and ("+ent" in version or "+ent" not in backport)
            for backport in self.fixed_in[1:]
        )


class Match(NamedTuple):
    bug: Bug
    version: str  # that the evidence shows; empty if it shows none, or several
    has_fix: bool | None

    @property
    def status(self) -> str:
        """The fix, in words."""
        first, *backports = self.bug.fixed_in or [""]
        if not first:
            return "Fixing release unknown."
        fixed = f"Fixed in {first}" + f" (also {', '.join(backports)})" * bool(backports)
        if self.has_fix is None:
            return f"{fixed}."
        return f"{fixed}; {self.version} {'has' if self.has_fix else 'lacks'} the fix."


@dataclass(kw_only=True)
class MatchedFinding(Finding):
    known_bugs: tuple[Match, ...]  # likeliest first


def _release(version: str) -> tuple[int, ...]:
    """A prerelease comes before its release."""
    return *map(int, re.findall(r"\d+", version)[:3]), int("-" not in version)


@cache
def catalogue() -> tuple[Bug, ...]:
    lines = files(__package__).joinpath("known_bugs.tsv").read_text("utf-8").splitlines()
    return tuple(
        Bug(
            row["url"],
            row["seen_in"],
            () if row["fixed_in"] == UNKNOWN else tuple(row["fixed_in"].split()),
            tuple(row["signatures"].split()),
            row["silent"] == "yes",
            row["symptom"],
        )
        for row in csv.DictReader(lines[1:], delimiter="\t", quoting=csv.QUOTE_NONE)
    )


def _match(bug: Bug, version: str) -> Match:
    return Match(bug, version, bug.is_fixed_in(version) if version else None)


def matched(finding: Finding, version: str) -> MatchedFinding:
    return MatchedFinding(**vars(finding), known_bugs=_fitting(finding.signature, version))


@cache
def _fitting(signature: Signature, version: str) -> tuple[Match, ...]:
    def doubt(match: Match) -> tuple[bool, ...]:
        seen_here = version and version in match.bug.seen_in
        return match.has_fix is True, not seen_here, match.bug.signatures[0] != signature.slug

    matches = (_match(bug, version) for bug in catalogue() if signature.slug in bug.signatures)
    return tuple(sorted(matches, key=doubt))


def exposures(version: str) -> list[Match]:
    """The bugs that a release still has, and that its log need not show."""
    if not version or _release(version)[:3] < _PLUGINS_SINCE:
        return []
    matches = (_match(bug, version) for bug in catalogue() if bug.silent)
    # Of a bug that was fixed in stages, the first missing fix tells the most.
    lacking = {match.bug.url: match for match in reversed(list(matches)) if match.has_fix is False}
    return list(reversed(lacking.values()))
