"""What the judges of single facts have in common. They stand in the `*_judges` modules.

Each looks at one kind of fact and at the ledger as it stood before it, and yields what is wrong.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ...model.invariants import Invariant
from ...model.specs import TaskSpec
from ...model.status import TaskState
from . import facts as f
from .ledger import (
    Ledger,
    TaskLedger,
    Terms,
    is_asked_signal,
    pairs,
)

Wrongs = Iterator[str]
Judge = Callable[[Terms, Ledger, Any], Wrongs]

JUDGES: dict[type, list[tuple[Invariant, Judge]]] = {}


def judge(invariant: Invariant, *kinds: type) -> Callable[[Judge], Judge]:
    def enlist(function: Judge) -> Judge:
        for kind in kinds:
            JUDGES.setdefault(kind, []).append((invariant, function))
        return function

    return enlist


def newly_dead(terms: Terms, ledger: Ledger, fact: f.Reported) -> list[tuple[TaskSpec, TaskLedger]]:
    return [
        (spec, task)
        for (spec, task), shown in zip(pairs(terms, ledger), fact.states, strict=True)
        if shown is TaskState.DEAD and task.shown is not TaskState.DEAD and ledger.received
    ]


def is_stop_signal(ledger: Ledger, fact: f.Signalled) -> bool:
    return not fact.foreign and not is_asked_signal(ledger, fact.task, fact.name)
