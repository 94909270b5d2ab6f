"""The steps that only Nomad's node has: of its servers, of its engine, and a crash in mid-step."""

import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ....impl.linux.cgroup_layout import Cgroup
from ....model.specs import ChangeMode, TaskSpec
from ...lab import namespaces
from ...lab.engine import LabEngine
from ...steps import ASKED_SIGNAL, UPDATED_SIGNAL, Do, Placement, Step
from ...subject_traits import Traits
from ..sandbox import jobs, sandbox
from ..sandbox.processes import PATIENCE, Process
from .calls import SubjectCalls
from .node import SubjectNode

_LONGEST_SPLAY = 3  # seconds, so that a change is acted on within the tolerance
_LAST_ACT_WITHIN = 4  # seconds
_ASKED_BY_TEMPLATE = {ChangeMode.RESTART: Do.RESTART, ChangeMode.SIGNAL: Do.SIGNAL}
_UNDONE_BY_A_SNAPSHOT = (Do.UPDATE, Do.PURGE, Do.CHANGE_DATA, Do.REMOVE_DATA)


class ClusterNode(SubjectNode):
    def __init__(
        self, calls: SubjectCalls, placements: Sequence[Placement], cgroup: Cgroup, traits: Traits
    ) -> None:
        self._engine = LabEngine(sandbox.DISK / "engine")
        if traits.driver == "docker":
            self._engine.__enter__()  # It ends with the namespaces.
        elif traits.driver == "exec":  # A new client must see the mounts that the last one made.
            namespaces.make_room_for_engine()
        super().__init__(calls, placements, cgroup, traits)
        self.observer.test_processes.listen_at(sandbox.PROGRAMS / jobs.SOCKET)
        self._is_engine_away = self._is_data_missing = self._has_changed_servers = False
        self._replaced: set[str] = set()
        self._purged: set[str] = set()
        self._data = {
            (each.id, task.name): [0] * len(task.templates)
            for each in placements
            for task in each.group.tasks
            if task.templates
        }
        self._store_data()

    def options(self, do: Do) -> list[Step]:
        if do is Do.STALE_READ and self._has_changed_servers:
            return []
        with self.observer.up_to_date():
            found = [*super().options(do), *self._on_machine(do), *self._on_servers(do)]
        return [step for step in dict.fromkeys(found) if step.alloc not in self._purged]

    def can_crash_in(self, step: Step) -> bool:
        return self.answers and step.do not in (Do.CRASH_AGENT, Do.REBOOT, Do.STALE_READ)

    def predecessor(self, alloc: str) -> str | None:
        """Nomad sees no link to an allocation whose job has been stopped."""
        previous = self._placements[alloc].previous
        is_wanted = previous in self.placed and previous not in self._stopped | self._replaced
        return previous if is_wanted else None

    def amounts_to(self, step: Step) -> list[Step]:
        alloc, steps = step.alloc or "", [step]
        if step.do is Do.PLACE and (previous := self.predecessor(alloc)):
            steps.append(Step(Do.STOP, previous))
        elif step.do is Do.PURGE:
            steps.append(Step(Do.STOP, alloc))
        elif step.do is Do.CHANGE_DATA:
            (task,) = (t for t in self._placements[alloc].group.tasks if t.name == step.task)
            if request := _ASKED_BY_TEMPLATE.get(task.templates[step.value or 0].mode):
                steps.append(Step(request, alloc, step.task))
        return [Step(Do.CRASH_AGENT)] * (step.crash_after is not None) + steps

    def take(self, step: Step) -> bool:
        """An agent that has fewer acts than `crash_after` lives on, as in the simulator."""
        if step.crash_after is None:
            return self._take(step)
        agent = self.agent
        assert agent
        acts, is_over = self._calls.call("act_counter"), threading.Event()
        arguments = agent, acts, step.crash_after, is_over
        (killer := threading.Thread(target=_kill_after, args=arguments, daemon=True)).start()
        is_taken = self._take(step)
        killer.join(_LAST_ACT_WITHIN + (step.value or 1) * (step.do is Do.WAIT))
        is_over.set()
        killer.join()
        if agent.has_exited():
            self._kill_agent()
        return is_taken

    def _on_machine(self, do: Do) -> Iterator[Step]:
        is_possible = {
            Do.ENGINE_AWAY: not self._is_engine_away,
            Do.ENGINE_BACK: self._is_engine_away,
            Do.RESTART_ENGINE: True,
        }
        if self._driver == "docker" and is_possible.get(do):
            yield Step(do)
        owners = ((p.id, task.name) for p in self._placements.values() for task in p.group.tasks)
        running = self._running()
        idle = [owner for owner in owners if owner not in running]
        if do is Do.FAIL_LAUNCH:  # From now on, so it must come before the start.
            yield from (Step(do, *owner) for owner in idle if jobs.program(*owner).exists())
        elif do in (Do.RESTART, Do.SIGNAL) and self.answers:
            yield from (Step(do, *owner) for owner in idle if owner[0] in self.placed)

    def _on_servers(self, do: Do) -> Iterator[Step]:
        if self._away:
            return
        wanted = [alloc for alloc in self.placed if alloc not in self._stopped]
        current = [alloc for alloc in wanted if alloc not in self._replaced]
        if do is Do.PLACE:
            yield from (Step(do, alloc) for alloc in self._placements if alloc not in self.placed)
        elif do is Do.STOP:
            yield from (Step(do, alloc) for alloc in wanted)
        elif do is Do.UPDATE:
            yield from (Step(do, alloc) for alloc in current if self.is_running(alloc))
        elif do is Do.PURGE and len(self.placed) == 1:  # The node is purged with it.
            yield Step(do, self.placed[0])
        elif do is Do.CHANGE_DATA and not self._is_data_missing:
            for owner, numbers in self._data.items():
                if owner[0] in self.placed:
                    yield from (Step(do, *owner, at) for at in range(len(numbers)))
        elif do is (Do.DATA_BACK if self._is_data_missing else Do.REMOVE_DATA) and self._data:
            yield Step(do)

    def _take(self, step: Step) -> bool:
        alloc = step.alloc or ""
        self._has_changed_servers |= step.do in _UNDONE_BY_A_SNAPSHOT
        match step.do:
            case Do.PLACE if previous := self.predecessor(alloc):
                self.placed.append(alloc)
                self._replaced.add(previous)
                self._has_changed_servers = True
                self._calls.call("replace", self._job(self._placements[alloc]), previous)
            case Do.STOP if alloc in self._replaced:  # Its replacement has seen to that.
                self._stopped.add(alloc)
            case Do.UPDATE:
                placement = _with_tasks(self._placements[alloc], _updated)
                self._calls.call("update", self._job(placement))
            case Do.PURGE:
                self._purged.add(alloc)
                self._calls.call("purge", alloc)
            case Do.CHANGE_DATA:
                self._data[alloc, step.task or ""][step.value or 0] += 1
                self._store_data()
            case Do.REMOVE_DATA | Do.DATA_BACK:
                self._is_data_missing = step.do is Do.REMOVE_DATA
                self._store_data()
            case Do.FAIL_LAUNCH:
                jobs.program(alloc, step.task or "").unlink()
            case Do.ENGINE_AWAY | Do.ENGINE_BACK | Do.RESTART_ENGINE:
                self._change_engine(step.do)
            case _:
                return super().take(step)
        return True

    def _job(self, placement: Placement) -> jobs.Json:
        return super()._job(_with_tasks(placement, _with_plain_templates))

    def _store_data(self) -> None:
        for owner, numbers in self._data.items():
            items = {jobs.template_name(at): str(number) for at, number in enumerate(numbers)}
            path = jobs.variable_path(*owner)
            self._calls.call("set_variable", path, None if self._is_data_missing else items)

    def _change_engine(self, do: Do) -> None:
        if not self._is_engine_away:
            self._engine.kill()
        self._is_engine_away = do is Do.ENGINE_AWAY
        if not self._is_engine_away:
            self._engine.live_restore = do is Do.ENGINE_BACK
            self._engine.start()

    def _reboot(self, spared: Sequence[int]) -> None:
        super()._reboot(spared)
        if self._driver != "raw_exec":
            sandbox.unmount_beneath(sandbox.DISK)
            sandbox.clear_network_namespaces(Path("/run/netns"))
        if self._driver == "docker":
            self._engine.boot()
            if not self._is_engine_away:
                self._engine.start()


def _kill_after(
    agent: Process, acts: Callable[[], int], count: int, is_over: threading.Event
) -> None:
    while acts() < count:
        if is_over.wait(0.0002):
            return
    agent.kill()
    agent.has_exited(PATIENCE)


def _with_tasks(placement: Placement, change: Callable[[TaskSpec], TaskSpec]) -> Placement:
    tasks = tuple(map(change, placement.group.tasks))
    return placement._replace(group=placement.group._replace(tasks=tasks))


def _updated(task: TaskSpec) -> TaskSpec:
    return task._replace(kill_signal=UPDATED_SIGNAL)


def _with_plain_templates(task: TaskSpec) -> TaskSpec:
    """A change is judged as an operator's request is, and so sends the same signal."""
    rules = (
        rule._replace(signal=rule.signal and ASKED_SIGNAL, splay=min(rule.splay, _LONGEST_SPLAY))
        for rule in task.templates
    )
    return task._replace(templates=tuple(rules))
