"""The timed monitors, and what puts each invariant to the test from outside."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from .....model.invariants import Invariant
from .....model.invariants.monitors import Breach
from .....model.specs import Role
from .....model.status import TaskState
from ....steps import Do
from . import causes, restarts, starts, statuses, stops
from .history import AGENT_DEATHS, Duty, Findings, SeenHistory

MONITORS: dict[Invariant, Callable[[SeenHistory], Findings]] = {
    Invariant.NO_STALE_VIEW: stops.no_stale_view,
    Invariant.HISTORY_APPEND_ONLY: statuses.history_append_only,
    Invariant.RESTART_POLICY: restarts.restart_policy,
    Invariant.KILL_GRACE: stops.kill_grace,
    Invariant.LIFECYCLE_ORDER: starts.lifecycle_order,
    Invariant.GC_ONLY_TERMINAL: stops.gc_only_terminal,
    Invariant.JUSTIFIED_STOP: stops.justified_stop,
    Invariant.TRUE_EXIT_STATUS: statuses.true_exit_status,
    Invariant.NO_PHANTOM: statuses.no_phantom,
    Invariant.STOP_COMPLETES: stops.stop_completes,
    Invariant.START_COMPLETES: starts.start_completes,
}


class TimedVerdict(NamedTuple):
    breaches: list[Breach]
    owed: list[Duty]  # not yet met, and not yet overdue


def standing(seen: SeenHistory, now: float) -> TimedVerdict:
    breaches, owed = [], []
    for invariant, monitor in MONITORS.items():
        for found in monitor(seen):
            if isinstance(found, str):
                breaches.append((invariant, found))
            elif min(found.done, now) > found.due + found.leeway + seen.traits.tolerance:
                breaches.append((invariant, found.message))
            elif found.done == inf and found.due < inf:
                owed.append(found)
    return TimedVerdict(breaches, owed)


def _while_a_task_ran(seen: SeenHistory, *kinds: Do, even_refused: bool = False) -> bool:
    return any(
        run.start.latest <= step.earliest <= run.end.earliest
        for step in seen.taken(*kinds)
        if step.granted or even_refused
        for run in seen.runs
    )


def _once_finished(seen: SeenHistory, *kinds: Do) -> bool:
    since = seen.finished
    return since < inf and any(step.granted for step in seen.taken(*kinds, since=since))


def _was_stopped(seen: SeenHistory) -> bool:
    return any(run.stop_signals and causes.stop_causes(seen, run) for run in seen.runs)


HAZARDS: dict[Invariant, tuple[str, Callable[[SeenHistory], object]]] = {
    Invariant.NO_FOREIGN_KILL: (
        "a stranger had a task's old PID or its port",
        lambda seen: seen.taken(Do.REUSE_PID, Do.TAKE_PORT),
    ),
    Invariant.NO_LEAK: (
        "a task was reported dead",
        lambda seen: any(TaskState.DEAD in report.states for _, report in seen.reports),
    ),
    Invariant.SINGLE_INSTANCE: (
        "the agent or a task's parent died while the task ran",
        lambda seen: _while_a_task_ran(seen, Do.CRASH_AGENT, Do.CRASH_KEEPER, Do.STALE_READ),
    ),
    Invariant.NO_RESURRECTION: (
        "a new agent met a finished allocation",
        lambda seen: _once_finished(seen, *AGENT_DEATHS),
    ),
    Invariant.NO_GHOST_EVENTS: (
        "a finished allocation with events was collected, or met a new agent",
        lambda seen: seen.recorded and _once_finished(seen, Do.COLLECT, *AGENT_DEATHS),
    ),
    Invariant.NO_STALE_VIEW: (
        "an old view arrived while a task ran",
        lambda seen: _while_a_task_ran(seen, Do.STALE_READ) and not seen.may_be_dropped,
    ),
    Invariant.HISTORY_APPEND_ONLY: (
        "the agent died, and a task had events",
        lambda seen: seen.recorded and seen.taken(*AGENT_DEATHS),
    ),
    Invariant.RESTART_POLICY: (
        "a task failed",
        lambda seen: any(run.exit and causes.may_have_failed(seen, run) for run in seen.runs),
    ),
    Invariant.KILL_GRACE: ("a task was stopped", _was_stopped),
    Invariant.LIFECYCLE_ORDER: (
        "a lifecycle task started",
        lambda seen: any(run.spec.role is not Role.MAIN for run in seen.runs),
    ),
    Invariant.GC_ONLY_TERMINAL: (
        "collection was asked for too soon",
        lambda seen: _while_a_task_ran(seen, Do.COLLECT, even_refused=True),
    ),
    Invariant.JUSTIFIED_STOP: ("a task ran", lambda seen: seen.runs),
    Invariant.TRUE_EXIT_STATUS: (
        "an exit status was recorded",
        statuses.has_told_an_exit,
    ),
    Invariant.NO_PHANTOM: (
        "a task ended",
        lambda seen: seen.has_status and any(run.exit for run in seen.runs),
    ),
    Invariant.STOP_COMPLETES: (
        "a stop or a restart was granted while a task ran",
        lambda seen: _while_a_task_ran(seen, Do.STOP, *causes.RESTARTS, Do.FAIL_CHECK),
    ),
    Invariant.START_COMPLETES: ("a job was placed", lambda seen: seen.taken(Do.PLACE)),
}
