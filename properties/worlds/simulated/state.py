"""The simulated world: one node with its kernel, keeper and servers, and the monitors.

All of it is in hashable values. This module holds them and performs the supervisor's acts;
`apply_step` has the steps of a scenario.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple, Protocol

from ....impl.defaults import MAX_FINISHED
from ....model import effects as fx
from ....model.events import Answer, Container, Event, Identity, On
from ....model.invariants import facts as f
from ....model.invariants import monitors
from ....model.invariants.facts import Fact
from ....model.invariants.monitors import Violation
from ....model.invariants.state import MonitorState
from ....model.specs import ChangeRule, GroupSpec
from ....model.states import Entry
from ....model.status import TaskState, client_status, task_state
from ....model.tuples import often_replaced
from ...steps import Do, Placement, Step
from . import engine, kernel, network, servers, templates
from .counts import Counts
from .kernel import EngineTask, HostTask, Life, NetworkState
from .own_monitor import Case, OwnMonitor, cases_of

Input = tuple[int, Event]  # for the allocation at this position
Key = tuple[int, str | None]  # that position, and a task or None


@often_replaced
class Node(NamedTuple):
    agent_up: bool = True
    answer: Answer = Answer.KEEPER  # who is at the keeper's saved address
    disk_full: bool = False
    servers_away: bool = False
    engine_away: bool = False
    data_missing: bool = False
    boot: int = 0
    strangers: frozenset[Identity] = frozenset()
    taken_ports: frozenset[int] = frozenset()
    has_inodes: bool = True
    jitter: float = 0
    max_finished: int = MAX_FINISHED


class Crash(BaseException):
    """Unwinds the agent from between two acts. No handler of its own may catch it."""


class Supervisor(Protocol):
    def start(self) -> None:
        """Come up with what is stored. The next turn restores it."""

    def turn(self, inputs: Sequence[Input]) -> bool:
        """Deal with restores, due timers and `inputs`. Say whether a request was refused."""

    def entry(self, at: int) -> Entry:
        """As stored."""

    def has_work(self) -> bool:
        """A restore or a timer is due."""

    def has_timers(self) -> bool: ...

    def pass_second(self) -> None: ...


class WorldState:
    supervisor: Supervisor

    def __init__(self, placements: Sequence[Placement]) -> None:
        self.placements = tuple(placements)
        self.position = {placement.id: at for at, placement in enumerate(placements)}
        self.keys: list[Key] = [
            (at, name)
            for at, placement in enumerate(placements)
            for name in (None, *(task.name for task in placement.group.tasks))
        ]
        self.slot = {key: slot for slot, key in enumerate(self.keys)}
        self.slots_of = [
            [slot for slot, (owner, name) in enumerate(self.keys) if owner == at and name]
            for at in range(len(placements))
        ]
        self.port_of = {
            self.slot[at, name]: port
            for at, placement in enumerate(placements)
            for name, port in placement.ports
        }
        self.node = Node()
        self.places = [place for each in placements for place in _empty_places(each.group)]
        self.time_limited = {
            self.slot[at, name]
            for at, placement in enumerate(placements)
            for name in _with_deadlines(placement.group)
        }
        self.on_engine = {
            at
            for at, placement in enumerate(placements)
            if any(task.in_container for task in placement.group.tasks)
        }
        self.templates_of: dict[int, tuple[ChangeRule, ...]] = {
            self.slot[at, task.name]: task.templates
            for at, placement in enumerate(placements)
            for task in placement.group.tasks
            if task.templates
        }
        self.sticky_replacements = [
            [
                at
                for at, new in enumerate(placements)
                if new.group.is_sticky and new.previous == old.id
            ]
            for old in placements
        ]
        self.records = [servers.ServerRecord() for _ in placements]
        self.monitored = [monitors.initial_state(placement.group) for placement in placements]
        self.facts: list[list[Fact]] = [[] for _ in placements]
        self.violations: list[Violation] = []
        self.hazards: Counter[str] = Counter()
        self.listener: Callable[[str, Fact], None] | None = None
        self.overrides: dict[Do, Callable[[Step], None]] = {}  # for a world with real parts
        self.own_monitor: OwnMonitor | None = None
        self.counts = [Counts()] * len(placements)  # for that monitor
        self.waived: frozenset[str] = frozenset()
        # Within one step:
        self.acts_done = 0
        self.crash_after: int | None = None
        self.next_pid: int | None = None

    def cases(self) -> list[Case]:
        entries = map(self.supervisor.entry, range(len(self.placements)))
        return cases_of(self.placements, entries, self.monitored, self.counts)

    def check_facts(self) -> None:
        """Give the monitors the facts that have gathered."""
        for at, facts in enumerate(self.facts):
            if not facts:
                continue
            alloc = self.placements[at].id
            self.monitored[at], breaches, hazards = monitors.check(self.monitored[at], tuple(facts))
            for invariant, message in breaches:
                if invariant not in self.waived:
                    self.violations.append(Violation(invariant, alloc, message))
            if self.own_monitor:
                self.counts[at] = reduce(Counts.after, facts, self.counts[at])
            for hazard in hazards:
                self.hazards[hazard] += 1
            if self.listener:
                for fact in facts:
                    self.listener(alloc, fact)
            facts.clear()
        if self.own_monitor:
            self.violations += self.own_monitor.errors() + self.own_monitor.violations(self.cases())

    def obligations(self) -> frozenset[Violation]:
        """What would be violated if nothing more ever happened."""
        owed = obligations_of(self.placements, self.monitored)
        if self.own_monitor:
            owed |= self.own_monitor.obligations(self.cases())
        return frozenset(v for v in owed if v.invariant not in self.waived) if self.waived else owed

    def tell_all(self, fact: Fact) -> None:
        for facts in self.facts:
            facts.append(fact)

    def begin_act(self) -> None:
        if self.acts_done == self.crash_after:
            raise Crash
        self.acts_done += 1

    def report(self, at: int, shown: f.Reported) -> None:
        places = map(self.places.__getitem__, self.slots_of[at])
        remains = tuple([place.task for place in places if place.cgroup or place.descendants])
        has_network = network.exists(self.places[self.slot[at, None]])
        self.facts[at].append(shown._replace(remains=remains, network_remains=has_network))

    def perform(self, at: int, act: fx.Act) -> None:
        """Do what the real host would."""
        slot = self.slot[at, act.task]
        place, facts = self.places[slot], self.facts[at]
        self.note_preparation(at, act)
        if slot in self.templates_of and isinstance(act, fx.Sweep):
            place = place._replace(rendering=None, waiting=None)
        match act:
            case fx.Register():
                facts.append(f.Registered(act.task))
                place = place._replace(checking=True)
                place = engine.changed(place, start_is_stored=True) if place.engine else place
            case fx.Deregister():
                facts.append(f.Deregistered(act.task))
                place = templates.unwatch(place._replace(checking=False))
            case fx.Countdown():
                facts.append(f.Counting(act.task, act.timer))
            case fx.Remove():
                place = kernel.remove(place, facts)
                for other in self.sticky_replacements[at]:
                    self.facts[other].append(f.PreviousRemoved())
            case fx.MoveData():
                facts.append(f.Migrated(self._previous_runs(at)))
                place = self._move_data(at, place)
            case fx.AwaitData():
                place = templates.await_data(place, act, self.node.data_missing)
            case fx.WatchTemplates():
                place = templates.watch(place)
            case fx.SetUp():
                place = network.set_up(place, self._lacks_engine(at), facts)
            case fx.TearDown() if self._lacks_engine(at) and network.exists(place):
                place = place._replace(waiting=act)
            case fx.TearDown():
                place = network.tear_down(place, facts)
            case fx.Prepare():
                place = self._prepare(at, place)
            case fx.Spawn() if self._network(at) is NetworkState.LOST:
                place = kernel.fail_start(place, network.GONE, facts)
            case _ if place.engine:
                place = self._on_container(at, place, act)
            case _:
                place = self._on_process(at, place, act)
        if isinstance(act, fx.Signal) and act.for_change:
            place = templates.signal_sent(place, act.name)
        self.places[slot] = place

    def note_preparation(self, at: int, act: fx.Act) -> None:
        """Tell the monitors when a preparation with a deadline begins, and when it is left off."""
        if self.slot[at, act.task] in self.time_limited:
            if isinstance(act, fx.Prepare | fx.SetUp):
                self.facts[at].append(f.Preparing(act.task, True))
            elif isinstance(act, fx.Spawn | fx.Sweep | fx.Register | fx.TearDown):
                self.facts[at].append(f.Preparing(act.task, False))
            elif isinstance(act, fx.AwaitData):
                self.facts[at].append(f.AwaitingData(act.task or ""))

    def _prepare(self, at: int, place: HostTask) -> HostTask:
        is_lost = self._network(at) is NetworkState.LOST
        if self._lacks_engine(at) and (place.engine or is_lost):
            return kernel.fail_start(place, engine.NO_ANSWER, self.facts[at])
        group = self.slot[at, None]
        if self.sticky_replacements[at]:
            self.places[group] = self.places[group]._replace(has_directory=True)
        if is_lost:
            self.places[group] = self.places[group]._replace(network=NetworkState.UP)
        if self.slot[at, place.name] in self.templates_of:
            return templates.render(place, self.node.data_missing, self.facts[at])
        return kernel.told(place, Event(On.PREPARED, place.name))

    def _move_data(self, at: int, place: HostTask) -> HostTask:
        previous = self.placements[at].previous
        if previous is None:
            return kernel.told(place, Event(On.MIGRATED))
        if not self.places[self.slot[self.position[previous], None]].has_directory:
            return kernel.told(place, Event(On.MIGRATED, notice=kernel.NO_DATA))
        place = place._replace(has_directory=bool(self.sticky_replacements[at]))
        return kernel.told(place, Event(On.MIGRATED))

    def _on_process(self, at: int, place: HostTask, act: fx.Act) -> HostTask:
        slot, facts = self.slot[at, act.task], self.facts[at]
        match act:
            case fx.Spawn():
                return kernel.spawn(place, self.newcomer(self._pid_for(slot)))
            case fx.Release():
                return kernel.release(place, self.port_busy(slot), self._start(at, place), facts)
            case fx.Probe(process=Identity() as saved):
                occupant = self.occupants().get(saved.pid)
                return kernel.probe(place, saved, occupant, self.node.answer, facts)
            case fx.Adopt():
                facts.append(f.Adopted(place.task))
                return kernel.adopt(place)
            case fx.Signal():
                lives = place.held in self.occupants().values()
                return kernel.signal(place, act.name, lives, facts)
            case fx.Sweep():
                return kernel.sweep(place, facts)
        return place

    def _on_container(self, at: int, place: HostTask, act: fx.Act) -> HostTask:
        slot, facts, is_away = self.slot[at, act.task], self.facts[at], self.node.engine_away
        match act:
            case fx.Spawn():
                return engine.create(place, is_away, facts)
            case fx.Release() if self._network(at) is NetworkState.LOST and not is_away:
                return kernel.fail_start(place, network.GONE, facts)
            case fx.Release():
                started = self._start(at, place)
                return engine.start(place, is_away, self.port_busy(slot), started, facts)
            case fx.Probe() | fx.Sweep() if is_away and engine.part(place).asked:
                return engine.wait_for_engine(place, act, facts)
            case fx.Probe(process=Container() as saved):
                return engine.probe(place, saved, facts)
            case fx.Adopt():
                return engine.adopt(place, is_away, facts)
            case fx.Signal():
                return engine.kill(place, act, facts)
            case fx.Sweep():
                return engine.remove(place, facts)
        return place

    def _network(self, at: int) -> NetworkState | None:
        return self.places[self.slot[at, None]].network

    def _lacks_engine(self, at: int) -> bool:
        return self.node.engine_away and at in self.on_engine

    def _start(self, at: int, place: HostTask) -> f.Started:
        without_network = self._network(at) in (NetworkState.NONE, NetworkState.PARTIAL)
        return f.Started(place.task, place.descendants, self._previous_runs(at), without_network)

    def occupants(self) -> dict[int, Identity]:
        """The process table."""
        children = (place.child for place in self.places if place.life is not Life.GONE)
        return {process.pid: process for process in (*self.node.strangers, *children) if process}

    def saved(self) -> Iterator[Identity]:
        """The identities that the supervisor has stored."""
        for at in range(len(self.placements)):
            yield from identities(self.supervisor.entry(at))

    def mentioned(self) -> set[Identity]:
        """Every identity that something on the node still names."""
        named: Iterable[Identity | None] = (
            process for place in self.places for process in (place.child, place.probed, place.held)
        )
        return {*self.saved(), *self.node.strangers, *filter(None, named)}

    def newcomer(self, pid: int) -> Identity:
        """A new process, as like an earlier one as it can be: only one number sets it apart."""
        boot, has_inodes = str(self.node.boot), self.node.has_inodes
        earlier = [each for each in self.mentioned() if each[:2] == (boot, pid)]
        taken = {each.inode if has_inodes else each.start for each in earlier}
        free = next(n for n in range(len(taken) + 1) if n not in taken)
        return Identity(boot, pid, 0, free) if has_inodes else Identity(boot, pid, free)

    def port_busy(self, slot: int) -> bool:
        port = self.port_of.get(slot)
        return port in self.node.taken_ports or any(
            theirs == port
            and (self.places[other].life is Life.RUNNING or self.places[other].forgotten)
            for other, theirs in self.port_of.items()
        )

    def _pid_for(self, slot: int) -> int:
        """The step's choice if that is free. Else the task's usual PID, or the next free one."""
        occupants = self.occupants()
        if self.next_pid is not None and self.next_pid not in occupants:
            return self.next_pid
        usual = range(slot, slot + (len(occupants) + 1) * len(self.keys), len(self.keys))
        return next(pid for pid in usual if pid not in occupants)

    def _previous_runs(self, at: int) -> bool:
        previous = self.placements[at].previous
        if previous is None:
            return False
        at = self.position[previous]
        runs = any(self.places[slot].life is Life.RUNNING for slot in self.slots_of[at])
        return runs or network.exists(self.places[self.slot[at, None]])


def _empty_places(group: GroupSpec) -> Iterator[HostTask]:
    yield HostTask(None, network=NetworkState.NONE if group.has_network else None)
    for task in group.tasks:
        yield HostTask(task.name, engine=EngineTask() if task.in_container else None)


def _with_deadlines(group: GroupSpec) -> list[str | None]:
    return [*[None] * group.has_network, *(t.name for t in group.tasks if t.prepare_timeout)]


def obligations_of(
    placements: Sequence[Placement], monitored: Sequence[MonitorState]
) -> frozenset[Violation]:
    pairs = list(zip(placements, monitored, strict=True))
    unfinished = {placement.id for placement, seen in pairs if not seen.finished}
    return frozenset().union(
        *[_obligations(p.id, seen, p.previous in unfinished) for p, seen in pairs]
    )


@lru_cache(monitors.REMEMBERED)
def _obligations(alloc: str, seen: MonitorState, queued: bool) -> frozenset[Violation]:
    owed = monitors.obligations(seen._replace(queued=queued))
    return frozenset(Violation(invariant, alloc, message) for invariant, message in owed)


def identities(entry: Entry) -> list[Identity]:
    tasks = entry.allocation.tasks if entry.allocation else ()
    return [task.process for task in tasks if isinstance(task.process, Identity)]


def reported(entry: Entry, tasks: int, has_timers: bool) -> f.Reported:
    status = client_status(entry)
    states = (TaskState.DEAD if status.is_terminal else TaskState.PENDING,) * tasks
    if entry.allocation:
        states = tuple(map(task_state, entry.allocation.tasks))
    return f.Reported(status, states, (), has_timers)


def recorded(note: fx.Note) -> f.Recorded:
    return f.Recorded(note.task or "", note.type, note.message, note.exit, note.cause)
