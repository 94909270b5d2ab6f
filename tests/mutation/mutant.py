"""What a mutant is, whether its rows or their code were changed."""

from collections.abc import Callable
from dataclasses import dataclass

from allocward.model.checks import CHECK
from allocward.model.deployments import DEPLOYMENT
from allocward.model.health import HEALTH
from allocward.model.machine import Machine
from allocward.model.slots import SLOT
from allocward.model.table import OTHERWISE, Row, Table, ignore

SIDE_TABLES = (CHECK, HEALTH, SLOT, DEPLOYMENT)


class LenientMachine(Machine):
    """Rows that never come to rest are left where they are, since an exception catches nothing."""

    def unsettled(self, table, phase):
        pass


@dataclass(frozen=True)
class Mutant:
    name: str
    kind: str  # of change
    place: str  # a table's rows, or a module
    rows: tuple[Row, ...]  # the sound rows that it changes
    tables: Callable[[], dict[str, Table]]  # builds those that it changes, by name

    def machine(self):
        return LenientMachine(**self.tables())


def table_with(table, rows):
    """Whatever no row decides any more is ignored: only an invariant may catch a mutant."""
    rest = ignore(OTHERWISE, table.events, why="No row is left for this.")
    return Table(table.name, table.states, table.ends, [*rows, rest])
