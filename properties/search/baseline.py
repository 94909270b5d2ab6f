"""The sound machine's search of one configuration, kept so that a mutant's repeats little of it."""

from ...model.machine import SOUND, Machine
from ...model.table import OTHERWISE, Row
from .check import search_in
from .configuration import Configuration
from .enabled_steps import EnabledSteps
from .pure_agent import Batch
from .space import Space
from .world_steps import WorldSteps


class Baseline:
    def __init__(self, configuration: Configuration) -> None:
        self._enabled = EnabledSteps(WorldSteps(configuration))
        space = Space(self._enabled, SOUND)
        self.size = search_in(space).states
        self._decisions = space.agent.decisions
        self._fired: dict[int, tuple[Row, set[Batch]]] = {}  # by identity: a row is slow to hash
        for batch, rows in space.agent.rows_of.items():
            for row in rows:
                self._fired.setdefault(id(row), (row, set()))[1].add(batch)

    def space_for(self, machine: Machine, changed: Row) -> Space | None:
        """None if the machine, which differs in that row alone, makes the very same decisions."""
        space = Space(self._enabled, machine)
        rivals = (batches for row, batches in self._fired.values() if _compete(row, changed))
        doubtful = set[Batch]().union(*rivals)
        decisions = space.agent.decisions
        if all(decisions[batch] == self._decisions[batch] for batch in doubtful):
            return None
        decisions.update(item for item in self._decisions.items() if item[0] not in doubtful)
        return space


def _compete(row: Row, changed: Row) -> bool:
    """Whether the changed row could fire where this one did."""
    same_source = row.sources == OTHERWISE or not set(row.sources).isdisjoint(changed.sources)
    return same_source and not set(row.events).isdisjoint(changed.events)
