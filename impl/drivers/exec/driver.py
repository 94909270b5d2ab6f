"""Runs `exec` tasks on the keeper and the cgroups of `raw_exec`, which starts and closes them."""

import threading

from ....formats.job import TaskBlock
from ....formats.job_needs import why_no_driver
from ...ports import Post
from ...prepare.errors import DRIVER_FAILURE, PrepareError
from ...prepare.task import is_quick, prepare_task
from ..protocol import TaskContext
from ..raw_exec.run import ProcessRun, SharedByRuns
from .plan import isolated_plan


class Exec:
    def __init__(self, raw_exec: SharedByRuns) -> None:
        self._shared = raw_exec

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        pass

    def is_quick(self, task: TaskBlock) -> bool:
        return is_quick(task)

    def prepare(self, context: TaskContext, cancelled: threading.Event) -> None:
        if message := why_no_driver("exec"):
            raise PrepareError(message, False, DRIVER_FAILURE)
        prepare_task(*context, cancelled)

    def new_run(self, alloc_id: str, task: str, post: Post) -> ProcessRun:
        return ProcessRun(self._shared, isolated_plan, alloc_id, task, post)

    def tidy(self) -> None:
        pass

    def is_idle(self) -> bool:
        return True
