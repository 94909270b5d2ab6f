"""What Nomad does on purpose beyond our machine. None of it is a finding.

What Nomad's tracker treats as a bug is not here, and so is one.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ...model.events import EventType as T
from ...model.machine import SOUND, Machine
from ...model.states import Outcome, Phase, Wish
from ...model.task import NOT_DEAD, WITH_PROCESS
from ..readers.event_types import RESTORE_FAILED, SKIPPING_DELAY
from ..readers.observations import LogSign
from .automaton import HIDDEN, Automaton, Edge, Letter, VisibleState


class Where(NamedTuple):
    """The states in which an allowance applies."""

    phases: Collection[Phase] = tuple(Phase)
    wishes: Collection[Wish] = tuple(Wish)

    def __call__(self, state: VisibleState) -> bool:
        return state.phase in self.phases and state.wish in self.wishes


class Allowance(NamedTuple):
    letters: tuple[str, ...]
    where: Where
    changes: dict[str, Any]
    why: str


_ANYWHERE, _ALIVE, _HAS_PROCESS = Where(), Where(NOT_DEAD), Where(WITH_PROCESS)
_DEAD, _DECIDING = Where([Phase.DEAD]), Where([Phase.SWEEPING])
_STARTING = Where([Phase.PREPARING, Phase.SPAWNING, Phase.RELEASING])
_STOPPING = Where(WITH_PROCESS, [Wish.STOP])
_RESTARTING = Where(WITH_PROCESS, [Wish.RESTART, Wish.REPLACE])
_ENDED_WHILE_STOPPING = Where([Phase.SWEEPING], [Wish.STOP])

STAY: dict[str, Any] = {}
AFRESH = {"phase": Phase.WAITING, "wish": Wish.RUN, "outcome": None}
DEAD = {**AFRESH, "phase": Phase.DEAD}
FAILED = {**DEAD, "failed": True}
CRASHED = {"phase": Phase.SWEEPING, "outcome": Outcome.CRASHED}

# fmt: off
ALLOWANCES = (
    Allowance((HIDDEN,), _HAS_PROCESS, AFRESH,
              "After a reboot a task starts afresh and uses no attempt, with no event before 1.1 "
              "or in a system job."),
    Allowance((RESTORE_FAILED, LogSign.RECOVERY_FAILED), _ALIVE, AFRESH,
              "A task that cannot be recovered waits for the servers, then starts afresh."),
    Allowance((T.RECEIVED,), _ANYWHERE, {"wish": Wish.RUN},
              "Every agent start logs Received for every task that it restores. It also forgets "
              "a kill in progress, a restart delay and the count of attempts."),
    Allowance((T.TASK_SETUP, T.DOWNLOADING, LogSign.STARTING), _STARTING, STAY,
              "The hooks run again before every start."),
    Allowance((LogSign.STARTING,), _HAS_PROCESS, STAY,
              "They also run when a running task is re-adopted."),
    Allowance((T.KILLING,), _ANYWHERE, STAY,
              "A group's own stop addresses every task, dead ones too, and can do so twice. "
              "After that stop, the same event is a finding."),
    Allowance((T.KILLING,), _ALIVE, DEAD,
              "A task without a process goes straight to dead."),
    Allowance((T.KILLING,), _STARTING, {"wish": Wish.STOP},
              "A kill does not interrupt a start that is under way. The task is stopped after it."),
    Allowance((T.SHUTDOWN_DELAY, SKIPPING_DELAY, T.SIGNALING, T.RESTART_SIGNALED), _ALIVE, STAY,
              "Requests are recorded as they arrive, and can cross the task's own events."),
    Allowance((Letter.RESTARTING_LATER, Letter.RESTARTING_NOW), _ENDED_WHILE_STOPPING,
              {**AFRESH, "phase": Phase.BACKOFF},
              "An exit during a shutdown_delay counts as an ordinary one."),
    Allowance((T.NOT_RESTARTING,), _ANYWHERE, FAILED,
              "That exit, a failed hook or a failed kill can fail a task in any state."),
    Allowance((T.KILLED,), _STOPPING, DEAD,
              "Up to 0.8 a killed task has no Terminated event."),
    Allowance((T.KILLED,), _DEAD, STAY,
              "A task that is killed before it starts, or that an update lacks, can get Killed."),
    Allowance((T.KILLED,), _RESTARTING, CRASHED,
              "Up to 0.8 a restart goes through Killing and Killed."),
    Allowance((Letter.START_FAILED,), _ANYWHERE, STAY,
              "Hooks also run, and fail, while a task runs and after it has ended."),
    Allowance((Letter.START_FAILED,), _HAS_PROCESS,
              {"phase": Phase.SWEEPING, "outcome": Outcome.START_FAILED},
              "A hook that fails on a re-adopted task counts as a failed start."),
    Allowance((LogSign.NOT_RESTARTED,), _DECIDING, DEAD,
              "The log gives the decision not to restart, also after a clean exit."),
    Allowance((LogSign.LOOP_ENDED, LogSign.MARKED, LogSign.SHOWN_DEAD, LogSign.SHOWN_FINISHED),
              _DEAD, STAY,
              "These say that the task is dead, as often as they like."),
)
# fmt: on


def _allowed_edges(state: VisibleState) -> Iterator[Edge]:
    for allowance in ALLOWANCES:
        if not state.owed and allowance.where(state):
            target = state._replace(**allowance.changes)
            yield from ((state, letter, target) for letter in allowance.letters)


@lru_cache(maxsize=8)
def nomad(machine: Machine = SOUND) -> Automaton:
    """The machine, and all that Nomad may do besides."""
    return Automaton(machine, _allowed_edges)
