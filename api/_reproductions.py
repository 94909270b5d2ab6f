"""The steps that explain an incident."""

import json
from collections.abc import Iterable
from typing import Any

from ..formats.errors import InputError
from ..properties.reproduction.diagnosis import Diagnosis
from ..properties.reproduction.outcome import ReproductionResult
from ..properties.reproduction.report import report
from ..properties.reproduction.reproduce import reproduce
from ..traces.reports.result import ReplayResult
from ._monitoring import Criteria
from ._runs import Run


class Reproduction:
    """What `allocward reproduce` finds."""

    def __init__(self, replay: ReplayResult, subjects: Iterable[str | type]) -> None:
        if isinstance(subjects, str | type) or not isinstance(subjects, Iterable):
            raise InputError("`subjects` takes a list")
        self._result: ReproductionResult = reproduce(replay, list(subjects))

    @property
    def outcome(self) -> str:
        """`reproduced`, `not reproduced` or `not testable`."""
        return str(self._result.outcome)

    @property
    def invariant(self) -> str | None:
        """The one that the steps break, if there are any."""
        best = self._result.best
        return best.fit.invariant if best else None

    def run(self) -> Run:
        """The steps, on the machine with the defect that explains them."""
        fit = self._found().fit
        return Run(fit.defect.machine, fit.scenario, Criteria({}), fit.invariant)

    def report(self) -> str:
        """In Markdown, for a maintainer who has only Nomad."""
        self._found()
        return report(self._result)

    def to_json(self) -> dict[str, Any]:
        """What the command writes with `--json`, without the paths of its files."""
        plain: dict[str, Any] = json.loads(json.dumps(self._result.to_json()))
        return plain

    def __bool__(self) -> bool:
        raise InputError("compare the `outcome` of a reproduction, which has three values")

    def __repr__(self) -> str:
        return "\n".join([f"{self.outcome}: {self._result.headline()}", *self._result.lines()])

    def _found(self) -> Diagnosis:
        if not self._result.best:
            raise InputError(f"there are no steps. {self._result.headline()}")
        return self._result.best
