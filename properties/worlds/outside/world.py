"""Any supervisor as a world: on the real clock, and checked on what can be seen from outside."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ....formats.errors import Inconclusive
from ....impl.linux.cgroup_layout import Cgroup
from ....model.events import ClientStatus
from ....model.invariants import Invariant, monitors
from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from ....model.invariants.monitors import Violation
from ...steps import FAULTS, Do, Placement, Step, View
from ..protocol import Listener, OpenWorld
from ..sandbox import cgroups, jobs, sandbox
from ..sandbox.processes import PATIENCE, Process, is_anyone_busy, pids, process_at
from ..sandbox.remote import RemoteWorld
from ..sandbox.test_processes import FakeTask
from ..simulated.enabled import EXIT_CODES
from .observer import Observer
from .subject import OpenSubject

SAFETY = (
    Invariant.NO_FOREIGN_KILL,
    Invariant.NO_LEAK,
    Invariant.SINGLE_INSTANCE,
    Invariant.NO_RESURRECTION,
    Invariant.NO_GHOST_EVENTS,
)
LIVENESS = (Invariant.NO_PHANTOM, Invariant.STOP_COMPLETES)
MONITORED = SAFETY + LIVENESS
"""The others need to see commits and deregistrations, or the exact time."""

LIMITS = (
    f"seen from outside, only these invariants are checked: {', '.join(MONITORED)}",
    "stale reads, OOM kills, failing checks, unreachable servers, and failed starts, sweeps, "
    "removals and writes are not tried",
    "every task is of raw_exec, so containers and bridge networks are not tried",
    "templates and sticky data are not tried",
)

_REQUESTS = (Do.STOP, Do.RESTART, Do.RESTART_ALL, Do.SIGNAL, Do.COLLECT)
UNNOTICED = (Do.SETTLE, Do.REUSE_PID, Do.TAKE_PORT, Do.IGNORE_SIGNALS, Do.LEAVE_CHILD)
_LOOK_EVERY, _QUIET_LOOKS = 0.03, 10


def from_outside(open_subject: OpenSubject) -> OpenWorld:
    return partial(RemoteWorld, partial(OutsideWorld, open_subject))


class OutsideWorld:
    """This lives inside the namespaces. Things settle after every step, asked to or not."""

    def __init__(
        self,
        open_subject: OpenSubject,
        placements: Sequence[Placement],
        listener: Listener | None,
        cgroup: Cgroup,
    ) -> None:
        for alloc, group, *_ in placements:
            if group.has_network or any(task.in_container for task in group.tasks):
                raise Inconclusive(
                    f"allocation {alloc} has a container or a network of its own, and a subject "
                    "is given only raw_exec tasks"
                )
            if group.is_sticky or any(task.templates for task in group.tasks):
                raise Inconclusive(
                    f"allocation {alloc} has a template or sticky data, and a subject is given "
                    "neither variables nor replacements"
                )
        self.violations: list[Violation] = []
        self.hazards: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self._placements = {placement.id: placement for placement in placements}
        self._monitored = {p.id: monitors.initial_state(p.group) for p in placements}
        self._listener, self._cgroup = listener, cgroup
        self._observer = Observer(placements)
        self._placed: list[str] = []
        self._stopped: set[str] = set()
        self._reports: dict[str, f.Reported] = {}
        for placement in placements:
            for task in placement.group.tasks:
                jobs.install_program(placement.id, task.name)
        self._subject = open_subject(sandbox.DISK)
        self._agent: Process | None = Process(self._subject.start())

    def options(self, do: Do) -> list[Step]:
        return list(self._options(do))

    def take(self, step: Step) -> bool:
        offered = step.do is Do.WAIT or step[:3] in [each[:3] for each in self._options(step.do)]
        if not offered or step.crash_after is not None:  # Its acts cannot be counted from outside.
            return False
        self._apply(step)
        if step.do in FAULTS:
            self.faults[FAULTS[step.do]] += 1
        if step.do not in UNNOTICED:
            self._settle((step.value or 1) if step.do is Do.WAIT else 0)
        return True

    def situation(self) -> None:
        """Real processes hold more than can be seen."""

    def obligations(self) -> frozenset[Violation]:
        return frozenset(
            Violation(invariant, alloc, message)
            for alloc, state in self._monitored.items()
            for invariant, message in monitors.obligations(state)
            if invariant in LIVENESS
        )

    def close(self) -> None:
        self._settle()

    def _options(self, do: Do) -> Iterator[Step]:
        observer, up = self._observer, self._agent is not None
        running = {owner: each for owner, each in observer.latest.items() if not each.end}
        on_node = {
            Do.START_AGENT: not up,
            Do.CRASH_AGENT: up,
            Do.CRASH_KEEPER: bool(self._keepers()) if do is Do.CRASH_KEEPER else False,
            Do.REBOOT: True,
            Do.SETTLE: True,
        }
        if on_node.get(do):
            yield Step(do)
        elif do is Do.WAIT:
            yield Step(do, value=1)
        elif do is Do.PLACE and up:
            yield from (Step(do, alloc) for alloc in self._placements if alloc not in self._placed)
        elif do is Do.STOP and up:
            yield from (Step(do, alloc) for alloc in self._placed if alloc not in self._stopped)
        elif do in _REQUESTS and up:
            yield from (Step(do, alloc) for alloc in self._placed)
            if do in (Do.RESTART, Do.SIGNAL):
                yield from (Step(do, *owner) for owner in running)
        elif do is Do.EXIT:
            yield from (Step(do, *owner, code) for owner in running for code in EXIT_CODES)
        elif do is Do.IGNORE_SIGNALS:
            yield from (
                Step(do, *o) for o, each in running.items() if each not in observer.stubborn
            )
        elif do is Do.LEAVE_CHILD:
            yield from (
                Step(do, *o) for o in running if not observer.test_processes.of(*o, children=True)
            )
        elif do is Do.REUSE_PID:
            taken = pids()
            yield from (
                Step(do, *o) for o, each in observer.latest.items() if each.pid not in taken
            )
        elif do is Do.TAKE_PORT:
            held = [*running, *(o for each, o in observer.strangers.items() if each.has_port)]
            busy = {observer.ports.get(owner) for owner in held}
            yield from (Step(do, *o) for o, port in observer.ports.items() if port not in busy)

    def _apply(self, step: Step) -> None:
        observer, alloc = self._observer, step.alloc or ""
        owner = alloc, step.task or ""
        match step.do:
            case Do.PLACE:
                self._place(self._placements[alloc])
            case Do.START_AGENT:
                self._agent = Process(self._subject.start())
            case Do.EXIT:
                observer.latest[owner].exit(step.value or 0)
                observer.note_end(observer.latest[owner])
            case Do.IGNORE_SIGNALS:
                observer.stubborn.add(observer.latest[owner])
            case Do.LEAVE_CHILD:  # A subject may have no cgroups, and so no hold on a new session.
                observer.test_processes.add_child(observer.latest[owner], own_session=False)
            case Do.REUSE_PID:
                self._reuse_pids(owner, observer.latest[owner])
            case Do.TAKE_PORT:
                stranger = observer.test_processes.add_stranger()
                stranger.listen(observer.ports[owner])
                observer.strangers[stranger] = owner
            case Do.CRASH_AGENT:
                self._kill([self._agent], f.AgentDied())
                self._agent = None
            case Do.CRASH_KEEPER:
                self._kill([process_at(pid) for pid in self._keepers()], f.KeeperDied())
            case Do.REBOOT:
                self._reboot()
            case request if request in _REQUESTS:
                self._ask(request, alloc, step.task)

    def _place(self, placement: Placement) -> None:
        """The servers are never away here, so a wait for them could end only by mistake."""
        group = placement.group._replace(stop_after_disconnect=None)
        self._observer.note(placement.id, f.Offered(View.PLACED, True))
        self._subject.run(jobs.job_json(placement._replace(group=group), checks=False))
        self._placed.append(placement.id)

    def _ask(self, request: Do, alloc: str, task: str | None) -> None:
        asked_at = time.time_ns()
        if self._subject.ask(request, alloc, task) and request is Do.STOP:
            self._stopped.add(alloc)
            shown = (
                ClientStatus.COMPLETE if self._monitored[alloc].finished else ClientStatus.PENDING
            )
            self._observer.note(alloc, f.Offered(View.STOPPED, False, shown), asked_at)

    def _keepers(self) -> set[int]:
        """The parents of the tasks, unless that is the agent itself or PID 1."""
        parents = {each.parent() for each in self._observer.latest.values() if not each.end}
        return parents - {0, 1, self._agent.pid if self._agent else 0}

    def _reuse_pids(self, owner: tuple[str, str], ended: FakeTask) -> None:
        """A supervisor may have saved the PID of the task's parent too."""
        for pid in {ended.pid, ended.first_parent} - set(pids()):
            with sandbox.next_pid(pid):
                self._observer.strangers[self._observer.test_processes.add_stranger()] = owner

    def _kill(self, processes: Sequence[Process | None], fact: Fact) -> None:
        self._tell_all(fact)
        for process in filter(None, processes):
            process.kill()
            process.await_end()

    def _reboot(self) -> None:
        observer = self._observer
        observer.look_at_processes()
        living = list(observer.test_processes.living())
        sandbox.reboot(self._subject.elsewhere())
        observer.test_processes.note_all_killed()
        for process in living:
            observer.note_end(process)
        cgroups.empty(self._cgroup)
        observer.strangers.clear()
        self._agent = None
        self._tell_all(f.KeeperDied())
        self._tell_all(f.AgentDied())

    def _tell_all(self, fact: Fact) -> None:
        for alloc in self._placed:
            self._observer.note(alloc, fact)

    def _settle(self, seconds: float = 0) -> None:
        """Until nothing is new for some looks. A look counts only if no process is busy."""
        began, quiet = time.monotonic(), 0
        statuses: dict[str, Any] = {}
        while time.monotonic() - began < seconds + PATIENCE:
            known, before = self._observer.count(), statuses
            statuses = self._look()
            if self._observer.count() > known or statuses != before:
                quiet = 0
            quiet += not is_anyone_busy(but=os.getpid())
            settled = not self._agent or (quiet >= _QUIET_LOOKS and None not in statuses.values())
            if settled and time.monotonic() - began >= seconds:
                break
            time.sleep(_LOOK_EVERY)
        for alloc, status in statuses.items():
            report = status and self._observer.reported(alloc, status)
            if report and report != self._reports.get(alloc):
                self._reports[alloc] = report
                self._observer.note(alloc, report)
        for alloc, fact in self._observer.facts_so_far():
            self._check(alloc, fact)

    def _look(self) -> dict[str, Any]:
        """Statuses first, so that the truth is never older than what it is held against."""
        statuses = {alloc: self._subject.status(alloc) for alloc in self._placed if self._agent}
        for alloc, status in statuses.items():
            if status:
                self._observer.read_events(alloc, status)
        self._observer.look_at_processes()
        return statuses

    def _check(self, alloc: str, fact: Fact) -> None:
        self._monitored[alloc], found, hazards = monitors.check(self._monitored[alloc], (fact,))
        self.violations += [Violation(name, alloc, why) for name, why in found if name in SAFETY]
        self.hazards.update(hazard for hazard in hazards if hazard in MONITORED)
        if self._listener:
            self._listener(alloc, fact)
