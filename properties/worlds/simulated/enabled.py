"""Which steps are possible in the simulated world as it stands."""

from collections.abc import Callable, Iterator

from ....model.events import Answer, On
from ...steps import Do, Step
from . import engine, network, servers
from .kernel import HostTask, Life
from .state import WorldState

EXIT_CODES = (0, 1)
JITTERS = (0, 40, 99)


def options(world: WorldState, do: Do) -> list[Step]:
    """Every possible step of one kind."""
    node = world.node
    if do in _NEEDS_AGENT and not (node.agent_up and not node.disk_full):
        return []
    if do in _NEEDS_SERVERS and node.servers_away:
        return []
    if do in _NEEDS_ENGINE and (node.engine_away or not world.on_engine):
        return []
    if fits := _AT_PLACE.get(do):
        return [
            Step(do, world.placements[at].id, name)
            for (at, name), place in zip(world.keys, world.places, strict=True)
            if fits(place)
        ]
    if possible := _ON_NODE.get(do):
        return [Step(do)] if possible(world) else []
    return list(_OTHERS.get(do, _server_changes)(world, do))


def is_possible(world: WorldState, step: Step) -> bool:
    do = step.do
    if do in _ALWAYS_POSSIBLE:
        return True
    named = 3 if do is Do.EXIT else 4  # Any exit code will do.
    return step[:named] in [option[:named] for option in options(world, do)]


def is_idle(world: WorldState) -> bool:
    """Whether the agent is up, can write, and has heard of all that has happened on the host."""
    node = world.node
    return node.agent_up and not node.disk_full and not any(place.inbox for place in world.places)


def _is_running(place: HostTask) -> bool:
    return place.life is Life.RUNNING and not place.dying_of


def _is_prepared(place: HostTask) -> bool:
    """And the agent has yet to hear of it, so it might as well have gone otherwise."""
    return bool(place.inbox) and place.inbox[-1].kind in (On.PREPARED, On.SET_UP)


def _can_fork(place: HostTask) -> bool:
    """Nothing in a container outlives its first process."""
    return place.life is Life.RUNNING and not place.descendants and not place.engine


def _has_calm_container(place: HostTask) -> bool:
    found = place.engine and place.engine.found
    return bool(found and _is_running(place) and not found.oom_killed)


def _can_be_told_apart(place: HostTask) -> bool:
    """Until its own start is stored, nobody could tell a second run from it."""
    return engine.has_exited(place) and engine.part(place).start_is_stored


_AT_PLACE: dict[Do, Callable[[HostTask], bool]] = {
    Do.DELIVER: lambda place: bool(place.inbox),
    Do.DIE: lambda place: bool(place.dying_of),
    Do.OOM_KILL: _is_running,
    Do.OOM_AT_GATE: lambda place: place.life is Life.GATED and not place.engine,
    Do.IGNORE_SIGNALS: lambda place: _is_running(place) and not place.stubborn,
    Do.LEAVE_CHILD: _can_fork,
    Do.FAIL_CHECK: lambda place: place.checking,
    Do.FAIL_PREPARATION: _is_prepared,
    Do.FAIL_LAUNCH: lambda place: place.life is Life.GATED and not place.unlaunchable,
    Do.FAIL_SWEEP: lambda place: place.cgroup and not place.cleanup_fails,
    Do.FAIL_REMOVAL: lambda place: place.name is None and not place.cleanup_fails,
    Do.FAIL_TEARDOWN: lambda place: network.exists(place) and not place.teardown_fails,
    Do.FAIL_MIGRATION: lambda place: bool(place.inbox) and place.inbox[-1].kind is On.MIGRATED,
    Do.LOSE_ANSWER: lambda place: bool(place.engine and not place.engine.loses_answer),
    Do.REFUSE_KILL: lambda p: (
        bool(p.engine and not p.engine.refuses_kill) and p.life is Life.RUNNING
    ),
    Do.OOM_KILL_CHILD: _has_calm_container,
    Do.START_CONTAINER: _can_be_told_apart,
    Do.REMOVE_CONTAINER: engine.has_exited,
}

_ON_NODE: dict[Do, Callable[[WorldState], bool]] = {
    Do.FIRE: lambda world: world.supervisor.has_work(),
    Do.SETTLE: lambda world: True,
    Do.START_AGENT: lambda world: not world.node.agent_up,
    Do.FREE_DISK: lambda world: world.node.disk_full,
    Do.SERVERS_BACK: lambda world: world.node.servers_away,
    Do.HIDE_INODES: lambda world: world.node.has_inodes,
    Do.REBOOT: lambda world: True,
    Do.REUSE_ADDRESS: lambda world: not world.node.agent_up and world.node.answer is Answer.NOBODY,
    Do.CRASH_AGENT: lambda world: world.node.agent_up,
    Do.CRASH_KEEPER: lambda world: world.node.agent_up or world.node.answer is Answer.KEEPER,
    Do.SERVERS_AWAY: lambda world: not world.node.servers_away,
    Do.FILL_DISK: lambda world: not world.node.disk_full,
    Do.REMOVE_DATA: lambda world: bool(world.templates_of) and not world.node.data_missing,
    Do.DATA_BACK: lambda world: world.node.data_missing,
    Do.ENGINE_AWAY: lambda world: True,
    Do.ENGINE_BACK: lambda world: world.node.engine_away,
    Do.RESTART_ENGINE: lambda world: bool(world.on_engine),
}

_ALWAYS_POSSIBLE = frozenset((Do.WAIT, Do.SETTLE))
_NEEDS_SERVERS = frozenset((Do.SYNC, Do.STALE_READ))
_NEEDS_ENGINE = frozenset(
    (Do.ENGINE_AWAY, Do.OOM_KILL_CHILD, Do.START_CONTAINER, Do.REMOVE_CONTAINER)
)
_NEEDS_AGENT = _NEEDS_SERVERS | {
    Do.DELIVER,
    Do.FIRE,
    Do.FAIL_CHECK,
    Do.RESTART,
    Do.RESTART_ALL,
    Do.SIGNAL,
    Do.COLLECT,
}


def _server_changes(world: WorldState, do: Do) -> Iterator[Step]:
    for placement, record in zip(world.placements, world.records, strict=True):
        if servers.allows(record, do) and (
            do not in (Do.PLACE, Do.PLACE_FINISHED) or _is_due(world, placement.previous)
        ):
            yield Step(do, placement.id)


def _is_due(world: WorldState, previous: str | None) -> bool:
    """Servers place a replacement once the node has the allocation that it replaces."""
    return previous is None or world.monitored[world.position[previous]].received


def _syncs(world: WorldState, do: Do) -> Iterator[Step]:
    for placement, record in zip(world.placements, world.records, strict=True):
        if record.unseen:
            yield Step(do, placement.id)


def _stale_reads(world: WorldState, do: Do) -> Iterator[Step]:
    """The present index too: a server may lack only the client's reports."""
    for placement, record in zip(world.placements, world.records, strict=True):
        if len(record.views) > 1:
            yield from (Step(do, placement.id, value=index) for index in record.views)


def _requests(world: WorldState, do: Do) -> Iterator[Step]:
    for at, name in world.keys:
        if world.monitored[at].received and (name is None or do in (Do.RESTART, Do.SIGNAL)):
            yield Step(do, world.placements[at].id, name)


def _exits(world: WorldState, do: Do) -> Iterator[Step]:
    for (at, name), place in zip(world.keys, world.places, strict=True):
        if _is_running(place):
            yield from (Step(do, world.placements[at].id, name, code) for code in EXIT_CODES)


def _free_pids(world: WorldState, do: Do) -> Iterator[Step]:
    """PIDs that have been ours."""
    for (at, name), place in zip(world.keys, world.places, strict=True):
        if place.child and place.life is Life.GONE and place.child.pid not in world.occupants():
            yield Step(do, world.placements[at].id, name)


def _free_ports(world: WorldState, do: Do) -> Iterator[Step]:
    for slot in world.port_of:
        if not world.port_busy(slot):
            at, name = world.keys[slot]
            yield Step(do, world.placements[at].id, name)


def _hangs(world: WorldState, do: Do) -> Iterator[Step]:
    """A preparation without a deadline waits for nobody."""
    for slot in sorted(world.time_limited):
        if _is_prepared(world.places[slot]):
            at, name = world.keys[slot]
            yield Step(do, world.placements[at].id, name)


def _data_changes(world: WorldState, do: Do) -> Iterator[Step]:
    """Data that no template has been rendered from yet is the same to every task."""
    for slot, rules in world.templates_of.items():
        if world.places[slot].rendering:
            at, name = world.keys[slot]
            yield from (Step(do, world.placements[at].id, name, n) for n in range(len(rules)))


def _limits(world: WorldState, do: Do) -> Iterator[Step]:
    """Only lower ones: what was collected over the old limit is then over the new one too."""
    reachable = range(min(world.node.max_finished, len(world.placements)))
    return (Step(do, value=limit) for limit in reachable)


def _waits(world: WorldState, do: Do) -> Iterator[Step]:
    """Time passes while something counts it, once due timers and obeyed signals have acted."""
    counting = world.supervisor.has_timers() or any(each.is_counting for each in world.monitored)
    if counting and not options(world, Do.FIRE) and not any(p.dying_of for p in world.places):
        yield Step(do, value=1)


_OTHERS: dict[Do, Callable[[WorldState, Do], Iterator[Step]]] = {
    Do.SYNC: _syncs,
    Do.STALE_READ: _stale_reads,
    Do.RESTART: _requests,
    Do.RESTART_ALL: _requests,
    Do.SIGNAL: _requests,
    Do.COLLECT: _requests,
    Do.EXIT: _exits,
    Do.REUSE_PID: _free_pids,
    Do.TAKE_PORT: _free_ports,
    Do.HANG_PREPARATION: _hangs,
    Do.CHANGE_DATA: _data_changes,
    Do.WAIT: _waits,
    Do.SET_JITTER: lambda world, do: (Step(do, value=percent) for percent in JITTERS),
    Do.SET_MAX_FINISHED: _limits,
}
