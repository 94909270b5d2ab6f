"""Runs the command of a script check in its task, as `alloc exec` would."""

import asyncio
import contextlib
from pathlib import Path

from ...formats.assignment import Assignment, NodeInfo
from ...formats.errors import InputError
from ...formats.job_parts import SECOND, ServiceCheck
from ..descriptors import Descriptors
from ..drivers.protocol import TaskContext, TaskRun
from ..exec_session import ExecOutput, ExecRequest, NotRunning
from ..prepare.errors import PrepareError, reason
from ..prepare.layout import alloc_dir
from ..prepare.services import script_of
from .check_probes import DEFAULT_TIMEOUT, MAX_OUTPUT, CheckOutcome, ScriptWarning
from .runs import TaskRuns, task_of

_DESCRIPTORS = 4  # the command's parent and three pipes
_WARNING = 1


class CheckScripts:
    def __init__(self, runs: TaskRuns, data_dir: Path, descriptors: Descriptors) -> None:
        self._runs, self._data_dir, self._descriptors = runs, data_dir, descriptors

    async def run(
        self, assignment: Assignment, owner: str | None, node: NodeInfo, check: ServiceCheck
    ) -> CheckOutcome | None:
        """A fault of the agent or the engine says nothing of the task: None, or an OSError."""
        name = owner or check.task_name
        run, task = self._runs.find(assignment.id, name), task_of(assignment, name)
        if not (run and task) or run.ended:
            return CheckOutcome(False, str(NotRunning(name)))
        context = TaskContext(assignment, task, node, alloc_dir(self._data_dir, assignment.id))
        self._descriptors.take(_DESCRIPTORS)
        try:
            return await _outcome(run, context, check)
        except NotRunning:  # It is being started, or its driver cannot tell.
            return None
        except (InputError, PrepareError) as error:
            return CheckOutcome(False, reason(error)[:MAX_OUTPUT])
        finally:
            self._descriptors.give_back(_DESCRIPTORS)


async def _outcome(run: TaskRun, context: TaskContext, check: ServiceCheck) -> CheckOutcome:
    request = ExecRequest(script_of(check, *context), tty=False)
    seconds, output = check.timeout / SECOND or DEFAULT_TIMEOUT, b""
    session = await run.open_exec(context, request)
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await session.end_input()
                while isinstance(item := await session.read(), ExecOutput):
                    output = (output + item.data)[-MAX_OUTPUT:]
                    await asyncio.sleep(0)  # A flood must not keep the agent from its turn.
                kind = ScriptWarning if item.code == _WARNING else CheckOutcome
                return kind(item.code == 0, output.decode(errors="replace"))
        return CheckOutcome(False, f"the script did not end within {seconds:g}s")
    finally:
        await session.close()
