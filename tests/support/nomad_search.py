"""`python nomad_search.py INVARIANT...` attacks Nomad until those break, and prints what broke."""

import sys

from repeatable import ignore_constants_in_source

from allocward.properties.random.jobs import PROCESSES
from allocward.properties.random.simulate import simulate
from allocward.properties.worlds.outside.nomad_subject import NomadSubject
from allocward.properties.worlds.outside.world import from_outside


def stop_once_found(campaign):
    print(f"{campaign.runs} runs:", *campaign.failures, file=sys.stderr)
    if set(campaign.failures) >= set(sys.argv[1:]):
        print(*campaign.failures, flush=True)
        sys.exit()


if __name__ == "__main__":
    ignore_constants_in_source()
    settings = {"seed": 1, "examples": 60, "steps": 20, "shrink_runs": 0, "each_new": True}
    print(
        *simulate(
            from_outside(NomadSubject), on_run=stop_once_found, mixes=PROCESSES, **settings
        ).failures
    )
