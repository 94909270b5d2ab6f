"""Tasks that Nomad killed or failed although nothing called for it."""

from ...model.events import ClientStatus
from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..conformance.findings import AllocFindings
from ..conformance.kinds import Signature
from ..histories.history import History, Timeline
from ..readers.observations import LogSign

_REASONS = (T.SIBLING_FAILED, T.LEADER_DEAD, T.MAIN_DEAD, T.NOT_RESTARTING, T.SETUP_FAILURE,
            T.RESTART_SIGNALED, T.RECONNECTED)  # fmt: skip


def check(history: History, findings: AllocFindings) -> None:
    for task in history.tasks:
        _failed_for_nothing(task, findings)
    _unasked(history, findings)


def _unasked(history: History, findings: AllocFindings) -> None:
    """The machine stops a wanted group only for a failure, its leader, or the end of its work."""
    snapshots = history.snapshots
    if not any(snapshot.desired for snapshot in snapshots):
        return
    findings.tested(Invariant.JUSTIFIED_STOP)
    final = next(
        (s for s in snapshots if s.client == ClientStatus.COMPLETE and s.desired == "run"), None
    )
    if not final or any(s.desired not in ("", "run") for s in snapshots):
        return
    was_collected = findings.has(Invariant.GC_ONLY_TERMINAL)
    if was_collected or any(task.all(*_REASONS) for task in history.tasks):
        return
    for task in history.tasks:
        for step in task.all(T.KILLING)[:1]:
            alive = step.follows and not step.before.may_be_dead
            if alive and step.seen.text.startswith("Sent inter") and not task.known.facts.sidecar:
                sentence = "was killed, although the servers still want it and nothing failed."
                findings.add(Signature.KILLED_UNASKED, task.name, sentence, step, [final])


def _failed_for_nothing(task: Timeline, findings: AllocFindings) -> None:
    """The machine refuses a signal for a task that is not running, and restarts without fail."""
    for at, step in enumerate(task.steps):
        text = step.seen.text
        if step.what == T.KILLING and "failed to send signal" in text and "not running" in text:
            sentence = "was killed because a signal for it came while it was not running."
            context = task.steps[max(at - 2, 0) : at]
            findings.add(Signature.KILLED_BY_TEMPLATE, task.name, sentence, step, context)
        elif step.what == T.HOOK_FAILED and "logmon" in text:
            _logmon_failed(task, at, findings)


def _logmon_failed(task: Timeline, at: int, findings: AllocFindings) -> None:
    step = task.steps[at]
    decisions = (T.RESTARTING, T.NOT_RESTARTING, LogSign.NOT_RESTARTED)
    decision = next((s for s in task.steps[at + 1 : at + 4] if s.what in decisions), None)
    asked = [s for s in task.steps[max(at - 5, 0) : at] if s.what == T.RESTART_SIGNALED]
    if decision and "Reattachment process not found" in step.seen.text:
        sentence = "could not start, because Nomad kept to a log collector that was gone."
        findings.add(Signature.START_BLOCKED, task.name, sentence, step, [decision])
    elif decision and asked and "unrecoverable" in decision.seen.text:
        sentence = "was asked to restart, and was failed for an error in Nomad's log collector."
        findings.add(Signature.KILLED_BY_LOGMON, task.name, sentence, decision, [asked[-1], step])
