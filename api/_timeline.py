"""The lanes of a simulated run's timeline."""

from collections.abc import Iterator

from ..properties.reports.recorder import WorldSnapshot
from ..properties.reports.timeline import BLUE, GREY, SHOWN, Cell
from ._views import view


def cells(after: WorldSnapshot) -> Iterator[Cell]:
    yield Cell("", "agent", 38, "up" if after.agent_up else "", BLUE)
    for allocation in map(view, after.cases):
        held = "" if allocation.node_state == "unknown" else allocation.node_state
        state = allocation.state if held == "live" else held
        yield Cell(allocation.id, "allocation", 80, state or "", SHOWN.get(allocation.shown, GREY))
        for task in allocation.tasks.values():
            who = f"{allocation.id}/{task.name}"
            yield Cell(who, "state", 64, task.state or "", SHOWN.get(task.shown or "", GREY))
            yield Cell(who, "process", 46, "alive" if task.alive else "", BLUE)
