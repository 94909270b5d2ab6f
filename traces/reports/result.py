"""The outcome of a replay."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from ...formats.phrases import counted
from ...model.invariants import Invariant
from ..causes.commands import NextCommand, Target
from ..causes.explanation import Explanation
from ..causes.missing import to_collect
from ..causes.summary import Tally
from ..conformance.findings import Certainty, Cite, UnexplainedStep
from ..histories.timeline import grouped
from ..readers.document import Reading
from ..readers.inputs import Skipped
from ..readers.times import stamp
from ..signatures.known_bugs import Match, MatchedFinding
from .headline import trouble
from .incidents import Incident
from .lanes import Lane

MAX_SHOWN = 5
"""Causes, and likewise unexplained events, in the terminal and the API's text."""

MAX_UNEXPLAINED = 200
"""In JSON and on the page."""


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
    explanations: list[Explanation] = field(default_factory=list)  # root causes first
    troubled: Tally = field(default_factory=Counter)
    findings: list[MatchedFinding] = field(default_factory=list)  # gravest first
    unexplained: list[UnexplainedStep] = field(default_factory=list)
    tested: set[Invariant] = field(default_factory=set)
    versions: list[str] = field(default_factory=list)
    exposures: list[Match] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    read: list[Reading] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    lanes: list[Lane] = field(default_factory=list)
    targets: dict[str, Target] = field(default_factory=dict)  # of the allocations with lanes
    incidents: list[Incident] = field(default_factory=list)  # some of each kind of finding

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
    def has_trouble(self) -> bool:
        """Whether something is failing or stuck now. The verdict judges only Nomad itself."""
        return any(one.rank.is_current for one in self.explanations)

    @property
    def headline(self) -> str:
        """What is in trouble, and the verdict's reason."""
        is_first = self.has_trouble or not (self.findings or self.unexplained)
        return f"{trouble(self.troubled) * is_first} {self._reason()}".lstrip()

    def _reason(self) -> str:
        if self.findings:
            rules = len({finding.invariant for finding in self.findings})
            proved = {f.invariant for f in self.findings if f.level is Certainty.VIOLATED}
            if not proved:
                return f"The evidence suggests {counted(rules, 'rule')} broken, but proves none."
            more = f", and suggests {rules - len(proved)} more" * (rules > len(proved))
            return f"The evidence proves {counted(len(proved), 'rule')} broken{more}."
        if self.verdict is ReplayVerdict.HOLDS:
            who = "Nomad itself" if self.explanations else "Nomad"
            return f"{who} broke no rule in what was seen of {counted(self.followed, 'task')}."
        if self.unexplained:
            events = counted(len(self.unexplained), "event")
            return f"{events} cannot be explained: either some are missing, or Nomad broke a rule."
        if self.damage:
            return "No broken rule was found, but part of the evidence is missing."
        if self.explanations:
            return "The evidence is too short to say whether Nomad itself broke a rule."
        return "The evidence shows too little of any task's life to judge it."

    def left_out(self, shown: int) -> int:
        """How many are in trouble for other causes than the first `shown`."""
        return self.troubled.total() - sum(one.count for one in self.explanations[:shown])

    def advice(self) -> list[NextCommand]:
        """What to collect for a surer verdict, about the allocation that is most in doubt."""
        if self.verdict in (ReplayVerdict.HOLDS, ReplayVerdict.VIOLATED):
            return []
        named = [one.alloc for one in self.findings] + [one.alloc for one in self.unexplained]
        named += [one.target.alloc for one in self.explanations if one.target.alloc]
        known = {about.alloc: about for about in self.targets.values()}
        if not (named or known) and self.explanations:
            return []  # It is about a placement or a node, and has no task's life to judge.
        about = next((known.get(alloc, Target(alloc)) for alloc in named or known), None)
        doubted = [finding.invariant for finding in self.findings]
        return to_collect(about, doubted, is_cut=bool(self.damage or self.unexplained))

    def groups(self) -> list[list[MatchedFinding]]:
        """Findings of one kind and level, together."""
        return list(grouped(self.findings, lambda one: (one.signature, one.level)).values())

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "observations": self.observations,
            "allocations": self.allocations,
            "explanations": [_explanation_json(one) for one in self.explanations],
            "findings": [finding_json(finding) for finding in self.findings],
            "unexplained": [_unexplained_json(one) for one in self.unexplained[:MAX_UNEXPLAINED]],
            "left_out": {
                "troubled": self.left_out(len(self.explanations)),
                "unexplained": len(self.unexplained[MAX_UNEXPLAINED:]),
            },
            "untested": self.untested,
            "versions": self.versions,
            "exposed_to": [_bug_json(match) for match in self.exposures],
            "damage": self.damage,
            "read": [reading._asdict() for reading in self.read],
            "skipped": [{"file": skipped.name, "why": skipped.why} for skipped in self.skipped],
            "advice": [command.line for command in self.advice()],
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
        "known_bugs": finding.threads,
        "fixes": [_bug_json(match) for match in finding.known_bugs if match.bug.is_reported],
        "own_reports": [m.bug.url for m in finding.known_bugs if not m.bug.is_reported],
    }


def _explanation_json(one: Explanation) -> dict[str, Any]:
    return {
        **_names_json(one.target),
        "state": one.state,
        "since": (one.since and stamp(one.since.time, one.since.clock)) or None,
        "current": one.rank.is_current,
        "kind": one.kind,
        "cause": one.cause,
        "advice": one.advice,
        "commands": [command.line for command in one.commands],
        "evidence": [_line_json(cite) for cite in one.evidence],
        "count": one.count,
        "others": [_names_json(other) for other in one.others],
    }


def _names_json(about: Target) -> dict[str, str | None]:
    names = "alloc", "task", "job", "group", "node"
    return {name: getattr(about, name) or None for name in names}


def _line_json(cite: Cite) -> dict[str, Any]:
    return {"file": cite.file, "line": cite.line, "quote": cite.quote or cite.label}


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
