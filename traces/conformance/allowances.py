"""What Nomad does on purpose beyond our machine. None of it is a finding.

What Nomad's tracker treats as a bug is not here, and so is one.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache
from operator import contains
from typing import Any, NamedTuple

from ...model.events import EventType as T
from ...model.machine import SOUND, Machine
from ...model.states import Outcome, Phase, Wish
from ...model.task import NOT_DEAD, STOPPING
from ..readers.event_types import RESTORE_FAILED, SKIPPING_DELAY
from ..readers.observations import LogSign
from .automaton import HIDDEN, Automaton, Circumstance, Edge, Letter, VisibleState


class Where(NamedTuple):
    """The states in which an allowance applies."""

    phases: Collection[Phase] = tuple(Phase)
    wishes: Collection[Wish] = tuple(Wish)
    outcomes: Collection[Outcome | None] = (None, *Outcome)
    one_shot: Collection[bool] = (True, False)
    ends_unannounced: Collection[bool] = (False,)  # Only our machine does that.

    def __call__(self, state: VisibleState) -> bool:
        facts = state.phase, state.wish, state.outcome, state.one_shot, state.ends_unannounced
        return all(map(contains, self, facts))


class Allowance(NamedTuple):
    letters: tuple[str, ...]
    where: Where
    changes: dict[str, Any]
    releases: Circumstance
    when: Circumstance
    why: str


EVERY_RELEASE = ALWAYS = Circumstance.NONE
(UP_TO_0_8, FROM_0_9, AFTER_A_PAUSE, AFTER_A_REBOOT, AT_ONCE, IN_A_LOG, IN_A_LIST,
 ACROSS_SOURCES, WITHIN_A_SOURCE) = Circumstance  # fmt: skip

_STARTS = (Phase.PREPARING, Phase.SPAWNING, Phase.RELEASING)
_STARTED = (Phase.RUNNING, *STOPPING)
_RUNS = (*_STARTED, Phase.SWEEPING)
_RESTARTS = (Wish.RESTART, Wish.REPLACE, Wish.RERUN)
_EITHER = (True, False)
_GOES_ON = (Wish.RUN, *_RESTARTS)
_ANYWHERE, _DEAD = Where(), Where([Phase.DEAD])
_HAS_PROCESS, _DECIDING = Where(_STARTED), Where([Phase.SWEEPING])
_NO_PROCESS = Where([Phase.WAITING, Phase.PREPARING, Phase.BACKOFF, Phase.HELD])
_STARTING = Where(_STARTS)
_SERVING, _STOPPING = Where(_STARTED, [Wish.RUN]), Where(_STARTED, [Wish.STOP])
_RESTARTING = Where(_STARTED, _RESTARTS)
_ENDED_WHILE_STOPPING = Where([Phase.SWEEPING], [Wish.STOP])
_RESTARTING_ANY = (Letter.RESTARTING_LATER, Letter.RESTARTING_NOW)
_SHOWN = (LogSign.SHOWN_DEAD, LogSign.SHOWN_FINISHED)

STAY: dict[str, Any] = {}
AFRESH = {"phase": Phase.WAITING, "wish": Wish.RUN, "outcome": None}
DEAD = {**AFRESH, "phase": Phase.DEAD}
FAILED = {**DEAD, "failed": True}
CRASHED = {"phase": Phase.SWEEPING, "outcome": Outcome.CRASHED}
NOT_STARTED = {"phase": Phase.SWEEPING, "outcome": Outcome.START_FAILED}
TO_STOP, TO_END = {"wish": Wish.STOP}, {"wish": Wish.END}

# fmt: off
ALLOWANCES = (
    # An agent starts again.
    *(Allowance(letters, _HAS_PROCESS, {**AFRESH, **changes}, EVERY_RELEASE,
                IN_A_LIST | AFTER_A_REBOOT,
                "After a reboot a task starts afresh and uses no attempt. A system job has no "
                "event for that in any release, and a status does not show the type of a job.")
      for letters, changes in (((T.TASK_SETUP, T.DOWNLOADING), {"phase": Phase.PREPARING}),
                               ((T.STARTED,), {"phase": Phase.RUNNING}),
                               ((Letter.START_FAILED,), NOT_STARTED))),
    Allowance((RESTORE_FAILED, LogSign.RECOVERY_FAILED), Where(_RUNS), AFRESH, FROM_0_9, ALWAYS,
              "A task that cannot be recovered waits for the servers, then starts afresh."),
    Allowance((T.RECEIVED,), _ANYWHERE, {"wish": Wish.RUN}, EVERY_RELEASE, IN_A_LOG,
              "Every agent start logs Received for every task that it restores. It also forgets "
              "a kill in progress, a restart delay and the count of attempts."),
    Allowance((T.RECEIVED,), Where(_RUNS), AFRESH, EVERY_RELEASE, IN_A_LOG,
              "After a reboot, that can be all that the log shows of the fresh start."),
    Allowance((T.RECEIVED,), _DEAD, STAY, EVERY_RELEASE, AFTER_A_PAUSE,
              "A dead task is received anew after its collection, which is judged on its own."),
    Allowance((HIDDEN,), _STOPPING, TO_END, FROM_0_9, IN_A_LIST | AFTER_A_PAUSE,
              "A stop that a new agent finishes has no Killed event."),
    Allowance((T.RECEIVED,), _HAS_PROCESS, TO_END, FROM_0_9, IN_A_LOG,
              "Nor need it have a Killing."),
    Allowance((LogSign.STARTING,), Where([*_STARTS, *_STARTED]), STAY, EVERY_RELEASE, ALWAYS,
              "The hooks run before every start, and when a running task is re-adopted."),
    Allowance((T.HOOK_FAILED,), _HAS_PROCESS, NOT_STARTED, FROM_0_9, AFTER_A_PAUSE,
              "A hook that fails on a re-adopted task counts as a failed start."),
    Allowance((T.SETUP_FAILURE,), _HAS_PROCESS, TO_END, FROM_0_9, ALWAYS,
              "The allocation's hooks run again too. If one fails, the task is killed with no "
              "event for it."),
    # A task starts.
    Allowance((T.DOWNLOADING,), _STARTING, STAY, EVERY_RELEASE, ALWAYS,
              "Artifacts are fetched again until they have all arrived."),
    Allowance((T.TASK_SETUP,), _STARTING, STAY, EVERY_RELEASE, AFTER_A_PAUSE,
              "The task's directory is built again if that failed, or if it is gone."),
    Allowance((HIDDEN,), Where([Phase.WAITING]), {"set_up": True}, UP_TO_0_8, ALWAYS,
              "Early releases have no Task Setup event."),
    Allowance((T.SETUP_FAILURE,), _NO_PROCESS, FAILED, EVERY_RELEASE, ALWAYS,
              "A hook of the allocation that fails, fails every task at once."),
    Allowance((T.HOOK_FAILED,), _ANYWHERE, STAY, FROM_0_9, ALWAYS,
              "Hooks also run, and fail, while a task runs and after it has ended."),
    Allowance((T.SETUP_FAILURE,), _DEAD, STAY, FROM_0_9, ALWAYS,
              "Those of the allocation do not ask whether the task is dead."),
    # A task is stopped.
    Allowance((T.KILLING,), _DEAD, STAY, EVERY_RELEASE, ALWAYS,
              "A group's own stop addresses every task, dead ones too, and can do so twice. "
              "After that stop, the same event is a finding."),
    Allowance((T.KILLING,), _NO_PROCESS, DEAD, EVERY_RELEASE, ALWAYS,
              "A task without a process goes straight to dead."),
    Allowance((T.KILLING,), _STARTING, TO_STOP, EVERY_RELEASE, ALWAYS,
              "A kill does not interrupt a start that is under way. The task is stopped after it."),
    Allowance((T.KILLING,), _DECIDING, TO_STOP, EVERY_RELEASE, AT_ONCE,
              "Killing is recorded just after the kill begins, so the exit can overtake it."),
    Allowance((T.SHUTDOWN_DELAY, SKIPPING_DELAY), _SERVING, {**TO_STOP, "owed": (T.KILLING,)},
              FROM_0_9, ALWAYS,
              "So can the task's shutdown_delay."),
    Allowance((SKIPPING_DELAY,), _STOPPING, STAY, FROM_0_9, ALWAYS,
              "That delay can be skipped on request."),
    Allowance((T.SHUTDOWN_DELAY,), Where(_STARTED, [Wish.STOP, Wish.END]), STAY,
              FROM_0_9, AFTER_A_PAUSE,
              "It begins again with a new agent."),
    Allowance(_RESTARTING_ANY, _ENDED_WHILE_STOPPING, DEAD, FROM_0_9, WITHIN_A_SOURCE,
              "An exit or a failed start during a stop is put to the restart policy. A restart "
              "that it grants is never acted on."),
    Allowance(_RESTARTING_ANY, _ENDED_WHILE_STOPPING, {**AFRESH, "phase": Phase.BACKOFF},
              FROM_0_9, ACROSS_SOURCES,
              "No finding takes Restarting for a task's end on the strength of that."),
    Allowance((T.NOT_RESTARTING,), _ENDED_WHILE_STOPPING, FAILED, FROM_0_9, ALWAYS,
              "One that it refuses fails the task."),
    Allowance((HIDDEN,), Where([Phase.SWEEPING], [Wish.STOP], [Outcome.SUCCEEDED], [True]), DEAD,
              FROM_0_9, ALWAYS,
              "And a task that has done its work is simply dead."),
    Allowance(_SHOWN, _NO_PROCESS, DEAD, FROM_0_9, ALWAYS,
              "A task that has not started ends with no event if its allocation has ended."),
    # Requests.
    *(Allowance((T.RESTART_SIGNALED,), where, {"wish": wish}, EVERY_RELEASE, when,
                "A restart can be asked for again, and can cross the task's exit.")
      for where, when in ((_RESTARTING, ALWAYS), (Where([Phase.SWEEPING], _GOES_ON), AT_ONCE))
      for wish in (Wish.RESTART, Wish.REPLACE)),
    Allowance((T.RESTART_SIGNALED,), _STOPPING, STAY, EVERY_RELEASE, ALWAYS,
              "It can also be asked for during a stop, and then does nothing."),
    Allowance((T.SIGNALING,), _DECIDING, STAY, EVERY_RELEASE, AT_ONCE,
              "A signal can cross the exit too."),
    # Before the client was rewritten.
    Allowance((T.KILLED,), Where(NOT_DEAD, [Wish.STOP]), DEAD, UP_TO_0_8, ALWAYS,
              "A killed task has no Terminated event."),
    Allowance((T.KILLED,), Where([*_NO_PROCESS.phases, Phase.DEAD]), DEAD, UP_TO_0_8, ALWAYS,
              "A task that is killed before it starts gets Killed."),
    Allowance((T.KILLING,), _RESTARTING, STAY, UP_TO_0_8, ALWAYS,
              "A restart goes through Killing,"),
    Allowance((T.KILLED,), _RESTARTING, CRASHED, UP_TO_0_8, ALWAYS,
              "and through Killed."),
    Allowance((T.NOT_RESTARTING,), _ANYWHERE, FAILED, UP_TO_0_8, ALWAYS,
              "A failed kill or a failed hook can fail a task in any state."),
    # What is no event.
    Allowance((LogSign.NOT_RESTARTED,), _DECIDING, DEAD, EVERY_RELEASE, ALWAYS,
              "The log gives the decision not to restart, also after a clean exit."),
    Allowance((T.NOT_RESTARTING,), _DEAD, FAILED, EVERY_RELEASE, IN_A_LOG | AT_ONCE,
              "It does so just before the event."),
    Allowance((LogSign.LOOP_ENDED, LogSign.MARKED, *_SHOWN),
              Where([Phase.DEAD], ends_unannounced=_EITHER), STAY, EVERY_RELEASE, ALWAYS,
              "These say that the task is dead, as often as they like."),
    Allowance((LogSign.SHOWN_RUNNING,), Where(_RUNS, ends_unannounced=_EITHER), STAY,
              EVERY_RELEASE, ALWAYS,
              "This says that it runs, or that what follows its exit is not yet decided."),
    Allowance((LogSign.SHOWN_PENDING,), Where(set(Phase) - set(_STARTED), ends_unannounced=_EITHER),
              STAY, EVERY_RELEASE, ALWAYS,
              "And this says that it has no process,"),
    Allowance((LogSign.SHOWN_PENDING,), Where(_STARTED, set(Wish) - {Wish.RUN}), STAY,
              FROM_0_9, ALWAYS,
              "or that it waits for its shutdown_delay."),
)
# fmt: on


_BY_PHASE = {phase: [row for row in ALLOWANCES if phase in row.where.phases] for phase in Phase}


def _allowed_edges(state: VisibleState) -> Iterator[Edge]:
    for row in () if state.owed else _BY_PHASE[state.phase]:
        if row.where(state):
            target = state._replace(**row.changes) if row.changes else state
            needs = int(row.releases) | int(row.when)
            for letter in row.letters:
                yield Edge(letter, target, needs)


@lru_cache(maxsize=8)
def nomad(machine: Machine = SOUND) -> Automaton:
    """The machine, and all that Nomad may do besides."""
    return Automaton(machine, _allowed_edges)
