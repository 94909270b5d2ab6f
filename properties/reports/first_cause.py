"""Which broken invariants are first causes, and which only follow from one."""

from collections.abc import Mapping

from .recorder import Recording


def first_causes(runs: Mapping[str, Recording]) -> dict[str, list[str]]:
    """Each first cause, with the invariants that follow from it. The shortest runs come first.

    `runs` has a counterexample for each broken invariant. An invariant follows from the one that
    broke first in its counterexample, and from whatever that one follows from.
    """
    names = sorted(runs, key=lambda name: len(runs[name].scenario.steps))

    def cause_of(name: str) -> str:
        chain: list[str] = []
        while name not in chain:
            chain.append(name)
            if runs[name].breaks(name):  # A failure on a real kernel may not have come again.
                name = next(each for each in runs[name].broken if each in runs)
        # Where each breaks first in the other's run, the one with the shorter run leads.
        return min(chain[chain.index(name) :], key=names.index)

    causes = {name: cause_of(name) for name in names}
    return {
        cause: [name for name in names if name != cause and causes[name] == cause]
        for cause in names
        if causes[cause] == cause
    }


def causes_first(runs: Mapping[str, Recording]) -> list[str]:
    return [name for cause, later in first_causes(runs).items() for name in (cause, *later)]
