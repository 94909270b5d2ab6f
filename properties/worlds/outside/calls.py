"""Calls a subject within a time limit, and says what is wrong with its answers."""

import contextlib
import os
import signal
import time
import traceback
from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ....formats.errors import Inconclusive, InputError
from ....formats.job_parts import HOUR
from ...subject import SubjectStatus
from ..sandbox.processes import Process, Stuck, process_at

_STATUS: TypeAdapter[SubjectStatus | None] = TypeAdapter(SubjectStatus | None)
_DAY = 24 * HOUR
_PIDS = TypeAdapter(list[int])


class _OutOfTime(BaseException):
    """No `except Exception` in a subject's own loop catches it."""


class SubjectCalls:
    def __init__(self, subject: type) -> None:
        self.name = subject.__name__
        self.waiting_for = ""  # what a step is held up by, for when its time runs out
        self.agents: set[int] = set()  # every PID that `start` has returned
        self._class, self._began = subject, time.time_ns()
        self._subject: Any = None

    @contextlib.contextmanager
    def within(self, seconds: float, step: str) -> Iterator[None]:
        def give_up(*_: object) -> None:
            raise _OutOfTime

        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        except _OutOfTime:
            cause = self.waiting_for or "a process of a task did not answer the rig"
            raise Inconclusive(f"{step} was given up after {seconds:g} s: {cause}") from None
        except Stuck as error:
            raise Inconclusive(f"{step} was given up: {error}") from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def make(self, folder: Path) -> None:
        with self._calling("__init__"):
            self._subject = self._class(folder)

    def call(self, method: str, *arguments: object) -> Any:
        with self._calling(method):
            return getattr(self._subject, method)(*arguments)

    def start(self) -> Process:
        pid = self.call("start")
        if type(pid) is not int or pid <= os.getpid():
            raise InputError(
                f"{self.name}.start() returned {pid!r}. It must start the agent as a process of "
                "its own, and return that PID"
            )
        if (agent := process_at(pid)) is None or agent.has_exited():
            raise Inconclusive(f"the agent that {self.name}.start() returned has already ended")
        self.agents.add(pid)
        return agent

    def ask(self, request: str, job: str, task: str | None) -> bool:
        if (answer := self.call("ask", request, job, task)) is None:
            raise InputError(f"{self.name}.ask() returned None, and not True or False")
        return bool(answer)

    def elsewhere(self) -> list[int]:
        found = self.call("elsewhere")
        with contextlib.suppress(ValidationError):
            if os.getpid() < min(pids := _PIDS.validate_python(found), default=inf):
                return pids
        raise InputError(f"{self.name}.elsewhere() returned {found!r}, and not its servers' PIDs")

    def status(self, job: str, tasks: list[str]) -> SubjectStatus | None:
        try:
            status = _STATUS.validate_python(self.call("status", job))
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"[{key!r}]" for key in first["loc"])
            given = "" if first["type"] == "missing" else f", not {first['input']!r:.200}"
            raise InputError(f"{self.name}.status(){where}: {first['msg']}{given}") from None
        shown = status and status["TaskStates"]
        if others := [name for name in shown or () if name not in tasks]:
            raise InputError(
                f"{self.name}.status()['TaskStates'] has {others[0]!r}, and the tasks of the job "
                f"{job} are named {', '.join(tasks)}"
            )
        times = (e["Time"] for task in (shown or {}).values() for e in task.get("Events") or ())
        for given_time in (each for each in times if abs(each - self._began) > _DAY):
            raise InputError(
                f"{self.name}.status() has an event with the Time {given_time}. It must be in "
                f"nanoseconds since 1970, and the run began at {self._began}"
            )
        return status

    @contextlib.contextmanager
    def _calling(self, method: str) -> Iterator[None]:
        before, self.waiting_for = self.waiting_for, f"{self.name}.{method}() had not returned"
        try:
            yield
        except Inconclusive:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [frame for frame in frames if frame.filename != __file__]
            lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
            raise Inconclusive(
                f"{self.name}.{method}() raised an error:\n{''.join(lines).rstrip()}"
            ) from None
        self.waiting_for = before
