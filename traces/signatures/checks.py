"""All signatures, in the order in which they are tried."""

from collections.abc import Sequence

from ...model.machine import Machine
from ..conformance.findings import AllocFindings
from ..histories.history import History
from . import agent_down, executors, forced_kills, host, needless_kills, restores, table_check


def check(
    history: History, machine: Machine, versions: Sequence[str], findings: AllocFindings
) -> None:
    """The table comes last, since it passes over what a listing or a kill on record explains."""
    needless_kills.check(history, findings)
    forced_kills.check(history, findings)
    executors.check(history, machine, findings)
    agent_down.check(history, findings)
    restores.check(history, findings)
    host.check(history, findings)
    table_check.check(history, versions, findings)
