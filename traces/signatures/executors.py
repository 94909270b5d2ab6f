"""The executor, a task's parent in Nomad: what became of it, and of whoever took its PID."""

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..conformance.allowances import nomad
from ..conformance.automaton import Letter
from ..conformance.findings import Docket
from ..conformance.kinds import Signature
from ..conformance.tolerances import GRACE, RACE
from ..histories.history import History, TaskHistory, zone_offset
from ..histories.timeline import Step, at_most
from ..readers import messages
from ..readers.observations import Clock, Observation, Sign

_ENDS = (T.KILLED, T.STARTED, T.NOT_RESTARTING, Sign.LOOP_ENDED, Sign.MARKED)
_ORDERLY = (T.KILLING, T.RESTART_SIGNALED, Sign.CLOSED_IN_ORDER)
_REATTACHING = (Sign.REATTACH_FAILED, Sign.RECOVERY_FAILED, Sign.PLUGIN_KILLED)
_TO_NOTICE_EXIT = 5


def judge(history: History, other_kills: list[Observation], docket: Docket) -> None:
    for task in history.tasks:
        for at, step in enumerate(task.steps):
            if step.what in _REATTACHING:
                _kill_on_record(task, step, other_kills, docket)
            if step.what == Sign.PLUGIN_KILLED:
                _killed_by_pid(history, task, at, docket)
        for at, step in enumerate(task.steps):
            if step.what == T.TERMINATED:
                docket.tested(Invariant.TRUE_EXIT_STATUS)
                if messages.lost_executor(step.seen):
                    _lost(history, task, at, docket)
            elif step.what == Sign.KILL_FAILED:
                _kill_failed(task, at, docket)


def _kill_on_record(
    task: TaskHistory, step: Step, kills: list[Observation], docket: Docket
) -> None:
    """Windows records who ended a process. At a reattach, Nomad has nothing of its own to end."""
    own = (task.known.facts.command or "").lower()
    for kill in kills:
        docket.tested(Invariant.NO_FOREIGN_KILL)
        victim = kill.text.replace("/", "\\").lower()
        name = victim.rpartition("\\")[2]
        if name in own or name.startswith("nomad") or "\\alloc\\" in victim:
            continue
        offset = zone_offset(kill.time, step.time)
        zone_unknown = kill.source.clock is not step.seen.source.clock is Clock.ZONED
        same_second = offset == 0 or (offset and zone_unknown)
        if same_second and (Signature.STRANGER_KILLED, task.name) not in docket.findings:
            sentence = (
                f"{{task}} could not be re-adopted, and in that second Nomad ended {kill.text}, "
                "which is not the task's program."
            )
            docket.find(Signature.STRANGER_KILLED, task.name, sentence, kill, [step])


def _killed_by_pid(history: History, task: TaskHistory, at: int, docket: Docket) -> None:
    """The machine sends no signal after a failed handshake. Nomad kills the saved PID."""
    step, before = task.steps[at], task.steps[max(at - 12, 0) : at]
    gone = next((s for s in task.steps[at : at + 6] if s.what == Sign.REATTACHED_EXIT), None)
    if not gone or at_most(step.seen, gone.seen) > _TO_NOTICE_EXIT:
        return
    recent = [s for s in before if step.time - s.time < GRACE]
    silent = next((s for s in recent if s.what == Sign.NO_HANDSHAKE), None)
    restart = history.node.start_between(step.time - GRACE, step.time)
    exits = [s for s in recent if s.what == T.TERMINATED and not messages.lost_executor(s.seen)]
    orderly = exits or any(s.what in _ORDERLY for s in recent)
    if (silent or restart) and not orderly:
        sentence = (
            "{task} had a saved executor or log collector that did not answer as one, and Nomad "
            "killed whichever process had its PID."
        )
        docket.find(Signature.STRANGER_KILLED, task.name, sentence, step, [restart, silent, gone])


def _lost(history: History, task: TaskHistory, at: int, docket: Docket) -> None:
    step, machine = task.steps[at], nomad()
    if messages.exit_code(step.seen) == 0:
        sentence = "{task} is shown with exit code 0, but Nomad never learned how it ended."
        docket.find(Signature.FALSE_EXIT, task.name, sentence, step)
    if messages.met_stranger(step.seen) and not docket.has(Invariant.NO_FOREIGN_KILL):
        sentence = (
            "{task} was looked for at its executor's address, where something else answered. "
            "Nomad then kills whichever process has the executor's PID."
        )
        docket.find(Signature.STRANGER_KILLED, task.name, sentence, step)
    if docket.has(Invariant.NO_FOREIGN_KILL) or messages.hung_up(step.seen):
        return
    end = next((s for s in task.steps[at + 1 : at + 12] if s.what in _ENDS), None)
    if not end or history.node.start_between(step.time, end.time):
        return
    # To the machine this is the loss of the task's parent, after which the task still runs.
    if not machine.after(machine.with_process, (Letter.PARENT_LOST,), False) & machine.dead:
        what = "started again" if end.what == T.STARTED else "reported dead"
        sentence = f"{{task}} was {what} on the loss of its executor, which does not end a process."
        docket.find(Signature.EXECUTOR_LOST, task.name, sentence, end, [step])


def _kill_failed(task: TaskHistory, at: int, docket: Docket) -> None:
    """A log before 1.5 has no Terminated, but shows the executor vanish in the middle of a kill."""
    step, nearby = task.steps[at], task.steps[max(at - 2, 0) : at + 12]
    text = step.seen.text
    lost = "executor" in text.lower() and not messages.hung_up(step.seen)
    end = next((s for s in nearby if s.what in _ENDS and s.time >= step.time), None)
    exited = any(s.what == T.TERMINATED and s.time > step.time - RACE for s in nearby)
    if end and lost and not exited and not docket.has(Invariant.NO_LEAK):
        sentence = "{task} was reported dead, although its executor was lost while killing it."
        docket.find(Signature.EXECUTOR_LOST, task.name, sentence, end, [step])
