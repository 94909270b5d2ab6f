"""The judges of history. An event that is never recorded counts as lost."""

from ...model.events import EventType, On
from ...model.invariants import Invariant
from . import facts as f
from .ledger import Ledger, Terms, is_asked_signal, must_end, pairs, task_of
from .safety import Wrongs, is_stop_signal, judge, newly_dead

_WHY_GROUPS_END = (EventType.SIBLING_FAILED, EventType.LEADER_DEAD, EventType.MAIN_DEAD)


@judge(Invariant.HISTORY_APPEND_ONLY, f.Signalled, f.Reported)
def stops_leave_their_events(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    if isinstance(fact, f.Signalled) and is_stop_signal(ledger, fact):
        _, task = task_of(terms, ledger, fact.task)
        if must_end(terms, ledger) and not (task.told_killing or task.down_for):
            yield f"{fact.task} got {fact.name}, and its history has no Killing"
    elif isinstance(fact, f.Reported):
        for spec, task in newly_dead(terms, ledger, fact):
            if task.owes_killed:
                yield f"{spec.name} was stopped, and its history has no Killed"
            elif not (task.over or task.end or task.told_killing):
                yield f"{spec.name} is reported dead, and its history does not say what ended it"


@judge(Invariant.HISTORY_APPEND_ONLY, f.Rewritten, f.Erased, f.Recorded)
def history_only_grows(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    match fact:
        case f.Rewritten():
            yield f"recorded events of {fact.task} were lost or changed"
        case f.Erased() if ledger.received and not ledger.removed:
            yield "the history of an allocation that was not collected was erased"
        case f.Recorded(type=EventType.RECEIVED) if ledger.removed:
            yield f"the history of {fact.task} began anew"


@judge(Invariant.HISTORY_APPEND_ONLY, f.Signalled)
def asked_signals_are_recorded(terms: Terms, ledger: Ledger, fact: f.Signalled) -> Wrongs:
    if is_asked_signal(ledger, fact.task, fact.name) and not ledger.signal_recorded:
        yield f"{fact.task} got {fact.name}, and its history has no Signaling"


@judge(Invariant.HISTORY_APPEND_ONLY, f.Started, f.Counting, f.TurnEnded)
def what_is_done_is_recorded(terms: Terms, ledger: Ledger, fact: f.Fact) -> Wrongs:
    match fact:
        case f.Started() if not task_of(terms, ledger, fact.task)[1].set_up:
            yield f"{fact.task} started, and its history has no Task Setup"
        case f.Counting(task=str(name), timer=On.DELAY_OVER):
            if not task_of(terms, ledger, name)[1].told_delay:
                yield f"{name} waits for its shutdown_delay, and its history does not say so"
        case f.TurnEnded() if ledger.owes_reconnected and not must_end(terms, ledger):
            yield "the servers had marked the allocation unknown, and no history has Reconnected"


@judge(Invariant.HISTORY_APPEND_ONLY, f.TurnEnded)
def a_failed_sweep_is_recorded(terms: Terms, ledger: Ledger, fact: f.TurnEnded) -> Wrongs:
    for spec, task in pairs(terms, ledger):
        if task.sweep_failed and not task.told_sweep_failed:
            yield f"the sweep of {spec.name} failed, and its history does not say so"


@judge(Invariant.HISTORY_APPEND_ONLY, f.Recorded)
def a_group_that_ends_says_why(terms: Terms, ledger: Ledger, fact: f.Recorded) -> Wrongs:
    if fact.type is EventType.KILLING and not ledger.finished:
        if not (ledger.told_to_stop or task_of(terms, ledger, fact.task)[1].told_why):
            yield f"{fact.task} is stopped with its group, and its history does not say why"
    elif fact.type in _WHY_GROUPS_END and fact.type is not (cause := _why_it_ends(terms, ledger)):
        yield f"{fact.task} got the event {fact.type}, which hides {cause}"


def _why_it_ends(terms: Terms, ledger: Ledger) -> EventType:
    if any(task.failed for task in ledger.tasks):
        return EventType.SIBLING_FAILED
    leader_died = any(spec.leader and task.over for spec, task in pairs(terms, ledger))
    return EventType.LEADER_DEAD if leader_died else EventType.MAIN_DEAD
