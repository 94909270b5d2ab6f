"""The judges of stops: their cause, their timing and their order."""

from ...model.events import EventType, On
from ...model.invariants import Invariant
from ...model.specs import Role
from . import facts as f
from .ledger import (
    Ledger,
    Terms,
    before_poststop,
    kill_signals_of,
    must_end,
    pairs,
    restart_named_in,
    task_of,
)
from .safety import Wrongs, is_stop_signal, judge, newly_dead


@judge(Invariant.KILL_GRACE, f.Signalled)
def no_signal_comes_early(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    _, task = task_of(terms, ledger, fact.task)
    if not is_stop_signal(ledger, fact) or not (task.down_for or must_end(terms, ledger)):
        return
    signals = kill_signals_of(terms, ledger, fact.task)
    if task.grace_left is not None:
        if fact.name not in signals and task.grace_left > terms.slack:
            yield f"{fact.task} got {fact.name} {task.grace_left:g} s before its kill_timeout ended"
    elif fact.name not in signals:
        yield f"{fact.task} got {fact.name} without having had {signals[-1]}"
    elif task.delay_left is None:
        yield f"{fact.task} got {fact.name} before its services were withdrawn"
    elif task.delay_left > terms.slack and not task.unhealthy:
        yield f"{fact.task} got {fact.name} {task.delay_left:g} s before its shutdown_delay ended"
    elif not task.down_for and (ledger.delay_left is None or ledger.delay_left > terms.slack):
        yield f"{fact.task} got {fact.name} before the group's shutdown_delay ended"


@judge(Invariant.KILL_GRACE, f.Counting)
def no_wait_begins_early(terms: Terms, ledger: Ledger, fact: f.Counting) -> Wrongs:
    """Any time may pass between two acts, and all of it would be taken from the wait."""
    if fact.task is None:
        if ledger.registered:
            yield "the group's shutdown_delay began before its services were withdrawn"
        return
    _, task = task_of(terms, ledger, fact.task)
    if fact.timer is On.DELAY_OVER and task.live and task.registered:
        yield f"the shutdown_delay of {fact.task} began before its services were withdrawn"
    if fact.timer is On.KILL_TIMEOUT and task.live and task.grace_left is None:
        yield f"the kill_timeout of {fact.task} began before it had its kill_signal"


@judge(Invariant.KILL_GRACE, f.ChildrenKilled)
def children_serve_until_withdrawn(terms: Terms, ledger: Ledger, fact: f.ChildrenKilled) -> Wrongs:
    if task_of(terms, ledger, fact.task)[1].registered:
        yield f"the children of {fact.task} were killed before its services were withdrawn"


@judge(Invariant.KILL_GRACE, f.Recorded)
def group_restarts_wait(terms: Terms, ledger: Ledger, fact: f.Recorded) -> Wrongs:
    if fact.type is EventType.RESTART_SIGNALED and restart_named_in(fact.message)[1]:
        left = terms.group.shutdown_delay if ledger.delay_left is None else ledger.delay_left
        if left > terms.slack:
            yield f"{fact.task} is restarted before the group's shutdown_delay ended"


@judge(Invariant.KILL_GRACE, f.Waited)
def no_signal_comes_late(terms: Terms, ledger: Ledger, fact: f.Waited) -> Wrongs:
    if not fact.attended:
        return
    for spec, task in pairs(terms, ledger):
        if task.live and task.due is not None and task.due < fact.seconds:
            first = kill_signals_of(terms, ledger, spec.name)[-1]
            signal = first if task.grace_left is None else "SIGKILL"
            yield f"{signal} for {spec.name} is overdue"
    if ledger.told_to_stop and ledger.registered:
        yield "the allocation has to stop, and its services are still registered"
    live = [task for _, task in before_poststop(terms, ledger) if task.live]
    overdue = ledger.due is not None and ledger.due < fact.seconds and must_end(terms, ledger)
    if overdue and live and all(task.delay_left is None for task in live):
        yield "the group's shutdown_delay is over, but no task is being stopped"


@judge(Invariant.KILL_GRACE, f.Signalled)
def a_failing_group_is_withdrawn_first(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    if ledger.asked == f.Asked(On.UNHEALTHY) and ledger.registered and not must_end(terms, ledger):
        _, task = task_of(terms, ledger, fact.task)
        if task.unhealthy and task.grace_left is None:
            yield f"{fact.task} got {fact.name} before the group's services were withdrawn"


@judge(Invariant.JUSTIFIED_STOP, f.Signalled)
def every_signal_has_a_cause(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    spec, task = task_of(terms, ledger, fact.task)
    group_ends = spec.role is not Role.POSTSTOP and must_end(terms, ledger)
    if is_stop_signal(ledger, fact) and not (task.down_for or group_ends):
        yield f"{fact.task} got {fact.name}, and nobody had asked for that"


@judge(Invariant.JUSTIFIED_STOP, f.Recorded)
def every_restart_was_asked_for(terms: Terms, ledger: Ledger, fact: f.Recorded) -> Wrongs:
    if fact.type is not EventType.RESTART_SIGNALED:
        return
    request, for_group = restart_named_in(fact.message)
    asked = ledger.asked
    just_asked = asked and asked.request is request and asked.task in (None, fact.task)
    if not just_asked and not (for_group and ledger.restart_granted in (request, On.RESTART_ALL)):
        yield f"{fact.task} is restarted on a request that nobody made"


@judge(Invariant.JUSTIFIED_STOP, f.Reported)
def every_death_has_a_cause(terms: Terms, ledger: Ledger, fact: f.Reported) -> Wrongs:
    if must_end(terms, ledger) or ledger.finished:
        return
    for spec, task in newly_dead(terms, ledger, fact):
        if not task.over:
            yield f"{spec.name} was ended, and neither its policy nor anybody else called for that"
    if fact.status.is_terminal and not ledger.received:
        yield "a wanted allocation was reported finished without having been tried"


@judge(Invariant.STOP_COMPLETES, f.TurnEnded)
def requests_are_carried_out(terms: Terms, ledger: Ledger, fact: f.TurnEnded) -> Wrongs:
    asked = ledger.asked
    if asked is None or asked.request is On.COLLECT or must_end(terms, ledger):
        return
    serving = ledger.registered and any(
        task.live and task.tended and not task.down_for and asked.task in (None, spec.name)
        for spec, task in pairs(terms, ledger)
    )
    if serving and (fact.refused or (asked.request is On.SIGNAL and not ledger.signal_sent)):
        yield f"a request to {asked.request} a running task came to nothing"


@judge(Invariant.STOP_COMPLETES, f.TurnEnded)
def empty_requests_are_refused(terms: Terms, ledger: Ledger, fact: f.TurnEnded) -> Wrongs:
    if ledger.asked is None or fact.refused:
        return
    if ledger.asked.request is On.SIGNAL and not ledger.signal_recorded:
        yield "a request to signal was granted, with no task to signal"
    if ledger.asked.request is On.RESTART and not any(task.announced for task in ledger.tasks):
        yield "a request to restart was granted, with no task to restart"


@judge(Invariant.LIFECYCLE_ORDER, f.Signalled)
def tasks_stop_in_order(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    spec, task = task_of(terms, ledger, fact.task)
    if not is_stop_signal(ledger, fact) or task.down_for or spec.leader:
        return
    for other, theirs in before_poststop(terms, ledger):
        if theirs.live and (other.leader or (spec.sidecar and not other.sidecar)):
            yield f"{fact.task} was signalled while {other.name}, which stops first, was running"
