"""The outcome of a replay."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from ...formats.phrases import counted
from ...model.invariants import Invariant
from ..conformance.findings import Certainty, UnexplainedStep
from ..histories.timeline import grouped
from ..readers.document import Reading
from ..readers.inputs import Skipped
from ..readers.times import stamp
from ..signatures.known_bugs import Match, MatchedFinding
from .lanes import Lane

ADVICE = (
    ("nomad alloc status -verbose ALLOC", "the task events, and how long ago they changed"),
    ("nomad operator api /v1/allocation/ALLOC", "exact times, and the job's timeouts and policies"),
    ("journalctl -u nomad --since -2h", "on the client: its log, best at log_level DEBUG"),
    ("ps -eo pid,ppid,lstart,args | grep ALLOC", "on the client: what really runs"),
    ("docker ps -a --filter name=ALLOC", "likewise, for containers"),
    ("allocward watch", "to catch it as it happens"),
)
"""The commands that collect better evidence. Paste each with its output."""


class ReplayVerdict(StrEnum):
    HOLDS = auto()
    VIOLATED = auto()
    SUSPECTED = auto()
    INCONCLUSIVE = auto()


@dataclass
class ReplayResult:
    observations: int = 0
    allocations: int = 0
    followed: int = 0  # tasks of which enough was seen to follow them through the machine
    findings: list[MatchedFinding] = field(default_factory=list)  # gravest first
    unexplained: list[UnexplainedStep] = field(default_factory=list)
    tested: set[Invariant] = field(default_factory=set)
    versions: list[str] = field(default_factory=list)
    exposures: list[Match] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    read: list[Reading] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    lanes: list[Lane] = field(default_factory=list)

    @property
    def verdict(self) -> ReplayVerdict:
        if self.findings:
            proved = any(finding.level is Certainty.VIOLATED for finding in self.findings)
            return ReplayVerdict.VIOLATED if proved else ReplayVerdict.SUSPECTED
        is_enough = self.followed and not self.damage and not self.unexplained
        return ReplayVerdict.HOLDS if is_enough else ReplayVerdict.INCONCLUSIVE

    @property
    def untested(self) -> list[Invariant]:
        return [invariant for invariant in Invariant if invariant not in self.tested]

    @property
    def headline(self) -> str:
        """The verdict's reason, in a sentence."""
        if self.findings:
            rules = len({finding.invariant for finding in self.findings})
            proved = {f.invariant for f in self.findings if f.level is Certainty.VIOLATED}
            if not proved:
                return f"The evidence suggests {counted(rules, 'rule')} broken, but proves none."
            more = f", and suggests {rules - len(proved)} more" * (rules > len(proved))
            return f"The evidence proves {counted(len(proved), 'rule')} broken{more}."
        if self.verdict is ReplayVerdict.HOLDS:
            return f"The machine explains all that was seen of {counted(self.followed, 'task')}."
        if self.damage:
            return "Nothing wrong was found, but part of the evidence is missing."
        return "The evidence shows too little of any task's life to judge it."

    def groups(self) -> list[list[MatchedFinding]]:
        """Findings of one kind and level, together."""
        return list(grouped(self.findings, lambda one: (one.signature, one.level)).values())

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "observations": self.observations,
            "allocations": self.allocations,
            "findings": [finding_json(finding) for finding in self.findings],
            "unexplained": [_unexplained_json(one) for one in self.unexplained],
            "untested": self.untested,
            "versions": self.versions,
            "exposed_to": [_bug_json(match) for match in self.exposures],
            "damage": self.damage,
            "read": [reading._asdict() for reading in self.read],
            "skipped": [{"file": skipped.name, "why": skipped.why} for skipped in self.skipped],
            "advice": [command for command, _ in ADVICE]
            * (self.verdict is ReplayVerdict.INCONCLUSIVE),
        }


def finding_json(finding: MatchedFinding) -> dict[str, Any]:
    return {
        "invariant": finding.invariant,
        "level": finding.level,
        "signature": finding.signature.slug,
        "alloc": finding.alloc or None,
        "task": finding.task or None,
        "count": finding.count,
        "sentence": finding.sentence,
        "consequence": finding.consequence,
        "evidence": [
            {
                "file": cite.file,
                "line": cite.line,
                "time": stamp(cite.time, cite.clock) or None,
                "what": cite.label,
                "guilty": cite.guilty,
                "quote": cite.quote,
            }
            for cite in finding.evidence
        ],
        "known_bugs": list(dict.fromkeys(match.bug.url for match in finding.known_bugs)),
        "fixes": [_bug_json(match) for match in finding.known_bugs],
    }


def _unexplained_json(one: UnexplainedStep) -> dict[str, Any]:
    return {
        "alloc": one.alloc or None,
        "task": one.task or None,
        "file": one.step.file,
        "line": one.step.line,
        "quote": one.step.quote,
        "sentence": one.sentence,
    }


def _bug_json(match: Match) -> dict[str, Any]:
    bug = match.bug
    fixed_in = list(bug.fixed_in) or "unknown"
    return {"url": bug.url, "symptom": bug.symptom, "fixed_in": fixed_in, "has_fix": match.has_fix}
