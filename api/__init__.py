"""The public Python API: the names in `__all__`. Every other module is private.

from allocward import api

api.replay("nomad.log").assert_holds()

machine = api.Machine()
row = machine.row("task", "signalled", "kill_timeout")
machine.replace(row, row.without("send_sigkill")).check().assert_holds()
"""

from ..formats.errors import InputError
from ._checks import Check
from ._figures import Figure
from ._machines import Machine, invariants
from ._replays import Replay, replay, replay_text, report
from ._rows import Row
from ._runs import Run
from ._views import Allocation, Task

__all__ = [
    "Allocation",
    "Check",
    "Figure",
    "InputError",
    "Machine",
    "Replay",
    "Row",
    "Run",
    "Task",
    "invariants",
    "replay",
    "replay_text",
    "report",
]
