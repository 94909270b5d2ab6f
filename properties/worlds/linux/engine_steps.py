"""The steps that are done to a real Docker engine and its containers."""

from collections.abc import Callable

from ....impl.linux.cgroup_layout import Cgroup
from ....model.containers import ContainerState
from ....model.invariants import facts as f
from ...steps import Do, Step
from ..sandbox.processes import wait_until
from ..sandbox.test_processes import FakeTask
from ..simulated import engine
from .docker_state import DockerState
from .real_steps import RealSteps


class EngineSteps(RealSteps):
    _world: DockerState

    def by_kind(self) -> dict[Do, Callable[[Step], None]]:
        return super().by_kind() | {
            Do.ENGINE_AWAY: self._engine_away,
            Do.ENGINE_BACK: self._engine_back,
            Do.RESTART_ENGINE: self._restart_engine,
            Do.OOM_KILL_CHILD: self._oom_kill_child,
            Do.START_CONTAINER: self._start_container,
            Do.REMOVE_CONTAINER: self._remove_container,
        }

    def _engine_away(self, step: Step) -> None:
        self._world.kill_engine()
        self._world.catch_up()

    def _engine_back(self, step: Step) -> None:
        self._world.start_engine(with_containers=True)
        self._catch_up_with_engine()

    def _restart_engine(self, step: Step) -> None:
        world = self._world
        if not world.node.engine_away:
            self._engine_away(step)
        world.start_engine(with_containers=False)
        for process in list(world.test_processes.living()):
            if process.task and world.places[world.slot_of(process)].engine:
                process.await_end()
                process.signals()  # They are the engine's, and not the agent's.
                world.note_end(process)
        self._catch_up_with_engine()

    def _catch_up_with_engine(self) -> None:
        self._world.look_around()
        self._world.catch_up()

    def _end(self, step: Step, how: Callable[[FakeTask], None]) -> None:
        world, slot = self._world, self._slot(step)
        process = world.copies(slot)[-1]
        how(process)
        world.note_end(process)
        self._catch_up_with_engine()

    def _oom_kill(self, step: Step) -> None:
        world, slot = self._world, self._slot(step)
        super()._oom_kill(step)
        if world.places[slot].engine and (
            world.node.engine_away
            or not world.engine.api("GET", f"{self._path(step)}/json")["State"]["OOMKilled"]
        ):
            self._lose_status(step, only_oom=True)

    def _oom_kill_child(self, step: Step) -> None:
        world, slot = self._world, self._slot(step)
        self._check_memory_limit(step)
        world.test_processes.add_child(world.copies(slot)[-1], own_session=False)
        world.copies(slot, children=True)[-1].exhaust_memory()
        world.places[slot] = engine.oom_kill_child(world.places[slot], [])
        self._lose_status(step, only_oom=True)

    def _start_container(self, step: Step) -> None:
        """That run is not the task's, and counts as something that the task has left behind."""
        world, slot = self._world, self._slot(step)
        world.engine.api("POST", f"{self._path(step)}/start")

        def has_begun() -> bool:
            world.test_processes.accept_all()
            return bool(world.copies(slot))

        wait_until(has_begun, "a container to start")
        process = world.copies(slot)[-1]
        process.is_child = process.is_by_hand = True
        self._lose_status(step)
        world.look_around()

    def _remove_container(self, step: Step) -> None:
        self._world.engine.api("DELETE", self._path(step))
        self._lose_status(step)
        self._world.look_around()

    def _boot(self, cgroup: Cgroup) -> None:
        """The engine knows nothing of the end of those that it last saw running."""
        world = self._world
        for slot, listed in world.containers.items():
            if listed[0].state is ContainerState.RUNNING:
                at, task = world.keys[slot]
                world.facts[at].insert(0, f.StatusLost(task or ""))
        super()._boot(cgroup)
        world.engine.boot()
        if not world.node.engine_away:
            world.start_engine(with_containers=True)

    def _lose_status(self, step: Step, only_oom: bool = False) -> None:
        world, slot = self._world, self._slot(step)
        world.facts[world.keys[slot][0]].append(f.StatusLost(step.task or "", only_oom))
        if only_oom:
            world.doubtful_ooms.add(slot)

    def _path(self, step: Step) -> str:
        return f"/containers/{self._world.containers[self._slot(step)][0].id}"
