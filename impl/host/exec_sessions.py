"""Runs the commands of `alloc exec`, within the limits on their number and on open files."""

import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from ...formats.assignment import Assignment, NodeInfo
from ...formats.errors import InputError
from ...formats.phrases import printable
from ..descriptors import Descriptors
from ..drivers.protocol import TaskContext
from ..exec_session import ExecRequest, ExecSession, NotRunning
from ..prepare.errors import PrepareError, reason
from ..prepare.layout import alloc_dir
from .runs import TaskRuns, task_of

MAX_SESSIONS = 64
_DESCRIPTORS = 5  # the caller, the command's parent and three pipes

log = logging.getLogger("allocward")


class ExecSessions:
    def __init__(self, runs: TaskRuns, data_dir: Path, descriptors: Descriptors) -> None:
        self._runs, self._data_dir = runs, data_dir
        self._descriptors, self._count = descriptors, 0

    @contextlib.asynccontextmanager
    async def open(
        self, assignment: Assignment, name: str, node: NodeInfo, request: ExecRequest
    ) -> AsyncIterator[ExecSession]:
        if not (request.argv and request.argv[0]):
            raise InputError("name a command to run")
        if any("\0" in word for word in request.argv):
            raise InputError("an argument holds a NUL character")
        if self._count >= MAX_SESSIONS:
            raise InputError(f"this node already runs {MAX_SESSIONS} commands, which is its limit")
        run, task = self._runs.find(assignment.id, name), task_of(assignment, name)
        if not (run and task):
            raise NotRunning(name)
        context = TaskContext(assignment, task, node, alloc_dir(self._data_dir, assignment.id))
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._descriptors.take(_DESCRIPTORS)
                self._count += 1
                stack.callback(self._give_back)
                session = await run.open_exec(context, request)
            except (OSError, PrepareError) as error:
                raise InputError(f"cannot start the command: {reason(error)}") from None
            stack.push_async_callback(session.close)
            program = printable(request.argv[0][:200])  # Its arguments may hold a password.
            log.info("alloc exec runs %s in task %s", program, run.key)
            yield session

    def _give_back(self) -> None:
        self._count -= 1
        self._descriptors.give_back(_DESCRIPTORS)
