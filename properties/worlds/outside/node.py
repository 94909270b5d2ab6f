"""A subject's node: which steps are possible on it, and how each is really taken."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ....impl.linux.cgroup_layout import Cgroup, write
from ....model.invariants import facts as f
from ...steps import Do, Placement, Step, View
from ...subject_traits import Feature, Traits
from ..sandbox import cgroups, jobs, sandbox
from ..sandbox.processes import Process, pids, process_at
from ..sandbox.test_processes import FakeTask
from ..simulated.enabled import EXIT_CODES
from .calls import SubjectCalls
from .check_target import CheckTarget
from .observer import Observer, Owner

REQUESTS = (Do.STOP, Do.RESTART, Do.RESTART_ALL, Do.SIGNAL, Do.COLLECT)

_RIGS_LIMIT, _GREATEST_LIMIT = 16 << 20, 1 << 30  # bytes; a greater limit counts as none


class SubjectNode:
    def __init__(
        self,
        calls: SubjectCalls,
        placements: Sequence[Placement],
        cgroup: Cgroup,
        traits: Traits,
    ) -> None:
        self.observer = Observer(placements)
        self.placed: list[str] = []
        checked = enumerate(placements if traits.runs_checks else ())
        self.checks = {
            each.id: CheckTarget(jobs.CHECK_PORT - at)
            for at, each in checked
            if not each.group.has_network  # The check's port would lead into that network.
        }
        self._calls, self._cgroup, self._lacks = calls, cgroup, traits.lacks
        self._driver = traits.driver or "raw_exec"
        self._placements = {placement.id: placement for placement in placements}
        self._stopped: set[str] = set()
        self._away: list[Process] = []
        for placement in placements:
            for task in placement.group.tasks:
                jobs.install_program(placement.id, task.name)
        calls.make(sandbox.DISK)
        self.agent: Process | None = calls.start()
        self._has_servers = bool(calls.elsewhere())

    @property
    def answers(self) -> bool:
        """Any method of a subject may need its servers, so none is called while they are away."""
        return self.agent is not None and not self._away

    def is_running(self, alloc: str) -> bool:
        with self.observer.up_to_date():
            return any(owner[0] == alloc for owner in self._running())

    def with_children(self, alloc: str) -> tuple[str, ...]:
        with self.observer.up_to_date():
            children = (each for each in self.observer.test_processes.living() if each.is_child)
            return tuple(sorted({each.task or "" for each in children if each.alloc == alloc}))

    def options(self, do: Do) -> list[Step]:
        with self.observer.up_to_date():
            return [*self._on_node(do), *self._through_agent(do), *self._on_processes(do)]

    def can_crash_in(self, step: Step) -> bool:
        """A subject's acts cannot be counted from outside."""
        return False

    def predecessor(self, alloc: str) -> str | None:
        """The allocation that this one would replace, if it were placed now."""
        return None

    def amounts_to(self, step: Step) -> list[Step]:
        """As what the step is to be judged, if it is taken now."""
        return [step]

    def _on_node(self, do: Do) -> Iterator[Step]:
        is_possible = {
            Do.START_AGENT: self.agent is None and not self._away,
            Do.CRASH_AGENT: self.agent is not None,
            Do.CRASH_KEEPER: do is Do.CRASH_KEEPER and self._keepers(),
            Do.SERVERS_AWAY: self._has_servers and not self._away,
            Do.SERVERS_BACK: self._away,
            Do.REBOOT: True,
            Do.SETTLE: True,
        }
        if is_possible.get(do):
            yield Step(do)
        elif do is Do.WAIT:
            yield Step(do, value=1)

    def _through_agent(self, do: Do) -> Iterator[Step]:
        if not self.answers or (do is Do.COLLECT and Feature.COLLECTION in self._lacks):
            return
        if do is Do.PLACE:
            yield from (Step(do, alloc) for alloc in self._placements if alloc not in self.placed)
        elif do is Do.STOP:
            yield from (Step(do, alloc) for alloc in self.placed if alloc not in self._stopped)
        elif do is Do.STALE_READ:
            views = View.UNPLACED, View.PLACED
            yield from (Step(do, alloc, value=view) for alloc in self.placed for view in views)
        elif do in REQUESTS:
            yield from (Step(do, alloc) for alloc in self.placed)
        elif do is Do.FAIL_CHECK:
            checked = [owner for owner in self._running() if owner[0] in self.checks]
            yield from (Step(do, alloc) for alloc in dict(checked))
            yield from (Step(do, *owner) for owner in checked)
        if do in (Do.RESTART, Do.SIGNAL):
            yield from (Step(do, *owner) for owner in self._running())

    def _on_processes(self, do: Do) -> Iterator[Step]:
        observer, running = self.observer, self._running()
        owners: list[Owner] = []
        if do is Do.EXIT:
            yield from (Step(do, *owner, code) for owner in running for code in EXIT_CODES)
        elif do is Do.OOM_KILL:
            owners = [o for o, each in running.items() if self._cgroup.memory or _is_limited(each)]
        elif do is Do.IGNORE_SIGNALS:
            owners = [owner for owner, each in running.items() if each not in observer.stubborn]
        elif do is Do.LEAVE_CHILD:
            owners = [o for o in running if not observer.test_processes.of(*o, children=True)]
        elif do is Do.REUSE_PID:
            taken = pids()
            owners = [owner for owner, each in observer.latest.items() if each.pid not in taken]
        elif do is Do.TAKE_PORT:
            held = [*running, *(o for each, o in observer.strangers.items() if each.has_port)]
            busy = {observer.ports.get(owner) for owner in held}
            owners = [owner for owner, port in observer.ports.items() if port not in busy]
        yield from (Step(do, *owner) for owner in owners)

    def take(self, step: Step) -> bool:
        """False if the subject refused it, or if its process has ended in the meantime."""
        alloc = step.alloc or ""
        match step.do:
            case Do.PLACE:
                self.placed.append(alloc)
                self._calls.call("run", self._job(self._placements[alloc]))
            case request if request in REQUESTS:
                is_granted = self._calls.ask(request, alloc, step.task)
                self._stopped.update([alloc] * (is_granted and request is Do.STOP))
                return is_granted
            case Do.START_AGENT:
                self.agent = self._calls.start()
            case Do.CRASH_AGENT:
                self._kill_agent()
            case Do.STALE_READ:  # A running agent may have no cause to ask its servers.
                self._kill_agent()
                self._calls.call("roll_back", alloc, step.value == View.PLACED)
                self.agent = self._calls.start()
            case Do.SERVERS_AWAY:
                self._away = list(filter(None, map(process_at, self._calls.elsewhere())))
                self._signal_servers(signal.SIGSTOP)
            case Do.SERVERS_BACK:
                self._signal_servers(signal.SIGCONT)
                self._away = []
            case Do.FAIL_CHECK:
                self.checks[alloc].failing.add(jobs.check_path(alloc, step.task))
            case Do.REBOOT:
                self._reboot([each.pid for each in self._away] or self._calls.elsewhere())
            case _:
                with self.observer.up_to_date():
                    return self._do_to_processes(step)
        return True

    def _job(self, placement: Placement) -> jobs.Json:
        check = self.checks[placement.id].check if placement.id in self.checks else None
        return jobs.job_json(placement, check=check, driver=self._driver)

    def _do_to_processes(self, step: Step) -> bool:
        observer, owner = self.observer, (step.alloc or "", step.task or "")
        process = self._running().get(owner)
        match step.do, process:
            case Do.CRASH_KEEPER, _:
                self._kill([process_at(pid) for pid in self._keepers()], f.KeeperDied())
            case Do.REUSE_PID, _:
                self._reuse_pids(owner, observer.latest[owner])
            case Do.TAKE_PORT, _:
                stranger = observer.test_processes.add_stranger()
                observer.strangers[stranger] = owner
                return stranger.listen(observer.ports[owner])
            case Do.EXIT, FakeTask() as task:
                task.exit(step.value or 0)
                observer.note_end(task)
            case Do.OOM_KILL, FakeTask() as task:
                self._exhaust_memory(owner, task)
            case Do.IGNORE_SIGNALS, FakeTask() as task:
                observer.stubborn.add(task)
            case Do.LEAVE_CHILD, FakeTask() as task:
                # A subject may have no cgroups, and so no hold on a new session.
                observer.test_processes.add_child(task, own_session=False)
            case _:
                return step.task is None
        return True

    def _running(self) -> dict[Owner, FakeTask]:
        return {owner: each for owner, each in self.observer.latest.items() if not each.end}

    def _keepers(self) -> set[int]:
        """The parents of the tasks, unless that is the agent, the rig or PID 1."""
        parents = {each.parent() for each in self._running().values()}
        return parents - {0, 1, os.getpid(), self.agent.pid if self.agent else 0}

    def _exhaust_memory(self, owner: Owner, process: FakeTask) -> None:
        cgroup = cgroups.made_for(process.pid)
        if not _is_limited(process):
            cgroup = cgroups.make_limited(self._cgroup, f"oom-{time.time_ns()}", _RIGS_LIMIT)
            write(f"{cgroup.memory}", "cgroup.procs", process.pid)
            self.observer.note(owner[0], f.StatusLost(owner[1], only_oom=True))
        cgroups.forbid_swap(cgroup)
        # Its parent may be under the same limit, and be the larger one.
        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
        process.exhaust_memory()
        self.observer.note_end(process)

    def _reuse_pids(self, owner: Owner, ended: FakeTask) -> None:
        """A supervisor may have saved the PID of the task's parent too."""
        for pid in {ended.pid, ended.first_parent} - set(pids()):
            with sandbox.next_pid(pid):
                self.observer.strangers[self.observer.test_processes.add_stranger()] = owner

    def _signal_servers(self, number: int) -> None:
        for server in self._away:
            server.kill(number)

    def _kill_agent(self) -> None:
        self._kill([self.agent], f.AgentDied())
        self.agent = None

    def _kill(self, processes: Sequence[Process | None], fact: f.Fact) -> None:
        self._tell_all(fact)
        for process in filter(None, processes):
            process.kill()
            process.await_end()

    def _reboot(self, spared: Sequence[int]) -> None:
        observer = self.observer
        with observer.up_to_date():
            living = list(observer.test_processes.living())
            sandbox.reboot(spared)
            observer.test_processes.note_all_killed()
            for process in living:
                observer.note_end(process)
            observer.strangers.clear()
        cgroups.empty(self._cgroup)
        self.agent = None
        self._tell_all(f.KeeperDied())
        self._tell_all(f.AgentDied())

    def _tell_all(self, fact: f.Fact) -> None:
        for alloc in self.placed:
            self.observer.note(alloc, fact)


def _is_limited(process: FakeTask) -> bool:
    limit = cgroups.memory_limit(cgroups.made_for(process.pid))
    return limit is not None and limit < _GREATEST_LIMIT
