"""Breadth-first search of any model. It knows nothing of allocations."""

import time
from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

S = TypeVar("S", bound=Hashable)
L = TypeVar("L")

CHECK_LIMITS_EVERY = 128  # states
INTERRUPTED = "it was interrupted"
NOT_RUN = "it has not run"
OUT_OF_STATES = "it reached its limit of states, which bounds its memory"
OUT_OF_TIME = "it reached its time limit"


@dataclass
class Limits:
    seconds: float | None = None
    states: int | None = None

    @property
    def is_over(self) -> bool:
        return self.seconds is not None and self.seconds <= 0

    def from_now(self) -> Callable[[], "Limits"]:
        """For searches that share the time: a function that gives what is left of it."""
        if self.seconds is None:
            return lambda: self
        deadline = time.monotonic() + self.seconds
        return lambda: Limits(deadline - time.monotonic(), self.states)


class StopSearch(Exception):
    """Raised by `on_expanded` to end the search. The message says why."""


class Exploration(Generic[S, L]):
    """States are numbered as they are found, so a lower number is never further from the start."""

    def __init__(self, initial: S, successors: Callable[[S], Iterable[tuple[L, S]]]) -> None:
        self.successors = successors
        self.states = [initial]
        self.numbers = {initial: 0}
        self.edges = 0
        self.expanded = 0
        self.cut_short: str | None = NOT_RUN
        self._parents = array("L", [0])

    def run(
        self,
        limits: Limits | None = None,
        on_expanded: Callable[[int, Sequence[tuple[L, S]]], None] | None = None,
        on_progress: Callable[["Exploration[S, L]"], None] | None = None,
    ) -> "Exploration[S, L]":
        """Afterwards `cut_short` is None, or says why the search proves nothing."""
        limits = limits or Limits()
        deadline = None if limits.seconds is None else time.monotonic() + limits.seconds
        try:
            while self.expanded < len(self.states):
                if deadline is not None and time.monotonic() >= deadline:
                    raise StopSearch(OUT_OF_TIME)
                if limits.states is not None and len(self.states) > limits.states:
                    raise StopSearch(OUT_OF_STATES)
                self._expand(CHECK_LIMITS_EVERY, on_expanded)
                if on_progress:
                    on_progress(self)
            self.cut_short = None
        except StopSearch as reason:
            self.cut_short = str(reason)
        except MemoryError:
            self.cut_short = "it ran out of memory"
        except KeyboardInterrupt:
            self.cut_short = INTERRUPTED
        return self

    def _expand(
        self, most: int, on_expanded: Callable[[int, Sequence[tuple[L, S]]], None] | None
    ) -> None:
        states, numbers, parents = self.states, self.numbers, self._parents
        for source in range(self.expanded, min(len(states), self.expanded + most)):
            moves = list(self.successors(states[source]))
            self.edges += len(moves)
            for _, state in moves:
                if state not in numbers:
                    parents.append(source)
                    numbers[state] = len(states)
                    states.append(state)
            if on_expanded:
                on_expanded(source, moves)
            self.expanded += 1

    def moves_from(self, number: int) -> list[tuple[L, int]]:
        """Of a state that has been expanded."""
        moves = self.successors(self.states[number])
        return [(label, self.numbers[state]) for label, state in moves]

    def path_to(self, number: int) -> list[L]:
        """The labels of a shortest path from the initial state."""
        labels = []
        while number:
            parent, wanted = self._parents[number], self.states[number]
            moves = self.successors(self.states[parent])
            labels.append(next(label for label, state in moves if state == wanted))
            number = parent
        return labels[::-1]
