"""The judges of the thirteen safety invariants.

Each looks at one kind of fact and at the ledger as it stood before it, and yields what is wrong.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ...model.events import ClientStatus, EventType, On
from ...model.invariants import Invariant
from ...model.specs import Mode, Role, TaskSpec
from ...model.status import TaskState
from ...model.task_notes import exit_message
from . import facts as f
from .bookkeeping import START_FAILURES
from .ledger import (
    End,
    Ledger,
    TaskLedger,
    Terms,
    before_poststop,
    is_asked_signal,
    must_end,
    pairs,
    restart_named_in,
    task_of,
)

Wrongs = Iterator[str]
Judge = Callable[[Terms, Ledger, Any], Wrongs]

JUDGES: dict[type, list[tuple[Invariant, Judge]]] = {}


def judge(invariant: Invariant, *kinds: type) -> Callable[[Judge], Judge]:
    def enlist(function: Judge) -> Judge:
        for kind in kinds:
            JUDGES.setdefault(kind, []).append((invariant, function))
        return function

    return enlist


def _newly_dead(
    terms: Terms, ledger: Ledger, fact: f.Reported
) -> list[tuple[TaskSpec, TaskLedger]]:
    return [
        (spec, task)
        for (spec, task), shown in zip(pairs(terms, ledger), fact.states, strict=True)
        if shown is TaskState.DEAD and task.shown is not TaskState.DEAD and ledger.received
    ]


def _is_stop_signal(ledger: Ledger, fact: f.Signalled) -> bool:
    return not fact.foreign and not is_asked_signal(ledger, fact.task, fact.name)


@judge(Invariant.NO_FOREIGN_KILL, f.Signalled)
def signals_reach_only_their_task(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    if fact.foreign:
        yield f"{fact.name}, meant for {fact.task}, reached a process that was not started for it"


@judge(Invariant.NO_LEAK, f.Reported)
def nothing_outlives_a_dead_task(terms: Terms, ledger: Ledger, fact: f.Reported) -> Wrongs:
    for (spec, task), shown in zip(pairs(terms, ledger), fact.states, strict=True):
        if shown is not TaskState.DEAD and not fact.status.is_terminal:
            continue
        if task.live:
            yield f"{spec.name} is reported dead, but its process is running"
        elif spec.name in fact.remains:
            yield f"{spec.name} is reported dead, but a descendant or its cgroup is left"
        elif task.registered:
            yield f"{spec.name} is reported dead, but its services are registered"
    if fact.status.is_terminal and ledger.registered:
        yield "the allocation is reported finished, but its services are registered"


@judge(Invariant.NO_LEAK, f.Registered)
def the_dead_are_not_registered(terms: Terms, ledger: Ledger, fact: f.Registered) -> Wrongs:
    if ledger.finished:
        yield "services of a finished allocation were registered"


@judge(Invariant.SINGLE_INSTANCE, f.Started)
def one_copy_at_a_time(terms: Terms, ledger: Ledger, fact: f.Started) -> Wrongs:
    if task_of(terms, ledger, fact.task)[1].live or fact.beside_leftovers:
        yield f"{fact.task} was started while an earlier copy of it was alive"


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
    collect_asked = ledger.asked is not None and ledger.asked.request is On.COLLECT
    match fact:
        case f.Accepted() if fact.modify_index < ledger.accepted:
            yield f"a copy at index {fact.modify_index} replaced the one at {ledger.accepted}"
        case f.Removed() if ledger.stale_omission and not (ledger.collectable or collect_asked):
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


@judge(Invariant.HISTORY_APPEND_ONLY, f.Signalled, f.Reported)
def stops_leave_their_events(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    if isinstance(fact, f.Signalled) and _is_stop_signal(ledger, fact):
        _, task = task_of(terms, ledger, fact.task)
        if must_end(terms, ledger) and not (task.told_killing or task.down_for):
            yield f"{fact.task} got {fact.name}, and its history has no Killing"
    elif isinstance(fact, f.Reported):
        for spec, task in _newly_dead(terms, ledger, fact):
            if task.told_killing:
                yield f"{spec.name} was stopped, and its history has no Killed"


@judge(Invariant.HISTORY_APPEND_ONLY, f.Rewritten, f.Erased, f.Recorded)
def history_only_grows(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    match fact:
        case f.Rewritten():
            yield f"recorded events of {fact.task} were lost or changed"
        case f.Erased() if ledger.received and not ledger.removed:
            yield "the history of an allocation that was not collected was erased"
        case f.Recorded(type=EventType.RECEIVED) if ledger.removed:
            yield f"the history of {fact.task} began anew"


@judge(Invariant.RESTART_POLICY, f.Started)
def every_start_is_allowed(terms: Terms, ledger: Ledger, fact: f.Started) -> Wrongs:
    _, task = task_of(terms, ledger, fact.task)
    if task.may_start_in is None:
        yield f"{fact.task} was started again without a restart that its policy had allowed"
    elif task.may_start_in > terms.slack:
        yield f"{fact.task} was restarted {task.may_start_in:g} s before its delay was over"


@judge(Invariant.RESTART_POLICY, f.Recorded)
def the_policy_decides(terms: Terms, ledger: Ledger, fact: f.Recorded) -> Wrongs:
    spec, task = task_of(terms, ledger, fact.task)
    policy = spec.restart
    asked = task.down_for in (On.RESTART, On.RESTART_ALL)
    spent = task.restarts >= policy.attempts and not (policy.mode is Mode.DELAY and policy.attempts)
    must_fail = spent or task.end is End.FATAL
    if fact.type is EventType.RESTARTING and not asked:
        if task.end is None or task.over:
            yield f"{fact.task} is restarted although it has not failed"
        elif must_fail:
            yield f"{fact.task} is restarted although its policy allows no more restarts"
    elif fact.type is EventType.NOT_RESTARTING:
        if task.end is None or task.over or asked:
            yield f"{fact.task} is given up although it has not failed"
        elif not must_fail:
            yield f"{fact.task} is given up although its policy allows a restart"


@judge(Invariant.KILL_GRACE, f.Signalled)
def no_signal_comes_early(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    spec, task = task_of(terms, ledger, fact.task)
    if not _is_stop_signal(ledger, fact) or not (task.down_for or must_end(terms, ledger)):
        return
    if task.grace_left is not None:
        if fact.name != spec.kill_signal and task.grace_left > terms.slack:
            yield f"{fact.task} got {fact.name} {task.grace_left:g} s before its kill_timeout ended"
    elif fact.name != spec.kill_signal:
        yield f"{fact.task} got {fact.name} without having had {spec.kill_signal}"
    elif task.delay_left is None:
        yield f"{fact.task} got {fact.name} before its services were withdrawn"
    elif task.delay_left > terms.slack and not task.unhealthy:
        yield f"{fact.task} got {fact.name} {task.delay_left:g} s before its shutdown_delay ended"
    elif not task.down_for and (ledger.delay_left is None or ledger.delay_left > terms.slack):
        yield f"{fact.task} got {fact.name} before the group's shutdown_delay ended"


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
            signal = spec.kill_signal if task.grace_left is None else "SIGKILL"
            yield f"{signal} for {spec.name} is overdue"
    live = [task for _, task in before_poststop(terms, ledger) if task.live]
    overdue = ledger.due is not None and ledger.due < fact.seconds and must_end(terms, ledger)
    if overdue and live and all(task.delay_left is None for task in live):
        yield "the group's shutdown_delay is over, but no task is being stopped"


@judge(Invariant.LIFECYCLE_ORDER, f.Started)
def tasks_start_in_order(terms: Terms, ledger: Ledger, fact: f.Started) -> Wrongs:
    spec, _ = task_of(terms, ledger, fact.task)
    if fact.beside_previous:
        yield f"{fact.task} started while the allocation that it replaces was running"
    if ledger.closing and spec.role is not Role.POSTSTOP and not ledger.finished:
        yield f"{fact.task} started in a group that was ending"
    for other, task in before_poststop(terms, ledger):
        if spec.role is Role.POSTSTOP and (task.live or task.shown is not TaskState.DEAD):
            yield f"{fact.task} (poststop) started before {other.name} was dead"
        elif spec.role is Role.POSTSTART and other.role is Role.MAIN:
            if not (task.ran or task.over):
                yield f"{fact.task} (poststart) started before {other.name}"
        elif spec.role is Role.MAIN and other.role is Role.PRESTART:
            ready = task.ran if other.sidecar else task.over
            if not (ready or task.over):
                yield f"{fact.task} started before {other.name} (prestart) was ready"


@judge(Invariant.LIFECYCLE_ORDER, f.Signalled)
def tasks_stop_in_order(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    spec, task = task_of(terms, ledger, fact.task)
    if not _is_stop_signal(ledger, fact) or task.down_for or spec.leader:
        return
    for other, theirs in before_poststop(terms, ledger):
        if theirs.live and (other.leader or (spec.sidecar and not other.sidecar)):
            yield f"{fact.task} was signalled while {other.name}, which stops first, was running"


@judge(Invariant.LIFECYCLE_ORDER, f.Reported)
def poststop_tasks_run(terms: Terms, ledger: Ledger, fact: f.Reported) -> Wrongs:
    for spec, task in _newly_dead(terms, ledger, fact):
        if spec.role is Role.POSTSTOP and not task.over and ledger.began:
            yield f"{spec.name} (poststop) was ended before it had done its work"


@judge(Invariant.GC_ONLY_TERMINAL, f.Removed, f.TurnEnded)
def only_the_finished_are_collected(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    if isinstance(fact, f.Removed) and any(task.live for task in ledger.tasks):
        yield "an allocation was collected while a task of it was running"
    if isinstance(fact, f.TurnEnded) and ledger.removed and not ledger.finished:
        yield "an allocation was collected before it had finished"


@judge(Invariant.JUSTIFIED_STOP, f.Signalled)
def every_signal_has_a_cause(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    spec, task = task_of(terms, ledger, fact.task)
    group_ends = spec.role is not Role.POSTSTOP and must_end(terms, ledger)
    if _is_stop_signal(ledger, fact) and not (task.down_for or group_ends):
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
    for spec, task in _newly_dead(terms, ledger, fact):
        if not task.over:
            yield f"{spec.name} was ended, and neither its policy nor anybody else called for that"
    if fact.status.is_terminal and not ledger.received:
        yield "a wanted allocation was reported finished without having been tried"


@judge(Invariant.TRUE_EXIT_STATUS, f.Recorded)
def recorded_exits_are_real(terms: Terms, ledger: Ledger, fact: f.Recorded) -> Wrongs:
    _, task = task_of(terms, ledger, fact.task)
    real, told = task.exit, fact.exit
    if fact.type in START_FAILURES and task.trouble is None:
        yield f"{fact.task} is said to have failed to start, which it did not"
    if fact.type is EventType.RESTARTING and real:
        yield f"{fact.task} is restarted, and its exit was never recorded"
    if fact.type is not EventType.TERMINATED or told is None:
        return
    if real is None:
        yield f"{fact.task} is said to have exited ({fact.message}), which it has not"
    elif not task.announced:
        yield f"an exit of {fact.task} is recorded for a run whose start is not"
    elif told.code is None and not task.excused:
        yield f"the exit status of {fact.task} is said to be unknown, but the keeper had it"
    elif told.code is not None and told[:3] != real[:3]:
        yield f"{fact.task} ended with {exit_message(real)}, not {exit_message(told)}"


@judge(Invariant.TRUE_EXIT_STATUS, f.Reported)
def reported_ends_are_real(terms: Terms, ledger: Ledger, fact: f.Reported) -> Wrongs:
    for spec, task in _newly_dead(terms, ledger, fact):
        if task.exit:
            yield f"{spec.name} is reported dead, and its exit was never recorded"
    failed = any(task.failed for task in ledger.tasks)
    if fact.status is (ClientStatus.COMPLETE if failed else ClientStatus.FAILED):
        yield f"the allocation is reported {fact.status}, but {'a' if failed else 'no'} task failed"


@judge(Invariant.NO_PHANTOM, f.Recorded)
def recorded_starts_are_real(terms: Terms, ledger: Ledger, fact: f.Recorded) -> Wrongs:
    _, task = task_of(terms, ledger, fact.task)
    if fact.type is EventType.STARTED and (task.announced or not (task.live or task.exit)):
        yield f"{fact.task} is said to have started, which it has not"
