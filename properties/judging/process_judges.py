"""The judges of signals, leaks, copies and exit statuses."""

from ...model.events import ClientStatus, EventType
from ...model.invariants import Invariant
from ...model.status import TaskState
from ...model.task_notes import exit_message
from . import facts as f
from .bookkeeping import START_FAILURES
from .ledger import (
    Ledger,
    Terms,
    pairs,
    task_of,
)
from .safety import Wrongs, judge, newly_dead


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
    for spec, task in newly_dead(terms, ledger, fact):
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


@judge(Invariant.NO_PHANTOM, f.Reported)
def only_what_started_is_running(terms: Terms, ledger: Ledger, fact: f.Reported) -> Wrongs:
    for (spec, task), shown in zip(pairs(terms, ledger), fact.states, strict=True):
        if shown is TaskState.RUNNING and not (task.announced or task.end):
            yield f"{spec.name} is reported as running, and has not started"
