"""The task machine as an observer sees it: an automaton whose letters are task events.

It is found by running the task table on every event from every state that can be reached. A move
that records no event is a hidden step. A set of states is an int with one bit for each.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import IntFlag, StrEnum, auto
from functools import cache, partial
from typing import NamedTuple

from ...model.effects import Note, Signal
from ...model.events import Event, EventType, Exit, Notice, On
from ...model.machine import Machine
from ...model.specs import Mode, RestartPolicy, TaskSpec
from ...model.states import Outcome, Phase, Task, Wish
from ...model.task import TIMERS, WITH_PROCESS
from ...model.tuples import often_replaced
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


class Circumstance(IntFlag):
    """What must be true of a step for an edge to apply."""

    NONE = 0
    UP_TO_0_8 = auto()
    FROM_0_9 = auto()
    AFTER_A_PAUSE = auto()  # long enough for an agent to restart
    AFTER_A_REBOOT = auto()  # or for a host
    AT_ONCE = auto()  # so soon after the event before that the two can have crossed
    IN_A_LOG = auto()
    IN_A_LIST = auto()
    ACROSS_SOURCES = auto()  # where any line may be missing
    WITHIN_A_SOURCE = auto()


_JOINED = int(~Circumstance.WITHIN_A_SOURCE)


@often_replaced
class VisibleState(NamedTuple):
    """A `Task`, without what an observer cannot know or need not."""

    one_shot: bool
    phase: Phase = Phase.WAITING
    wish: Wish = Wish.RUN
    outcome: Outcome | None = None
    failed: bool = False
    set_up: bool = False
    ends_unannounced: bool = False  # it was told to end, with no event for that
    owed: tuple[str, ...] = ()  # the move that led here has these events still to record


class Edge(NamedTuple):
    letter: str
    target: VisibleState
    needs: int = 0  # of `Circumstance`, whose own operators are slow
    cause: On | None = None  # the machine's event; an allowance has none
    signals: bool = False


_FAILURES = tuple(Notice(EventType.DRIVER_FAILURE, "", retry) for retry in (True, False))
_ENDINGS = (Exit(0), Exit(1))
# A restore records nothing that these events do not. A notice changes no state, and neither does
# a failed sweep, whose Driver event Nomad records in any state for other reasons.
_LEFT_OUT: tuple[On, ...] = (On.RESTORE, On.PROBED, On.CANNOT_TELL, On.NOTICE, On.SWEEP_FAILED)
# These look like a failed start, or like nothing at all.
_LEFT_OUT += (On.PREPARE_TIMEOUT, On.SETUP_FAILED, On.SIGNAL_SENT)
# What a template does looks like an operator's restart or signal, or like a slow preparation.
_LEFT_OUT += (On.DATA_MISSING, On.DATA_ARRIVED, On.TEMPLATE_CHANGED, On.SPLAY_OVER)
_SURE_TO_COME = (*TIMERS, On.REVIEW, On.PREPARED, On.SPAWNED, On.LAUNCHED, On.SWEPT)


def _events(machine: Machine) -> Iterator[Event]:
    for kind in map(On, machine.task.events):
        if kind is On.EXITED:
            yield from (Event(kind, exit=ending) for ending in _ENDINGS)
        elif kind is On.START_FAILED:
            yield from (Event(kind, notice=failure) for failure in _FAILURES)
        elif kind not in _LEFT_OUT:
            yield Event(kind, window_left=1)


def _moving_events(machine: Machine) -> dict[str, list[Event]]:
    """By phase, those for which it has a move. Most are only ever ignored or refused there."""
    table, events = machine.task, list(_events(machine))
    moves = {
        (phase, kind)
        for row in table.rows
        if row.kind == "move"
        for phase in row.sources or table.states
        for kind in row.events
    }
    return {phase: [e for e in events if (phase, e.kind) in moves] for phase in table.states}


def _tasks(state: VisibleState) -> Iterator[Task]:
    """Tasks that differ in all that `VisibleState` leaves out and a guard or action reads."""
    for attempts, mode, delay in ((0, Mode.FAIL, 0), (1, Mode.FAIL, 1), (1, Mode.DELAY, 0)):
        policy = RestartPolicy(attempts=1, mode=mode)
        spec = TaskSpec("", batch=state.one_shot, restart=policy, shutdown_delay=delay)
        task = Task(spec, state.phase, state.wish, outcome=state.outcome, failed=state.failed)
        yield task._replace(attempts=attempts, set_up=state.set_up)


def _letter(note: Note, event: Event) -> str:
    if note.type is EventType.TERMINATED:
        return Letter.SUCCEEDED if event.exit.code == 0 else Letter.CRASHED
    if note.type is EventType.RESTARTING:
        return Letter.RESTARTING_LATER if note.subject else Letter.RESTARTING_NOW
    if note.type is EventType.RESTART_SIGNALED and event.kind is On.RESTART_ALL:
        return Letter.RESTART_ALL
    return Letter.START_FAILED if event.kind is On.START_FAILED else note.type


class _Move(NamedTuple):
    cause: On
    after: tuple[Phase, Wish, Outcome | None, bool, bool]  # as in `VisibleState`
    letters: tuple[str, ...]
    signals: bool


def _moves(machine: Machine, events: dict[str, list[Event]], state: VisibleState) -> list[_Move]:
    """Each once, though most are the same for all the tasks that a state stands for."""
    moves: dict[tuple[object, ...], None] = {}
    for task in _tasks(state):
        for event in events[state.phase]:
            after, effects, row = machine.task.apply(task, event)
            if row.kind == "move":
                facts = after.phase, after.wish, after.outcome, after.failed, after.set_up
                letters = [_letter(effect, event) for effect in effects if type(effect) is Note]
                signals = after.phase is not state.phase and Signal in map(type, effects)
                moves[event.kind, facts, tuple(letters), signals] = None
    return list(map(_Move._make, moves))


def _machine_edges(
    moves: Callable[[VisibleState], list[_Move]], state: VisibleState
) -> Iterator[Edge]:
    if state.owed:
        yield Edge(state.owed[0], state._replace(owed=state.owed[1:]), cause=On.REVIEW)
        return
    for cause, after, letters, signals in moves(state._replace(ends_unannounced=False)):
        is_told_to_end = cause is On.END
        # The allocation table tells a task to end before its turn to stop, and never after.
        if is_told_to_end and state.wish is Wish.STOP:
            continue
        first, *owed = letters or [Letter.PARENT_LOST if cause is On.KEEPER_LOST else HIDDEN]
        phase, wish = after[:2]
        unannounced = (
            (state.ends_unannounced or is_told_to_end)
            and (wish is Wish.END or phase is Phase.DEAD)
            and EventType.KILLING not in letters
        )
        target = VisibleState(state.one_shot, *after, unannounced, tuple(owed))
        yield Edge(first, target, cause=cause, signals=signals)


class Automaton:
    """The machine's edges, with whatever further edges `extra` gives each state."""

    def __init__(self, machine: Machine, extra: Callable[[VisibleState], Iterator[Edge]]) -> None:
        self.states = [VisibleState(one_shot=True), VisibleState(one_shot=False)]
        self.initial = 0b11
        self._numbers = {state: number for number, state in enumerate(self.states)}
        self._from: list[list[Edge]] = []
        self._by_letter: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        moves = cache(partial(_moves, machine, _moving_events(machine)))
        for number, state in enumerate(self.states):
            self._from.append([*_machine_edges(moves, state), *extra(state)])
            for edge in self._from[number]:
                target = self._numbers.setdefault(edge.target, len(self.states))
                if target == len(self.states):
                    self.states.append(edge.target)
                self._by_letter[edge.letter].append((1 << number, edge.needs, 1 << target))
        self.letters = frozenset(self._by_letter) - {HIDDEN}
        self._unseen = tuple(self._by_letter.keys() - {Letter.RESTART_ALL})
        self._signalled = {e.target.phase for edges in self._from for e in edges if e.signals}
        self.after = cache(self._after)
        self.next = cache(self._next)
        self.awaited = cache(self._awaited)
        self.possible = cache(self._possible)
        self.anything = (1 << len(self.states)) - 1
        self.dead = self._where(lambda state: state.phase is Phase.DEAD)
        self.failed = self._where(lambda state: state.failed)
        self.with_process = self._where(lambda state: state.phase in WITH_PROCESS)
        self.one_shot = self._where(lambda state: state.one_shot)
        self._unannounced = self._where(lambda state: state.ends_unannounced)

    def of_kind(self, one_shot: bool | None) -> int:
        """Every state of a task that exit code 0 finishes, or does not, or may."""
        if one_shot is None:
            return self.anything
        return self.one_shot if one_shot else self.anything & ~self.one_shot

    def _where(self, holds: Callable[[VisibleState], bool]) -> int:
        return sum(1 << number for number, state in enumerate(self.states) if holds(state))

    def _possible(self, states: int) -> Possible:
        """Nomad ends no task unannounced, so that alone is no reason to take one for dead."""
        is_dead = not states & ~self.dead
        may_be_dead = is_dead or bool(states & self.dead & ~self._unannounced)
        may_have_process = bool(states & self.with_process)
        return Possible(states, may_be_dead, may_have_process, is_dead, not states & ~self.failed)

    def _after(self, states: int, letters: tuple[str, ...], after_gap: bool) -> int:
        """The states at any time after one of `letters`, or none if nothing explains it.

        In a gap anything can have happened, except that an operator restarted all tasks.
        """
        before = self._closure(states, self._unseen if after_gap else (HIDDEN,), _JOINED)
        return self._closure(self._move(before, letters, _JOINED), (HIDDEN,), _JOINED)

    def _next(self, states: int, letters: tuple[str, ...], given: int) -> int:
        """The states just as one of `letters` is recorded, if no other event came before it."""
        return self._move(self._closure(states, (HIDDEN,), given), letters, given)

    def _awaited(self, states: int, may_be_dead: bool) -> frozenset[On] | None:
        """The timers and answers that lead to the next event. None if no event is owed.

        One is owed if the machine, with nobody asking anything of it, cannot come to rest.
        """
        awaited: set[On] = set()
        todo = [state for number, state in enumerate(self.states) if states >> number & 1]
        for state in todo:
            if state.phase is Phase.DEAD and not may_be_dead:
                continue
            sure = (*_SURE_TO_COME, On.EXITED) if state.phase in self._signalled else _SURE_TO_COME
            edges = self._from[self._numbers[state]]
            moves = [edge for edge in edges if edge.cause in sure and edge.target != state]
            if not moves:
                return None
            awaited.update(edge.cause for edge in moves if edge.cause)
            todo += {edge.target for edge in moves if edge.letter == HIDDEN} - set(todo)
        return frozenset(awaited) or None

    def _move(self, states: int, letters: tuple[str, ...], given: int) -> int:
        reached = 0
        for letter in letters:
            for source, needs, target in self._by_letter.get(letter, ()):
                if states & source and not needs & ~given:
                    reached |= target
        return reached

    def _closure(self, states: int, letters: tuple[str, ...], given: int) -> int:
        fresh = states
        while fresh:
            fresh = self._move(fresh, letters, given) & ~states
            states |= fresh
        return states
