"""Warnings and errors that healthy starts, stops and agent restarts log too."""

from .observations import Problem
from .patterns import lazy

_ROUTINE = lazy(
    r"task api socket|[Ss]tats|log fifo|output pipe|stdio service|plugin (?:process exited|failed)"
    r"|closing client during Kill|destroying executor|failed to (?:reattach|ping)|logmon shutdown"
    r"|already terminated|docker logger|clean ?up image|^postrun failed|^error recovering task"
)


def is_routine(problem: Problem) -> bool:
    return bool(_ROUTINE.search(problem.text.partition(": ")[0]))
