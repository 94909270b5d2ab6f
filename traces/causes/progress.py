"""Where a task stands when the evidence ends, and the failures on its way there."""

import re
from dataclasses import dataclass

from ...model.events import EventType as T
from ..histories.history import Timeline
from ..histories.timeline import TaskStep, elapsed
from ..readers import messages
from ..readers.event_types import RESTORE_FAILED, SKIPPING_DELAY
from ..readers.observations import LogSign
from ..readers.patterns import lazy
from .explanation import ENDED_STATES, Condition

START_ERRORS = (T.DRIVER_FAILURE, T.FAILED_VALIDATION, T.DOWNLOAD_FAILED, T.HOOK_FAILED)
PLUGIN_HEALTHY = "Plugin became healthy"

_ROUTINE_KILL = lazy(r"$|Sent\b|Task is being killed$", re.IGNORECASE)
_BAD_NEWS = lazy(r"fail|unhealthy|exceed|error", re.IGNORECASE)
_GAVE_UP = lazy(r"Exceeded allowed|Error was unrecoverable")
_DEAD_SIGNS = (LogSign.LOOP_ENDED, LogSign.MARKED, LogSign.SHOWN_DEAD, LogSign.SHOWN_FINISHED)
_NO_NEWS = (T.RECEIVED, T.RECONNECTED, SKIPPING_DELAY, "Task hook message")


@dataclass
class Failure:
    step: TaskStep  # what ended the run, or kept it from starting
    started: TaskStep | None = None  # that run
    warning: TaskStep | None = None  # what was reported just before
    signal: TaskStep | None = None  # the last that Nomad sent to that run
    decision: TaskStep | None = None  # whether to restart


class TaskProgress:
    """Conformance says which states can explain a step. This keeps the reasons for the last."""

    def __init__(self, task: Timeline) -> None:
        self.task = task
        self.state = Condition.PENDING
        self.entered = next(iter(task.events), None)
        self.failures: list[Failure] = []
        self.is_failing = False  # it has not started since its last failure
        self.started: TaskStep | None = None
        self.notice: TaskStep | None = None  # the last word on the start that is under way
        self.warning: TaskStep | None = None
        self.unhealthy: TaskStep | None = None
        self.stop: TaskStep | None = None  # the first sign of a stop that was asked for
        self.kill_errors: list[TaskStep] = []
        self.requests: list[TaskStep] = []  # to restart, from a template or Vault
        self._signal: TaskStep | None = None
        self._open: Failure | None = None  # on which no decision has been seen
        self._clean_exit: TaskStep | None = None
        self._is_asked = False  # to restart
        for step in task.steps:
            self._take(step)

    def end(self, step: TaskStep | None = None, has_failed: bool = False) -> None:
        """The task is known to be dead, whether or not an event says so."""
        if self.state in ENDED_STATES:
            return
        if not self.stop and (self._open or (has_failed and self.is_failing)):
            self._enter(Condition.FAILED, self.failures[-1].step)
        else:
            has_run = self.state is Condition.RUNNING
            self._enter(Condition.FINISHED if has_run else Condition.STOPPED, step)

    def _is_signalled(self) -> bool:
        return self._is_asked or bool(self._open and self._open.step.what == T.RESTART_SIGNALED)

    def _is_over(self) -> bool:
        """Up to Nomad 0.8 a restart also went through Killing and Killed."""
        return self.state is Condition.FAILED or (
            self.stop is not None and not self._is_signalled()
        )

    def _enter(self, state: Condition, step: TaskStep | None) -> None:
        if state is not self.state:
            self.state, self.entered = state, step

    def _take(self, step: TaskStep) -> None:
        what = step.what
        if what == T.STARTED:
            self._start(step)
        elif what in _DEAD_SIGNS:
            self.end(step)
        elif what == T.RESTART_SIGNALED:
            self._restart_signal(step)
        elif what == T.RESTARTING:
            self._restart(step)
        elif what in (T.NOT_RESTARTING, LogSign.NOT_RESTARTED):
            self._no_restart(step)
        elif what == LogSign.KILL_FAILED:
            self.kill_errors.append(step)
        elif self.state in ENDED_STATES or what in _NO_NEWS:
            return
        elif what in (T.KILLING, T.SHUTDOWN_DELAY, T.SIBLING_FAILED, T.LEADER_DEAD, T.MAIN_DEAD):
            self._kill(step)
        elif what == T.KILLED or (what == T.TERMINATED and self.stop):
            self._killed(step)
        elif not self.stop:
            self._report(step)

    def _start(self, step: TaskStep) -> None:
        is_stopping = self.state is Condition.STOPPING and step.follows and not self.started
        self.started, self.is_failing, self._is_asked = step, False, False
        self.notice = self.warning = self.unhealthy = self._open = self._clean_exit = None
        self._signal = None
        if not is_stopping:  # A kill does not interrupt a start that is under way.
            self.state, self.entered, self.stop, self.kill_errors = (
                Condition.RUNNING,
                step,
                None,
                [],
            )

    def _fail(self, step: TaskStep) -> Failure:
        started = self.started if self.started and not self.is_failing else None
        self._open = Failure(step, started, self.warning, self._signal)
        self.failures.append(self._open)
        self.is_failing, self.notice, self.warning, self._clean_exit = True, None, None, None
        return self._open

    def _report(self, step: TaskStep) -> None:
        what, is_running = step.what, self.state is Condition.RUNNING
        if what == T.TERMINATED:
            self._exit(step)
        elif what == T.SETUP_FAILURE:
            self._fail(step)
            self._enter(Condition.FAILED, step)
        elif what in START_ERRORS and not (is_running and what == T.HOOK_FAILED):
            self._start_error(step)
        elif what == T.SIGNALING:
            self._signal = step
        elif what == T.ALLOC_UNHEALTHY:
            self.unhealthy = step
        elif what == PLUGIN_HEALTHY:
            self.warning = None
        elif what in (LogSign.RECOVERY_FAILED, RESTORE_FAILED):
            self.notice = step
            self._enter(Condition.PENDING, step)
        elif step.is_event and _BAD_NEWS.search(what):
            self.warning = self.warning or step
        elif step.is_event and not is_running:
            self.notice = step

    def _exit(self, step: TaskStep) -> None:
        is_service = self.task.known.one_shot is False or any(
            failure.step.seen.text == "Exit Code: 0" for failure in self.failures[-1:]
        )
        if self._is_signalled():
            self._enter(Condition.RESTARTING, step)
        elif step.seen.text in ("Exit Code: 0", "") and not is_service:
            self._clean_exit = step
            self._enter(Condition.FINISHED, step)
        else:
            self._fail(step)
            self.state, self.entered = Condition.EXITED, step

    def _start_error(self, step: TaskStep) -> None:
        """A log tells of a failed hook once as an event, and once more under its own name."""
        is_starting = bool(self.notice or self.failures)
        if not self._open or elapsed(self._open.step.seen, step.seen) > 1:
            self._fail(step)
        elif self._open.step.what == T.HOOK_FAILED and step.what != T.HOOK_FAILED:
            self._open.step = step
        # A hook also runs, and can fail, for a running task that a restarted agent takes back.
        is_sure = step.what != T.HOOK_FAILED or is_starting
        self._enter(Condition.PENDING if is_sure else Condition.NOT_SHOWN, step)

    def _restart_signal(self, step: TaskStep) -> None:
        if messages.by_check(step.seen) and self.state not in ENDED_STATES and not self.stop:
            if not self._open:
                self._fail(step)
            self._enter(Condition.RESTARTING, step)
        else:
            self._is_asked = True
            self.requests += [step] * step.seen.text.startswith(("Template", "Vault", "consul-"))

    def _restart(self, step: TaskStep) -> None:
        if self._is_over():
            return
        is_asked = self._is_asked or (not self._open and messages.wait(step.seen) == 0)
        if self._open or not is_asked:
            self._decide(step)
        self.state, self.entered = Condition.RESTARTING, step
        self.stop, self._is_asked = None, False

    def _no_restart(self, step: TaskStep) -> None:
        """Only the event always means a failure. The log's line also follows a clean exit."""
        if self._is_over():
            return
        if self._open or step.what == T.NOT_RESTARTING or _GAVE_UP.match(step.seen.text):
            self._decide(step)
            self._enter(Condition.FAILED, step)
        else:
            self._enter(Condition.FINISHED, step)

    def _decide(self, step: TaskStep) -> None:
        failure = self._open or self._fail(self._clean_exit or self.warning or step)
        failure.decision, self._open = step, None

    def _kill(self, step: TaskStep) -> None:
        """A hook that kills its task says why, and that fails the task."""
        if step.what == T.KILLING and not _ROUTINE_KILL.match(step.seen.text):
            self._fail(step)
            self._enter(Condition.FAILED, step)
            return
        self.stop = self.stop or step
        is_idle = self.is_failing or self.notice or not step.before.may_have_process
        has_process = self.state is Condition.RUNNING or not is_idle
        self._enter(Condition.STOPPING if has_process else Condition.STOPPED, step)

    def _killed(self, step: TaskStep) -> None:
        if self._open and self._open.step.what == T.TERMINATED and not self.stop:
            self.failures.pop()  # The kill's own exit, with the Killing row cut away.
            self.is_failing, self._open = False, None
        self._enter(Condition.STOPPED, step)
