"""What each step of a scenario does to the simulated world."""

from collections.abc import Callable, Sequence

from ....model.effects import AwaitData
from ....model.events import Answer, Event, EventType, Exit, Notice, On
from ....model.invariants import facts as f
from ....model.invariants.facts import Fact
from ...steps import ASKED_SIGNAL, Do, Step
from . import engine, kernel, network, servers, templates
from .enabled import is_idle, options
from .kernel import HostTask, NetworkState
from .state import Crash, Input, WorldState

MAX_TURNS_TO_SETTLE = 200
"""A task with no restart delay can fail for ever without time passing."""

_REQUESTS = {
    Do.RESTART: Event(On.RESTART),
    Do.RESTART_ALL: Event(On.RESTART_ALL),
    Do.SIGNAL: Event(On.SIGNAL, text=ASKED_SIGNAL),
    Do.COLLECT: Event(On.COLLECT),
    Do.FAIL_CHECK: Event(On.UNHEALTHY, text="alive"),
}
OVER_LIMIT = Event(On.COLLECT, text="over the limit")
_ASKED = frozenset(event.kind for event in _REQUESTS.values())
_TURN_ENDED = f.TurnEnded()
_MIGRATION_ERROR = Notice(EventType.HOOK_MESSAGE, "the data could not be moved")


def apply_step(world: WorldState, step: Step) -> None:
    """Take a step that is possible, and judge what comes of it."""
    world.acts_done, world.crash_after, world.next_pid = 0, step.crash_after, step.pid
    try:
        _apply(world, step)
    except Crash:
        lose_agent(world, mid_turn=True)
    world.check_facts()


def _apply(world: WorldState, step: Step) -> None:
    if override := world.overrides.get(step.do):
        override(step)
    else:
        _APPLY[step.do](world, step)


def is_request(event: Event) -> bool:
    """Only a request has somebody who waits for the answer, and for its commit to be synced."""
    return event.kind in _ASKED


def opening_fact(event: Event) -> Fact | None:
    """What the monitors are told of an event that is handed to the supervisor."""
    if copy := event.copy:
        signals = tuple(task.kill_signal for task in copy.spec.tasks)
        return f.Offered(copy.modify_index, copy.wanted, copy.shown, signals)
    if event.kind is On.ABSENT:
        return f.Omitted(event.list_index)
    if is_request(event):
        return f.Asked(event.kind, event.task, event.text if event.kind is On.SIGNAL else "")
    if event.kind in (On.SERVERS_LOST, On.SERVERS_BACK):
        return f.Contact(event.kind is On.SERVERS_BACK)
    if event.kind is On.REMOVAL_FAILED:
        return f.RemovalFailed()
    if event.kind is On.SWEEP_FAILED:
        return f.SweepFailed(event.task or "")
    if event.kind in (On.SET_UP, On.SETUP_FAILED):
        return f.SetupAnswered()
    if event.kind is On.SIGNAL_SENT:
        return f.SignalConfirmed(event.task or "")
    if event.kind in (On.MIGRATED, On.MIGRATION_FAILED) and event.notice:
        return f.MigrationExplained()
    if event.kind is On.TEMPLATE_CHANGED:
        return f.ChangeReported(event.task or "", event.changes)
    if event.kind in (On.NOTICE, On.CANNOT_TELL, On.DATA_MISSING) and event.task and event.notice:
        return f.Explained(event.task, event.kind is On.DATA_MISSING)
    return None


def _has_passed_limit(world: WorldState) -> bool:
    """Unless it has, the agent's own wish to collect is nobody's request."""
    finished = sum(seen.received and seen.finished for seen in world.monitored)
    return finished > world.node.max_finished


def _turn(world: WorldState, inputs: Sequence[Input]) -> None:
    for at, event in inputs:
        if (fact := opening_fact(event)) and (event != OVER_LIMIT or _has_passed_limit(world)):
            world.facts[at].append(fact)
    refused = world.supervisor.turn(inputs)
    for facts in world.facts:
        if facts:
            facts.append(f.TurnEnded(True) if refused else _TURN_ENDED)
    if world.node.answer is not Answer.KEEPER and not world.supervisor.has_work():
        world.node = world.node._replace(answer=Answer.KEEPER)


def _locate(world: WorldState, step: Step) -> tuple[int, int]:
    at = world.position[step.alloc or ""]
    return at, world.slot[at, step.task]


def _at_place(
    change: Callable[[HostTask, Step, list[Fact]], HostTask],
) -> Callable[[WorldState, Step], None]:
    def apply(world: WorldState, step: Step) -> None:
        at, slot = _locate(world, step)
        world.places[slot] = change(world.places[slot], step, world.facts[at])

    return apply


def _ending(status_of: Callable[[HostTask, Step], Exit]) -> Callable[[WorldState, Step], None]:
    def apply(world: WorldState, step: Step) -> None:
        at, slot = _locate(world, step)
        place, facts = world.places[slot], world.facts[at]
        status = status_of(place, step)
        if place.engine:
            world.places[slot] = engine.end(place, status, world.node.engine_away, facts)
        else:
            world.places[slot] = kernel.end(place, status, facts)

    return apply


def _fail_preparation(place: HostTask, step: Step, facts: list[Fact]) -> HostTask:
    return kernel.fail_preparation(place, facts) if place.name else network.fail_setup(place, facts)


def _hang_preparation(place: HostTask, step: Step, facts: list[Fact]) -> HostTask:
    return kernel.hang_preparation(place, facts) if place.name else network.hang_setup(place)


def _at_containers(world: WorldState, change: Callable[[HostTask, list[Fact]], HostTask]) -> None:
    for slot, (at, _) in enumerate(world.keys):
        if world.places[slot].engine:
            world.places[slot] = change(world.places[slot], world.facts[at])


def _engine_away(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(engine_away=True)
    _at_containers(world, engine.go_away)


def _engine_back(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(engine_away=False)
    _resume_waits(world, for_data=False)


def _resume_waits(world: WorldState, for_data: bool) -> None:
    for slot, (at, _) in enumerate(world.keys):
        if (act := world.places[slot].waiting) and isinstance(act, AwaitData) == for_data:
            world.places[slot] = world.places[slot]._replace(waiting=None)
            world.perform(at, act)


def _remove_data(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(data_missing=True)


def _data_back(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(data_missing=False)
    _resume_waits(world, for_data=True)


def _change_data(world: WorldState, step: Step) -> None:
    at, slot = _locate(world, step)
    rule = world.templates_of[slot][step.value or 0]
    world.places[slot] = templates.change_data(world.places[slot], rule, world.facts[at])


def _fail_migration(place: HostTask, step: Step, facts: list[Fact]) -> HostTask:
    facts.append(f.MigrationFailed())
    failure = Event(On.MIGRATION_FAILED, notice=_MIGRATION_ERROR)
    return place._replace(inbox=(*place.inbox[:-1], failure))


def _restart_engine(world: WorldState, step: Step) -> None:
    _engine_away(world, step)
    _at_containers(world, engine.kill_at_restart)
    for slot in (world.slot[at, None] for at in world.on_engine):
        if world.places[slot].network is NetworkState.UP:
            world.places[slot] = world.places[slot]._replace(network=NetworkState.LOST)
    _engine_back(world, step)


def _change_servers(world: WorldState, step: Step) -> None:
    at, _ = _locate(world, step)
    world.records[at] = servers.changed(world.records[at], step.do)


def request(world: WorldState, step: Step) -> None:
    at, _ = _locate(world, step)
    _turn(world, [(at, _REQUESTS[step.do]._replace(task=step.task))])


def _take_view(world: WorldState, at: int) -> Input:
    record = world.records[at]
    world.records[at] = servers.ServerRecord(record.views)
    return at, servers.present_view(
        record, world.placements[at].group, world.monitored[at].finished
    )


def _sync(world: WorldState, step: Step) -> None:
    _turn(world, [_take_view(world, _locate(world, step)[0])])


def _stale_read(world: WorldState, step: Step) -> None:
    at, _ = _locate(world, step)
    view = servers.view(world.records[at], step.value or 0, world.placements[at].group)
    _turn(world, [(at, view)])


def _deliver(world: WorldState, step: Step) -> None:
    at, slot = _locate(world, step)
    place = world.places[slot]
    world.places[slot] = place._replace(inbox=place.inbox[1:])
    _turn(world, [(at, place.inbox[0])])


def _let_die(world: WorldState) -> None:
    for step in options(world, Do.DIE):
        _apply(world, step)


def _settle(world: WorldState, step: Step) -> None:
    for _ in range(MAX_TURNS_TO_SETTLE):
        _let_die(world)
        if not world.node.agent_up:
            return
        if world.node.disk_full:
            _turn(world, [])  # It tries, and its write fails.
            return
        syncs = options(world, Do.SYNC)
        inputs = [_take_view(world, _locate(world, sync)[0]) for sync in syncs]
        for slot, place in enumerate(world.places):
            if place.inbox:
                inputs += [(world.keys[slot][0], event) for event in place.inbox]
                world.places[slot] = place._replace(inbox=())
        if not inputs and not world.supervisor.has_work():
            return
        _turn(world, inputs)
        world.check_facts()


def _wait(world: WorldState, step: Step) -> None:
    for _ in range(step.value or 1):
        if options(world, Do.FIRE):
            _turn(world, [])
        _let_die(world)
        world.tell_all(f.Waited(1, is_idle(world) and not world.supervisor.has_work()))
        world.supervisor.pass_second()


def _start_agent(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(agent_up=True)
    world.supervisor.start()
    for at, seen in enumerate(world.monitored):
        # A new agent fetches every copy again. Only one that left no allocation can be news.
        if seen.told_to_stop and not seen.received and not seen.finished:
            world.records[at] = world.records[at]._replace(unseen=True)
    _turn(world, [])
    _announce_contact(world)


def _announce_contact(world: WorldState) -> None:
    away = world.node.servers_away
    for at, seen in enumerate(world.monitored):
        if seen.received and (away or seen.is_cut_off) and not seen.finished:
            _broadcast(world, On.SERVERS_LOST if away else On.SERVERS_BACK, [at])


def _broadcast(world: WorldState, kind: On, positions: Sequence[int] | None = None) -> None:
    if not world.node.agent_up:
        return
    for at in range(len(world.placements)) if positions is None else positions:
        slot = world.slot[at, None]
        if world.places[slot].inbox[-1:] != (Event(kind),):
            world.places[slot] = kernel.told(world.places[slot], Event(kind))


def _servers_away(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(servers_away=True)
    _broadcast(world, On.SERVERS_LOST)


def _servers_back(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(servers_away=False)
    _broadcast(world, On.SERVERS_BACK)


def _set_disk(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(disk_full=step.do is Do.FILL_DISK)


def lose_agent(world: WorldState, mid_turn: bool = False) -> None:
    world.node = world.node._replace(agent_up=False)
    world.places[:] = [
        templates.unwatch((engine if place.engine else kernel).lose_agent(place))
        for place in world.places
    ]
    world.tell_all(f.AgentDied(mid_turn))


def _crash_keeper(world: WorldState, step: Step) -> None:
    """A living agent starts a new keeper at once."""
    world.places[:] = [p if p.engine else kernel.lose_keeper(p) for p in world.places]
    world.tell_all(f.KeeperDied())
    _broadcast(world, On.KEEPER_LOST)
    if not world.node.agent_up:
        world.node = world.node._replace(answer=Answer.NOBODY)


def _reboot(world: WorldState, step: Step) -> None:
    for slot, (at, _) in enumerate(world.keys):
        place = world.places[slot]
        world.places[slot] = (engine if place.engine else kernel).reboot(place, world.facts[at])
    world.tell_all(f.KeeperDied())
    world.tell_all(f.AgentDied())
    world.node = world.node._replace(
        agent_up=False,
        answer=Answer.NOBODY,
        boot=world.node.boot + 1,
        strangers=frozenset(),
        taken_ports=frozenset(),
    )


def _hide_inodes(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(has_inodes=False)


def _set_jitter(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(jitter=(step.value or 0) / 100)
    world.tell_all(f.JitterSet(world.node.jitter))


def _set_max_finished(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(max_finished=step.value or 0)


def _reuse_pid(world: WorldState, step: Step) -> None:
    if child := world.places[_locate(world, step)[1]].child:
        strangers = world.node.strangers | {world.newcomer(child.pid)}
        world.node = world.node._replace(strangers=strangers)


def _reuse_address(world: WorldState, step: Step) -> None:
    world.node = world.node._replace(answer=Answer.STRANGER)


def _take_port(world: WorldState, step: Step) -> None:
    port = world.port_of[_locate(world, step)[1]]
    world.node = world.node._replace(taken_ports=world.node.taken_ports | {port})


_OOM = kernel.killed_by(kernel.SIGKILL, oom=True)

_APPLY: dict[Do, Callable[[WorldState, Step], None]] = {
    **dict.fromkeys(servers.CHANGES, _change_servers),
    **dict.fromkeys(_REQUESTS, request),
    Do.EXIT: _ending(lambda _, step: Exit(step.value or 0)),
    Do.SYNC: _sync,
    Do.DELIVER: _deliver,
    Do.FIRE: lambda world, _: _turn(world, []),
    Do.DIE: _ending(lambda place, _: kernel.killed_by(place.dying_of)),
    Do.WAIT: _wait,
    Do.SETTLE: _settle,
    Do.START_AGENT: _start_agent,
    Do.FREE_DISK: _set_disk,
    Do.SERVERS_BACK: _servers_back,
    Do.HIDE_INODES: _hide_inodes,
    Do.SET_JITTER: _set_jitter,
    Do.SET_MAX_FINISHED: _set_max_finished,
    Do.REBOOT: _reboot,
    Do.OOM_AT_GATE: _at_place(lambda place, _, facts: kernel.oom_at_gate(place, facts)),
    Do.REUSE_PID: _reuse_pid,
    Do.REUSE_ADDRESS: _reuse_address,
    Do.TAKE_PORT: _take_port,
    Do.STALE_READ: _stale_read,
    Do.OOM_KILL: _ending(lambda *_: _OOM),
    Do.CRASH_AGENT: lambda world, _: lose_agent(world),
    Do.CRASH_KEEPER: _crash_keeper,
    Do.IGNORE_SIGNALS: _at_place(lambda place, *_: place._replace(stubborn=True)),
    Do.LEAVE_CHILD: _at_place(lambda place, *_: place._replace(descendants=True)),
    Do.FAIL_PREPARATION: _at_place(_fail_preparation),
    Do.HANG_PREPARATION: _at_place(_hang_preparation),
    Do.FAIL_LAUNCH: _at_place(lambda place, *_: place._replace(unlaunchable=True)),
    Do.FAIL_SWEEP: _at_place(lambda place, *_: place._replace(cleanup_fails=True)),
    Do.FAIL_REMOVAL: _at_place(lambda place, *_: place._replace(cleanup_fails=True)),
    Do.SERVERS_AWAY: _servers_away,
    Do.FILL_DISK: _set_disk,
    Do.FAIL_TEARDOWN: _at_place(lambda place, *_: place._replace(teardown_fails=True)),
    Do.FAIL_MIGRATION: _at_place(_fail_migration),
    Do.CHANGE_DATA: _change_data,
    Do.REMOVE_DATA: _remove_data,
    Do.DATA_BACK: _data_back,
    Do.ENGINE_AWAY: _engine_away,
    Do.ENGINE_BACK: _engine_back,
    Do.RESTART_ENGINE: _restart_engine,
    Do.LOSE_ANSWER: _at_place(lambda place, *_: engine.changed(place, loses_answer=True)),
    Do.REFUSE_KILL: _at_place(lambda place, *_: engine.changed(place, refuses_kill=True)),
    Do.OOM_KILL_CHILD: _at_place(lambda place, _, facts: engine.oom_kill_child(place, facts)),
    Do.START_CONTAINER: _at_place(lambda place, _, facts: engine.start_by_another(place, facts)),
    Do.REMOVE_CONTAINER: _at_place(lambda place, _, facts: engine.remove_by_another(place, facts)),
}
