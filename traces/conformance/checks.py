"""Could the machine have done this? All of conformance, for one allocation."""

from ...model.machine import Machine
from ..histories.history import History
from . import (
    kill_grace,
    late_events,
    late_stops,
    lost_events,
    order,
    reruns,
    restarts,
    sequences,
    views,
)
from .allowances import nomad
from .findings import AllocFindings
from .follow import follow


def check(history: History, machine: Machine, versions: list[str], findings: AllocFindings) -> None:
    """The order matters, since a check passes over what an earlier finding explains."""
    follow(history, nomad(machine))
    for rules in (reruns, views, late_events, restarts, kill_grace, late_stops, lost_events):
        rules.check(history, findings)
    order.check(history, machine, findings)
    sequences.check(history, nomad(machine), versions, findings)
