"""One file that spin takes as it is: the machine's table, a world, and six invariants."""

from importlib import resources

from ...model.machine import Machine
from .alphabet import GROUPS, alphabet
from .closure import closure
from .table_text import table_text

TASKS = tuple(GROUPS)
INVARIANTS = (
    "no-foreign-kill", "no-leak", "no-resurrection", "no-ghost-events", "no-phantom",
    "stop-completes",
)  # fmt: skip
NOT_COVERED = {"check-deadlock": "it needs two tasks", "engine-loss": "it needs a container"}

_AFTER_THE_TABLE = "step", "faults", "kernel", "servers", "invariants", "host", "agent", "world"


def promela(machine: Machine, task: str = "service") -> str:
    """The model of an allocation with one `raw_exec` task, of one of the kinds in `TASKS`."""
    if task not in GROUPS:
        raise ValueError(f"there is no task {task!r} to export: choose from {', '.join(TASKS)}")
    events = alphabet(GROUPS[task])
    usage = _source("usage").replace("$TASK", task)
    table = table_text(closure(machine, events), events)
    return "\n".join([usage, table, *map(_source, _AFTER_THE_TABLE)])


def _source(name: str) -> str:
    return (resources.files(__package__) / f"{name}.pml").read_text(encoding="utf-8")
