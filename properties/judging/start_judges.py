"""The judges of restarts and of the order of starts."""

from ...model.events import EventType, On
from ...model.invariants import Invariant
from ...model.specs import Mode, Role
from ...model.status import TaskState
from . import facts as f
from .ledger import (
    End,
    Ledger,
    Terms,
    before_poststop,
    must_end,
    pairs,
    task_of,
)
from .safety import Wrongs, judge, newly_dead


@judge(Invariant.RESTART_POLICY, f.Started)
def every_start_is_allowed(terms: Terms, ledger: Ledger, fact: f.Started) -> Wrongs:
    _, task = task_of(terms, ledger, fact.task)
    if task.may_start_in is None:
        yield f"{fact.task} was started again without a restart that its policy had allowed"
    elif task.may_start_in > terms.slack:
        yield f"{fact.task} was restarted {task.may_start_in:g} s before its delay was over"


@judge(Invariant.RESTART_POLICY, f.Waited)
def no_restart_comes_late(terms: Terms, ledger: Ledger, fact: f.Waited) -> Wrongs:
    if fact.attended and not must_end(terms, ledger):
        for spec, task in pairs(terms, ledger):
            if task.restarts and task.may_start_in == 0:
                yield f"the restart of {spec.name} is overdue"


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


@judge(Invariant.LIFECYCLE_ORDER, f.Recorded)
def a_failed_group_prepares_nothing(terms: Terms, ledger: Ledger, fact: f.Recorded) -> Wrongs:
    if fact.type is EventType.TASK_SETUP and any(task.failed for task in ledger.tasks):
        spec, _ = task_of(terms, ledger, fact.task)
        if spec.role is not Role.POSTSTOP:
            yield f"{fact.task} was set up in a group that had failed"


@judge(Invariant.LIFECYCLE_ORDER, f.Reported)
def poststop_tasks_run(terms: Terms, ledger: Ledger, fact: f.Reported) -> Wrongs:
    for spec, task in newly_dead(terms, ledger, fact):
        if spec.role is Role.POSTSTOP and not task.over and ledger.began:
            yield f"{spec.name} (poststop) was ended before it had done its work"


@judge(Invariant.START_COMPLETES, f.TurnEnded)
def all_tasks_means_all(terms: Terms, ledger: Ledger, fact: f.TurnEnded) -> Wrongs:
    granted = ledger.asked and ledger.asked.request is On.RESTART_ALL and not fact.refused
    if granted and not terms.group.shutdown_delay:
        for spec, task in before_poststop(terms, ledger):
            if task.over:
                yield f"{spec.name} was left out of a restart of all tasks"
