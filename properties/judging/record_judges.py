"""The judges of finished allocations, server views and collection."""

from ...model.events import EventType, On
from ...model.invariants import Invariant
from ...model.specs import Role
from . import facts as f
from .ledger import (
    Ledger,
    Terms,
    must_end,
    task_of,
)
from .safety import Wrongs, judge


@judge(Invariant.NO_RESURRECTION, f.Started)
def the_finished_stay_finished(terms: Terms, ledger: Ledger, fact: f.Started) -> Wrongs:
    if ledger.finished:
        yield f"{fact.task} ran in an allocation that had finished"
    elif task_of(terms, ledger, fact.task)[1].over:
        yield f"{fact.task} had finished, and ran again"


@judge(Invariant.NO_GHOST_EVENTS, f.Recorded, f.Signalled, f.Reported)
def the_finished_are_left_alone(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    match fact:
        case f.Recorded() if ledger.finished:
            yield f"{fact.task} got the event {fact.type} after its allocation had finished"
        case f.Signalled() if ledger.finished:
            yield f"{fact.name} was sent for {fact.task} after its allocation had finished"
        case f.Reported() if ledger.finished and not fact.status.is_terminal:
            yield f"a finished allocation was reported as {fact.status}"
        case f.Reported() if fact.status.is_terminal and fact.has_timers:
            yield "a finished allocation still has a timer running"


@judge(Invariant.NO_STALE_VIEW, f.Accepted, f.Removed, f.Recorded, f.Started)
def old_views_change_nothing(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    match fact:
        case f.Accepted() if fact.modify_index < ledger.accepted:
            yield f"a copy at index {fact.modify_index} replaced the one at {ledger.accepted}"
        case f.Removed() if ledger.stale_omission and not _is_collectable(ledger):
            yield "the allocation was collected for being absent from an old list"
        case f.Recorded(type=EventType.KILLING) if ledger.stale_omission:
            if not must_end(terms, ledger):
                yield "the allocation was stopped for being absent from an old list"
        case f.Started() if ledger.told_to_stop and ledger.closing and not ledger.finished:
            if task_of(terms, ledger, fact.task)[0].role is not Role.POSTSTOP:
                yield f"{fact.task} was started after the order to stop"


@judge(Invariant.NO_STALE_VIEW, f.TurnEnded)
def newer_copies_are_taken(terms: Terms, ledger: Ledger, fact: f.TurnEnded) -> Wrongs:
    if ledger.newer_copy > ledger.accepted and not (ledger.finished or must_end(terms, ledger)):
        yield f"the copy at index {ledger.accepted} was kept over the one at {ledger.newer_copy}"


@judge(Invariant.GC_ONLY_TERMINAL, f.Removed, f.TurnEnded)
def only_the_finished_are_collected(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    if isinstance(fact, f.Removed) and any(task.live for task in ledger.tasks):
        yield "an allocation was collected while a task of it was running"
    elif isinstance(fact, f.Removed) and not (_is_collectable(ledger) or ledger.may_collect):
        yield "an allocation was collected, and nobody had asked for that"
    if isinstance(fact, f.TurnEnded) and ledger.removed and not ledger.finished:
        yield "an allocation was collected before it had finished"


def _is_collectable(ledger: Ledger) -> bool:
    return ledger.collectable or (ledger.asked is not None and ledger.asked.request is On.COLLECT)
