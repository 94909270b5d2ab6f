"""How each fact changes the ledger. Nothing is judged here."""

from ...model.events import ClientStatus, EventType, On
from ...model.specs import Role, TaskSpec
from ...model.status import TaskState
from . import facts as f
from .ledger import (
    End,
    Ledger,
    TaskLedger,
    Terms,
    is_asked_signal,
    must_end,
    pairs,
    position,
    restart_named_in,
)

START_FAILURES = frozenset(
    (
        EventType.DOWNLOAD_FAILED,
        EventType.DRIVER_FAILURE,
        EventType.FAILED_VALIDATION,
        EventType.HOOK_FAILED,
        EventType.SETUP_FAILURE,
    )
)


def entered(terms: Terms, ledger: Ledger, fact: f.Fact) -> Ledger:
    name = getattr(fact, "task", None)
    if name is None or isinstance(fact, f.Asked):
        return _for_allocation(terms, ledger, fact)
    at = position(terms, name)
    task = _for_task(terms, ledger, terms.group.tasks[at], ledger.tasks[at], fact)
    received = ledger.received or isinstance(fact, f.Recorded)
    tasks = (*ledger.tasks[:at], task, *ledger.tasks[at + 1 :])
    if ledger.asked and ledger.asked.request is On.SIGNAL:
        recorded = isinstance(fact, f.Recorded) and fact.type is EventType.SIGNALING
        sent = isinstance(fact, f.Signalled) and fact.name == ledger.asked.signal
        ledger = ledger._replace(
            signal_recorded=ledger.signal_recorded or recorded,
            signal_sent=ledger.signal_sent or sent,
        )
    if ledger.owes_reconnected and getattr(fact, "type", None) is EventType.RECONNECTED:
        ledger = ledger._replace(owes_reconnected=False)
    return ledger._replace(tasks=tasks, received=received)


def _for_allocation(terms: Terms, ledger: Ledger, fact: f.Fact) -> Ledger:
    match fact:
        case f.TurnEnded():
            return _turn_ended(terms, ledger, granted=not fact.refused, certain=True)
        case f.Reported():
            return _reported(ledger, fact)
        case f.Waited():
            return _waited(ledger, fact.seconds)
        case f.AgentDied():
            return _agent_died(terms, ledger, fact.mid_turn)
        case f.KeeperDied():
            return ledger._replace(tasks=tuple(map(_orphaned, ledger.tasks)))
        case f.Offered():
            return _offered(terms, ledger, fact)
        case f.Omitted() if not ledger.received:
            # Once the servers have forgotten what never ran, nobody waits for word of it.
            return ledger._replace(finished=ledger.finished or ledger.told_to_stop)
        case f.Omitted() if fact.list_index > ledger.accepted:
            return ledger._replace(told_to_stop=True, collectable=True)
        case f.Omitted():
            return ledger._replace(stale_omission=True)
        case f.Asked():
            return ledger._replace(asked=fact)
        case f.Contact() if fact.reachable:
            return ledger._replace(cut_off_left=None)
        case f.Contact() if ledger.cut_off_left is None and ledger.received:
            return ledger._replace(cut_off_left=terms.group.stop_after_disconnect)
        case f.Accepted():
            return ledger._replace(accepted=max(ledger.accepted, fact.modify_index))
        case f.Registered():
            serving = ledger._replace(began=True, registered=True, restart_granted=None)
            return serving._replace(delay_left=None, due=None, due_stands=False)
        case f.Deregistered():
            return _group_deregistered(terms, ledger)
        case f.Removed():
            return ledger._replace(removed=True)
        case f.RemovalFailed():  # Nothing more is owed until somebody asks again.
            return ledger._replace(removed=False, collectable=False, may_collect=False)
        case f.Erased():
            return ledger._replace(erased=True)
    return ledger


def _orphaned(task: TaskLedger) -> TaskLedger:
    return task._replace(excused=True, unread=task.live > 0) if task.live or task.exit else task


def _offered(terms: Terms, ledger: Ledger, fact: f.Offered) -> Ledger:
    if ledger.finished:
        return ledger._replace(misinformed=not fact.shown.is_terminal)
    if fact.shown.is_terminal and not ledger.wanted:
        return ledger._replace(finished=True)
    newer = fact.modify_index > ledger.accepted
    if newer and fact.kill_signals:
        possible = tuple(dict.fromkeys((*ledger.kill_signals, fact.kill_signals)))
        ledger = ledger._replace(kill_signals=possible, settles_signals=not must_end(terms, ledger))
    if not fact.wanted:
        return ledger._replace(told_to_stop=True, accepted=max(ledger.accepted, fact.modify_index))
    if newer and not ledger.told_to_stop:
        ledger = ledger._replace(
            newer_copy=max(ledger.newer_copy, fact.modify_index),
            owes_reconnected=ledger.received and fact.shown is ClientStatus.UNKNOWN,
        )
    return ledger._replace(wanted=True, misinformed=ledger.received)


def _group_deregistered(terms: Terms, ledger: Ledger) -> Ledger:
    delay = terms.group.shutdown_delay
    return ledger._replace(
        registered=False,
        delay_left=delay if ledger.delay_left is None else ledger.delay_left,
        due=ledger.due if ledger.due_stands else delay + terms.slack,
        due_stands=False,
    )


def _reported(ledger: Ledger, fact: f.Reported) -> Ledger:
    tasks = tuple(
        _buried(task) if shown is TaskState.DEAD else task._replace(shown=shown)
        for task, shown in zip(ledger.tasks, fact.states, strict=True)
    )
    ledger = ledger._replace(tasks=tasks, misinformed=False)
    if fact.status.is_terminal:
        return ledger._replace(finished=True, cut_off_left=None, delay_left=None, due=None)
    return ledger


def _buried(task: TaskLedger) -> TaskLedger:
    return TaskLedger(
        live=task.live,
        shown=TaskState.DEAD,
        registered=task.registered,
        set_up=task.set_up,
        over=True,
        failed=task.failed,
        may_start_in=None,
    )


def _turn_ended(terms: Terms, ledger: Ledger, granted: bool, certain: bool) -> Ledger:
    asked = ledger.asked
    if asked and granted:
        if asked.request is On.COLLECT:
            ledger = ledger._replace(collectable=ledger.collectable or ledger.finished)
            ledger = ledger._replace(may_collect=not ledger.collectable)
        elif asked.request is not On.SIGNAL:
            ledger = _restart_granted(terms, ledger, asked, certain)
    closing = ledger.told_to_stop or any(
        task.failed or (spec.leader and task.shown is TaskState.DEAD)
        for spec, task in pairs(terms, ledger)
    )
    return ledger._replace(
        asked=None,
        signal_recorded=False,
        signal_sent=False,
        stale_omission=False,
        newer_copy=0,
        kill_signals=ledger.kill_signals[-1:] if ledger.settles_signals else ledger.kill_signals,
        settles_signals=False,
        owes_reconnected=False,
        closing=closing,
    )


def _restart_granted(terms: Terms, ledger: Ledger, asked: f.Asked, certain: bool) -> Ledger:
    if asked.task is None and asked.request is not On.UNHEALTHY:
        earlier = ledger.restart_granted
        keep = not certain and earlier is On.RESTART_ALL
        ledger = ledger._replace(restart_granted=earlier if keep else asked.request)
    if not certain:
        return ledger
    tasks = (
        task._replace(doomed=True)
        if task.live and task.shown is TaskState.RUNNING and asked.task in (None, spec.name)
        else task
        for spec, task in pairs(terms, ledger)
    )
    return ledger._replace(tasks=tuple(tasks))


def _agent_died(terms: Terms, ledger: Ledger, mid_turn: bool) -> Ledger:
    """A deadline stands across a crash, unless the crash may have come before it was stored."""
    tasks = (
        task._replace(tended=False, due=None if mid_turn and _is_fresh(task) else task.due)
        for task in ledger.tasks
    )
    ledger = ledger._replace(tasks=tuple(tasks))
    if mid_turn:
        ledger = ledger._replace(due=None, misinformed=False)
        ledger = _turn_ended(terms, ledger, granted=True, certain=False)
    return ledger._replace(due_stands=ledger.due is not None)


def _is_fresh(task: TaskLedger) -> bool:
    """A kill_timeout that a whole turn set, and that has since run out, is surely stored."""
    return task.grace_left is None or task.due != 0


def _waited(ledger: Ledger, seconds: float) -> Ledger:
    def less(left: float | None) -> float | None:
        return left and max(0, left - seconds)

    def aged(task: TaskLedger) -> TaskLedger:
        window_left = less(task.window_left) or None
        return task._replace(
            may_start_in=less(task.may_start_in),
            restarts=task.restarts if window_left else 0,
            window_left=window_left,
            delay_left=less(task.delay_left),
            grace_left=less(task.grace_left),
            due=less(task.due),
        )

    cut_off_left = less(ledger.cut_off_left)
    return ledger._replace(
        tasks=tuple(map(aged, ledger.tasks)),
        told_to_stop=ledger.told_to_stop or cut_off_left == 0,
        cut_off_left=cut_off_left or None,
        delay_left=less(ledger.delay_left),
        due=less(ledger.due),
    )


def _for_task(
    terms: Terms, ledger: Ledger, spec: TaskSpec, task: TaskLedger, fact: f.Fact
) -> TaskLedger:
    if isinstance(fact, f.Deregistered):
        task = task._replace(registered=False, tended=False)
    match fact:
        case f.Recorded():
            return _recorded(spec, task, fact)
        case f.Started():
            return task._replace(live=task.live + 1, ran=True, may_start_in=None, trouble=None)
        case f.StartFailed():
            return task._replace(trouble=End.FAILURE if fact.recoverable else End.FATAL)
        case f.Exited():
            stopped = task._replace(doomed=False, delay_left=None, grace_left=None, due=None)
            return stopped._replace(
                live=task.live - 1, unhealthy=False, unread=False, exit=fact.exit
            )
        case f.SweepFailed():
            return task._replace(sweep_failed=True)
        case f.Adopted():
            return task._replace(unread=False)
        case f.Registered():
            return task._replace(registered=True, tended=True, delay_left=None)
        case f.Deregistered() if task.live and task.grace_left is None:
            for_check = task.down_for is On.UNHEALTHY and not must_end(terms, ledger)
            due = (0 if for_check else spec.shutdown_delay) + terms.slack
            return task._replace(
                delay_left=spec.shutdown_delay if task.delay_left is None else task.delay_left,
                due=due if task.due is None else task.due,
            )
        case f.Signalled() if not fact.foreign and not is_asked_signal(
            ledger, spec.name, fact.name
        ):
            return _signalled(terms, spec, task, fact.name)
    return task


def _signalled(terms: Terms, spec: TaskSpec, task: TaskLedger, name: str) -> TaskLedger:
    if task.grace_left is None:
        task = task._replace(grace_left=spec.kill_timeout, due=None)
    if name == "SIGKILL":
        return task._replace(due=None)
    return task._replace(due=spec.kill_timeout + terms.slack) if task.due is None else task


def _recorded(spec: TaskSpec, task: TaskLedger, fact: f.Recorded) -> TaskLedger:
    match fact.type:
        case EventType.RECEIVED if spec.restart.attempts:
            return task._replace(window_left=spec.restart.interval)
        case EventType.TASK_SETUP:
            return task._replace(set_up=True)
        case EventType.STARTED:
            return task._replace(announced=True)
        case EventType.TERMINATED:
            success = fact.exit is not None and fact.exit.code == 0
            return task._replace(
                announced=False,
                told_delay=False,
                owes_killed=task.told_killing,
                exit=None,
                excused=False,
                end=End.SUCCESS if success else End.FAILURE,
                over=success and spec.one_shot and task.down_for in (None, On.UNHEALTHY),
            )
        case EventType.RESTART_SIGNALED:
            request, _ = restart_named_in(fact.message)
            if request is On.RESTART_ALL and spec.role is not Role.POSTSTOP:
                shown = TaskState.PENDING if task.shown is TaskState.DEAD else task.shown
                task = task._replace(shown=shown, ran=False, over=False)
                task = task._replace(restarts=0, window_left=None)
            unhealthy = task.unhealthy or (request is On.UNHEALTHY and task.live > 0)
            return task._replace(down_for=request, unhealthy=unhealthy)
        case EventType.KILLING:
            return task._replace(told_killing=True, told_why=False)
        case EventType.SHUTDOWN_DELAY:
            return task._replace(told_delay=True)
        case EventType.SIBLING_FAILED | EventType.LEADER_DEAD | EventType.MAIN_DEAD:
            return task._replace(told_why=True)
        case EventType.DRIVER_MESSAGE:
            return task._replace(told_sweep_failed=True)
        case EventType.KILLED:
            return task._replace(owes_killed=False)
        case EventType.RESTARTING:
            task = task._replace(sweep_failed=False, told_sweep_failed=False)
            return _restarting(spec, task)._replace(end=None, down_for=None)
        case EventType.NOT_RESTARTING:
            return task._replace(over=True, failed=True)
    if fact.type in START_FAILURES:
        return task._replace(end=task.trouble, trouble=None, may_start_in=None)
    return task


def _restarting(spec: TaskSpec, task: TaskLedger) -> TaskLedger:
    policy = spec.restart
    if task.down_for in (On.RESTART, On.RESTART_ALL):
        return task._replace(may_start_in=0)
    if task.restarts >= policy.attempts:
        return task._replace(may_start_in=task.window_left)
    return task._replace(
        may_start_in=policy.delay,
        restarts=task.restarts + 1,
        window_left=task.window_left or policy.interval,
    )
