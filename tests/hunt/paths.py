"""The shortest path to each step in each state, among the steps that can be taken on Nomad."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from allocward.model.events import Event
from allocward.model.machine import SOUND
from allocward.model.states import Entry
from allocward.properties.play import SETTLE
from allocward.properties.search.explore import Exploration, Limits
from allocward.properties.search.pure_world import PureWorld, Situation
from allocward.properties.steps import FAULTS, MENDS, Do, Step, View
from allocward.properties.worlds.simulated.enabled import options
from allocward.properties.worlds.simulated.kernel import Life
from hunt.jobs import Jobs

_REQUESTS = (Do.RESTART, Do.RESTART_ALL, Do.SIGNAL, Do.COLLECT, Do.UPDATE, Do.PURGE)
_FAULTS = (
    Do.CRASH_AGENT, Do.REBOOT, Do.CRASH_KEEPER, Do.REUSE_PID, Do.STALE_READ, Do.OOM_KILL,
    Do.IGNORE_SIGNALS, Do.LEAVE_CHILD, Do.FAIL_CHECK, Do.SERVERS_AWAY, Do.CHANGE_DATA,
    Do.REMOVE_DATA, Do.ENGINE_AWAY, Do.RESTART_ENGINE,
)  # fmt: skip
_KINDS = (Do.PLACE, Do.EXIT, Do.STOP, Do.WAIT, *MENDS, *_REQUESTS, *_FAULTS)
_WITHOUT_SERVERS = (
    Do.EXIT, Do.WAIT, Do.SERVERS_BACK, Do.CRASH_AGENT, Do.REBOOT, Do.OOM_KILL, Do.IGNORE_SIGNALS,
)  # fmt: skip
_BEFORE_PLACING = (Do.PLACE, Do.REMOVE_DATA, Do.CRASH_AGENT, Do.ENGINE_AWAY)
AT_ONCE = (Do.FIRE, Do.SYNC, Do.DELIVER, Do.DIE)
_MAX_STATES = 600  # of one search


class Bounds(NamedTuple):
    upsets: int  # faults and requests
    kinds: tuple[Do, ...] = (*_REQUESTS, *_FAULTS, Do.FAIL_LAUNCH)

    def allow(self, do: Do, so_far: tuple[Do, ...]) -> bool:
        is_upset = do in _REQUESTS or do in FAULTS
        return not is_upset or (do in self.kinds and len(so_far) < self.upsets)


# The more that a search allows, the shorter are the paths that it has room for.
_SEARCHES = (
    Bounds(0),
    Bounds(1),
    Bounds(2),
    Bounds(2, (Do.CRASH_AGENT, Do.IGNORE_SIGNALS, Do.RESTART, Do.RESTART_ALL, Do.COLLECT)),
    Bounds(2, (Do.CRASH_AGENT, Do.REBOOT, Do.REUSE_PID, Do.REMOVE_DATA, Do.CHANGE_DATA)),
    Bounds(3, (Do.CRASH_AGENT, Do.IGNORE_SIGNALS, Do.FAIL_CHECK)),
)


class Move(NamedTuple):
    """What is done from outside, up to where things have settled."""

    state: Hashable  # in which it is done, without its timers and its history
    in_model: tuple[Step, ...]
    on_nomad: tuple[Step, ...]
    fires_a_new_row: bool = False  # for these jobs

    @property
    def step(self) -> Step:
        return self.on_nomad[0]


Path = tuple[Move, ...]


@dataclass(frozen=True)
class _Point:
    """Nomad may remember a fault that the machine has got over, so those tell points apart."""

    key: Hashable
    upsets: tuple[Do, ...]
    situation: Situation = field(compare=False)


class _NotingMachine:
    def __init__(self) -> None:
        self.fired: set[int] = set()

    def explain(self, entry: Entry, event: Event) -> tuple:
        explained = SOUND.explain(entry, event)
        self.fired.update(map(id, explained[2]))
        return explained


@cache
def paths(jobs: Jobs) -> list[Path]:
    """Every run ends by mending what is down, so few paths need to end before that."""
    machine = _NotingMachine()
    world = PureWorld(jobs, machine)
    first = _point(world, ())
    return list(
        dict.fromkeys(p for each in _SEARCHES for p in _search(world, machine, first, each))
    )


def _search(world: PureWorld, machine: _NotingMachine, first: _Point, bounds: Bounds) -> list[Path]:
    def successors(point: _Point) -> Iterator[tuple[Move, _Point]]:
        known = len(machine.fired)
        for move, after in _successors(world, point, bounds):
            yield move._replace(fires_a_new_row=len(machine.fired) > known), after
            known = len(machine.fired)

    def on_expanded(number: int, moves: list[tuple[Move, _Point]]) -> None:
        for move, point in moves:
            to.setdefault(point, path := (*to[search.states[number]], move))
            node = point.situation.node
            is_down = node.servers_away or node.engine_away or node.data_missing
            if move.fires_a_new_row or (node.agent_up and not is_down):
                found.append(path)

    search = Exploration(first, successors)
    to: dict[_Point, Path] = {first: ()}
    found: list[Path] = []
    search.run(Limits(states=_MAX_STATES), on_expanded)
    return found


def _successors(world: PureWorld, point: _Point, bounds: Bounds) -> Iterator[tuple[Move, _Point]]:
    world.go_to(point.situation)
    state = _state(world)
    for step in [s for do in _KINDS if bounds.allow(do, point.upsets) for s in _steps(world, do)]:
        world.go_to(point.situation)
        upsets = (*point.upsets, step.do) if step.do in (*_REQUESTS, *FAULTS) else point.upsets
        previous = step.do is Do.PLACE and world.placements[world.position[step.alloc]].previous
        steps = (step, *(each for each in options(world, Do.STOP) if each.alloc == previous))
        world.take(*steps, SETTLE)
        yield Move(state, (*steps, SETTLE), (*steps, SETTLE)), _point(world, upsets)
        if bounds.allow(Do.FAIL_LAUNCH, upsets) and step.do in (Do.PLACE, Do.WAIT, Do.EXIT):
            world.go_to(point.situation)
            if before := _up_to_a_failed_launch(world, steps):
                move = Move(state, (*before, SETTLE), (before[-1], *steps, SETTLE))
                world.take(SETTLE)
                yield move, _point(world, (*upsets, Do.FAIL_LAUNCH))


def _steps(world: PureWorld, do: Do) -> list[Step]:
    is_empty = all(record.views == (View.UNPLACED,) for record in world.records)
    if is_empty and do not in _BEFORE_PLACING:
        return []
    if world.node.servers_away and do not in _WITHOUT_SERVERS:
        return []
    if do is Do.WAIT:  # until the next timer
        left = [left for each in world.situation().store.allocations for _, left in each.timers]
        return [Step(do, value=int(min(left)))] if left and min(left) else []
    found = options(world, do)
    return [step for step in found if step.value <= View.PLACED] if do is Do.STALE_READ else found


def _up_to_a_failed_launch(world: PureWorld, steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """The machine meets that fault within a start. On Nomad the program must be gone before."""
    world.take(*steps)
    while not (failures := options(world, Do.FAIL_LAUNCH)):
        if not (step := next((each for do in AT_ONCE for each in options(world, do)), None)):
            return ()
        world.take(step)
        steps += (step,)
    world.take(failures[0])
    return *steps, failures[0]


def _point(world: PureWorld, upsets: tuple[Do, ...]) -> _Point:
    situation = world.situation()
    timers = tuple(each.timers for each in situation.store.allocations)
    return _Point((_state(world), timers), tuple(sorted(upsets)), situation)


def _state(world: PureWorld) -> Hashable:
    node, entries = world.node, [world.entry(at) for at in range(len(world.placements))]
    return (
        (node.agent_up, node.boot > 0 and not node.agent_up, bool(node.strangers)),
        (node.servers_away, node.engine_away, node.data_missing),
        tuple(record.views[-1] for record in world.records),
        tuple(
            (each.life is Life.RUNNING, each.stubborn, each.descendants) for each in world.places
        ),
        tuple((entry.phase, entry.allocation and entry.allocation.phase) for entry in entries),
        tuple(
            (task.phase, task.wish, task.attempts, task.failed, task.changes)
            for entry in entries
            for task in (entry.allocation.tasks if entry.allocation else ())
        ),
    )
