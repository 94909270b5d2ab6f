"""Five public bug threads, kept as the observations that replay read from them."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

from pydantic import TypeAdapter

from ..formats.errors import InputError
from ..model.invariants import Invariant
from .readers.observations import Evidence
from .replay import check
from .reports.result import ReplayResult, ReplayVerdict


@dataclass
class BugThread:
    version: Literal[1]
    number: int
    url: str
    summary: str
    defects: tuple[str, ...]  # that put this bug back into our machine
    verdict: ReplayVerdict  # that the thread stands for (model-labelled)
    invariants: tuple[Invariant, ...]  # that must be among the findings (model-labelled)
    evidence: Evidence

    def judge(self) -> ReplayResult:
        """Replay its observations now. No result is stored with them."""
        return check(self.evidence)

    def is_confirmed_by(self, result: ReplayResult) -> bool:
        found = {finding.invariant for finding in result.findings}
        return result.verdict is self.verdict and found >= set(self.invariants)


@cache
def load_reports() -> tuple[BugThread, ...]:
    shape = TypeAdapter(BugThread)
    stored = files(__package__).joinpath("threads").iterdir()
    reports = (shape.validate_json(f.read_bytes()) for f in stored if f.name.endswith(".json"))
    return tuple(sorted(reports, key=lambda report: report.number))


def load_report(number: int) -> BugThread:
    reports = {report.number: report for report in load_reports()}
    if number not in reports:
        raise InputError(f"no report {number}; there are {', '.join(map(str, reports))}")
    return reports[number]
