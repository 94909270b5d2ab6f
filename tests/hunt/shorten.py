"""`python -m hunt.shorten FOLDER...` shortens what a hunt has found, and repeats it three times."""

import sys
from pathlib import Path

from allocward.properties.random.subject_runs import SubjectRuns
from allocward.properties.reports import failure_folder
from allocward.properties.scenario import load_scenario
from allocward.properties.worlds.outside.loading import command_for
from allocward.properties.worlds.outside.nomad_subject import NOMAD_WITH

REPEATS = 3


def shorten(folder: Path) -> str:
    """Only the first invariant that breaks is kept to, since the others may follow from it."""
    subject = NOMAD_WITH[folder.name.partition(".")[0]]
    runs = SubjectRuns(subject)
    campaign = runs.play(load_scenario(folder / failure_folder.SCENARIO))
    if not campaign.counterexamples:
        return "nothing broke this time"
    invariant, first = next(iter(campaign.counterexamples.items()))
    campaign.counterexamples = {invariant: first}
    runs.shorten(campaign)
    short = campaign.counterexamples[invariant]
    failure_folder.fill(folder / "short", short, folder.name, invariant, command_for(subject))
    again = sum(invariant in runs.play(short.scenario).counterexamples for _ in range(REPEATS))
    return f"the scenario in short/ broke {invariant} {again} times of {REPEATS}"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(f"{name}: {shorten(Path(name))}", flush=True)
