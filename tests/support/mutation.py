"""Every mutant of the tables, tried against the checker. `make mutants` runs this file."""

import csv
import gc
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from allocward.model.invariants import Invariant
from allocward.properties.search import scopes
from allocward.properties.search.changed_rows import try_mutant
from allocward.properties.search.check import search
from allocward.properties.search.explore import Limits
from allocward.properties.search.mutants import mutants
from allocward.properties.steps import Do

MUTANTS = mutants()
BY_NAME = {mutant.name: mutant for mutant in MUTANTS}

with (Path(__file__).parents[1] / "data" / "surviving-mutants.tsv").open() as table:
    REASONS = {row["mutant"]: row["reason"] for row in csv.DictReader(table, delimiter="\t")}


# A trial stops at the first violation, and these two always come after another.
LATER = {
    "no-resurrection": ("node collecting removed: redirect unknown", scopes.REUSE),
    "single-instance": (
        "task releasing launched: redirect dead",
        replace(scopes.roles(0, 1)[2], request_kinds=(Do.RESTART_ALL,)),
    ),
}


def catches_later(invariant):
    name, configuration = LATER[invariant]
    result = search(configuration, BY_NAME[name].machine(), Limits(states=10_000))
    return invariant in result.counterexamples


def is_no_change(mutant, verdict):
    """Two actions that commute: swapping them gives the very same step."""
    return mutant.kind == "swap" and verdict.same_steps


def verdict_of(number):
    gc.freeze()  # The baselines are large, and last until the end.
    verdict = try_mutant(MUTANTS[number])
    gc.collect()
    return verdict


def main():
    with ProcessPoolExecutor(2) as pool:
        verdicts = pool.map(verdict_of, range(len(MUTANTS)))
        real = [(m, v) for m, v in zip(MUTANTS, verdicts, strict=True) if not is_no_change(m, v)]
    print(f"{len(MUTANTS)} mutants, of which {len(MUTANTS) - len(real)} swap actions that commute")
    for kind in (*dict.fromkeys(mutant.kind for mutant, _ in real), "all"):
        caught = [bool(verdict.caught_by) for m, verdict in real if kind in (m.kind, "all")]
        print(f"{kind:12} {sum(caught):4} of {len(caught):4}  {sum(caught) / len(caught):.1%}")
    catches = Counter(name for _, verdict in real for name in verdict.caught_by)
    catches.update(filter(catches_later, LATER))
    print(", ".join(f"{invariant} {catches[invariant]}" for invariant in Invariant))
    survivors = {mutant.name for mutant, verdict in real if not verdict.caught_by}
    problems = [f"unexplained\t{name}" for name in sorted(survivors - REASONS.keys())]
    problems += [f"no survivor\t{name}" for name in sorted(REASONS.keys() - survivors)]
    problems += [f"catches none\t{invariant}" for invariant in Invariant if not catches[invariant]]
    print(*problems, sep="\n")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
