"""What all runs of `docker` share. The engine is left alone until a task needs it."""

import asyncio
import importlib
import threading
from pathlib import Path

from ....formats.job import TaskBlock
from ....formats.node_offers import DockerOptions
from ...descriptors import Descriptors
from ...keeper.processes import boot_id
from ...ports import Post
from ...prepare.task import prepare_task
from ..protocol import TaskContext
from .creates import LateContainers
from .engine import Engine
from .run import ContainerRun

AT_ONCE = 8
"""An engine that is given many more creates or starts answers none of them in time."""


class DockerDriver:
    def __init__(
        self,
        data_dir: Path,
        descriptors: Descriptors,
        options: DockerOptions,
        enforce_memory: bool = True,
    ) -> None:
        self.data_dir, self.descriptors, self.enforce_memory = data_dir, descriptors, enforce_memory
        self.engine = Engine(options.endpoint)
        self.late = LateContainers(data_dir, self.engine)
        self.turns = asyncio.Semaphore(AT_ONCE)
        self.unanswered: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        self.boot = boot_id()
        self.late.resume()

    async def close(self) -> None:
        await self.late.close()
        await self.engine.close()

    def is_quick(self, task: TaskBlock) -> bool:
        return False

    def prepare(self, context: TaskContext, cancelled: threading.Event) -> None:
        prepare_task(*context, cancelled)
        importlib.import_module("aiodocker")  # Here, where it does not hold up the agent.

    def new_run(self, alloc_id: str, task: str, post: Post) -> ContainerRun:
        return ContainerRun(self, alloc_id, task, post)

    def tidy(self) -> None:
        """Images stay."""

    def is_idle(self) -> bool:
        return not self.unanswered
