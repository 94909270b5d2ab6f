"""Which commands would add what the evidence lacks, when it is not enough for a sure verdict."""

from collections.abc import Iterable

from ...model.invariants import Invariant
from .commands import NextCommand, Target, commands

_SEEN_ON_THE_HOST = (
    Invariant.NO_LEAK,
    Invariant.SINGLE_INSTANCE,
    Invariant.NO_PHANTOM,
    Invariant.STOP_COMPLETES,
)


def to_collect(
    about: Target | None, doubted: Iterable[Invariant], is_cut: bool
) -> list[NextCommand]:
    """`about` is the allocation in question, if the evidence has any."""
    if about is None:
        return commands(("job", "status", "log"), Target())
    if is_cut:  # What was cut short is worth taking again.
        about = about._replace(has=about.has & {"json", "processes", "containers"})
    names = ["log"] if "json" in about.has else ["status", "json", "log"]
    if any(invariant in _SEEN_ON_THE_HOST for invariant in doubted):
        names += ["processes", "containers"]
    return commands(names, about) or commands(["watch"], about)
