"""The real docker driver, with the rig standing before its client of the engine.

Calls that change a container go one at a time, so that the rig can see whom each has reached.
"""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, NamedTuple

from ....formats.node_offers import DockerOptions
from ....impl.descriptors import Descriptors
from ....impl.drivers.docker.driver import DockerDriver
from ....impl.drivers.docker.engine import PATIENCE, Engine
from ....impl.drivers.docker.errors import EngineRefusal, NoEngineAnswer, NotInEngine
from ....impl.drivers.docker.run import ContainerRun
from ....impl.ports import Post
from ...steps import Do

Owner = tuple[str, str]  # an allocation and a task


class EngineView(NamedTuple):
    """What the agent's harness must know of the engine, to tell when its host has caught up."""

    away: bool = False
    ended: frozenset[str] = frozenset()  # the IDs of containers that do not run
    armed: frozenset[tuple[Owner, Do]] = frozenset()  # faults, each for the next call that it fits


class CallNote(NamedTuple):
    owner: Owner
    call: str
    fault: Do | None  # that struck it


class SteeredDocker(DockerDriver):
    def __init__(
        self,
        data_dir: Path,
        descriptors: Descriptors,
        options: DockerOptions,
        tell: Callable[[CallNote], None],
    ) -> None:
        super().__init__(data_dir, descriptors, options)
        self.tell, self.view = tell, EngineView()
        self.one_at_a_time = asyncio.Lock()
        self.inspecting: set[object] = set()  # jobs, as in `unanswered`
        self.turned_away: set[object] = set()
        self.watched: list[str] = []

    def new_run(self, alloc_id: str, task: str, post: Post) -> ContainerRun:
        as_seen_by_run = copy.copy(self)
        as_seen_by_run.engine = _TaskEngine(self, (alloc_id, task))
        return ContainerRun(as_seen_by_run, alloc_id, task, post)

    def is_idle(self) -> bool:
        """A probe that has found the engine away can do no more until that is back."""
        if self.inspecting:
            return False
        if self.view.away:
            return not self.watched and self.unanswered <= self.turned_away
        return not self.unanswered and self.view.ended.isdisjoint(self.watched)

    def spend(self, owner: Owner, fault: Do) -> Do | None:
        if self.view.away or (owner, fault) not in self.view.armed:
            return None
        self.view = self.view._replace(armed=self.view.armed - {(owner, fault)})
        return fault


class _TaskEngine(Engine):
    def __init__(self, driver: SteeredDocker, owner: Owner) -> None:
        super().__init__(driver.engine.endpoint)
        self._driver, self._owner = driver, owner

    def _call(self, seconds: float | None = PATIENCE) -> Any:
        return self._driver.engine._call(seconds)

    async def inspect(self, container: str) -> dict[str, Any] | None:
        self._driver.inspecting.add(job := asyncio.current_task())
        try:
            return await super().inspect(container)
        except NoEngineAnswer:
            self._driver.turned_away.add(job)
            raise
        finally:
            self._driver.inspecting.discard(job)

    async def wait(self, container: str) -> None:
        self._driver.watched.append(container)
        try:
            await super().wait(container)
            async with self._driver.one_at_a_time:  # A kill is answered before the exit is.
                pass
        finally:
            self._driver.watched.remove(container)

    async def create(self, name: str, body: dict[str, Any]) -> str:
        """An engine that comes back without its containers would give each ten seconds."""
        async with self._driver.one_at_a_time, self._noted("create"):
            return await super().create(name, body | {"StopTimeout": 0})

    async def start(self, container: str) -> None:
        async with self._driver.one_at_a_time, self._noted("start", even_if_refused=True):
            await super().start(container)

    async def kill(self, container: str, signal: str) -> None:
        async with self._driver.one_at_a_time:
            if (shown := await self.inspect(container)) and shown["State"]["Running"]:
                self._refuse_for(Do.REFUSE_KILL, "kill")
            async with self._noted("kill"):
                await super().kill(container, signal)

    async def remove(self, container: str) -> None:
        async with self._driver.one_at_a_time:
            self._refuse_for(Do.FAIL_SWEEP, "remove")
            exists = await self.inspect(container)
            async with self._noted("remove") if exists else contextlib.nullcontext():
                await super().remove(container)

    def _refuse_for(self, fault: Do, call: str) -> None:
        if self._driver.spend(self._owner, fault):
            self._driver.tell(CallNote(self._owner, call, fault))
            raise EngineRefusal("refused by the rig", 500)

    @contextlib.asynccontextmanager
    async def _noted(self, call: str, even_if_refused: bool = False) -> AsyncIterator[None]:
        """The engine does what is asked. Its answer may then be lost."""
        refusal = None
        try:
            yield
        except EngineRefusal as error:
            if not even_if_refused or isinstance(error, NotInEngine):
                raise
            refusal = error
        fault = self._driver.spend(self._owner, Do.LOSE_ANSWER)
        self._driver.tell(CallNote(self._owner, call, fault))
        if fault:
            raise NoEngineAnswer("the Docker engine does not answer: the connection was lost")
        if refusal:
            raise refusal
