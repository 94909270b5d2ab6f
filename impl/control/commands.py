"""What the agent does for each request."""

import asyncio
import base64
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ValidationError, validate_call

from ...formats.errors import InputError
from ...formats.job import Job
from ...formats.jobspec.findings import Findings
from ...formats.jobspec.judge import judge
from ...formats.jobspec.transfer import from_transfer
from ...formats.signals import signal_name
from ...model.events import Event, On
from ...model.status import client_status
from ..embedded.plane import EmbeddedPlane, Receipt
from ..embedded.records import JobKey, SlotKey, job_key, parent_key
from ..plane import Plane, Site
from ..ports import Held
from ..prepare.layout import alloc_dir
from ..threads import in_thread_or_here
from . import health, progress, restarts, views
from .names import NAMED_MATCHES, job_exactly, matching, one, within
from .targets import task_in
from .variables import VariableCommands

_GC_PATIENCE = 30.0

log = logging.getLogger("allocward")


class Commands(VariableCommands):
    def __init__(self, site: Site, plane: Plane) -> None:
        self._site, self._agent, self._plane = site, site.agent, plane
        self._checked: dict[str, Callable[..., Awaitable[object]]] = {}

    async def handle(self, command: str, arguments: dict[str, Any]) -> object:
        if command not in self._checked:
            if not hasattr(self, f"do_{command}"):
                raise InputError(f"the agent knows no command {command!r}")
            self._checked[command] = validate_call(getattr(self, f"do_{command}"))
        if isinstance(self._plane, EmbeddedPlane) and not command.startswith("job_"):
            await self._plane.offers.catch_up()  # An allocation exists once `job run` has named it.
        try:
            return await self._checked[command](**arguments)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InputError(f"bad {command} request: {where}: {first['msg']}") from None

    async def do_job_run(self, job: str, namespace: str | None = None) -> object:
        """The job has its namespace. It is repeated so that an agent without any refuses it."""
        return await self._run(Job.from_json(job))

    async def do_job_run_file(self, file: dict[str, Any]) -> object:
        """Judge a file that has been read, and run it. None if it has a fault."""
        if judged := await in_thread_or_here(lambda: _judged(file)):
            return {"receipt": await self._run(judged[0]), "notes": judged[1]}
        return None

    async def _run(self, job: Job) -> object:
        plane = self._embedded()
        await plane.look_for(job)
        return _logging_misfits(job_key(job), lambda: plane.submit(job))

    async def do_job_stop(
        self, name: str, namespace: str | None = None, purge: bool = False
    ) -> object:
        plane, key = self._job(name, namespace)
        stopping = plane.stop_job(key, purge=purge)
        return {"job": name, "namespace": key.namespace, "stopping": stopping}

    async def do_job_history(self, name: str, namespace: str | None = None) -> object:
        """Newest first."""
        plane, key = self._job(name, namespace)
        return [views.version(plane.registry, v) for v in reversed(plane.history(key).values())]

    async def do_job_inspect(
        self, name: str, version: int | None, namespace: str | None = None
    ) -> object:
        plane, key = self._job(name, namespace)
        number = plane.registry.jobs[key].job.version if version is None else version
        return views.version(plane.registry, plane.version(key, number))

    async def do_job_progress(self, name: str, version: int, namespace: str) -> object:
        plane, key = self._job(name, namespace)
        return progress.progress(plane.registry, plane.version(key, version), self._agent.held)

    async def do_job_revert(self, name: str, version: int, namespace: str | None = None) -> object:
        plane, key = self._job(name, namespace)
        await plane.look_for(plane.version(key, version).job)
        plane, key = self._job(name, key.namespace)  # It may have been forgotten meanwhile.
        return _logging_misfits(key, lambda: plane.revert(key, version))

    async def do_job_periodic_force(self, name: str, namespace: str | None = None) -> object:
        plane, key = self._job(name, namespace)
        return _logging_misfits(key, lambda: plane.force_launch(key))

    async def do_job_dispatch(
        self, name: str, meta: dict[str, str], payload: str, namespace: str | None = None
    ) -> object:
        plane, key = self._job(name, namespace)
        return _logging_misfits(key, lambda: plane.dispatch(key, meta, base64.b64decode(payload)))

    async def do_job_restart_targets(
        self, name: str, groups: list[str], tasks: list[str], namespace: str | None = None
    ) -> object:
        plane, key = self._job(name, namespace)
        return restarts.targets(plane.registry, key, groups, tasks)

    async def do_alloc_in_slot(self, slot: SlotKey) -> object:
        """None while it waits for a port or a core."""
        alloc_id = restarts.newest_in(self._embedded().registry, slot)
        held = self._agent.held.get(alloc_id) or self._site.store.tombstone(alloc_id)
        return held and views.whole(held, self._plane.is_wanted(alloc_id), self._site.node)

    async def do_status(
        self, name: str | None, whole: bool, namespace: str | None = None
    ) -> object:
        """Of everything, or of the one job or allocation that `name` is, or else begins."""
        held = list(self._held_in(namespace).values())
        plane, now = self._plane, self._site.clock.time_ns()
        jobs = views.jobs(plane.registry, now) if isinstance(plane, EmbeddedPlane) else []
        jobs = [job for job in jobs if within(namespace, job["Namespace"])]
        subject = "node"
        if name is not None:
            registered = {JobKey(job["Namespace"], job["ID"]) for job in jobs}
            known = registered | {job_key(_job_of(h)) for h in held}
            job_ids = {key.id for key in known}
            allocations = [] if name in job_ids else self._allocation_ids(name, namespace)
            chosen = one(
                "job or allocation", name, namespace, matching(name, job_ids) + allocations
            )
            if allocations:
                subject, jobs, held, whole = "allocation", [], [self._held(chosen)], True
            else:
                # What is left of a job that is no longer registered makes no name ambiguous.
                namesakes = [key for key in registered if key.id == chosen]
                subject, key = "job", job_exactly(chosen, namespace, namesakes or known)
                jobs = [job for job in jobs if job["Namespace"] == key.namespace]
                jobs = [job for job in jobs if chosen in (job["ID"], job["ParentID"])]
                held = [h for h in held if key in (job_key(_job_of(h)), parent_key(_job_of(h)))]
        held = views.in_order(held)
        shown = [self._view(h, whole) for h in held]
        troubled = health.troubled(held, shown, now, with_past=subject == "allocation")
        return {
            "subject": subject,
            "jobs": jobs,
            "allocations": shown,
            "store_error": self._agent.store_error,
            "usage": health.usage(held, self._site.host),
            "evidence": [health.evidence(*each) for each in troubled[: health.MAX_EXPLAINED]],
            "unexplained": len(troubled[health.MAX_EXPLAINED :]),
        }

    async def do_alloc_logs(
        self, alloc: str, task: str | None, namespace: str | None = None
    ) -> object:
        """Say whose they are. The command reads them itself, so no reader holds up the loop."""
        held = self._find(alloc, namespace)
        if held.assignment is None:
            raise InputError(f"allocation {held.id[:8]} has been collected, with its logs")
        return {
            "alloc": held.id,
            "task": task_in(held.assignment, task),
            "finished": client_status(held.entry).is_terminal,
        }

    async def do_alloc_signal(
        self, alloc: str, task: str | None, name: str, namespace: str | None = None
    ) -> object:
        return await self._request(alloc, namespace, Event(On.SIGNAL, task, text=signal_name(name)))

    async def do_alloc_restart(
        self, alloc: str, task: str | None, all_tasks: bool, namespace: str | None = None
    ) -> object:
        if task is not None and all_tasks:
            raise InputError("name a task or give --all-tasks, not both")
        return await self._request(
            alloc, namespace, Event(On.RESTART_ALL if all_tasks else On.RESTART, task)
        )

    async def do_alloc_stop(self, alloc: str, namespace: str | None = None) -> object:
        alloc_id = self._find(alloc, namespace).id
        await self._plane.stop_allocation(alloc_id)
        return {"alloc": alloc_id}

    async def do_gc(self) -> object:
        """Ask for all: the machine refuses those that are not finished."""
        held = self._agent.held
        spare = [alloc_id for alloc_id in held if not self._agent.expects_replacement(alloc_id)]
        answers = {alloc_id: self._post(alloc_id, Event(On.COLLECT)) for alloc_id in spare}
        going = [alloc_id for alloc_id, answer in answers.items() if await answer is None]
        failures, loop = self._site.host.removal_failures, asyncio.get_running_loop()
        deadline = loop.time() + _GC_PATIENCE
        while left := sum(alloc_id in held and alloc_id not in failures for alloc_id in going):
            if loop.time() > deadline:
                break
            await asyncio.sleep(0.005)
        if self._agent.store_error:
            raise InputError(self._agent.store_error)
        failed = {alloc_id: failures[alloc_id] for alloc_id in going if alloc_id in failures}
        left += len(failed)
        return {"collected": len(going) - left, "left": left, "failed": failed}

    def _embedded(self) -> EmbeddedPlane:
        if not isinstance(self._plane, EmbeddedPlane):
            raise InputError("this agent takes its jobs from Nomad's servers: use `nomad job`")
        return self._plane

    def _job(self, name: str, namespace: str | None) -> tuple[EmbeddedPlane, JobKey]:
        plane = self._embedded()
        return plane, job_exactly(name, namespace, plane.registry.jobs)

    def _view(self, held: Held, whole: bool) -> dict[str, Any]:
        site, wanted = self._site, self._plane.is_wanted(held.id)
        readings = health.readings(held, site.host)
        if not whole:
            return views.summary(held, wanted) | readings
        directory = str(alloc_dir(site.data_dir, held.id)) if held.assignment else None
        return views.whole(held, wanted, site.node) | readings | {"AllocDir": directory}

    def _held_in(self, namespace: str | None) -> dict[str, Held]:
        held = self._agent.held
        if namespace is None:
            return held
        return {key: h for key, h in held.items() if _job_of(h).namespace == namespace}

    def _allocation_ids(self, prefix: str, namespace: str | None) -> list[str]:
        """A tombstone no longer knows its namespace, so it is found from any."""
        found = matching(prefix, self._held_in(namespace))
        if found or not prefix or not prefix.isascii():
            return found
        return self._site.store.tombstone_ids(prefix, NAMED_MATCHES + 1)

    def _held(self, alloc_id: str) -> Held:
        held = self._agent.held.get(alloc_id) or self._site.store.tombstone(alloc_id)
        if held is None:
            raise InputError(f"there is no allocation {alloc_id!r}")
        return held

    def _find(self, prefix: str, namespace: str | None) -> Held:
        matches = self._allocation_ids(prefix, namespace)
        return self._held(one("allocation", prefix, namespace, matches))

    async def _request(self, prefix: str, namespace: str | None, event: Event) -> object:
        held = self._find(prefix, namespace)
        _check_task(held, event.task)
        if refusal := await self._post(held.id, event):
            raise InputError(f"allocation {held.id[:8]}: {refusal}")
        return {"alloc": held.id}

    def _post(self, alloc_id: str, event: Event) -> asyncio.Future[str | None]:
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

        def reply(refusal: str | None) -> None:
            if not answer.done():
                answer.set_result(refusal)

        self._agent.post(alloc_id, event, reply)
        return answer


def _judged(file: dict[str, Any]) -> tuple[Job, dict[str, int]] | None:
    """The job, and each note with its offset in the file."""
    findings = Findings()
    try:
        job = judge(from_transfer(file), findings, with_needs=False)
    except InputError:
        return None
    notes = {message: at.offset for message, at in findings.noted.items()}
    return Job.from_json(job.to_json()), notes  # as the store will give it back


def _logging_misfits(key: JobKey, request: Callable[[], Receipt]) -> object:
    """Whoever asked is told too, but that may be a script that nobody watches."""
    try:
        receipt = request()
    except InputError as error:
        log.warning("nothing is placed for job %s: %s", key, error)
        raise
    for note in receipt.notes:
        log.info("job %s: %s", key, note)
    return receipt._asdict()


def _job_of(held: Held) -> Job:
    assert held.assignment is not None, "only a tombstone has no assignment"
    return held.assignment.job


def _check_task(held: Held, task: str | None) -> None:
    if task is not None and task not in held.histories:
        raise InputError(
            f"allocation {held.id[:8]} has no task {task!r}; it has {', '.join(held.histories)}"
        )
