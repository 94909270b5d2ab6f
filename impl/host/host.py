"""Hands each act to the part that does it.

Whatever an act raises, it ends in its answer for a failure, or is tried again until it works.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from ...formats.assignment import Assignment, NodeInfo
from ...model import effects as fx
from ...model.events import Event, On
from ..descriptors import Descriptors
from ..drivers.protocol import Driver
from ..exec_session import ExecRequest, ExecSession
from ..network.lifetime import NetworkMaker
from ..ports import CheckResult, Held, Post, Usage
from ..prepare.layout import alloc_dir
from ..prepare.services import resolve_services
from ..retries import Retries
from ..templates.catalogue import Catalogue
from ..templates.data import TemplateData
from ..templates.local import LocalData
from ..templates.variables import VariableStore
from .checks import Checks
from .directories import Directories
from .exec_sessions import ExecSessions
from .followers import Followers
from .networks import Networks
from .runs import TaskRuns, task_of


class NodeHost:
    def __init__(
        self,
        post: Post,
        data_dir: Path,
        node: NodeInfo,
        descriptors: Descriptors,
        drivers: Mapping[str, Driver],
    ) -> None:
        self.node = node
        self.check_listeners: list[Callable[[str], None]] = []
        self.variables, self._catalogue = VariableStore(data_dir), Catalogue(data_dir, node)
        self.template_data: TemplateData = LocalData(self._catalogue, self.variables, node.region)
        followers = Followers(lambda: self.template_data)
        self.runs = TaskRuns(post, data_dir, descriptors, drivers, followers)
        self._directories = Directories(post, data_dir, self.runs.jobs)
        self.removal_failures = self._directories.removal_failures
        self._networks = Networks(post, NetworkMaker(data_dir, node.offers))
        self.runs.mend_network = lambda assignment: self._networks.mend(assignment, self.node)
        self._post, self._data_dir, self._drivers = post, data_dir, drivers.values()
        self._checks = Checks(self._unhealthy, self._checks_changed, descriptors.for_checks)
        self._exec_sessions = ExecSessions(self.runs, data_dir, descriptors)
        self._registrations = Retries("checks")

    async def start(self) -> None:
        for driver in self._drivers:
            await driver.start()

    async def close(self) -> None:
        """Tasks live on."""
        self._checks.close()
        self._registrations.close()
        await self.runs.close()
        await self._networks.close()
        for driver in self._drivers:
            await driver.close()

    def perform(self, held: Held, act: fx.Act) -> None:
        self._catalogue.follow(held, act)
        match act:
            case fx.Register():
                self._register(held, act.task)
            case fx.Deregister():
                self._registrations.cancel(_registering(held.id, act.task))
                self._checks.deregister(held.id, act.task)
                if act.task:
                    self.runs.unwatch_templates(held.id, act.task)
            case fx.Remove():
                self._directories.remove(held.id)
            case fx.MoveData() if held.assignment:
                self._directories.migrate(held.assignment)
            case fx.SetUp() if held.assignment:
                self._networks.set_up(held.assignment, self.node)
            case fx.TearDown() if held.assignment:
                self._networks.tear_down(held.assignment)
            case fx.Act(task=str(task)) if held.assignment:
                self.runs.perform(held.assignment, task, self.node, act)

    def updated(self, held: Held) -> None:
        self._catalogue.updated(held)
        for task in self._checks.registered(held.id):
            self._register(held, task)

    def flush(self) -> None:
        self.runs.pacer.wake()

    def when_free(self, admission: Callable[[], None]) -> None:
        self.runs.pacer.admissions.append(admission)
        self.runs.pacer.wake()

    def is_idle(self) -> bool:
        """Whether every driver is ready and every act has been answered. Checks do not count."""
        is_answered = self.runs.is_idle() and self._networks.jobs.is_idle()
        return is_answered and all(driver.is_idle() for driver in self._drivers)

    def usage(self, alloc_id: str) -> dict[str, Usage]:
        return self.runs.usage(alloc_id)

    def exec_session(
        self, assignment: Assignment, task: str, request: ExecRequest
    ) -> AbstractAsyncContextManager[ExecSession]:
        return self._exec_sessions.open(assignment, task, self.node, request)

    def check_results(self, alloc_id: str) -> list[CheckResult]:
        return self._checks.results(alloc_id)

    def _register(self, held: Held, name: str | None) -> None:
        what = _registering(held.id, name)
        self._registrations.run(what, lambda: self._start_checks(held, name))

    def _start_checks(self, held: Held, name: str | None) -> None:
        assignment = held.assignment
        task = task_of(assignment, name) if assignment and name else None
        if assignment and (task or name is None):
            owner = task or assignment.group
            checked = any(service.checks for service in owner.services)
            directory = alloc_dir(self._data_dir, held.id)
            services = resolve_services(assignment, task, self.node, directory) if checked else ()
            self._checks.register(held.id, name, services)

    def _unhealthy(self, alloc_id: str, task: str | None, check: str) -> None:
        self._post(alloc_id, Event(On.UNHEALTHY, task, text=check))

    def _checks_changed(self, alloc_id: str) -> None:
        for listener in self.check_listeners:
            listener(alloc_id)


def _registering(alloc_id: str, task: str | None) -> str:
    return f"start those of allocation {alloc_id}" + (f", task {task!r}," if task else "")
