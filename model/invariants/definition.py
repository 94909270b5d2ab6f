"""What an invariant's file has to work with.

Each function is given the `MonitorState` as it stood before the fact. A decorator's arguments are
the kinds of fact that its function is called for.
"""

from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, TypeVar

from .facts import Reported

M = TypeVar("M")
F = TypeVar("F", bound=Callable[..., Any])

Messages = Iterator[str]
ByKind = dict[type, list[Callable[..., Any]]]


class _Remembering(Protocol):
    @property
    def memories(self) -> tuple[Any, ...]: ...


class Memory(Generic[M]):
    """What one invariant alone remembers. The value must be hashable, and one of finitely many.

    So a time is a countdown, and the value has an `is_counting` while a second can change it.
    """

    def __init__(self, initial: M, among: list["Memory[Any]"]) -> None:
        self.initial, self.position = initial, len(among)
        self.updates: ByKind = {}
        self.own_updates: ByKind = {}
        among.append(self)

    def of(self, owner: _Remembering) -> M:
        value: M = owner.memories[self.position]
        return value

    def after(self, *kinds: type) -> Callable[[F], F]:
        """`(state, value, fact)`, or for a task `(state, task, value, fact)`: the next value."""
        return _enlisting(self.updates, kinds)

    def after_own(self, *kinds: type) -> Callable[[F], F]:
        """`(task, value, fact)`, where the rest of the allocation has no part in the next value.

        The result then serves whatever the other tasks are doing. It comes after any of `after`.
        """
        if Reported in kinds:
            raise TypeError("a task is given its own share of a report, as a TaskReported")
        return _enlisting(self.own_updates, kinds)


ALLOCATION_MEMORIES: list[Memory[Any]] = []
TASK_MEMORIES: list[Memory[Any]] = []


class Definition:
    def __init__(self, sentence: str, *, hazard: str) -> None:
        self.sentence = sentence
        self.hazard = hazard
        """A situation in which it could be broken. Runs that reach none have not tried it."""
        self.monitors: ByKind = {}
        self.witnesses: ByKind = {}
        self.obligations: list[Callable[[Any], Messages]] = []

    def monitor(self, *kinds: type) -> Callable[[F], F]:
        """`(state, fact)` yields what is wrong with the fact."""
        return _enlisting(self.monitors, kinds)

    def witness(self, *kinds: type) -> Callable[[F], F]:
        """`(state, fact)` says whether the fact is the hazard."""
        return _enlisting(self.witnesses, kinds)

    def obligation(self, function: F) -> F:
        """`(state)` yields what would be wrong if it stayed so for ever."""
        self.obligations.append(function)
        return function

    def allocation_memory(self, initial: M) -> Memory[M]:
        return Memory(initial, ALLOCATION_MEMORIES)

    def task_memory(self, initial: M) -> Memory[M]:
        """One for each task. It follows the facts of that task, and those that have no `task`."""
        return Memory(initial, TASK_MEMORIES)


def _enlisting(functions: ByKind, kinds: tuple[type, ...]) -> Callable[[F], F]:
    def enlist(function: F) -> F:
        for kind in kinds:
            functions.setdefault(kind, []).append(function)
        return function

    return enlist
