"""A user's own supervisor, on a real kernel."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.errors import Inconclusive, InputError, require_linux
from ..properties.reports.failure_folder import ARTIFACTS
from ..properties.scenario import load_scenario
from ..properties.spec.describe import one_of
from ._arguments import given_faults, given_seed
from ._runs import Run, checked
from ._setups import OwnJob, given_jobs
from ._verdicts import HOLDS, INCONCLUSIVE, VIOLATED, WithVerdict

if TYPE_CHECKING:
    from ..properties.random.simulate import Campaign
    from ..properties.random.subject_runs import SubjectRuns
    from ..properties.reports.subject_result import SubjectResult


class RigResult(WithVerdict):
    """What came of a subject's runs on the rig."""

    def __init__(self, result: "SubjectResult") -> None:
        self._result = result

    @property
    def verdict(self) -> str:
        return VIOLATED if self._result.found else INCONCLUSIVE if self._result.doubts else HOLDS

    @property
    def broken(self) -> tuple[str, ...]:
        return tuple(sorted(self._result.found))

    @property
    def known(self) -> tuple[str, ...]:
        """Those of the subject's `known_faults` that showed. They are not among the `broken`."""
        return tuple(self._result.known)

    @property
    def untested(self) -> tuple[str, ...]:
        """The invariants that no run brought to where they could have been broken."""
        return tuple(self._result.untested)

    @property
    def seed(self) -> int | None:
        """None for a scenario."""
        return self._result.seed

    @property
    def runs(self) -> int:
        """How many were made, without those that shortened a failure."""
        return self._result.campaign.runs

    @property
    def faults(self) -> Mapping[str, int]:
        """How often each fault happened, if it did."""
        return dict(self._result.campaign.faults)

    def folder(self, invariant: str | None = None) -> Path:
        """What the failure of this invariant has left, or else the first failure."""
        folders = self._result.folders
        if invariant is None and folders:
            return next(iter(folders.values()))
        return folders[one_of(self._result.found, f"{invariant}", "invariant that was broken")]

    def __str__(self) -> str:
        return self._result.text()


class Rig:
    """Runs a `Subject` in private namespaces, with real processes and faults, on the real clock.

    A failure leaves a folder in `artifacts`. `progress` is given a line for each step.
    """

    def __init__(
        self,
        subject: type,
        *,
        artifacts: str | os.PathLike[str] = ARTIFACTS,
        progress: Callable[[str], object] | None = None,
    ) -> None:
        self._subject, self._artifacts, self._progress = subject, Path(artifacts), progress

    def simulate(
        self,
        examples: int = 20,
        *,
        seed: int | None = None,
        jobs: Iterable[OwnJob] | None = None,
        faults: Iterable[str] | None = None,
    ) -> RigResult:
        """Make random runs, and shorten those that fail. The arguments are `Machine.simulate`'s."""
        chosen, placed = given_seed(examples, seed), given_jobs(jobs)

        def search(runs: "SubjectRuns") -> "Campaign":
            campaign = runs.search(chosen, examples, placed)
            runs.shorten(campaign, keep_jobs=bool(placed))
            return campaign

        return self._result_of(search, given_faults(faults), chosen)

    def play(self, steps: Run | Mapping[str, Any] | str | os.PathLike[str]) -> RigResult:
        """Take the steps of a `Run`, a scenario file or its dict."""
        if isinstance(steps, Run):
            steps = steps.to_json()
        if not isinstance(steps, Mapping | str | os.PathLike):
            raise InputError("`play` takes a Run, or the path or the dict of a scenario")
        scenario = checked(steps) if isinstance(steps, Mapping) else load_scenario(os.fspath(steps))
        return self._result_of(lambda runs: runs.play(scenario), None, None)

    def _result_of(
        self,
        work: Callable[["SubjectRuns"], "Campaign"],
        faults: list[str] | None,
        seed: int | None,
    ) -> RigResult:
        require_linux("the rig")
        # These take Linux, and Hypothesis is slow to import.
        from ..properties.random.simulate import Campaign
        from ..properties.random.subject_runs import SubjectRuns
        from ..properties.reports.subject_result import SubjectResult

        runs = SubjectRuns(self._subject, faults, self._progress or (lambda _: None))
        try:
            campaign = work(runs)
        except Inconclusive as error:
            campaign = Campaign(seed or 0, cut_short=str(error))
        result = SubjectResult(runs, campaign, seed)
        result.leave_folders(self._artifacts)
        return RigResult(result)
