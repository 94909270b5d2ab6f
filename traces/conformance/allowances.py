"""What Nomad does on purpose beyond our machine. None of it is a finding.

What Nomad's tracker treats as a bug is not here, and so is one.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from ...model.events import EventType as T
from ...model.states import Outcome, Phase, Wish
from ..readers.event_types import RESTORE_FAILED, SKIPPING_DELAY
from ..readers.observations import Sign
from .automaton import HIDDEN, Automaton, Edge, Letter, State


class Allowance(NamedTuple):
    letters: tuple[str, ...]
    where: Callable[[State], bool]
    changes: dict[str, Any]
    why: str


def _anywhere(_: State) -> bool:
    return True


def _alive(state: State) -> bool:
    return not state.is_dead


def _dead(state: State) -> bool:
    return state.is_dead


def _has_process(state: State) -> bool:
    return state.has_process


def _starting(state: State) -> bool:
    return state.phase in (Phase.PREPARING, Phase.SPAWNING, Phase.RELEASING)


def _deciding(state: State) -> bool:
    return state.phase is Phase.SWEEPING


def _stopping(state: State) -> bool:
    return state.has_process and state.wish is Wish.STOP


def _restarting(state: State) -> bool:
    return state.has_process and state.wish in (Wish.RESTART, Wish.REPLACE)


def _ended_while_stopping(state: State) -> bool:
    return _deciding(state) and state.wish is Wish.STOP


STAY: dict[str, Any] = {}
AFRESH = {"phase": Phase.WAITING, "wish": Wish.RUN, "outcome": None}
DEAD = {**AFRESH, "phase": Phase.DEAD}
FAILED = {**DEAD, "failed": True}
CRASHED = {"phase": Phase.SWEEPING, "outcome": Outcome.CRASHED}

# fmt: off
ALLOWANCES = (
    Allowance((HIDDEN,), _has_process, AFRESH,
              "After a reboot a task starts afresh and uses no attempt, with no event before 1.1 "
              "or in a system job."),
    Allowance((RESTORE_FAILED, Sign.RECOVERY_FAILED), _alive, AFRESH,
              "A task that cannot be recovered waits for the servers, then starts afresh."),
    Allowance((T.RECEIVED,), _anywhere, {"wish": Wish.RUN},
              "Every agent start logs Received for every task that it restores. It also forgets "
              "a kill in progress, a restart delay and the count of attempts."),
    Allowance((T.TASK_SETUP, T.DOWNLOADING, Sign.STARTING), _starting, STAY,
              "The hooks run again before every start."),
    Allowance((Sign.STARTING,), _has_process, STAY,
              "They also run when a running task is re-adopted."),
    Allowance((T.KILLING,), _anywhere, STAY,
              "A group's own stop addresses every task, dead ones too, and can do so twice. "
              "After that stop, the same event is a finding."),
    Allowance((T.KILLING,), _alive, DEAD,
              "A task without a process goes straight to dead."),
    Allowance((T.KILLING,), _starting, {"wish": Wish.STOP},
              "A kill does not interrupt a start that is under way. The task is stopped after it."),
    Allowance((T.SHUTDOWN_DELAY, SKIPPING_DELAY, T.SIGNALING, T.RESTART_SIGNALED), _alive, STAY,
              "Requests are recorded as they arrive, and can cross the task's own events."),
    Allowance((Letter.RESTARTING_LATER, Letter.RESTARTING_NOW), _ended_while_stopping,
              {**AFRESH, "phase": Phase.BACKOFF},
              "An exit during a shutdown_delay counts as an ordinary one."),
    Allowance((T.NOT_RESTARTING,), _anywhere, FAILED,
              "That exit, a failed hook or a failed kill can fail a task in any state."),
    Allowance((T.KILLED,), _stopping, DEAD,
              "Up to 0.8 a killed task has no Terminated event."),
    Allowance((T.KILLED,), _dead, STAY,
              "A task that is killed before it starts, or that an update lacks, can get Killed."),
    Allowance((T.KILLED,), _restarting, CRASHED,
              "Up to 0.8 a restart goes through Killing and Killed."),
    Allowance((Letter.START_FAILED,), _anywhere, STAY,
              "Hooks also run, and fail, while a task runs and after it has ended."),
    Allowance((Letter.START_FAILED,), _has_process,
              {"phase": Phase.SWEEPING, "outcome": Outcome.START_FAILED},
              "A hook that fails on a re-adopted task counts as a failed start."),
    Allowance((Sign.NOT_RESTARTED,), _deciding, DEAD,
              "The log gives the decision not to restart, also after a clean exit."),
    Allowance((Sign.LOOP_ENDED, Sign.MARKED, Sign.SHOWN_DEAD, Sign.SHOWN_FINISHED), _dead, STAY,
              "These say that the task is dead, as often as they like."),
)
# fmt: on


def _allowed_edges(state: State) -> Iterator[Edge]:
    for allowance in ALLOWANCES:
        if not state.owed and allowance.where(state):
            target = state._replace(**allowance.changes)
            yield from ((state, letter, target) for letter in allowance.letters)


@cache
def nomad() -> Automaton:
    """Our machine, and all that Nomad may do besides."""
    return Automaton(_allowed_edges)
