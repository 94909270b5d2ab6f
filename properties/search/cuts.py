"""Reductions that shrink the search without hiding a violation.

Most postpone a step that nothing can notice yet until just before something can: any run can be
reordered that way with the same verdict. They rest on how the world works, never on the rows.
"""

from collections.abc import Callable, Iterator, Sequence

from ...model.events import Event, Identity, On
from ..steps import Do, Step
from ..worlds.simulated.enabled import options
from ..worlds.simulated.kernel import NEVER_RAN, SIGKILL, HostTask, Life
from ..worlds.simulated.servers import CHANGES
from ..worlds.simulated.state import WorldState

_SERVER_CHANGES = frozenset(CHANGES) - {Do.PLACE}
_CONTACT = (Do.SERVERS_AWAY, Do.SERVERS_BACK)
# A later copy carries an update too, so the agent need not receive that one by itself.
_SYNCED_AT_ONCE = _SERVER_CHANGES - {Do.UPDATE}
HAS_FOLLOW_UP = _SYNCED_AT_ONCE | set(_CONTACT)
_ENDS_A_PROCESS = (Do.EXIT, Do.DIE, Do.OOM_KILL)
_REMOVED = Event(On.REMOVED)


def _is_blocked(world: WorldState) -> bool:
    return not world.node.agent_up or world.node.disk_full


def _group_events(world: WorldState) -> list[Step]:
    return [step for step in options(world, Do.DELIVER) if step.task is None]


def _contact_can_wait(world: WorldState) -> bool:
    """Not where a network is made: word of the servers can come between two of its events."""
    return not any(placement.group.has_network for placement in world.placements)


def _is_behind_others(world: WorldState) -> bool:
    return _contact_can_wait(world) and (_is_blocked(world) or bool(_group_events(world)))


def _is_idle(world: WorldState) -> bool:
    return world.node.agent_up and not world.supervisor.has_work()


_POSTPONED: dict[Do, Callable[[WorldState], bool]] = {
    # The servers do nothing to the node until the agent syncs: see `follow_up`.
    **dict.fromkeys(_SERVER_CHANGES, lambda world: _is_blocked(world) or world.node.servers_away),
    **dict.fromkeys(_CONTACT, _is_behind_others),
    # These come only as `prior_faults`.
    **dict.fromkeys(
        (Do.IGNORE_SIGNALS, Do.LEAVE_CHILD, Do.FAIL_SWEEP, Do.FAIL_REMOVAL), lambda world: True
    ),
    # Only a restore looks at a saved PID. While the agent lives, it has pidfds.
    Do.REUSE_PID: _is_idle,
    # Only a program that starts looks at its port.
    Do.TAKE_PORT: lambda world: all(place.life is not Life.GATED for place in world.places),
    # A full disk blocks the agent. Events can be late anyway; only timers and restores cannot.
    Do.FILL_DISK: _is_idle,
}


def worth_taking(world: WorldState, do: Do) -> list[Step]:
    is_postponed = _POSTPONED.get(do)
    return [] if is_postponed and is_postponed(world) else options(world, do)


def follow_up(world: WorldState, first: Do, last: Step, unmoved: bool) -> Step | None:
    """The step that follows at once, if any. `unmoved`: the move has stored nothing."""
    if last.do in _SYNCED_AT_ONCE:
        return Step(Do.SYNC, last.alloc)
    if first not in _CONTACT or not (world.node.agent_up and _contact_can_wait(world)):
        return None
    counting = any(seen.is_cut_off for seen in world.monitored)
    if counting and last.do is Do.SERVERS_BACK:
        return None  # A copy can overtake that event, while the disconnect timer still runs.
    if events := _group_events(world):
        return events[0]
    # An absence that changed nothing only rules steps out, and could as well begin later.
    return Step(Do.SERVERS_BACK) if world.node.servers_away and unmoved and not counting else None


def prior_faults(
    world: WorldState, before: Sequence[HostTask], after: Sequence[HostTask], step: Step
) -> Iterator[Step]:
    """Faults that would have changed what `step` did to the places, had they come right before."""
    for (at, task), old, new in zip(world.keys, before, after, strict=True):
        if old == new:
            continue
        if old.cgroup and not new.cgroup and step.do is not Do.REBOOT:
            yield Step(Do.FAIL_SWEEP, world.placements[at].id, task)
        if new.inbox.count(_REMOVED) > old.inbox.count(_REMOVED):
            yield Step(Do.FAIL_REMOVAL, world.placements[at].id)
        if old.life is not Life.RUNNING:
            continue
        if step.do in _ENDS_A_PROCESS and not (old.descendants or old.engine):
            yield Step(Do.LEAVE_CHILD, step.alloc, step.task)
        elif new.dying_of not in (0, SIGKILL, old.dying_of):
            yield Step(Do.IGNORE_SIGNALS, world.placements[at].id, task)


def forget(world: WorldState, step: Step) -> None:
    """Drop the dead children, strangers and boots that nothing names any more.

    A new boot takes the lowest number that no named process has, so that reboots without end make
    no new states.
    """
    node, places = world.node, world.places
    # While the agent holds a pidfd on a dead child, it is named in any case.
    loose = [
        slot
        for slot, place in enumerate(places)
        if place.child != place.held and place.child and place.life is Life.GONE
    ]
    if not (loose or node.boot or node.strangers):
        return
    named: set[Identity | None] = {*world.saved()}
    for place in places:
        named.add(place.held)
        named.add(place.probed)
    for slot in loose:
        if places[slot].child not in named:
            places[slot] = places[slot]._replace(child=None, record=NEVER_RAN, launch_error=None)
    if node.boot or node.strangers:
        ours = [process for process in (*named, *(p.child for p in places)) if process]
        pids = {process.pid for process in ours}
        strangers = frozenset(stranger for stranger in node.strangers if stranger.pid in pids)
        boots = {int(process.boot) for process in ours}
        is_new = step.do is Do.REBOOT or not ours
        boot = min(set(range(len(boots) + 1)) - boots) if is_new else node.boot
        if (strangers, boot) != (node.strangers, node.boot):
            world.node = node._replace(strangers=strangers, boot=boot)
