"""The executor, a task's parent in Nomad: what became of it, and of whoever took its PID."""

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ...model.machine import Machine
from ..conformance.allowances import nomad
from ..conformance.automaton import Letter
from ..conformance.findings import AllocFindings
from ..conformance.kinds import Signature
from ..conformance.tolerances import GRACE, RACE
from ..histories.history import History, Timeline, zone_offset
from ..histories.timeline import TaskStep, at_most, elapsed
from ..readers import messages
from ..readers.observations import ClockKind, LogSign

_ENDS = (T.KILLED, T.STARTED, T.NOT_RESTARTING, LogSign.LOOP_ENDED, LogSign.MARKED)
_ORDERLY = (T.KILLING, T.RESTART_SIGNALED, LogSign.CLOSED_IN_ORDER)
_REATTACHING = (LogSign.REATTACH_FAILED, LogSign.RECOVERY_FAILED, LogSign.PLUGIN_KILLED)
_TO_NOTICE_EXIT = 5
_AT_ONCE = 0.5


def check(history: History, machine: Machine, findings: AllocFindings) -> None:
    for task in history.tasks:
        for at, step in enumerate(task.steps):
            if step.what in _REATTACHING:
                _kill_on_record(history, task, step, findings)
            if step.what == LogSign.PLUGIN_KILLED:
                _killed_by_pid(history, task, at, findings)
        for at, step in enumerate(task.steps):
            if step.what == T.TERMINATED:
                findings.tested(Invariant.TRUE_EXIT_STATUS)
                if messages.lost_executor(step.seen):
                    _lost(history, task, at, machine, findings)
            elif step.what == LogSign.KILL_FAILED:
                _kill_failed(task, at, findings)


def _kill_on_record(
    history: History, task: Timeline, step: TaskStep, findings: AllocFindings
) -> None:
    """Windows records who ended a process. At a reattach, Nomad has nothing of its own to end."""
    own = (task.known.facts.command or "").lower()
    for kill in history.other_kills:
        findings.tested(Invariant.NO_FOREIGN_KILL)
        victim = kill.text.replace("/", "\\").lower()
        name = victim.rpartition("\\")[2]
        if name in own or name.startswith("nomad") or "\\alloc\\" in victim:
            continue
        offset = zone_offset(kill.time, step.time)
        zone_unknown = kill.source.clock is not step.seen.source.clock is ClockKind.ZONED
        same_second = offset == 0 or (offset and zone_unknown)
        if same_second and (Signature.STRANGER_KILLED, task.name) not in findings.by_kind:
            sentence = (
                "could not be reattached after an agent restart, and in that second "
                f"Nomad ended {kill.text}, which is not the task's program."
            )
            findings.add(Signature.STRANGER_KILLED, task.name, sentence, kill, [step])


def _killed_by_pid(history: History, task: Timeline, at: int, findings: AllocFindings) -> None:
    """The machine sends no signal after a failed handshake. Nomad kills the saved PID."""
    step, before = task.steps[at], task.steps[max(at - 12, 0) : at]
    gone = next((s for s in task.steps[at : at + 6] if s.what == LogSign.REATTACHED_EXIT), None)
    if not gone or at_most(step.seen, gone.seen) > _TO_NOTICE_EXIT:
        return
    recent = [s for s in before if step.time - s.time < GRACE]
    silent = next((s for s in recent if s.what == LogSign.NO_HANDSHAKE), None)
    restart = history.node.start_between(step.time - GRACE, step.time)
    exits = [s for s in recent if s.what == T.TERMINATED and not messages.lost_executor(s.seen)]
    orderly = exits or any(s.what in _ORDERLY for s in recent)
    if (silent or restart) and not orderly:
        sentence = (
            "had a saved executor or log collector that did not answer as one, and Nomad "
            "killed whichever process had its PID."
        )
        findings.add(Signature.STRANGER_KILLED, task.name, sentence, step, [restart, silent, gone])


def _lost(
    history: History, task: Timeline, at: int, machine: Machine, findings: AllocFindings
) -> None:
    step, automaton = task.steps[at], nomad(machine)
    if messages.met_stranger(step.seen) and not findings.has(Invariant.NO_FOREIGN_KILL):
        sentence = (
            "was looked for at its executor's address, where something else answered. "
            "Nomad then kills whichever process has the executor's PID."
        )
        findings.add(Signature.STRANGER_KILLED, task.name, sentence, step)
    if findings.has(Invariant.NO_FOREIGN_KILL) or messages.hung_up(step.seen):
        return
    if _ended_with_its_task(task, at):
        return
    end = next((s for s in task.steps[at + 1 : at + 12] if s.what in _ENDS), None)
    if not end or history.node.start_between(step.time, end.time):
        return
    # To the machine this is the loss of the task's parent, after which the task still runs.
    if not automaton.after(automaton.with_process, (Letter.PARENT_LOST,), False) & automaton.dead:
        what = "started again" if end.what == T.STARTED else "reported dead"
        sentence = f"was {what} on the loss of its executor, which does not end a process."
        findings.add(Signature.EXECUTOR_LOST, task.name, sentence, end, [step])


def _ended_with_its_task(task: Timeline, at: int) -> bool:
    """When a task dies of its signal at once, its executor can exit before it has told how."""
    end = task.steps[at].seen
    requests = [s.seen for s in task.steps[max(at - 1, 0) : at] if s.what == T.KILLING]
    is_timed = end.source.clock is not ClockKind.NONE
    return is_timed and "EOF" in end.text and any(elapsed(r, end) < _AT_ONCE for r in requests)


def _kill_failed(task: Timeline, at: int, findings: AllocFindings) -> None:
    """A log before 1.5 has no Terminated, but shows the executor vanish in the middle of a kill."""
    step, nearby = task.steps[at], task.steps[max(at - 2, 0) : at + 12]
    text = step.seen.text
    lost = "executor" in text.lower() and not messages.hung_up(step.seen)
    end = next((s for s in nearby if s.what in _ENDS and s.time >= step.time), None)
    exited = any(s.what == T.TERMINATED and s.time > step.time - RACE for s in nearby)
    if end and lost and not exited and not findings.has(Invariant.NO_LEAK):
        sentence = "was reported dead, although its executor was lost while killing it."
        findings.add(Signature.EXECUTOR_LOST, task.name, sentence, end, [step])
