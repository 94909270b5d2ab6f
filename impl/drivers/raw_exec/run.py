"""A run that is a process. The agent sees it end through its pidfd, and asks the keeper how."""

import asyncio
import contextlib
import logging
import os
import signal
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from ....formats.job import TaskBlock
from ....model.events import EventType, Exit, Identity, Notice, On, RunIdentity
from ....model.identity import is_same_process
from ...descriptors import PER_TASK, Descriptors
from ...exec_session import ExecRequest, ExecSession, NotRunning
from ...keeper.confinement import Isolation
from ...keeper.journal import RunRecord
from ...keeper.kernel import pidfd_send_signal
from ...keeper.log_entries import open_entry
from ...keeper.log_names import STREAMS
from ...keeper.logs import LogSpec
from ...keeper.messages import Message
from ...keeper.oom import died_of_oom
from ...linux.cgroup_layout import Cgroup
from ...linux.cgroups import Cgroups, oom_counter
from ...linux.keeper_link import KeeperLink
from ...linux.sweep import destroy_cgroup, destroy_group, kill_members
from ...linux.usage import Meter
from ...ports import Post, Usage
from ...prepare.errors import reason
from ...prepare.task import LaunchPlan
from ...retries import Retries
from ..protocol import Sent, TaskContext, TaskRun
from .exits import exit_of, launch_error, record_in
from .handle import Handle, close_quietly
from .session import open_session
from .spawn_request import confinement_request, log_spec, spawn_request

SWEEP_PATIENCE = 10.0
"""A frozen process, or one that waits for a dead disk, outlasts SIGKILL."""

Planner = Callable[[TaskContext], tuple[LaunchPlan, Isolation | None]]

log = logging.getLogger("allocward")


class SharedByRuns(Protocol):
    keeper: KeeperLink
    cgroups: Cgroups
    descriptors: Descriptors
    boot: str
    enforce_memory: bool


class ProcessRun(TaskRun):
    def __init__(
        self, driver: SharedByRuns, plan: Planner, alloc_id: str, task: str, post: Post
    ) -> None:
        super().__init__(alloc_id, task, post)
        self._driver, self._keeper, self._plan = driver, driver.keeper, plan
        self._held: Handle | None = None
        self._probed: Handle | None = None
        self._launched = False
        self._seen_to_end = False
        self._meter: Meter | None = None
        self._fifos: list[int] = []
        self._descriptors = 0  # of the tasks' share
        self._refused_signals: set[str] = set()
        self._retries = Retries(f"task {self.key}")

    def create(self, context: TaskContext, answered: Callable[[], None]) -> None:
        (plan, isolation), task, driver = self._plan(context), context.task, self._driver
        memory_mb = (task.resources.memory_limit_mb or 0) if driver.enforce_memory else 0
        self._reserve()
        logs = log_spec(context.alloc_dir, task)
        request = spawn_request(plan, logs, driver.cgroups, self.key, memory_mb)
        request |= confinement_request(context, isolation, driver.cgroups, self.key)

        def take(answer: Message) -> None:
            answered()
            if self.ended:
                return
            try:
                self._spawned(answer)
            except Exception as error:
                self._fail(f"failed to watch the process: {reason(error)}")
            self._hold_fifos(logs)

        self._keeper.ask("spawn", self.key, take, **request)

    def release(self) -> None:
        if (held := self._held) and not self.ended:
            self._ask("release", held.process, self._released)

    def probe(self, saved: RunIdentity) -> None:
        """To answer "nobody" for want of a look would start a second copy."""
        assert isinstance(saved, Identity)
        self._retry(f"look for process {saved.pid}", lambda: self._probe(saved))

    def _probe(self, saved: Identity) -> None:
        """The pidfd is opened before the keeper is asked, so no exit falls between the two."""
        self._drop_probed()
        self._probed = Handle.on(self._driver.boot, saved.pid)
        try:
            self._reserve(1)
        except OSError:  # This agent has a lower limit than the one that started the task.
            if self._probed:
                self._probed.close()
        lives = self._probed_lives()
        self._ask("record", saved, lambda record: self._tell_probed(saved, lives, record))

    def adopt(self, task: TaskBlock | None, alloc_dir: Path) -> None:
        if self._probed:
            self._hold(self._probed)
            self._probed, self._launched = None, True
        if task and (logs := log_spec(alloc_dir, task)):
            self._hold_fifos(logs)
            self._keeper.ask("adopt", self.key, lambda _: None, logs=logs)

    def send_signal(self, name: str, *, confirm: bool = False, sent: Sent = None) -> None:
        held, number = self._held, signal.Signals.__members__.get(name.upper())
        if held and number:
            self._retry(f"send {name}", lambda: self._send(held, number, sent))
        elif held:
            log.warning("cannot send %r to task %s: there is no such signal", name, self.key)

    def _send(self, held: Handle, number: signal.Signals, sent: Sent) -> None:
        try:
            with held.opened() as pidfd:
                if pidfd is not None:
                    pidfd_send_signal(pidfd, number)
                    if sent:
                        sent()
        except ProcessLookupError:
            pass
        except PermissionError as error:
            self._tell_refused(number.name, reason(error))
            if number is signal.SIGKILL:  # A stop cannot end without it.
                directories = self._cgroup().directories
                if not directories:
                    raise
                kill_members(directories[0])

    def _tell_refused(self, name: str, cause: str) -> None:
        if name not in self._refused_signals:
            self._refused_signals.add(name)
            message = f"cannot send {name} to the task: {cause}"
            self.post(On.NOTICE, notice=Notice(EventType.DRIVER_MESSAGE, message))

    async def open_exec(self, context: TaskContext, request: ExecRequest) -> ExecSession:
        if self.ended or not (self._held and self._launched):
            raise NotRunning(self.task)
        cgroups = self._driver.cgroups.find(self.key)
        return await open_session(context, self._plan, self._held, cgroups, request)

    def usage(self) -> Usage | None:
        if self._held is None or not self._launched:
            return None
        with contextlib.suppress(OSError):
            self._meter = self._meter or Meter(self._held.process, self._cgroup())
            return self._meter.measure()
        return None

    async def sweep(self, process: RunIdentity | None) -> None:
        """Cgroup and record are found by name."""
        if not self._seen_to_end:
            await self._keeper.call("drop", self.key)
        cgroups = self._driver.cgroups.find(self.key)
        try:
            async with asyncio.timeout(SWEEP_PATIENCE):
                for cgroup in cgroups:
                    await destroy_cgroup(cgroup)
                is_of_this_boot = process and process.boot == self._driver.boot
                if not cgroups and is_of_this_boot and isinstance(process, Identity):
                    variables = f"NOMAD_ALLOC_ID={self.alloc_id}", f"NOMAD_TASK_NAME={self.task}"
                    marks = {variable.encode(errors="replace") for variable in variables}
                    handle = self._handle_on(process)
                    await destroy_group(process, handle.pidfd if handle else None, marks)
        except TimeoutError:
            raise OSError(f"a process is left {SWEEP_PATIENCE:g} s after SIGKILL") from None
        await self._keeper.call("forget", self.key)

    def close(self) -> None:
        self._retries.close()
        self._drop_held()
        self._drop_probed()
        while self._fifos:
            close_quietly(self._fifos.pop())
        self._driver.descriptors.give_back(self._descriptors)
        self._descriptors = 0

    def _reserve(self, descriptors: int = PER_TASK) -> None:
        """Raises OSError if the agent cannot spare so many in all."""
        more = max(descriptors - self._descriptors, 0)
        self._driver.descriptors.take(more)
        self._descriptors += more

    def _fail(self, message: str) -> None:
        notice = Notice(EventType.DRIVER_FAILURE, message, recoverable=True)
        self.post(On.START_FAILED, notice=notice)

    def _retry(self, what: str, work: Callable[[], None]) -> None:
        self._retries.run(what, lambda: None if self.ended else work())

    def _hold_fifos(self, logs: LogSpec | None) -> None:
        """Never read. They keep the last output of a task that ends between two keepers."""
        if logs and not self._fifos:
            with contextlib.suppress(OSError):
                self._reserve()
                for stream in STREAMS:
                    flags = os.O_RDONLY | os.O_NONBLOCK
                    self._fifos.append(open_entry(logs.fifo(stream), stat.S_IFIFO, flags))

    def _spawned(self, answer: Message) -> None:
        if "error" in answer:
            self._fail(answer["error"])
            return
        child = Identity(*answer["process"]) if answer["process"] else None
        handle = Handle.on(self._driver.boot, child.pid) if child else None
        if child and handle and is_same_process(child, handle.process):
            handle.process = child
            self._hold(handle)
            self.post(On.SPAWNED, process=child)
            return
        if handle:
            handle.close()
        self._not_launched(None)

    def _released(self, record: RunRecord | None) -> None:
        if record and record.ran and not record.error:
            self._launched = True
            self.post(On.LAUNCHED)
        else:
            self._not_launched(record)

    def _not_launched(self, record: RunRecord | None) -> None:
        if notice := launch_error(record):
            self.post(On.START_FAILED, notice=notice)
        else:  # It died at the gate.
            oom = died_of_oom(self._blank_record(Identity("", 0, 0, None)), None)
            self.post(On.EXITED, exit=Exit(oom=oom, ran=False))

    def _process_ended(self, held: Handle) -> None:
        at = time.time_ns()
        self._retry("learn how it ended", lambda: self._ask_for_exit(held, at))

    def _ask_for_exit(self, held: Handle, at: int) -> None:
        # Now, since a kernel before 6.15 forgets the status as soon as init reaps an orphan.
        status = held.wait_status()

        def tell(record: RunRecord | None) -> None:
            self._seen_to_end = True
            if self._launched or (record and record.ran and not record.error):
                self.post(On.EXITED, exit=self._exit(held.process, record, status, at))
            else:
                self._not_launched(record)

        self._ask("record", held.process, tell)

    def _tell_probed(self, saved: Identity, lived: bool, record: RunRecord | None) -> None:
        lives = self._probed_lives() if record and record.ended else lived
        seen = self._probed.process if self._probed and lives else None
        if seen and is_same_process(saved, seen):
            ending = Exit()
        else:
            handle = self._handle_on(saved)
            status = handle.wait_status() if handle else None
            ending = self._exit(saved, record, status, None)
        self.post(
            On.PROBED,
            process=seen,
            exit=ending._replace(ran=bool(record and record.ran)),
            notice=launch_error(record),
            answer=self._keeper.answer,
        )

    def _exit(
        self, process: Identity, record: RunRecord | None, status: int | None, at: int | None
    ) -> Exit:
        return exit_of(record or self._blank_record(process), status, at, self._driver.boot)

    def _blank_record(self, process: Identity) -> RunRecord:
        return RunRecord(self.key, process, oom_counter=oom_counter(self._cgroup()))

    def _ask(self, op: str, process: Identity, then: Callable[[RunRecord | None], None]) -> None:
        def take(answer: Message) -> None:
            then(record_in(answer, self._keeper.directory, self.key, process))

        what = f"read the answer to {op!r}"
        self._keeper.ask(op, self.key, lambda answer: self._retry(what, lambda: take(answer)))

    def _hold(self, handle: Handle) -> None:
        self._drop_held()
        self._held, self.pid = handle, handle.process.pid
        self._retry("watch it", lambda: handle.watch(lambda: self._process_ended(handle)))

    def _drop_held(self) -> None:
        if self._held:
            self._held.close()
            self._held = self._meter = self.pid = None

    def _drop_probed(self) -> None:
        if self._probed:
            self._probed.close()
            self._probed = None

    def _probed_lives(self) -> bool:
        return self._probed is not None and self._probed.lives()

    def _handle_on(self, process: Identity) -> Handle | None:
        handles = filter(None, (self._held, self._probed))
        return next((each for each in handles if is_same_process(process, each.process)), None)

    def _cgroup(self) -> Cgroup:
        return next(iter(self._driver.cgroups.find(self.key)), Cgroup())
