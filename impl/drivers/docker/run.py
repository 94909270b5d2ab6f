"""A run that is a container. Only the engine's account of it counts, and silence is no exit."""

import asyncio
import contextlib
import itertools
import time
import uuid
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from pathlib import Path
from typing import Any, Protocol

from ....formats.job import TaskBlock
from ....model.containers import ContainerState, ending, living
from ....model.events import Container, EventType, Notice, On, RunIdentity
from ...descriptors import PER_TASK, Descriptors
from ...exec_session import ExecRequest, ExecSession, NotRunning
from ...network.records import save_container_address
from ...ports import Post, Usage
from ...prepare.errors import reason
from ...prepare.layout import alloc_dir
from ...prepare.task import files_of
from ...retries import LONGEST_PAUSE, log_failure, pause_after
from ..protocol import Sent, TaskContext, TaskRun
from .creates import LateContainers, create_named
from .engine import Engine
from .errors import EngineError, EngineRefusal, NoEngineAnswer, NotInEngine
from .image import fetch_image
from .output import copy_output
from .readings import Consumption, address, consumption, inspection, nanoseconds
from .record import ContainerRecord, RecordFile
from .request import ContainerRequest, container_request, log_limits
from .session import open_session

STATS_SECONDS = 5.0
CALM_SECONDS = 60.0
"""After so long without a doubt, the next one is told and probed as if it were the first."""

_CANNOT_RUN = (126, 127)  # the codes of a container whose program is unfit or missing


class SharedByContainers(Protocol):
    engine: Engine
    late: LateContainers
    data_dir: Path
    descriptors: Descriptors
    boot: str
    enforce_memory: bool
    turns: asyncio.Semaphore
    unanswered: set[asyncio.Task[None]]


class ContainerRun(TaskRun):
    def __init__(self, driver: SharedByContainers, alloc_id: str, task: str, post: Post) -> None:
        super().__init__(alloc_id, task, post)
        self._driver, self._engine = driver, driver.engine
        self._alloc_dir = alloc_dir(driver.data_dir, alloc_id)
        self._record = RecordFile(self._alloc_dir, task)
        self._label = uuid.uuid4().hex
        self._created: Container | None = None
        self._probed: Container | None = None
        self._held: Container | None = None
        self._jobs: set[asyncio.Task[None]] = set()
        self._creating, self._signalling = asyncio.Lock(), asyncio.Lock()
        self._images_signal, self._names_a_signal = "", False
        self._has_noted_address = False
        self._doubts, self._doubted_at = 0, 0.0
        self._told: set[str] = set()
        self._usage: Usage | None = None
        self._descriptors = 0

    async def pull(self, context: TaskContext) -> None:
        config = self._request(context).config
        await fetch_image(self._engine, config, files_of(context.task, self._alloc_dir), self._tell)

    def create(self, context: TaskContext, answered: Callable[[], None]) -> None:
        request = self._request(context)
        self._reserve()
        self._names_a_signal = bool(context.task.kill_signal)
        self._answer(self._create(request, log_limits(context.task)))
        answered()  # A slow engine must not hold up other drivers' tasks.

    def release(self) -> None:
        if created := self._created:
            self._created = None
            self._answer(self._or_doubt("cannot tell whether it started", self._launch, created))

    def probe(self, saved: RunIdentity) -> None:
        assert isinstance(saved, Container)
        self._let_go()
        with contextlib.suppress(OSError):  # This agent may have a lower limit than the last.
            self._reserve()
        self._answer(self._probe(saved))

    def adopt(self, task: TaskBlock | None, alloc_dir: Path) -> None:
        if probed := self._probed:
            self._probed, self._names_a_signal = None, bool(task and task.kill_signal)
            self._hold(probed)

    def send_signal(self, name: str, *, confirm: bool = False, sent: Sent = None) -> None:
        if confirm and name == "SIGTERM" and not self._names_a_signal:
            name = self._images_signal or name
        if held := self._held:
            what = f"cannot send {name}"
            self._answer(self._or_doubt(what, self._signal, held, name, confirm, sent))

    async def open_exec(self, context: TaskContext, request: ExecRequest) -> ExecSession:
        if self.ended or not self._held:
            raise NotRunning(self.task)
        return await open_session(self._engine, self._held.id, request)

    def usage(self) -> Usage | None:
        return self._usage

    async def sweep(self, process: RunIdentity | None) -> None:
        async with self._creating:
            self._let_go()
        if known := process or self._created:
            assert isinstance(known, Container)
            await self._drain_output(known)
            await self._engine.remove(known.id)
        elif record := self._record.load():
            await self._driver.late.remove(self._engine, record.run)
        self._record.delete()

    def close(self) -> None:
        self._let_go()
        self._driver.descriptors.give_back(self._descriptors)
        self._descriptors = 0

    def _request(self, context: TaskContext) -> ContainerRequest:
        return container_request(context, self._label, self._driver.enforce_memory)

    def _reserve(self) -> None:
        self._driver.descriptors.take(PER_TASK - self._descriptors)
        self._descriptors = PER_TASK

    async def _create(self, request: ContainerRequest, limits: tuple[int, int] | None) -> None:
        record = ContainerRecord(run=self._label, tty=request.config.tty, log_limits=limits)
        async with self._driver.turns, self._creating:
            try:
                self._record.save(record)
                made = await create_named(self._engine, request.name, request.body)
                self._created = Container(self._driver.boot, made)
            except Exception as error:
                status = error.status if isinstance(error, EngineRefusal) else None
                self._fail(f"Failed to create container: {reason(error)}", _may_pass(status))
                if status or (isinstance(error, NoEngineAnswer) and not error.was_sent):
                    self._record.delete()
            else:
                self.post(On.SPAWNED, process=self._created)

    async def _launch(self, created: Container) -> None:
        refusal = None
        try:
            async with self._driver.turns:
                await self._engine.start(created.id)
        except EngineRefusal as error:
            refusal = error
        found = inspection(await self._inspect(created))
        has_started = found is not None and found.state is not ContainerState.CREATED
        if refusal and not has_started:
            self._fail(f"Failed to start container: {refusal}", _may_pass(refusal.status))
        elif found and has_started and not refusal:
            launched = created._replace(started=found.started)
            self.post(On.LAUNCHED, process=launched)
            self._hold(launched)
        elif found is None:
            self.post(On.EXITED, exit=ending(created, found, self._driver.boot))
        else:
            raise refusal or NoEngineAnswer("the Docker engine took the start, and shows none")

    async def _probe(self, saved: Container) -> None:
        for failures in itertools.count(self._doubts):
            await asyncio.sleep(pause_after(failures) if failures else 0)
            try:
                shown = await self._inspect(saved)
                found = inspection(shown)
                break
            except Exception as error:
                if notice := self._news("waiting to learn what became of the container", error):
                    self.post(On.NOTICE, notice=notice)
        notice = None
        if shown and found and found.state is ContainerState.CREATED and shown["State"]["Error"]:
            message = f"Failed to start container: {shown['State']['Error']}"
            may_pass = shown["State"]["ExitCode"] not in _CANNOT_RUN
            notice = Notice(EventType.DRIVER_FAILURE, message, may_pass)
        self._probed = living(saved, found, self._driver.boot)
        ended = ending(saved, found, self._driver.boot)
        self.post(On.PROBED, process=self._probed, exit=ended, notice=notice)

    async def _inspect(self, container: Container) -> dict[str, Any] | None:
        """It also notes what a stop, services and checks need to know."""
        if shown := await self._engine.inspect(container.id):
            self._images_signal = str(shown["Config"].get("StopSignal") or "")
            if not self._has_noted_address and shown["State"]["Running"]:
                with contextlib.suppress(OSError):
                    save_container_address(self._alloc_dir, self.task, address(shown))
                    self._has_noted_address = True
        return shown

    def _hold(self, container: Container) -> None:
        self._held = container
        self._start(self._or_doubt("lost sight of the container", self._watch, container))
        self._start(self._follow_output(container))
        self._start(self._measure(container))

    async def _watch(self, held: Container) -> None:
        # A first look, since the wait would not end if somebody had started it again.
        if await self._has_ended(held):
            return
        await self._engine.wait(held.id)
        if not await self._has_ended(held):
            raise NoEngineAnswer("the Docker engine stopped waiting while it runs")

    async def _has_ended(self, held: Container) -> bool:
        found = inspection(await self._inspect(held))
        if living(held, found, self._driver.boot) != held:
            self.post(On.EXITED, exit=ending(held, found, self._driver.boot))
        return self.ended

    async def _signal(self, held: Container, name: str, confirm: bool, sent: Sent) -> None:
        try:
            async with self._signalling:  # in the order in which they were asked for
                await self._engine.kill(held.id, name)
        except EngineRefusal:
            if not await self._has_ended(held):
                raise
        if confirm:
            self.post(On.SIGNAL_SENT)
        if sent:
            sent()

    async def _follow_output(self, held: Container) -> None:
        while True:
            try:
                await copy_output(self._engine, held.id, self._alloc_dir, self.task, follow=True)
            except EngineError:
                pass  # The watch tells of it.
            except Exception as error:
                log_failure(f"task {self.key}: cannot copy its output yet", error)
            await asyncio.sleep(LONGEST_PAUSE)

    async def _drain_output(self, container: Container) -> None:
        """Output that can never be had must not keep the container."""
        try:
            await copy_output(self._engine, container.id, self._alloc_dir, self.task, follow=False)
        except NoEngineAnswer:
            raise
        except NotInEngine:
            pass
        except OSError as error:
            log_failure(f"task {self.key}: cannot copy its last output", error)

    async def _measure(self, held: Container) -> None:
        last = Consumption(nanoseconds(str(held.started)), 0, 0)
        while True:
            with contextlib.suppress(EngineError, LookupError, ValueError):
                now = consumption(await self._engine.stats(held.id))
                if now.at > last.at:
                    percent = 100 * max(now.cpu - last.cpu, 0) / (now.at - last.at)
                    self._usage, last = Usage(percent, now.memory_bytes), now
            await asyncio.sleep(STATS_SECONDS)

    async def _or_doubt(
        self, what: str, work: Callable[..., Coroutine[None, None, None]], *arguments: object
    ) -> None:
        """After a failure nothing is held, and so nothing more is said, until the next probe."""
        try:
            await work(*arguments)
        except Exception as error:
            if time.monotonic() > self._doubted_at + CALM_SECONDS:
                self._doubts, self._told = 0, set()
            self._doubts, self._doubted_at = self._doubts + 1, time.monotonic()
            self._let_go()
            self.post(On.CANNOT_TELL, notice=self._news(what, error))

    def _news(self, what: str, error: Exception) -> Notice | None:
        if (message := f"{what}: {reason(error)}") in self._told:
            return None
        self._told.add(message)
        log_failure(f"task {self.key}: {what}", error)
        return Notice(EventType.DRIVER_MESSAGE, message)

    def _tell(self, message: str) -> None:
        self.post(On.NOTICE, notice=Notice(EventType.DRIVER_MESSAGE, message))

    def _fail(self, message: str, recoverable: bool) -> None:
        self.post(On.START_FAILED, notice=Notice(EventType.DRIVER_FAILURE, message, recoverable))

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._jobs.add(job := asyncio.create_task(work))
        job.add_done_callback(self._jobs.discard)
        return job

    def _answer(self, work: Coroutine[None, None, None]) -> None:
        self._driver.unanswered.add(job := self._start(work))
        job.add_done_callback(self._driver.unanswered.discard)

    def _let_go(self) -> None:
        self._held = self._probed = self._usage = None
        for job in self._jobs:
            job.cancel()


def _may_pass(status: int | None) -> bool:
    """As in Nomad, all may but a request that the engine finds wrong."""
    return status != HTTPStatus.BAD_REQUEST
