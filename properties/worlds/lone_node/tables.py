"""The tables that the lone node runs, sound or changed, and a count of the rows that fire."""

from collections import Counter
from typing import NamedTuple

from ....model.deployments import DEPLOYMENT, Deployment, DeploymentEvent
from ....model.effects import Effect
from ....model.health import HEALTH, Health, HealthEvent, Sign, Verdict
from ....model.slots import SLOT, Slot, SlotEvent
from ....model.table import E, Row, S, Table


class NodeTables(NamedTuple):
    slot: Table[Slot, SlotEvent] = SLOT
    deployment: Table[Deployment, DeploymentEvent] = DEPLOYMENT
    health: Table[Health, HealthEvent] = HEALTH

    def counting(self, fired: Counter[Row]) -> "NodeTables":
        return NodeTables(
            _CountingTable(self.slot, fired),
            _CountingTable(self.deployment, fired),
            _CountingTable(self.health, fired),
        )


SOUND_TABLES = NodeTables()

JOINED_ONLY = HEALTH.find(Verdict.PROVING, Sign.STOPPING)
"""A lone node gives up its watch as it orders a stop, so only the servers' stop fires this row."""


class _CountingTable(Table[S, E]):
    def __init__(self, table: Table[S, E], fired: Counter[Row]) -> None:
        super().__init__(table.name, table.states, table.ends, table.rows)
        self._table, self._fired = table, fired

    def apply(self, state: S, event: E, kind: str | None = None) -> tuple[S, list[Effect], Row]:
        after, effects, row = self._table.apply(state, event, kind)
        self._fired[row] += 1
        return after, effects, row
