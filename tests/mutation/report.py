"""The figures of each family, and where its survivors differ from those on record."""

from collections import Counter
from operator import attrgetter

from allocward.model.invariants import Invariant

from .families import first_survivors, second_survivors
from .verdicts import LATER, Outcome, catches_later, is_no_change


def report_first(results):
    """Print the figures for these pairs of a mutant and its verdict, and return the problems."""
    real = [pair for pair in results if not is_no_change(*pair)]
    print("First family: rows of the node, allocation and task tables.")
    print("The monitors were strengthened against these very mutants.")
    print(f"Of {len(results)}, {len(results) - len(real)} swap actions that commute: left out.")
    _print_caught(real, attrgetter("kind"))
    _print_outcomes(real)
    catches = _catches(real)
    catches.update(filter(catches_later, LATER))
    print(", ".join(f"{invariant} {catches[invariant]}" for invariant in Invariant))
    idle = [f"catches none\t{invariant}" for invariant in Invariant if not catches[invariant]]
    return _differences(survivors(real), first_survivors().keys()) + idle


def report_second(results):
    print("Second family: code of guards and actions, and rows of the other four tables.")
    print("No monitor or configuration was made to catch these, but for two, and none is left out.")
    _print_caught(results, attrgetter("place"))
    _print_caught(results, attrgetter("kind"))
    _print_outcomes(results)
    print(", ".join(f"{name} {count}" for name, count in _catches(results).most_common()))
    return _differences(survivors(results), second_survivors())


def survivors(results):
    return {mutant.name for mutant, verdict in results if not verdict.caught_by}


def _catches(results):
    return Counter(name for _, verdict in results for name in verdict.caught_by)


def _print_caught(results, group_of):
    tried = Counter(group_of(mutant) for mutant, _ in results)
    caught = Counter(group_of(mutant) for mutant, verdict in results if verdict.caught_by)
    rows = [(group, caught[group], count) for group, count in tried.items()]
    print()
    for group, part, whole in (*rows, ("all", caught.total(), tried.total())):
        print(f"{group:20} {part:4} of {whole:4} {part / whole:7.1%}")


def _print_outcomes(results):
    outcomes = Counter(verdict.outcome for _, verdict in results)
    print()
    for outcome in filter(outcomes.get, Outcome):
        print(f"{outcomes[outcome]:4} {outcome}")
    print()


def _differences(found, listed):
    unlisted = [f"not listed\t{name}" for name in sorted(found - listed)]
    return unlisted + [f"no survivor\t{name}" for name in sorted(listed - found)]
