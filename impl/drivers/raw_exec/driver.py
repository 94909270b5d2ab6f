"""Sets up what all runs of `raw_exec` share: the keeper and the cgroups."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path

from ....formats.job import TaskBlock
from ....model.events import Event, On
from ...descriptors import Descriptors
from ...keeper import kernel
from ...keeper.address import keeper_pid
from ...keeper.processes import boot_id
from ...linux.cgroups import Cgroups
from ...linux.keeper_link import KeeperError, KeeperLink
from ...ports import Post
from ...prepare.errors import FAILED_VALIDATION, PrepareError
from ...prepare.task import is_quick, launch_plan, prepare_task
from ..protocol import TaskContext
from .run import ProcessRun

log = logging.getLogger("allocward")


class RawExec:
    def __init__(
        self,
        broadcast: Callable[[Event], None],
        data_dir: Path,
        descriptors: Descriptors,
        enforce_memory: bool = True,
    ) -> None:
        self.keeper = KeeperLink(data_dir / "keeper", lambda: broadcast(Event(On.KEEPER_LOST)))
        self.descriptors, self.enforce_memory = descriptors, enforce_memory
        self._started = False

    async def start(self) -> None:
        """Find the keeper or start one."""
        try:
            os.close(kernel.pidfd_open(os.getpid()))
        except OSError as error:
            message = f"running tasks needs pidfds, which came with Linux 5.3: {error.strerror}"
            raise KeeperError(message) from None
        await self.keeper.start()
        self.cgroups = Cgroups(self.keeper.directory, keeper_pid(self.keeper.directory))
        if shortcomings := self.cgroups.shortcomings(self.enforce_memory):
            log.warning("%s", shortcomings)
        self.boot, self._started = boot_id(), True

    async def close(self) -> None:
        """The keeper lives on for as long as it has tasks."""
        await self.keeper.close()
        self.tidy()

    def is_quick(self, task: TaskBlock) -> bool:
        return is_quick(task)

    def prepare(self, context: TaskContext, cancelled: threading.Event) -> None:
        if context.task.driver != "raw_exec":  # It stands in for a driver that is not here.
            message = f'this agent does not support driver "{context.task.driver}"'
            raise PrepareError(message, False, FAILED_VALIDATION)
        prepare_task(*context, cancelled)

    def new_run(self, alloc_id: str, task: str, post: Post) -> ProcessRun:
        return ProcessRun(self, lambda context: (launch_plan(*context), None), alloc_id, task, post)

    def tidy(self) -> None:
        if self._started:
            self.cgroups.tidy()

    def is_idle(self) -> bool:
        return self.keeper.is_idle()
