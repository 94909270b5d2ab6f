"""The steps that are done to real processes and disks. All others are the simulated world's own."""

from collections.abc import Callable

from ....impl.keeper.address import saved_address
from ....impl.linux.cgroup_layout import Cgroup
from ....model.events import Answer, On
from ....model.invariants import facts as f
from ...steps import Do, Step
from ..sandbox import cgroups, jobs, sandbox
from ..sandbox.processes import Stuck, wait_until
from ..sandbox.test_processes import FakeTask
from ..simulated import apply_step, kernel
from .check_server import CheckServer
from .state import KEEPER_DIR, LinuxState


class RealSteps:
    def __init__(self, world: LinuxState, cgroup: Cgroup) -> None:
        self.missed = False
        """The latest fault found nothing to act on."""
        self._world, self._cgroup = world, cgroup
        self._check_server = CheckServer()

    def by_kind(self) -> dict[Do, Callable[[Step], None]]:
        return {
            Do.EXIT: self._exit,
            Do.DIE: self._die,
            Do.OOM_KILL: self._oom_kill,
            Do.LEAVE_CHILD: self._leave_child,
            Do.FAIL_CHECK: self._fail_check,
            Do.FAIL_LAUNCH: self._fail_launch,
            Do.FAIL_SWEEP: self._fail_cleanup,
            Do.FAIL_REMOVAL: self._fail_cleanup,
            Do.CRASH_AGENT: self._crash_agent,
            Do.CRASH_KEEPER: self._crash_keeper,
            Do.REBOOT: self._reboot,
            Do.REUSE_PID: self._reuse_pid,
            Do.REUSE_ADDRESS: self._reuse_address,
            Do.TAKE_PORT: self._take_port,
            Do.FILL_DISK: self._set_disk,
            Do.FREE_DISK: self._set_disk,
            Do.CHANGE_DATA: self._change_data,
            Do.REMOVE_DATA: self._set_data,
            Do.DATA_BACK: self._set_data,
            Do.FAIL_MIGRATION: self._fail_migration,
        }

    def _slot(self, step: Step) -> int:
        return self._world.slot[self._world.position[step.alloc or ""], step.task]

    def _end(self, step: Step, how: Callable[[FakeTask], None]) -> None:
        process = self._world.copies(self._slot(step))[-1]
        how(process)
        self._world.note_end(process)
        self._world.catch_up()

    def _exit(self, step: Step) -> None:
        self._end(step, lambda process: process.exit(step.value or 0))

    def _die(self, step: Step) -> None:
        number = self._world.places[self._slot(step)].dying_of
        self._end(step, lambda process: process.die_of(number))

    def _oom_kill(self, step: Step) -> None:
        self._check_memory_limit(step)
        self._end(step, FakeTask.exhaust_memory)

    def _check_memory_limit(self, step: Step) -> None:
        world, slot = self._world, self._slot(step)
        limit = cgroups.memory_limit(world.cgroup_of[slot])
        if limit != jobs.memory_mb(bool(world.places[slot].engine)) << 20:
            raise Stuck(f"the memory limit of {step.task} is {limit}, which its job does not say")

    def _leave_child(self, step: Step) -> None:
        """Without a cgroup, only the process group is promised."""
        parent = self._world.copies(self._slot(step))[-1]
        self._world.test_processes.add_child(parent, own_session=bool(self._cgroup.directories))
        self._world.look_around()

    def _fail_check(self, step: Step) -> None:
        world, slot = self._world, self._slot(step)

        def is_noticed() -> bool:
            self._check_server.fail(jobs.check_path(step.alloc or "", step.task))
            return world.supervisor.has_message()

        world.supervisor.begin_catching_up(until=On.UNHEALTHY)
        wait_until(is_noticed, "the host to notice a failing check")
        world.supervisor.finish()
        place = world.places[slot]
        if [(event.kind, event.text) for event in place.inbox[-1:]] != [_UNHEALTHY]:
            raise Stuck(f"a check of {step.task or step.alloc} failed, and another was reported")
        world.silenced_checks.add(slot)
        world.places[slot] = place._replace(inbox=place.inbox[:-1], checking=False)
        apply_step.request(world, step)

    def _fail_launch(self, step: Step) -> None:
        world, slot = self._world, self._slot(step)
        jobs.program(step.alloc or "", step.task or "").unlink()
        world.places[slot] = world.places[slot]._replace(unlaunchable=True)

    def _fail_cleanup(self, step: Step) -> None:
        self._world.obstruct(self._slot(step))

    def _crash_agent(self, step: Step) -> None:
        self._world.kill_agent()
        apply_step.lose_agent(self._world)

    def _crash_keeper(self, step: Step) -> None:
        world = self._world
        for slot, place in enumerate(world.places):
            # The keeper may not have reported a launch.
            if place.life is kernel.Life.GONE and not place.engine:
                world.places[slot] = kernel.lose_keeper(place)
        self.missed = not world.kill_keeper()
        if not world.node.agent_up:
            world.node = world.node._replace(answer=Answer.NOBODY)
        world.catch_up()

    def _reboot(self, step: Step) -> None:
        world = self._world
        living = list(world.test_processes.living())
        sandbox.reboot()
        world.test_processes.note_all_killed()
        for process in living:
            world.note_end(process)
        for slot in range(len(world.places)):
            world.clear_obstacle(slot)
            world.templates.end_run(slot)
        world.node = world.node._replace(
            agent_up=False, answer=Answer.NOBODY, taken_ports=frozenset()
        )
        world.lose_sight()
        self._boot(self._cgroup)
        world.tell_all(f.KeeperDied())
        world.look_around()
        apply_step.lose_agent(world)

    def _boot(self, cgroup: Cgroup) -> None:
        cgroups.empty(cgroup)

    def _reuse_pid(self, step: Step) -> None:
        child = self._world.places[self._slot(step)].child
        with sandbox.next_pid(child and child.pid):
            self.missed = self._world.test_processes.add_stranger().pid != (child and child.pid)

    def _reuse_address(self, step: Step) -> None:
        """A keeper that left in good order took its socket along, and the next begins at 1."""
        address = KEEPER_DIR / (saved_address(KEEPER_DIR) or "1.sock")
        address.unlink(missing_ok=True)
        self.missed = not self._world.test_processes.add_stranger().listen(address)
        self._world.node = self._world.node._replace(answer=Answer.STRANGER)

    def _take_port(self, step: Step) -> None:
        world = self._world
        port = world.port_of[self._slot(step)]
        self.missed = not world.test_processes.add_stranger().listen(port)
        world.node = world.node._replace(taken_ports=world.node.taken_ports | {port})

    def _set_disk(self, step: Step) -> None:
        full = step.do is Do.FILL_DISK
        sandbox.fill_disk() if full else sandbox.free_disk()
        self._world.node = self._world.node._replace(disk_full=full)

    def _change_data(self, step: Step) -> None:
        self._world.templates.change(self._slot(step), step.value or 0)
        self._world.catch_up()

    def _set_data(self, step: Step) -> None:
        self._world.templates.set_missing(step.do is Do.REMOVE_DATA)
        self._world.catch_up()

    def _fail_migration(self, step: Step) -> None:
        world, slot = self._world, self._slot(step)
        at = world.keys[slot][0]
        world.sticky.undo_part_of_move(at)
        world.places[slot] = apply_step._fail_migration(world.places[slot], step, world.facts[at])


_UNHEALTHY = On.UNHEALTHY, jobs.CHECK_NAME
