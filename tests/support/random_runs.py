"""`python random_runs.py SEED RUNS` writes the scenarios of that many runs, as one JSON list.

Hypothesis also draws the constants of whichever modules are loaded, so only a process of its own
makes the same runs whatever tests came before.
"""

import json
import sys

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from allocward.properties.random.rules import Rules
from allocward.properties.worlds.simulated.world import simulated


def main(seed, runs):
    scenarios = []

    @hypothesis.seed(seed)
    def new_run():
        return Rules(simulated(), lambda scenario, _: scenarios.append(scenario.to_json()))

    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=40,
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    run_state_machine_as_test(new_run, settings=settings)
    print(json.dumps(scenarios))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
