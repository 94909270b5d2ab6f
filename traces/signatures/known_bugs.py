"""The catalogue of Nomad's public lifecycle bugs, and whether a release has a bug's fix."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...model.invariants import Invariant
from ..conformance.findings import Finding
from ..readers.patterns import lazy
from .clues import EXECUTOR_DRIVERS
from .releases import Releases, release

_NONE = "-"
_EXECUTOR = "executor"
_OWN_REPORTS = "docs/"


class Bug(NamedTuple):
    """A row of `known_bugs.tsv`. docs/known-bugs.md explains the columns."""

    url: str  # or the path of our own report, for one that was not found in Nomad's tracker
    fix: str  # the number of the change that fixed it; empty if unknown
    seen_in: tuple[str, ...]
    releases: tuple[Releases, ...]  # that have the faulty code, fixes aside
    fixed_in: tuple[str, ...]  # the first release with the fix, then backports; empty if unknown
    drivers: frozenset[str]  # empty for all
    platform: str  # empty for all
    invariant: Invariant
    signatures: tuple[str, ...]
    when: tuple[str, ...]
    silent: bool
    message: re.Pattern[str] | None
    symptom: str

    @property
    def is_reported(self) -> bool:
        return not self.url.startswith(_OWN_REPORTS)

    def is_fixed_in(self, version: str) -> bool | None:
        if not self.fixed_in:
            return None
        number = release(version)
        return number >= release(self.fixed_in[0]) or any(
            number[:2] == release(backport)[:2]
            and number >= release(backport)
            and ("+ent" in version or "+ent" not in backport)
            for backport in self.fixed_in[1:]
        )

    def may_be_in(self, releases: Releases) -> bool:
        """Backports are left out of account, since a range does not say which patch it is."""
        unfixed = Releases(end=release(self.fixed_in[0])) if self.fixed_in else Releases()
        return any(own.shared_with(unfixed).overlaps(releases) for own in self.releases)

    def is_in(self, version: str) -> bool:
        return self.may_be_in(Releases.only(version)) and not self.is_fixed_in(version)


class Match(NamedTuple):
    bug: Bug
    version: str  # that the evidence shows; empty if it shows none, or several
    has_fix: bool | None

    @property
    def status(self) -> str:
        """The fix, in words."""
        first, *backports = self.bug.fixed_in or [""]
        if not self.bug.is_reported:
            return "Not found in Nomad's tracker; allocward's repository has a report."
        if not first:
            return "Fixing release unknown."
        fixed = f"Fixed in {first}" + f" (also {', '.join(backports)})" * bool(backports)
        if self.has_fix is None:
            return f"{fixed}."
        return f"{fixed}; {self.version} {'has' if self.has_fix else 'lacks'} the fix."


@dataclass(kw_only=True)
class MatchedFinding(Finding):
    known_bugs: tuple[Match, ...]  # likeliest first

    @property
    def threads(self) -> list[str]:
        """The addresses of those that are in Nomad's tracker."""
        return list(dict.fromkeys(m.bug.url for m in self.known_bugs if m.bug.is_reported))


@cache
def catalogue() -> tuple[Bug, ...]:
    lines = Path(__file__).with_name("known_bugs.tsv").read_text("utf-8").splitlines()
    rows = csv.DictReader(lines[1:], delimiter="\t", quoting=csv.QUOTE_NONE)
    return tuple(_bug({k: "" if v == _NONE else v for k, v in row.items()}) for row in rows)


def _bug(row: dict[str, str]) -> Bug:
    drivers = frozenset(row["drivers"].split())
    site = "" if row["thread"].startswith(_OWN_REPORTS) else "https://github.com/hashicorp/"
    return Bug(
        url=site + row["thread"],
        fix=row["fix"],
        seen_in=tuple(row["seen_in"].split()),
        releases=tuple(map(Releases.parse, row["releases"].split() or [".."])),
        fixed_in=tuple(row["fixed_in"].split()),
        drivers=EXECUTOR_DRIVERS if drivers == {_EXECUTOR} else drivers,
        platform=row["platform"],
        invariant=Invariant(row["invariant"]),
        signatures=tuple(row["signatures"].split()),
        when=tuple(row["when"].split()),
        silent=row["silent"] == "yes",
        message=lazy(row["message"]) if row["message"] else None,
        symptom=row["symptom"],
    )
