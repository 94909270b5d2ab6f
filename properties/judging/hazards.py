"""For each invariant, a witness that a run came to where it could have been broken."""

from collections.abc import Iterator

from ...model.events import EventType, On
from ...model.invariants import Invariant
from ...model.specs import Role
from . import facts as f
from .ledger import Ledger, Terms, task_of

HAZARDS = {
    Invariant.NO_FOREIGN_KILL: "a stranger had a saved PID",
    Invariant.NO_LEAK: "a task exited and left children",
    Invariant.SINGLE_INSTANCE: "the agent died while a task ran",
    Invariant.NO_RESURRECTION: "a finished allocation was offered to run",
    Invariant.NO_GHOST_EVENTS: "a finished allocation was collected",
    Invariant.NO_STALE_VIEW: "an old copy or list arrived",
    Invariant.HISTORY_APPEND_ONLY: "the agent died between two effects",
    Invariant.RESTART_POLICY: "a task used its last attempt",
    Invariant.KILL_GRACE: "a task outlasted its kill_timeout",
    Invariant.LIFECYCLE_ORDER: "a lifecycle task started",
    Invariant.GC_ONLY_TERMINAL: "collection was asked for too soon",
    Invariant.JUSTIFIED_STOP: "the keeper died while a task ran",
    Invariant.TRUE_EXIT_STATUS: "an exit status could not be known",
    Invariant.NO_PHANTOM: "a task was OOM-killed",
    Invariant.STOP_COMPLETES: "a stop arrived while a task ran",
    Invariant.START_COMPLETES: "a task could not be started",
}


def reached(terms: Terms, ledger: Ledger, fact: f.Fact) -> Iterator[Invariant]:
    running = any(task.live for task in ledger.tasks)
    match fact:
        case f.Recorded(type=EventType.RESTARTING):
            spec, task = task_of(terms, ledger, fact.task)
            if task.restarts + 1 == spec.restart.attempts and not task.down_for:
                yield Invariant.RESTART_POLICY
        case f.Recorded(type=EventType.TERMINATED) if fact.exit and fact.exit.code is None:
            yield Invariant.TRUE_EXIT_STATUS
        case f.Started() if task_of(terms, ledger, fact.task)[0].role is not Role.MAIN:
            yield Invariant.LIFECYCLE_ORDER
        case f.StrangerMet():
            yield Invariant.NO_FOREIGN_KILL
        case f.Exited():
            yield from [Invariant.NO_LEAK] * fact.left_children
            yield from [Invariant.NO_PHANTOM] * fact.exit.oom
        case f.AgentDied():
            yield from [Invariant.SINGLE_INSTANCE] * running
            yield from [Invariant.HISTORY_APPEND_ONLY] * fact.mid_turn
        case f.Offered():
            yield from [Invariant.NO_RESURRECTION] * (ledger.finished and fact.wanted)
            yield from [Invariant.NO_STALE_VIEW] * (fact.modify_index < ledger.accepted)
            yield from [Invariant.STOP_COMPLETES] * (running and not fact.wanted)
        case f.Omitted() if fact.list_index <= ledger.accepted:
            yield Invariant.NO_STALE_VIEW
        case f.Removed():
            yield Invariant.NO_GHOST_EVENTS
        case f.Signalled(name="SIGKILL", foreign=False):
            yield Invariant.KILL_GRACE
        case f.Asked(request=On.COLLECT) if running:
            yield Invariant.GC_ONLY_TERMINAL
        case f.KeeperDied() if running:
            yield Invariant.JUSTIFIED_STOP
        case f.StartFailed():
            yield Invariant.START_COMPLETES
