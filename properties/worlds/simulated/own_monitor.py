"""What a world or a search asks of a user's own invariants, and what it shows them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from ....model.invariants.monitors import Violation
from ....model.invariants.state import MonitorState
from ....model.specs import GroupSpec
from ....model.states import Entry
from ...steps import Placement
from .counts import Counts


class Case(NamedTuple):
    """One allocation, as the supervisor has stored it and as the monitors know it."""

    alloc: str
    group: GroupSpec
    entry: Entry
    monitored: MonitorState
    counts: Counts


class OwnMonitor(Protocol):
    def errors(self) -> tuple[Violation, ...]:
        """What has gone wrong within the rows since this was last asked."""

    def violations(self, cases: Sequence[Case]) -> tuple[Violation, ...]:
        """Asked after every step."""

    def obligations(self, cases: Sequence[Case]) -> frozenset[Violation]:
        """What would be violated if nothing more ever happened."""


def cases_of(
    placements: Sequence[Placement],
    entries: Iterable[Entry],
    monitored: Sequence[MonitorState],
    counts: Sequence[Counts],
) -> list[Case]:
    parts = zip(placements, entries, monitored, counts, strict=True)
    return [Case(one.id, one.group, entry, seen, count) for one, entry, seen, count in parts]
