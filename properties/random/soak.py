"""Random runs for a given time, in several processes."""

import itertools
import multiprocessing
import signal
import time
from collections.abc import Callable

from ..search.explore import INTERRUPTED
from ..search.parallel import Progress, run_all
from .simulate import Campaign

RUNS_A_SEED = 500
"""A long soak takes one seed after another, so that no run is far from the start of its seed."""

Batch = Callable[[int, float, Callable[[Campaign], None]], Campaign]
"""Makes the runs of one seed, until a deadline on the steady clock, and tells of each."""


def soak(batch: Batch, seed: int, seconds: float, jobs: int, on_progress: Progress) -> Campaign:
    """The seeds count up from `seed`. `on_progress` is told the runs and the steps so far."""
    deadline = time.monotonic() + seconds
    is_interrupted = multiprocessing.RawValue("b")

    def work(worker: int, report: Callable[[int, int], None]) -> Campaign:
        def on_run(campaign: Campaign) -> None:
            report(done.runs + campaign.runs, done.steps + campaign.steps)
            if is_interrupted.value:
                campaign.cut_short, campaign.is_over = INTERRUPTED, True

        done, seeds = Campaign(seed), itertools.count(seed + worker, jobs)
        while not (done.is_over or (done.runs and time.monotonic() >= deadline)):
            done.add(batch(next(seeds), deadline, on_run))
        return done

    def finish_the_runs(*_: object) -> None:
        """So that what was found is kept. A second Ctrl-C does not wait."""
        is_interrupted.value = True
        signal.signal(signal.SIGINT, signal.default_int_handler)

    whole, before = Campaign(seed), signal.signal(signal.SIGINT, finish_the_runs)
    try:
        results, why_not = run_all(work, jobs, jobs, on_progress)
    finally:
        signal.signal(signal.SIGINT, before)
    for result in results:
        if result:
            whole.add(result)
        else:
            whole.cut_short = f"the soak was cut short: {why_not}"
    return whole
