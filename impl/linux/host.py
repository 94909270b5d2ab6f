"""Carries out the machine's acts on this Linux machine. It decides nothing.

Whatever an act raises, it ends in its answer for a failure, or is tried again until it works.
"""

import asyncio
import functools
import logging
import os
import threading
from collections import Counter
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, Protocol

from ...formats.assignment import Assignment, NodeInfo
from ...formats.job import Task
from ...model import effects as fx
from ...model.events import Event, EventType, Identity, Notice, On
from ..keeper import kernel
from ..keeper.address import keeper_pid
from ..keeper.processes import boot_id
from ..ports import Held
from ..prepare.errors import PrepareError, reason
from ..prepare.removal import remove_alloc_dir
from ..prepare.services import resolve_services
from ..prepare.task import is_quick, launch_plan, prepare_task
from ..retries import Retries, log_failure, pause_after
from .cgroups import Cgroups
from .checks import CheckResult, Checks
from .descriptors import Descriptors
from .inherited import descriptor_limit, settle_process
from .keeper_link import KeeperError, KeeperLink
from .pacer import Pacer
from .preparations import Preparations
from .run import Run, Surroundings
from .spawn_request import log_spec, spawn_request
from .task_logs import alloc_dir, path_safe
from .threads import in_thread_or_here
from .usage import Usage

MAX_REMOVALS = 4

log = logging.getLogger("allocward")


class Listener(Protocol):
    """The part of the agent that a host talks to."""

    def post(self, alloc_id: str, event: Event) -> None: ...

    def broadcast(self, event: Event) -> None: ...


class LinuxHost:
    def __init__(
        self, agent: Listener, data_dir: Path, node: NodeInfo, *, enforce_memory: bool = True
    ) -> None:
        self.node = node
        self.check_listeners: list[Callable[[str], None]] = []
        """Each is called with an allocation's ID when its checks, or their statuses, change."""
        self.removal_failures: dict[str, str] = {}
        """By allocation, why its latest removal has failed."""
        self.why_no_starts: Callable[[], str | None] = lambda: None
        """Asked before each preparation."""
        self._agent, self._data_dir = agent, data_dir.absolute()
        self._enforce_memory = enforce_memory
        settle_process()
        self._descriptors = descriptors = Descriptors(descriptor_limit())
        self._keeper = KeeperLink(self._data_dir / "keeper", self._keeper_lost)
        self._checks = Checks(self._unhealthy, self._checks_changed, descriptors.for_checks)
        self._registrations = Retries("checks")
        self._pacer = Pacer(descriptors.spawns)
        self._preparations = Preparations(descriptors.preparations)
        self._removals = asyncio.Semaphore(MAX_REMOVALS)
        self._runs: dict[str, dict[str, Run]] = {}  # by allocation, then by task
        self._sweeping: set[Run] = set()
        self._failed_sweeps: Counter[Run] = Counter()
        self._jobs: set[asyncio.Task[None]] = set()
        self._started = False

    async def start(self) -> None:
        """Find the keeper or start one. Raises KeeperError."""
        try:
            os.close(kernel.pidfd_open(os.getpid()))
        except OSError as error:
            message = f"running tasks needs pidfds, which came with Linux 5.3: {error.strerror}"
            raise KeeperError(message) from None
        await self._keeper.start()
        directory = self._keeper.directory
        cgroups = Cgroups(directory, keeper_pid(directory))
        if shortcomings := cgroups.shortcomings(self._enforce_memory):
            log.warning("%s", shortcomings)
        loop = asyncio.get_running_loop()
        self._around = Surroundings(loop, self._keeper, cgroups, boot_id(), self._descriptors)
        self._started = True

    async def close(self) -> None:
        """Tasks live on, and so does the keeper for as long as it has any."""
        self._pacer.close()
        self._checks.close()
        self._registrations.close()
        self._preparations.close()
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
                self._registrations.cancel(_registering(held.id, act.task))
                self._checks.deregister(held.id, act.task)
            case fx.Remove():
                self.removal_failures.pop(held.id, None)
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
        busy = self._preparations.going or self._jobs
        return not busy and self._pacer.is_idle() and self._keeper.is_idle()

    def usage(self, alloc_id: str) -> dict[str, Usage]:
        """Of each task that is running."""
        measured = {task: run.usage() for task, run in self._runs.get(alloc_id, {}).items()}
        return {task: usage for task, usage in measured.items() if usage}

    def pids(self) -> list[int]:
        return [pid for runs in self._runs.values() for run in runs.values() if (pid := run.pid)]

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
                directory = alloc_dir(self._data_dir, assignment.id)
                run.adopt(log_spec(directory, task) if task else None)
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
        if run.silent or run in self._preparations.going:
            return
        task = _task_of(assignment, name)

        def work(cancelled: threading.Event) -> None:
            if hindrance := self.why_no_starts():
                raise PrepareError(hindrance, True, EventType.SETUP_FAILURE)
            directory = alloc_dir(self._data_dir, assignment.id)
            prepare_task(assignment, _required(task), self.node, directory, cancelled)

        def finish(error: Exception | None) -> None:
            if error:
                run.fail(_notice_of(error, EventType.SETUP_FAILURE))
            elif not run.silent:
                self._post(assignment.id, name, On.PREPARED)

        if task and not is_quick(task):
            self._preparations.start(run, work, finish)
            return
        try:
            work(threading.Event())
        except Exception as error:
            finish(error)
        else:
            finish(None)

    def _spawn(self, run: Run, assignment: Assignment, name: str) -> None:
        if not run.silent:
            try:
                task = _required(_task_of(assignment, name))
                directory = alloc_dir(self._data_dir, assignment.id)
                plan = launch_plan(assignment, task, self.node, directory)
                memory_mb = (task.resources.memory_limit_mb or 0) if self._enforce_memory else 0
                run.reserve()
                logs, cgroups = log_spec(directory, task), self._around.cgroups
                request = spawn_request(plan, logs, cgroups, run.key, memory_mb)
            except Exception as error:
                run.fail(_notice_of(error, EventType.DRIVER_FAILURE))
            else:
                run.spawn(request, self._pacer.spawn_answered)
                return
        self._pacer.spawn_answered()

    async def _sweep(self, run: Run, alloc_id: str, task: str, process: Identity | None) -> None:
        if failures := self._failed_sweeps[run]:
            await asyncio.sleep(pause_after(failures))
        marks = {f"NOMAD_ALLOC_ID={alloc_id}", f"NOMAD_TASK_NAME={task}"}
        try:
            await self._preparations.cancel(run)
            await run.sweep(process, {mark.encode(errors="replace") for mark in marks})
        except Exception as error:
            log_failure(f"task {run.key}: cannot clean up after it yet", error)
            self._failed_sweeps[run] += 1
            message = f"cannot clean up after the task, and will keep trying: {reason(error)}"
            notice = Notice(EventType.DRIVER_MESSAGE, message)
            self._post(alloc_id, task, On.SWEEP_FAILED, notice=notice)
            return
        finally:
            self._sweeping.remove(run)
        run.close()
        del self._failed_sweeps[run], self._runs[alloc_id][task]
        if not self._runs[alloc_id]:
            del self._runs[alloc_id]
        if not self._runs:
            self._around.cgroups.tidy()
        self._post(alloc_id, task, On.SWEPT)

    async def _remove(self, alloc_id: str) -> None:
        directory = alloc_dir(self._data_dir, alloc_id)
        try:
            async with self._removals:
                await in_thread_or_here(lambda: remove_alloc_dir(directory))
        except Exception as error:
            log.warning("allocation %s is not collected: %s", alloc_id[:8], reason(error))
            self.removal_failures[alloc_id] = reason(error)
            self._post(alloc_id, None, On.REMOVAL_FAILED)
        else:
            self._post(alloc_id, None, On.REMOVED)

    def _register(self, held: Held, name: str | None) -> None:
        what = _registering(held.id, name)
        self._registrations.insist(what, lambda: self._start_checks(held, name))

    def _start_checks(self, held: Held, name: str | None) -> None:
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
        log_failure("a task could not be started", error)
    return Notice(otherwise, reason(error), recoverable=True)


def _registering(alloc_id: str, task: str | None) -> str:
    return f"start those of allocation {alloc_id}" + (f", task {task!r}," if task else "")
