"""The public Python API: the names in `__all__`. Every other module is private.

from allocward import api

api.replay("nomad.log").assert_holds()

machine = api.Machine()
row = machine.row("task", "signalled", "kill_timeout")
machine.replace(row, row.without("send_sigkill")).check().assert_holds()
"""

import typing as _typing

from ..formats.errors import InputError
from ..properties.subject import Subject, SubjectEvent, SubjectStatus, SubjectTask
from ._checks import Check
from ._differences import Diff
from ._endings import Endings
from ._figures import Figure
from ._machines import Machine, invariants
from ._monitoring import eventually
from ._replays import Replay, replay, replay_text, report, reproduce
from ._reproductions import Reproduction
from ._rigs import Rig, RigResult
from ._rows import Row
from ._runs import Run
from ._simulations import Simulation
from ._transitions import Transition
from ._views import Allocation, StoredTask, Task

if _typing.TYPE_CHECKING:
    from ._simulator import Simulator

__all__ = [
    "Allocation",
    "Check",
    "Diff",
    "Endings",
    "Figure",
    "InputError",
    "Machine",
    "Replay",
    "Reproduction",
    "Rig",
    "RigResult",
    "Row",
    "Run",
    "Simulation",
    "Simulator",
    "StoredTask",
    "Subject",
    "SubjectEvent",
    "SubjectStatus",
    "SubjectTask",
    "Task",
    "Transition",
    "eventually",
    "invariants",
    "replay",
    "replay_text",
    "report",
    "reproduce",
]


def __getattr__(name: str) -> type:
    """Hypothesis is slow to import, so only those who use it wait for that."""
    if name != "Simulator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._simulator import Simulator

    return Simulator


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
