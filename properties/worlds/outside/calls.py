"""Calls a subject within a time limit, and says what is wrong with its answers."""

import contextlib
import os
import signal
import traceback
from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ....formats.errors import Inconclusive, InputError
from ..sandbox.processes import Process, Stuck, process_at
from .subject import SubjectStatus

_STATUS: TypeAdapter[SubjectStatus | None] = TypeAdapter(SubjectStatus | None)
_PIDS = TypeAdapter(list[int])


class _OutOfTime(BaseException):
    """No `except Exception` in a subject's own loop catches it."""


class SubjectCalls:
    def __init__(self, subject: type) -> None:
        self.name = subject.__name__
        self.waiting_for = ""  # what a step is held up by, for when its time runs out
        self._class = subject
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
        return agent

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
