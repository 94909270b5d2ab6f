"""Random runs for a given time, in several processes."""

import itertools
import time
from collections.abc import Callable

from ..search.parallel import Progress, run_all
from .simulate import Campaign

RUNS_A_SEED = 500
"""Hypothesis remembers every run of a seed, so a long soak takes one seed after another."""

Batch = Callable[[int, float, Callable[[Campaign], None]], Campaign]
"""Makes the runs of one seed, until a deadline on the steady clock, and tells of each."""


def soak(batch: Batch, seed: int, seconds: float, jobs: int, on_progress: Progress) -> Campaign:
    """The seeds count up from `seed`. `on_progress` is told the runs and the steps so far."""
    deadline = time.monotonic() + seconds

    def work(worker: int, report: Callable[[int, int], None]) -> Campaign:
        done, seeds = Campaign(seed), itertools.count(seed + worker, jobs)
        while not done.runs or (time.monotonic() < deadline and not done.is_over):
            done.add(
                batch(
                    next(seeds),
                    deadline,
                    lambda c: report(done.runs + c.runs, done.steps + c.steps),
                )
            )
        return done

    whole = Campaign(seed)
    results, why_not = run_all(work, jobs, jobs, on_progress)
    for result in results:
        if result:
            whole.add(result)
        else:
            whole.cut_short = f"the soak was cut short: {why_not}"
    return whole
