"""What is still owed. A liveness invariant is broken when a debt stays open for ever."""

from collections.abc import Iterator
from typing import NamedTuple

from ...model.invariants import Invariant
from ...model.specs import Role, TaskSpec
from ...model.status import TaskState
from .ledger import Ledger, TaskLedger, Terms, must_end, pairs


class Debt(NamedTuple):
    invariant: Invariant
    message: str  # what is wrong if it is never paid


def debts(terms: Terms, ledger: Ledger, queued: bool = False) -> frozenset[Debt]:
    """`queued`: the allocation that this one replaces has not finished."""
    return frozenset((*_phantoms(terms, ledger), *_stops(terms, ledger))) | frozenset(
        () if queued else _starts(terms, ledger)
    )


def _phantoms(terms: Terms, ledger: Ledger) -> Iterator[Debt]:
    for spec, task in pairs(terms, ledger):
        if task.shown is TaskState.RUNNING and not task.live:
            yield Debt(Invariant.NO_PHANTOM, f"{spec.name} stays reported as running, but is gone")
    if ledger.misinformed:
        yield Debt(Invariant.NO_PHANTOM, "servers that show an old status are never corrected")


def _stops(terms: Terms, ledger: Ledger) -> Iterator[Debt]:
    for spec, task in pairs(terms, ledger):
        if task.doomed:
            yield Debt(Invariant.STOP_COMPLETES, f"{spec.name} is never stopped for its restart")
    if ledger.collectable and ledger.finished and not ledger.erased:
        yield Debt(Invariant.STOP_COMPLETES, "the allocation is to be collected, and never is")
    # A poststop task may take as long as it likes.
    in_poststop = any(
        spec.role is Role.POSTSTOP and (task.live or task.shown is TaskState.RUNNING)
        for spec, task in pairs(terms, ledger)
    )
    known = ledger.wanted or ledger.told_to_stop
    if known and not ledger.finished and not in_poststop and must_end(terms, ledger):
        yield Debt(Invariant.STOP_COMPLETES, "the allocation has to stop, and never finishes")


def _starts(terms: Terms, ledger: Ledger) -> Iterator[Debt]:
    if not ledger.wanted or ledger.finished:
        return
    ending = must_end(terms, ledger)
    for spec, task in pairs(terms, ledger):
        if task.unread:
            yield Debt(Invariant.START_COMPLETES, f"{spec.name} is left to block on unread output")
        if task.shown is TaskState.PENDING and task.live:
            yield Debt(Invariant.START_COMPLETES, f"{spec.name} runs, but stays reported pending")
        elif ending:
            continue
        elif task.shown is TaskState.PENDING and _may_start(terms, ledger, spec, task):
            yield Debt(Invariant.START_COMPLETES, f"{spec.name} neither starts nor fails")
        elif task.live and not task.registered:
            yield Debt(Invariant.START_COMPLETES, f"the services of {spec.name} stay unregistered")
    if not ending and not ledger.registered:
        yield Debt(Invariant.START_COMPLETES, "the group's services stay unregistered")


def _may_start(terms: Terms, ledger: Ledger, spec: TaskSpec, task: TaskLedger) -> bool:
    if task.ran or spec.role is Role.PRESTART:
        return True
    if spec.role is Role.POSTSTOP:
        return False
    for other, theirs in pairs(terms, ledger):
        ready = TaskState.RUNNING if other.sidecar else TaskState.DEAD
        if other.role is Role.PRESTART and theirs.shown is not ready:
            return False
        follows_main = spec.role is Role.POSTSTART and other.role is Role.MAIN
        if follows_main and theirs.shown is TaskState.PENDING:
            return False
    return True
