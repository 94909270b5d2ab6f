"""The task machine as an observer sees it: an automaton whose letters are task events.

It is found by running the task table on every event from every state that can be reached. A move
that records no event is a hidden step. A set of states is an int with one bit for each.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from ...model.effects import Note
from ...model.events import Event, EventType, Exit, Notice, On
from ...model.machine import Machine
from ...model.specs import Mode, RestartPolicy, TaskSpec
from ...model.states import Outcome, Phase, Task, Wish
from ...model.task import WITH_PROCESS
from ..histories.timeline import Possible


class Letter(StrEnum):
    """Where one type of event stands for several things. Any other type is its own letter."""

    SUCCEEDED = "Terminated with 0"
    CRASHED = "Terminated otherwise"
    START_FAILED = "a failed start"
    RESTARTING_NOW = "Restarting, as asked"
    RESTARTING_LATER = "Restarting, by the policy"
    RESTART_ALL = "Restart Signaled, for all tasks"
    PARENT_LOST = "the task's parent died"


HIDDEN = ""


class VisibleState(NamedTuple):
    """A `Task`, without what an observer cannot know or need not."""

    one_shot: bool
    phase: Phase = Phase.WAITING
    wish: Wish = Wish.RUN
    outcome: Outcome | None = None
    failed: bool = False
    owed: tuple[str, ...] = ()  # the move that led here has these events still to record


Edge = tuple[VisibleState, str, VisibleState]

_FAILURES = tuple(Notice(EventType.DRIVER_FAILURE, "", retry) for retry in (True, False))
_ENDINGS = (Exit(0), Exit(1))
# A restore records nothing that these events do not. A notice changes no state, and neither does
# a failed sweep, whose Driver event Nomad records in any state for other reasons.
_LEFT_OUT = (On.RESTORE, On.PROBED, On.NOTICE, On.SWEEP_FAILED)


def _events(machine: Machine) -> Iterator[Event]:
    for kind in map(On, machine.task.events):
        if kind is On.EXITED:
            yield from (Event(kind, exit=ending) for ending in _ENDINGS)
        elif kind is On.START_FAILED:
            yield from (Event(kind, notice=failure) for failure in _FAILURES)
        elif kind not in _LEFT_OUT:
            yield Event(kind, window_left=1)


def _tasks(state: VisibleState) -> Iterator[Task]:
    """Tasks that differ in all that `VisibleState` leaves out and a guard or action reads."""
    for attempts, mode, delay in ((0, Mode.FAIL, 0), (1, Mode.FAIL, 1), (1, Mode.DELAY, 0)):
        policy = RestartPolicy(attempts=1, mode=mode)
        spec = TaskSpec("", batch=state.one_shot, restart=policy, shutdown_delay=delay)
        task = Task(spec, state.phase, state.wish, outcome=state.outcome, failed=state.failed)
        yield task._replace(attempts=attempts, set_up=bool(attempts))


def _letter(note: Note, event: Event) -> str:
    if note.type is EventType.TERMINATED:
        return Letter.SUCCEEDED if event.exit.code == 0 else Letter.CRASHED
    if note.type is EventType.RESTARTING:
        return Letter.RESTARTING_LATER if note.subject else Letter.RESTARTING_NOW
    if note.type is EventType.RESTART_SIGNALED and event.kind is On.RESTART_ALL:
        return Letter.RESTART_ALL
    return Letter.START_FAILED if event.kind is On.START_FAILED else note.type


def _machine_edges(machine: Machine, state: VisibleState) -> Iterator[Edge]:
    if state.owed:
        yield state, state.owed[0], state._replace(owed=state.owed[1:])
        return
    for task in _tasks(state):
        for event in _events(machine):
            after, effects, row = machine.task.apply(task, event)
            if row.kind != "move":
                continue
            letters = [_letter(effect, event) for effect in effects if type(effect) is Note]
            silent = Letter.PARENT_LOST if event.kind is On.KEEPER_LOST else HIDDEN
            first, *owed = letters or [silent]
            facts = after.phase, after.wish, after.outcome, after.failed, tuple(owed)
            yield state, first, VisibleState(state.one_shot, *facts)


class Automaton:
    """The machine's edges, with whatever further edges `extra` gives each state."""

    def __init__(self, machine: Machine, extra: Callable[[VisibleState], Iterator[Edge]]) -> None:
        self.states = [VisibleState(one_shot=True), VisibleState(one_shot=False)]
        numbers = {state: number for number, state in enumerate(self.states)}
        self._edges: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for number, state in enumerate(self.states):
            for _, letter, target in (*_machine_edges(machine, state), *extra(state)):
                if target not in numbers:
                    numbers[target] = len(self.states)
                    self.states.append(target)
                self._edges[letter][number] |= 1 << numbers[target]
        self.letters = frozenset(self._edges) - {HIDDEN}
        self._unseen = tuple(self._edges.keys() - {Letter.RESTART_ALL})
        self.after = cache(self._after)
        self.possible = cache(self._possible)
        self.anything = (1 << len(self.states)) - 1
        self.dead = self._where(lambda state: state.phase is Phase.DEAD)
        self.failed = self._where(lambda state: state.failed)
        self.with_process = self._where(lambda state: state.phase in WITH_PROCESS)
        self.one_shot = self._where(lambda state: state.one_shot)

    def _where(self, holds: Callable[[VisibleState], bool]) -> int:
        return sum(1 << number for number, state in enumerate(self.states) if holds(state))

    def _possible(self, states: int) -> Possible:
        may_be = bool(states & self.dead), bool(states & self.with_process)
        return Possible(states, *may_be, not states & ~self.dead, not states & ~self.failed)

    def _after(self, states: int, letters: tuple[str, ...], after_gap: bool) -> int:
        """The states after one of `letters`, or none if nothing explains it.

        In a gap anything can have happened, except that an operator restarted all tasks.
        """
        before = self._closure(states, self._unseen if after_gap else (HIDDEN,))
        return self._closure(self._move(before, letters), (HIDDEN,))

    def _move(self, states: int, letters: tuple[str, ...]) -> int:
        reached = 0
        for letter in letters:
            for number, targets in self._edges.get(letter, {}).items():
                if states >> number & 1:
                    reached |= targets
        return reached

    def _closure(self, states: int, letters: tuple[str, ...]) -> int:
        fresh = states
        while fresh:
            fresh = self._move(fresh, letters) & ~states
            states |= fresh
        return states
