"""Random runs in a world, with a shrunk scenario for each invariant that breaks."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from ...model.invariants.monitors import Violation
from ..play import play
from ..reports.recorder import Recording
from ..scenario import Scenario
from ..steps import Do, Placement, Step
from ..worlds.protocol import Listener, OpenWorld, World
from .jobs import EVERYTHING, Mix
from .rules import Rules
from .shrink import shrink

STEPS_A_RUN = 50
_MOST_REPEATS = 50


@dataclass
class Campaign:
    seed: int
    runs: int = 0
    steps: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    hazards: Counter[str] = field(default_factory=Counter)
    failures: dict[str, Scenario] = field(default_factory=dict)  # by invariant, as found
    counterexamples: dict[str, Recording] = field(default_factory=dict)  # those, shrunk


class _Enough(BaseException):
    """Ends Hypothesis's search without its own shrinking and replays."""


class _IdleWorld:
    """No step is possible in it. Hypothesis's draws do not depend on the world, so they go on."""

    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self.hazards = self.faults = Counter[str]()

    def options(self, do: Do) -> list[Step]:
        return []

    def take(self, step: Step) -> bool:
        return False

    def obligations(self) -> frozenset[Violation]:
        return frozenset()

    def situation(self) -> None: ...

    def close(self) -> None: ...


@dataclass
class _NewJobsOnly:
    """Passes over each run that has the same jobs as the last one that was made."""

    open_world: OpenWorld
    on_run: Callable[[Scenario, World], None]
    latest: Sequence[Placement] = ()

    def open(self, placements: Sequence[Placement], listener: Listener | None) -> World:
        return _IdleWorld() if placements == self.latest else self.open_world(placements, listener)

    def report(self, scenario: Scenario, world: World) -> None:
        if not isinstance(world, _IdleWorld):
            # Hypothesis repeats a run that raised an error, and must then get the error again.
            self.latest = () if sys.exception() else scenario.placements
            self.on_run(scenario, world)


def simulate(
    open_world: OpenWorld,
    *,
    seed: int,
    examples: int,
    steps: int = STEPS_A_RUN,
    until: str | None = None,
    shrink_runs: int = 3000,
    each_new: bool = False,
    mixes: Sequence[Mix] = EVERYTHING,
    on_run: Callable[[Campaign], None] | None = None,
) -> Campaign:
    """Make `examples` runs, or stop sooner once the invariant `until` is broken.

    A run goes on past a violation, and so does the search: one defect can break several invariants.
    Most of Hypothesis's runs are small changes to the one before. Where a run is costly, `each_new`
    passes those over.
    """
    campaign = Campaign(seed)

    def report(scenario: Scenario, world: World) -> None:
        campaign.runs += 1
        campaign.steps += len(scenario.steps)
        campaign.faults += world.faults
        campaign.hazards += world.hazards
        for violation in world.violations:
            campaign.failures.setdefault(violation.invariant, scenario)
        if on_run:
            on_run(campaign)
        if until in campaign.failures or campaign.runs >= examples:
            raise _Enough

    new_jobs = _NewJobsOnly(open_world, report)
    settings = hypothesis.settings(
        max_examples=examples * (_MOST_REPEATS if each_new else 1),
        stateful_step_count=steps,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )

    @hypothesis.seed(seed)
    def new_run() -> Rules:
        if each_new:
            return Rules(new_jobs.open, new_jobs.report, mixes)
        return Rules(open_world, report, mixes)

    with suppress(_Enough):
        run_state_machine_as_test(new_run, settings=settings)  # type: ignore[arg-type]
    for invariant, scenario in campaign.failures.items():
        if until in (None, invariant):
            campaign.counterexamples[invariant] = _shrunk(
                scenario, invariant, open_world, shrink_runs
            )
    return campaign


def _shrunk(scenario: Scenario, invariant: str, open_world: OpenWorld, runs: int) -> Recording:
    """A failure on a real kernel may not come again. It is still a failure."""
    failing: dict[Scenario, Recording] = {}

    def fails(candidate: Scenario) -> bool:
        result = play(candidate, open_world)
        if result.breaks(invariant):
            failing[candidate] = result
        return candidate in failing

    smallest = shrink(scenario, fails, runs)
    return failing.get(smallest) or play(smallest, open_world)
