"""`python nomad_search.py INVARIANT...` attacks Nomad until those break, and prints what broke."""

import sys

from allocward.properties.random.subject_runs import SubjectRuns
from allocward.properties.worlds.outside.nomad_subject import NomadSubject


def stop_once_found(campaign):
    print(f"{campaign.runs} runs:", *campaign.counterexamples, file=sys.stderr)
    campaign.is_over |= set(campaign.counterexamples) >= set(sys.argv[1:])


if __name__ == "__main__":
    print(*SubjectRuns(NomadSubject).search(1, 60, on_run=stop_once_found).counterexamples)
