"""The outcome of `reproduce`."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from ...formats.phrases import printable
from ...traces.conformance.findings import Cite
from ...traces.reports.result import ReplayResult, ReplayVerdict
from ..reports import story
from ..reports.recorder import Recording
from ..scenario import step_json
from .diagnosis import Diagnoses, Diagnosis, in_nomads_words
from .search import Fit

MODEL = "model"


class Reproduced(StrEnum):
    YES = "reproduced"
    NO = "not reproduced"
    NOT_TESTABLE = "not testable"


class SubjectRun(NamedTuple):
    subject: str
    outcome: Reproduced
    reason: str
    fit: Fit | None = None
    recording: Recording | None = None


@dataclass
class ReproductionResult:
    replay: ReplayResult
    diagnoses: Diagnoses
    runs: list[SubjectRun]  # the model's first; none if nothing explains the evidence

    @property
    def outcome(self) -> Reproduced:
        """Of the real subjects, if any were asked for."""
        if not self.runs:
            is_healthy = self.replay.verdict is ReplayVerdict.HOLDS
            return Reproduced.NO if is_healthy else Reproduced.NOT_TESTABLE
        outcomes = {run.outcome for run in self.runs[1:] or self.runs}
        order = Reproduced.YES, Reproduced.NOT_TESTABLE, Reproduced.NO
        return next(outcome for outcome in order if outcome in outcomes)

    @property
    def best(self) -> Diagnosis | None:
        """The first that a real subject has shown, or else the shortest."""
        shown = [run.fit for run in self.runs[1:] if run.outcome is Reproduced.YES]
        found = self.diagnoses.found
        return next((each for each in found if each.fit in shown), found[0] if found else None)

    @property
    def missing(self) -> list[str]:
        """Commands that collect what the evidence lacks."""
        return [] if self.runs else [command.line for command in self.replay.advice()]

    @property
    def other_findings(self) -> list[str]:
        """The invariants that replay found broken, and that these steps do not break."""
        explained = self.diagnoses.incident and self.diagnoses.incident.finding.invariant
        broken = self.runs[0].recording.broken if self.runs and self.runs[0].recording else []
        names = dict.fromkeys(str(finding.invariant) for finding in self.replay.findings)
        return [name for name in names if name not in (explained, *broken)]

    def to_json(self) -> dict[str, Any]:
        best, incident = self.best, self.diagnoses.incident
        finding = incident and incident.finding
        return {
            "outcome": str(self.outcome),
            "reason": self.headline(),
            "invariant": best and best.fit.invariant,
            "finding": finding
            and {
                "invariant": str(finding.invariant),
                "signature": finding.signature.slug,
                "alloc": finding.alloc or None,
                "task": finding.task or None,
                "sentence": finding.sentence,
            },
            "explanations": [_diagnosis_json(each) for each in self._diagnoses()],
            "runs": [
                {"subject": run.subject, "outcome": str(run.outcome), "reason": run.reason}
                for run in self.runs
            ],
            "other_findings": self.other_findings,
            "missing": self.missing,
        }

    def headline(self) -> str:
        if not (best := self.best):
            return self.diagnoses.why_none
        real = self.runs[1:] or self.runs
        names = ", ".join(run.subject for run in real if run.outcome is self.outcome)
        where = names if self.runs[1:] else "the model, with a defect put back"
        return f"{best.fit.invariant} is {self.outcome} on {where}."

    def lines(self) -> Iterator[str]:
        """After the headline. Each is safe to print."""
        return map(printable, self._lines())

    def _diagnoses(self) -> list[Diagnosis]:
        return sorted(self.diagnoses.found, key=lambda each: each is not self.best)

    def _lines(self) -> Iterator[str]:
        if incident := self.diagnoses.incident:
            finding = incident.finding
            yield from ("", f"Replay found ({finding.invariant}): {finding.sentence}")
        for number, diagnosis in enumerate(found := self._diagnoses(), 1):
            defect = diagnosis.fit.defect
            title = f"Explanation {number} of {len(found)}" if found[1:] else "Explanation"
            yield from ("", f"{title}: the defect {defect.name}. {defect.summary}")
            yield f"  {story.describe_placement(diagnosis.fit.placement)}"
            for step, is_seen, cite in diagnosis.steps:
                line = f" ({_place(cite)})" if cite else ""
                yield f"  {'seen' if is_seen else 'inferred':<9} {in_nomads_words(step)}{line}"
            yield f"  It breaks {diagnosis.fit.invariant}."
            yield from (f"  It is the likelier one if {sign}." for sign in diagnosis.signs)
        if self.diagnoses.is_cut_short:
            yield from ("", "The search came to its limit, so there may be other explanations.")
        if self.runs:
            width = max(len(run.subject) for run in self.runs)
            yield ""
            yield from (f"{r.subject:<{width}}  {r.outcome:<14}  {r.reason}" for r in self.runs)
        if self.other_findings and self.runs:
            yield from ("", f"Also found, and not explained: {', '.join(self.other_findings)}.")
        if self.missing:
            yield from ("", "To find out more, collect these, and give them to replay too:")
            yield from (f"  {line}" for line in self.missing)


def _place(cite: Cite) -> str:
    return f"{cite.file}:{cite.line}"


def _diagnosis_json(diagnosis: Diagnosis) -> dict[str, Any]:
    steps = [
        step_json(step)
        | {"do": str(step.do), "text": in_nomads_words(step), "seen": is_seen}
        | {"file": cite and cite.file, "line": cite and cite.line}
        for step, is_seen, cite in diagnosis.steps
    ]
    fit = diagnosis.fit
    return {
        "defect": fit.defect.name,
        "invariant": fit.invariant,
        "steps": steps,
        "signs": diagnosis.signs,
    }
