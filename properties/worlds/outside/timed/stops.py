"""Whether a signal had a cause, came in its turn, and came at all."""

from collections.abc import Iterator
from math import inf

from .....model.specs import Role
from .....model.status import TaskState
from ....steps import ASKED_SIGNAL, UPDATED_SIGNAL, Do
from . import causes
from .history import (
    AGENT_DEATHS,
    EARLY,
    ENGINE_DEATHS,
    Duty,
    Findings,
    SeenHistory,
    SeenRun,
    TakenStep,
)

CHECK_TAKES = 5
"""The most seconds from a check's first failure to its restart, by the settings in the job."""


def kill_grace(seen: SeenHistory) -> Findings:
    for run in seen.runs:
        if causes.is_judged_stop(seen, run) and causes.stop_causes(seen, run):
            yield from _no_signal_comes_early(seen, run)
            yield from _sigkill_comes(seen, run)
        for stop in seen.taken(Do.STOP):
            if stop.granted and run.spec.role is not Role.POSTSTOP:
                wait = causes.longest_stop(seen) - run.spec.kill_timeout
                due = seen.due(max(stop.latest, run.start.latest), wait)
                message = f"{run.spec.kill_signal} for {run.spec.name} is overdue"
                yield Duty(message, due, min(run.stopped.earliest, run.end.earliest))


def _no_signal_comes_early(seen: SeenHistory, run: SeenRun) -> Findings:
    spec, (first, when) = run.spec, run.stop_signals[0]
    allowed = min(cause.at + cause.delay for cause in causes.stop_causes(seen, run))
    # A process that is killed takes its unread signals with it. The first process of a namespace
    # also loses those that come before it is ready for them.
    is_init = seen.traits.driver in ("exec", "docker")
    since = run.start.earliest if is_init and allowed <= run.start.latest else when.earliest
    may_have_had_it = first == "SIGKILL" and when.latest - since > spec.kill_timeout - EARLY
    # A run may keep the kill_signal that it began with.
    kill_signals = {spec.kill_signal, *[UPDATED_SIGNAL] * len(seen.taken(Do.UPDATE))}
    if first not in kill_signals and not may_have_had_it:
        yield f"{spec.name} got {first}, and no {spec.kill_signal} a kill_timeout before it"
    elif (left := allowed - when.latest) > EARLY:
        yield f"{spec.name} got {first} {left:.1f} s before its shutdown_delay ended"
    for name, then in run.stop_signals[1:]:
        left = when.earliest + spec.kill_timeout - then.latest
        if name not in kill_signals and left > EARLY and then.latest < causes.let_go(seen, run):
            yield f"{spec.name} got {name} {left:.1f} s before its kill_timeout ended"


def _sigkill_comes(seen: SeenHistory, run: SeenRun) -> Findings:
    is_restart = all(cause.do is not Do.STOP for cause in causes.stop_causes(seen, run))
    if not (is_restart and causes.may_have_forgotten(seen, run.stopped.earliest)):
        due = seen.due(run.stopped.latest, run.spec.kill_timeout, causes.longest_stop(seen))
        yield Duty(f"SIGKILL for {run.spec.name} is overdue", due, run.end.earliest)


def justified_stop(seen: SeenHistory) -> Findings:
    for run in _stopped_without_cause(seen, after=None):
        yield f"{run.spec.name} got {run.stop_signals[0][0]}, and nobody had asked for that"
    for run in seen.runs:
        asked = [step for step in seen.taken(Do.SIGNAL) if step.task in (None, run.spec.name)]
        for name, when in run.signals:
            is_asked = any(step.earliest <= when.latest for step in asked)
            if name == ASKED_SIGNAL and not is_asked and when.latest < causes.let_go(seen, run):
                yield f"{run.spec.name} got {name}, and nobody had asked for that"


def no_stale_view(seen: SeenHistory) -> Findings:
    for run in _stopped_without_cause(seen, after=Do.STALE_READ):
        yield f"{run.spec.name} was stopped because of an old view from the servers"


def gc_only_terminal(seen: SeenHistory) -> Findings:
    for run in _stopped_without_cause(seen, after=Do.COLLECT):
        yield f"the allocation was collected while {run.spec.name} was running"


def _stopped_without_cause(seen: SeenHistory, after: Do | None) -> Iterator[SeenRun]:
    """`after` is the step that led to it, if there is one that must lead to no stop."""
    patience = causes.longest_stop(seen) + seen.traits.tolerance
    for run in seen.runs:
        if causes.is_judged_stop(seen, run) and not causes.stop_causes(seen, run):
            since, until = run.stopped.earliest - patience, run.stopped.latest
            recent = seen.taken(Do.STALE_READ, Do.COLLECT, since=since, until=until)
            if after is (recent[-1].do if recent else None):
                yield run


def stop_completes(seen: SeenHistory) -> Findings:
    """Only what calls for a stop. That it ends is judged by the monitor in `model/`."""
    ending = causes.group_may_end(seen)
    for step in seen.taken(*causes.RESTARTS, Do.FAIL_CHECK, Do.SIGNAL):
        if step.granted and not causes.may_have_forgotten(seen, step.earliest):
            for run in _serving(seen, step):
                over = min(run.stopped.earliest, run.end.earliest, causes.let_go(seen, run), ending)
                yield _carried_out(seen, step, run, over)
    yield from _stops_when_cut_off(seen)


def _stops_when_cut_off(seen: SeenHistory) -> Findings:
    timeout = seen.group.stop_after_disconnect
    for away in seen.taken(Do.SERVERS_AWAY) if timeout is not None else ():
        due = away.earliest + (timeout or 0)
        deaths = seen.taken(*AGENT_DEATHS, *ENGINE_DEATHS, since=away.earliest)
        for run in (each for each in seen.runs if each.spec.role is not Role.POSTSTOP):
            excused = min([away.latest, *(death.earliest for death in deaths)])
            over = min(run.stopped.earliest, run.end.earliest, causes.let_go(seen, run), excused)
            message = f"{run.spec.name} runs on, long after the disconnect timeout"
            yield Duty(message, max(due, run.start.latest), over, causes.longest_stop(seen))


def _carried_out(seen: SeenHistory, step: TakenStep, run: SeenRun, over: float) -> Duty:
    name, anew = run.spec.name, causes.longest_stop(seen)
    if step.do is Do.SIGNAL:
        got = (w.earliest for n, w in run.signals if n == ASKED_SIGNAL and w.latest > step.earliest)
        message = f"a request to signal {name} was granted, and came to nothing"
        return Duty(message, seen.due(step.latest, 0), min(over, next(got, inf)))
    if step.do is Do.FAIL_CHECK:
        due, over = seen.due(step.earliest, 0, anew), min(over, step.latest)
        return Duty(f"{name} is never stopped for its failing check", due, over, CHECK_TAKES + anew)
    due = seen.due(step.latest, causes.delay_after(seen, step, run), anew)
    return Duty(f"{name} is never stopped for its restart", due, over)


def _serving(seen: SeenHistory, step: TakenStep) -> Iterator[SeenRun]:
    """The runs that the request is for, and that the supervisor had shown as running by then."""
    for run in seen.runs if seen.has_status else ():
        shown = [each for each in seen.shown(run.spec) if each[0] <= step.earliest]
        since, state = shown[-1] if shown else (-inf, None)
        is_known = state is TaskState.RUNNING and since >= run.start.earliest
        is_meant = step.task == run.spec.name or not (step.task or run.spec.role is Role.POSTSTOP)
        if is_known and is_meant:
            yield run
