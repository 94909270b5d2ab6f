"""Random runs in a world, with a shrunk scenario for each invariant that breaks."""

import gc
import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import run_state_machine_as_test

from ...model.invariants.facts import Fact, Started
from ...model.invariants.monitors import Violation
from ..play import play
from ..reports.recorder import Recording
from ..scenario import Scenario
from ..steps import Do, Placement, Step
from ..worlds.protocol import Listener, OpenWorld, World
from .jobs import EVERYTHING, Jobs, Mix, placements, plain_placements
from .plain_runs import plain_run
from .rules import Rules
from .seeds import seeded, without_constants_from_source
from .shrink import shrink

STEPS_A_RUN = 50
SHRINK_RUNS = 3000
SUBJECT_RUNS = 20  # on the real clock
_MOST_REPEATS = 50
_OBJECTS_A_COLLECTION = 100_000


@dataclass
class Campaign:
    seed: int
    runs: int = 0
    steps: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    hazards: Counter[str] = field(default_factory=Counter)
    failures: dict[str, Scenario] = field(default_factory=dict)  # by invariant, as found
    counterexamples: dict[str, Recording] = field(default_factory=dict)  # those, shrunk
    has_started_a_task: bool = False
    cut_short: str | None = None  # why, if it did not come to the end that was asked for
    has_set_a_limit: bool = False  # for an OOM kill, where the subject had set none
    is_over: bool = False  # More runs would be of no use.
    latest: Recording | None = None  # where runs are recorded

    @property
    def doubts(self) -> list[str]:
        """Why it is no pass, even if nothing is broken."""
        is_idle = self.runs > 0 and not self.has_started_a_task
        nothing_ran = ["no task was ever started"] * is_idle
        return [*nothing_ran, *filter(None, [self.cut_short])]

    def add(self, other: "Campaign") -> None:
        self.runs += other.runs
        self.steps += other.steps
        self.faults += other.faults
        self.hazards += other.hazards
        self.failures = other.failures | self.failures
        self.counterexamples = other.counterexamples | self.counterexamples
        self.has_started_a_task |= other.has_started_a_task
        self.has_set_a_limit |= other.has_set_a_limit
        if not self.is_over:
            self.cut_short = self.cut_short or other.cut_short
            self.is_over, self.latest = other.is_over, other.latest


class _Enough(BaseException):
    """Ends the runs, without Hypothesis's own shrinking and replays."""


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
    shrink_runs: int | None = SHRINK_RUNS,  # None: the failures are left as they were found
    each_new: bool = False,
    plain: bool = False,
    mixes: Sequence[Mix] = EVERYTHING,
    jobs: Sequence[Placement] = (),
    deadline: float | None = None,
    on_run: Callable[[Campaign], None] | None = None,
) -> Campaign:
    """Make `examples` runs, or stop sooner once the invariant `until` is broken, or the steady
    clock shows `deadline`. Each run has the `jobs`, or else some that are drawn from the `mixes`.

    A run goes on past a violation, and so does the search: one defect can break several invariants.
    Most of Hypothesis's runs are small changes to the one before. Where a run is costly, `each_new`
    passes those over. With `plain`, a seeded generator draws in its place, and every run is new.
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
        is_late = deadline is not None and time.monotonic() >= deadline
        if until in campaign.failures or campaign.runs >= examples or is_late or campaign.is_over:
            raise _Enough

    def note_start(alloc: str, fact: Fact) -> None:
        campaign.has_started_a_task |= isinstance(fact, Started)

    def open_watched(placed: Sequence[Placement], _: Listener | None) -> World:
        return open_world(placed, None if campaign.has_started_a_task else note_start)

    with suppress(_Enough), _collecting_seldom():
        if plain:
            dice = random.Random(seed)
            for _ in range(examples):
                plain_run(open_watched, report, jobs or plain_placements(dice, mixes), dice, steps)
        else:
            drawn = st.just(tuple(jobs)) if jobs else placements(mixes)
            _hypothesis_runs(open_watched, report, drawn, seed, examples, steps, each_new=each_new)
    for invariant, scenario in campaign.failures.items():
        if shrink_runs is not None and until in (None, invariant):
            campaign.counterexamples[invariant] = shrunk(
                scenario, invariant, open_world, shrink_runs, keep_jobs=bool(jobs)
            )
    return campaign


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Most of what outlives a step is a remembered result, which the collector walks in vain."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _hypothesis_runs(
    open_world: OpenWorld,
    report: Callable[[Scenario, World], None],
    jobs: Jobs,
    seed: int,
    examples: int,
    steps: int,
    *,
    each_new: bool,
) -> None:
    if each_new:
        new_jobs = _NewJobsOnly(open_world, report)
        open_world, report, examples = new_jobs.open, new_jobs.report, examples * _MOST_REPEATS

    @hypothesis.seed(seed)
    def new_run() -> Rules:
        return Rules(open_world, report, jobs)

    with without_constants_from_source():
        run_state_machine_as_test(new_run, settings=seeded(examples, steps))  # type: ignore[arg-type]


def shrunk(
    scenario: Scenario, invariant: str, open_world: OpenWorld, runs: int, *, keep_jobs: bool = False
) -> Recording:
    """A failure on a real kernel may not come again. It is still a failure."""
    failing: dict[Scenario, Recording] = {}

    def fails(candidate: Scenario) -> bool:
        result = play(candidate, open_world)
        if result.breaks(invariant):
            failing[candidate] = result
        return candidate in failing

    smallest = shrink(scenario, fails, runs, keep_jobs=keep_jobs)
    return failing.get(smallest) or play(smallest, open_world)
