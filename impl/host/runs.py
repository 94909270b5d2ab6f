"""The acts on a task's run, which its driver does. A start or a sweep that raises is answered."""

import asyncio
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from ...formats.assignment import Assignment, NodeInfo
from ...formats.job import TaskBlock
from ...model import effects as fx
from ...model.events import Event, EventType, Notice, On, RunIdentity
from ..descriptors import Descriptors
from ..drivers.protocol import Driver, TaskContext, TaskRun
from ..ports import Post, Usage
from ..prepare.errors import PrepareError, reason
from ..prepare.layout import alloc_dir
from ..retries import log_failure, pause_after
from ..templates.follower import DataMissing
from ..threads import Background
from .followers import Followers
from .pacer import Pacer
from .preparations import InThread, Preparations
from .redaction import redacting


class TaskRuns:
    def __init__(
        self,
        post: Post,
        data_dir: Path,
        descriptors: Descriptors,
        drivers: Mapping[str, Driver],
        followers: Followers,
    ) -> None:
        self.why_no_starts: Callable[[], str | None] = lambda: None
        """Asked before each preparation."""
        self.mend_network: Callable[[Assignment], Awaitable[None]] = lambda _: asyncio.sleep(0)
        """Awaited before each preparation in an allocation with a network of its own."""
        self.pacer, self.jobs = Pacer(descriptors.spawns), Background()
        self._post, self._data_dir, self._drivers = post, data_dir, drivers
        self._preparations = Preparations(descriptors.preparations)
        self._followers = followers
        self._runs: dict[str, dict[str, TaskRun]] = {}  # by allocation, then by task
        self._sweeping: set[TaskRun] = set()
        self._failed_sweeps: Counter[TaskRun] = Counter()

    async def close(self) -> None:
        self.pacer.close()
        self._preparations.close()
        self._followers.close()
        for run in self._all():
            run.ended = True
            run.close()
        await self.jobs.close()

    def perform(self, assignment: Assignment, name: str, node: NodeInfo, act: fx.Act) -> None:
        run, task = self.find(assignment.id, name), task_of(assignment, name)
        if run is None:
            if isinstance(act, fx.Signal):
                return
            post = redacting(self._post, alloc_dir(self._data_dir, assignment.id), task)
            run = self._driver(task).new_run(assignment.id, name, post)
            self._runs.setdefault(assignment.id, {})[name] = run
        match act:
            case fx.Prepare():
                self.pacer.preparations.append(lambda: self._prepare(run, assignment, node))
            case fx.Spawn():
                self.pacer.spawns.append(lambda: self._spawn(run, assignment, node))
            case fx.Release():
                run.release()
            case fx.Probe():
                run.probe(act.process)
            case fx.Adopt():
                run.adopt(task, alloc_dir(self._data_dir, assignment.id))
            case fx.AwaitData() if task and not run.ended:
                self._followers.of(run, self._context(assignment, task, node)).await_data()
            case fx.WatchTemplates() if task and not run.ended:
                self._followers.of(run, self._context(assignment, task, node)).watch()
            case fx.Signal(for_change=True) if task and not run.ended:
                follower = self._followers.of(run, self._context(assignment, task, node))
                run.send_signal(act.name, sent=follower.when_sent(act.name))
            case fx.Signal():
                run.send_signal(act.name, confirm=act.confirm)
            case fx.Sweep() if run not in self._sweeping:
                run.ended = True
                self._sweeping.add(run)
                self.jobs.start(self._sweep(run, act.process))

    def unwatch_templates(self, alloc_id: str, task: str) -> None:
        if run := self.find(alloc_id, task):
            self._followers.unwatch(run)

    def is_idle(self) -> bool:
        return not self._preparations.going and self.jobs.is_idle() and self.pacer.is_idle()

    def usage(self, alloc_id: str) -> dict[str, Usage]:
        runs = self._runs.get(alloc_id, {})
        return {task: usage for task, run in runs.items() if (usage := run.usage())}

    def find(self, alloc_id: str, task: str) -> TaskRun | None:
        return self._runs.get(alloc_id, {}).get(task)

    def pids(self) -> list[int]:
        return [run.pid for run in self._all() if run.pid]

    def _all(self) -> list[TaskRun]:
        return [run for runs in self._runs.values() for run in runs.values()]

    def _driver(self, task: TaskBlock | None) -> Driver:
        """The first stands in for one that is not here: it refuses the task, and sweeps."""
        return self._drivers.get(task.driver if task else "") or next(iter(self._drivers.values()))

    def _context(
        self, assignment: Assignment, task: TaskBlock | None, node: NodeInfo
    ) -> TaskContext:
        if task is None:
            message = "the task is no longer in its group"
            raise PrepareError(message, False, EventType.FAILED_VALIDATION)
        return TaskContext(assignment, task, node, alloc_dir(self._data_dir, assignment.id))

    def _prepare(self, run: TaskRun, assignment: Assignment, node: NodeInfo) -> None:
        if run.ended or run in self._preparations.going:
            return
        task = task_of(assignment, run.task)
        driver = self._driver(task)

        def work(cancelled: threading.Event) -> None:
            if cause := self.why_no_starts():
                raise PrepareError(cause, True, EventType.SETUP_FAILURE)
            driver.prepare(self._context(assignment, task, node), cancelled)

        def finish(error: Exception | None) -> None:
            if isinstance(error, DataMissing):
                run.post(On.DATA_MISSING, notice=Notice(EventType.TEMPLATE, str(error)))
            elif error:
                run.post(On.START_FAILED, notice=_notice_of(error, EventType.SETUP_FAILURE))
            else:
                run.post(On.PREPARED)

        async def steps(in_thread: InThread) -> None:
            if assignment.group.has_network:
                await self.mend_network(assignment)
            await in_thread(work)
            context = self._context(assignment, task, node)
            if any(template.may_read_data for template in context.task.templates):
                await self._followers.of(run, context).prepare()
            await run.pull(context)

        if task and (assignment.group.has_network or not driver.is_quick(task)):
            self._preparations.start(run, steps, finish)
            return
        try:
            work(threading.Event())
        except Exception as error:
            finish(error)
        else:
            finish(None)

    def _spawn(self, run: TaskRun, assignment: Assignment, node: NodeInfo) -> None:
        if not run.ended:
            try:
                context = self._context(assignment, task_of(assignment, run.task), node)
                return run.create(context, self.pacer.spawn_answered)
            except Exception as error:
                run.post(On.START_FAILED, notice=_notice_of(error, EventType.DRIVER_FAILURE))
        return self.pacer.spawn_answered()

    async def _sweep(self, run: TaskRun, process: RunIdentity | None) -> None:
        if failures := self._failed_sweeps[run]:
            await asyncio.sleep(pause_after(failures))
        try:
            await self._preparations.cancel(run)
            await self._followers.stop(run)
            await run.sweep(process)
        except Exception as error:
            log_failure(f"task {run.key}: cannot clean up after it yet", error)
            self._failed_sweeps[run] += 1
            message = f"cannot clean up after the task, and will keep trying: {reason(error)}"
            notice = Notice(EventType.DRIVER_MESSAGE, message)
            self._post(run.alloc_id, Event(On.SWEEP_FAILED, run.task, notice=notice))
            return
        finally:
            self._sweeping.remove(run)
        run.close()
        del self._failed_sweeps[run], self._runs[run.alloc_id][run.task]
        if not self._runs[run.alloc_id]:
            del self._runs[run.alloc_id]
        if not self._runs:
            for driver in self._drivers.values():
                driver.tidy()
        self._post(run.alloc_id, Event(On.SWEPT, run.task))


def task_of(assignment: Assignment, name: str) -> TaskBlock | None:
    """None if an update has taken it out of the group."""
    return next((task for task in assignment.group.tasks if task.name == name), None)


def _notice_of(error: Exception, otherwise: EventType) -> Notice:
    """Whatever went wrong, the start has to fail with a reason rather than hang."""
    if isinstance(error, PrepareError):
        return Notice(EventType(error.event_type), error.message, error.recoverable)
    if not isinstance(error, OSError):
        log_failure("a task could not be started", error)
    return Notice(otherwise, reason(error), recoverable=True)
