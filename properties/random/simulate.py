"""Hypothesis attacks a world, and a shrunk scenario is kept for each invariant that breaks."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from ..play import RunResult, play
from ..scenario import Scenario
from ..steps import Placement
from ..worlds.protocol import Listener, OpenWorld, World
from ..worlds.simulated.world import SimulatedWorld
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
    counterexamples: dict[str, RunResult] = field(default_factory=dict)  # those, shrunk


class _Enough(BaseException):
    """Ends Hypothesis's search without its own shrinking and replays."""


def simulate(
    open_world: OpenWorld,
    *,
    seed: int,
    examples: int,
    steps: int = STEPS_A_RUN,
    until: str | None = None,
    shrink_runs: int = 3000,
    each_new: bool = False,
    on_run: Callable[[Campaign], None] | None = None,
) -> Campaign:
    """Make `examples` runs, or stop sooner once the invariant `until` is broken.

    A run goes on past a violation, and so does the search: one defect can break several invariants.
    Most of Hypothesis's runs are small changes to the one before. Where a run is dear, `each_new`
    passes those over.
    """
    campaign = Campaign(seed)
    latest: Sequence[Placement] = ()
    passed_over = False

    def open_if_new(placements: Sequence[Placement], listener: Listener | None) -> World:
        """Hypothesis must see every run go on, so one that is passed over goes on in a stand-in."""
        nonlocal passed_over
        passed_over = placements == latest
        return SimulatedWorld(placements) if passed_over else open_world(placements, listener)

    def report(scenario: Scenario, world: World) -> None:
        nonlocal latest
        if passed_over:
            return
        latest = () if sys.exception() else scenario.placements  # An error must come again.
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
    def attack() -> Rules:
        return Rules(open_if_new if each_new else open_world, report)

    with suppress(_Enough):
        run_state_machine_as_test(attack, settings=settings)  # type: ignore[arg-type]
    for invariant, scenario in campaign.failures.items():
        if until in (None, invariant):
            campaign.counterexamples[invariant] = _shrunk(
                scenario, invariant, open_world, shrink_runs
            )
    return campaign


def _shrunk(scenario: Scenario, invariant: str, open_world: OpenWorld, runs: int) -> RunResult:
    """A failure on a real kernel may not come again. It is still a failure."""
    failing: dict[Scenario, RunResult] = {}

    def fails(candidate: Scenario) -> bool:
        result = play(candidate, open_world)
        if result.breaks(invariant):
            failing[candidate] = result
        return candidate in failing

    smallest = shrink(scenario, fails, runs)
    return failing.get(smallest) or play(smallest, open_world)
