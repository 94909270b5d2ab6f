"""`python nomad_search.py INVARIANT...` attacks Nomad until those break, and prints what broke.

It is a process of its own for the same reason as `random_runs.py`.
"""

import sys

from allocward.properties.random.simulate import simulate
from allocward.properties.worlds.outside.nomad_subject import NomadSubject
from allocward.properties.worlds.outside.world import from_outside


def stop_once_found(campaign):
    print(f"{campaign.runs} runs:", *campaign.failures, file=sys.stderr)
    if set(campaign.failures) >= set(sys.argv[1:]):
        print(*campaign.failures, flush=True)
        sys.exit()


if __name__ == "__main__":
    settings = {"seed": 1, "examples": 60, "steps": 20, "shrink_runs": 0, "each_new": True}
    print(*simulate(from_outside(NomadSubject), on_run=stop_once_found, **settings).failures)
