"""Carries out the machine's acts on this Linux machine. It decides nothing."""

import asyncio
import functools
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ...formats.assignment import Assignment, NodeInfo
from ...formats.job import Task
from ...model import effects as fx
from ...model.events import Event, EventType, Identity, Notice, On
from ..keeper import kernel
from ..keeper.address import keeper_pid
from ..keeper.logs import LogSpec
from ..keeper.messages import Message
from ..keeper.processes import boot_id
from ..ports import Held
from ..prepare.errors import PrepareError, reason
from ..prepare.layout import log_dir, remove_alloc_dir
from ..prepare.services import resolve_services
from ..prepare.task import is_quick, launch_plan, prepare_task
from .cgroups import Cgroups, oom_counter
from .checks import CheckResult, Checks
from .keeper_link import RETRY_SECONDS, KeeperError, KeeperLink
from .pacer import Pacer
from .run import Run, Surroundings
from .task_logs import alloc_dir, path_safe
from .usage import Usage

MIB = 1 << 20
MAX_PREPARATIONS = 32
"""How many tasks download artifacts or render templates at once."""

log = logging.getLogger("allocward")

# Cached, since a second host in this process would take the raised limit for the original.
_original_descriptor_limit = functools.cache(kernel.raise_descriptor_limit)


class Listener(Protocol):
    """The part of the agent that a host talks to."""

    def post(self, alloc_id: str, event: Event) -> None: ...

    def broadcast(self, event: Event) -> None: ...


class _Preparation(NamedTuple):
    cancelled: threading.Event
    work: Future[Notice | None]
    done: asyncio.Future[Notice | None]


class LinuxHost:
    def __init__(
        self, agent: Listener, data_dir: Path, node: NodeInfo, *, enforce_memory: bool = True
    ) -> None:
        self.node = node
        self.check_listeners: list[Callable[[str], None]] = []
        """Each is called with an allocation's ID when its checks, or their statuses, change."""
        self._agent, self._data_dir = agent, data_dir.absolute()
        self._enforce_memory = enforce_memory
        self._keeper = KeeperLink(self._data_dir / "keeper", self._keeper_lost)
        self._checks = Checks(self._unhealthy, self._checks_changed)
        self._pacer = Pacer()
        self._runs: dict[str, dict[str, Run]] = {}  # by allocation, then by task
        self._preparations: dict[Run, _Preparation] = {}
        self._sweeping: set[Run] = set()
        self._jobs: set[asyncio.Task[None]] = set()
        self._threads = ThreadPoolExecutor(MAX_PREPARATIONS, "prepare")
        self._started = False

    async def start(self) -> None:
        """Find the keeper or start one. Raises KeeperError."""
        try:
            os.close(kernel.pidfd_open(os.getpid()))
        except OSError:
            raise KeeperError("running tasks needs pidfds, which came with Linux 5.3") from None
        self._descriptor_limit = _original_descriptor_limit()
        await self._keeper.start()
        directory = self._keeper.directory
        cgroups = Cgroups(directory, keeper_pid(directory))
        if shortcomings := cgroups.shortcomings(self._enforce_memory):
            log.warning("%s", shortcomings)
        self._around = Surroundings(asyncio.get_running_loop(), self._keeper, cgroups, boot_id())
        self._started = True

    async def close(self) -> None:
        """Tasks live on, and so does the keeper for as long as it has any."""
        self._pacer.close()
        self._checks.close()
        for preparation in self._preparations.values():
            preparation.cancelled.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        for job in self._jobs:
            job.cancel()
        for run in [run for runs in self._runs.values() for run in runs.values()]:
            run.close()
        await asyncio.gather(*self._jobs, return_exceptions=True)
        await self._keeper.close()
        if self._started:
            self._around.cgroups.tidy()

    def perform(self, held: Held, act: fx.Act) -> None:
        match act:
            case fx.Register():
                self._register(held, act.task)
            case fx.Deregister():
                self._checks.deregister(held.id, act.task)
            case fx.Remove():
                self._background(self._remove(held.id))
            case fx.Signal(task=str(task)):
                if run := self._runs.get(held.id, {}).get(task):
                    run.send_signal(act.name)
            case fx.Act(task=str(task)) if held.assignment:
                self._perform_on_run(self._run(held.id, task), held.assignment, task, act)

    def updated(self, held: Held) -> None:
        for task in self._checks.registered(held.id):
            self._register(held, task)

    def flush(self) -> None:
        self._pacer.wake()

    def when_free(self, admission: Callable[[], None]) -> None:
        """Call it once no start in hand can be taken any further for now."""
        self._pacer.admissions.append(admission)
        self._pacer.wake()

    def is_idle(self) -> bool:
        """Whether a keeper is connected and every act has been answered. Checks do not count."""
        busy = self._preparations or self._jobs
        return not busy and self._pacer.is_idle() and self._keeper.is_idle()

    def usage(self, alloc_id: str) -> dict[str, Usage]:
        """Of each task that is running."""
        measured = {task: run.usage() for task, run in self._runs.get(alloc_id, {}).items()}
        return {task: usage for task, usage in measured.items() if usage}

    def check_results(self, alloc_id: str) -> list[CheckResult]:
        return self._checks.results(alloc_id)

    def _perform_on_run(self, run: Run, assignment: Assignment, name: str, act: fx.Act) -> None:
        match act:
            case fx.Prepare():
                self._pacer.preparations.append(lambda: self._prepare(run, assignment, name))
            case fx.Spawn():
                self._pacer.spawns.append(lambda: self._spawn(run, assignment, name))
            case fx.Release():
                run.release()
            case fx.Probe():
                run.probe(act.process)
            case fx.Adopt():
                task = _task_of(assignment, name)
                run.adopt(self._log_spec(assignment.id, task) if task else None)
            case fx.Sweep() if run not in self._sweeping:
                run.silent = True
                self._sweeping.add(run)
                self._background(self._sweep(run, assignment.id, name, act.process))

    def _run(self, alloc_id: str, task: str) -> Run:
        runs = self._runs.setdefault(alloc_id, {})
        if task not in runs:
            key = f"{path_safe(alloc_id)}/{path_safe(task)}"
            runs[task] = Run(self._around, key, functools.partial(self._post, alloc_id, task))
        return runs[task]

    def _post(self, alloc_id: str, task: str | None, kind: On, **fields: Any) -> None:
        self._agent.post(alloc_id, Event(kind, task, **fields))

    def _prepare(self, run: Run, assignment: Assignment, name: str) -> None:
        if run.silent or run in self._preparations:
            return
        task, cancelled = _task_of(assignment, name), threading.Event()
        directory = alloc_dir(self._data_dir, assignment.id)

        def work() -> Notice | None:
            try:
                prepare_task(assignment, _required(task), self.node, directory, cancelled)
            except Exception as error:
                return _notice_of(error, EventType.SETUP_FAILURE)
            return None

        def finish(failure: Notice | None) -> None:
            self._preparations.pop(run, None)
            if failure:
                run.fail(failure)
            elif not run.silent:
                self._post(assignment.id, name, On.PREPARED)

        if task is None or is_quick(task):
            finish(work())
        else:
            submitted = self._threads.submit(work)
            done = asyncio.wrap_future(submitted)
            self._preparations[run] = _Preparation(cancelled, submitted, done)
            done.add_done_callback(lambda _: None if done.cancelled() else finish(done.result()))

    def _spawn(self, run: Run, assignment: Assignment, name: str) -> None:
        if not run.silent:
            try:
                request = self._spawn_request(run, assignment, name)
            except Exception as error:
                run.fail(_notice_of(error, EventType.DRIVER_FAILURE))
            else:
                run.spawn(request, self._pacer.spawn_answered)
                return
        self._pacer.spawn_answered()

    def _spawn_request(self, run: Run, assignment: Assignment, name: str) -> Message:
        task = _required(_task_of(assignment, name))
        plan = launch_plan(assignment, task, self.node, alloc_dir(self._data_dir, assignment.id))
        limit = (task.resources.memory_limit_mb or 0) * MIB if self._enforce_memory else 0
        try:
            cgroup = self._around.cgroups.create(run.key, limit)
        except OSError as error:
            message = f"failed to make the task's cgroup: {error.strerror}"
            raise PrepareError(message, True, EventType.DRIVER_FAILURE) from None
        return {
            "argv": plan.argv,
            "env": plan.env,
            "cwd": str(plan.cwd),
            "user": plan.user and [plan.user.uid, plan.user.gid, *plan.user.groups],
            "descriptors": self._descriptor_limit,
            "logs": self._log_spec(assignment.id, task),
            "unified": cgroup.unified,
            "memory": cgroup.memory_v1,
            "oom_counter": oom_counter(cgroup),
            "limited": bool(limit),
        }

    def _log_spec(self, alloc_id: str, task: Task) -> LogSpec | None:
        if task.logs.disabled:
            return None
        directory = str(log_dir(alloc_dir(self._data_dir, alloc_id)))
        files, megabytes = max(task.logs.max_files, 1), max(task.logs.max_file_size_mb, 1)
        return LogSpec(directory, task.name, files, megabytes * MIB)

    async def _sweep(self, run: Run, alloc_id: str, task: str, process: Identity | None) -> None:
        if preparation := self._preparations.pop(run, None):
            preparation.cancelled.set()
            preparation.work.cancel()  # It may still wait for a thread, behind long downloads.
            await asyncio.wait([preparation.done])
        marks = {f"NOMAD_ALLOC_ID={alloc_id}", f"NOMAD_TASK_NAME={task}"}
        while True:
            try:
                await run.sweep(process, {mark.encode(errors="replace") for mark in marks})
                break
            except OSError as error:
                log.warning("cannot clean up after task %r yet: %s", task, error.strerror)
                await asyncio.sleep(RETRY_SECONDS)
        run.close()
        self._sweeping.remove(run)
        del self._runs[alloc_id][task]
        if not self._runs[alloc_id]:
            del self._runs[alloc_id]
        if not self._runs:
            self._around.cgroups.tidy()
        self._post(alloc_id, task, On.SWEPT)

    async def _remove(self, alloc_id: str) -> None:
        directory = alloc_dir(self._data_dir, alloc_id)
        try:
            await asyncio.to_thread(remove_alloc_dir, directory)
        except OSError as error:
            log.warning("cannot remove all of %s: %s", directory, reason(error))
        self._post(alloc_id, None, On.REMOVED)

    def _register(self, held: Held, name: str | None) -> None:
        assignment = held.assignment
        task = _task_of(assignment, name) if assignment and name else None
        if assignment and (task or name is None):
            owner = task or assignment.group
            checked = any(service.checks for service in owner.services)
            directory = alloc_dir(self._data_dir, held.id)
            services = resolve_services(assignment, task, self.node, directory) if checked else ()
            self._checks.register(held.id, name, services)

    def _unhealthy(self, alloc_id: str, task: str | None, check: str) -> None:
        self._post(alloc_id, task, On.UNHEALTHY, text=check)

    def _checks_changed(self, alloc_id: str) -> None:
        for listener in self.check_listeners:
            listener(alloc_id)

    def _keeper_lost(self) -> None:
        self._agent.broadcast(Event(On.KEEPER_LOST))

    def _background(self, work: Coroutine[None, None, None]) -> None:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)


def _task_of(assignment: Assignment, name: str) -> Task | None:
    """None if an update has taken it out of the group."""
    return next((task for task in assignment.group.tasks if task.name == name), None)


def _required(task: Task | None) -> Task:
    if task is None:
        raise PrepareError("the task is no longer in its group", False, EventType.FAILED_VALIDATION)
    return task


def _notice_of(error: Exception, otherwise: EventType) -> Notice:
    """Whatever went wrong, the start has to fail with a reason rather than hang."""
    if isinstance(error, PrepareError):
        return Notice(EventType(error.event_type), error.message, error.recoverable)
    if not isinstance(error, OSError):
        log.error("unexpected failure while starting a task", exc_info=error)
    return Notice(otherwise, reason(error) or type(error).__name__, isinstance(error, OSError))
