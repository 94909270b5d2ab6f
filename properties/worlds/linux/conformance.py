"""The simulated world takes each step after the real one, and the two must agree.

The real host may differ from the simulated one only in the ways that docs/rig.md lists. In those,
the simulation follows it.
"""

from collections import deque
from collections.abc import Iterator, Sequence

from ....impl.ports import Held
from ....model import effects as fx
from ....model.events import Event, EventType, Exit, On
from ....model.machine import Machine
from ....model.specs import ChangeMode
from ...steps import Do, Placement, Step
from ..simulated import enabled, engine, kernel, templates
from ..simulated.agent_ports import AgentPorts
from ..simulated.apply_step import apply_step, lose_agent
from ..simulated.kernel import SIGKILL, HostTask, Life
from ..simulated.state import Crash, Input, WorldState
from .state import LinuxState

CONFORMANCE = "conformance"

_LATE_ANSWERS = (
    On.PREPARED, On.SPAWNED, On.LAUNCHED, On.START_FAILED, On.EXITED, On.PROBED,
    On.DATA_MISSING, On.DATA_ARRIVED, On.TEMPLATE_CHANGED,
)  # fmt: skip
_SWEEP_ANSWERS = frozenset((On.SWEPT, On.SWEEP_FAILED))
# Whether these are possible depends on who has which PID or port, which is not compared.
_NOT_FOLLOWED = (Do.REUSE_PID, Do.TAKE_PORT, Do.LEAVE_CHILD)


class Difference(Exception):
    def __init__(self, alloc: str, what: str, real: object, simulated: object) -> None:
        super().__init__(f"{what}: {real} on Linux, but {simulated} in the simulated world")
        self.alloc = alloc


class _ReferenceState(WorldState):
    def __init__(self, real: LinuxState) -> None:
        super().__init__(real.placements)
        self._refused_ports, self._waiting_sweeps = real.refused_ports, real.waiting_sweeps
        self._templates = real.templates
        self.before_watch: dict[int, HostTask] = {}  # by slot, of those that begin in this turn
        if real.driver == "exec":
            self.overrides[Do.DIE] = self._die_as_pid_1

    def fail_waiting_sweeps(self) -> None:
        for slot, place in enumerate(self.places):
            if isinstance(place.waiting, fx.Sweep):
                failure = Event(On.SWEEP_FAILED, place.name, notice=kernel.SWEEP_ERROR)
                self.places[slot] = kernel.told(place._replace(waiting=None), failure)

    def perform(self, at: int, act: fx.Act) -> None:
        place = self.places[slot := self.slot[at, act.task]]
        if isinstance(act, fx.WatchTemplates) and (now := place.rendering):
            owed = frozenset(rule for rule in now.pending if rule.mode is not ChangeMode.NOOP)
            self.places[slot] = place._replace(rendering=now._replace(pending=owed))
            self.before_watch[slot] = self.places[slot]
        elif isinstance(act, fx.Deregister) and (before := self.before_watch.pop(slot, None)):
            # The real watch ends before its first look.
            later = place.inbox[len(before.inbox) :]
            inbox = (*before.inbox, *(e for e in later if e.kind is not On.TEMPLATE_CHANGED))
            self.places[slot] = place._replace(inbox=inbox, rendering=before.rendering)
        super().perform(at, act)

    def _prepare(self, at: int, place: HostTask) -> HostTask:
        has_files = self.slot[at, place.name] in self._templates.rendered_before_removal
        if has_files and not (place.engine and self.node.engine_away):
            return templates.render(place, False, self.facts[at])
        return super()._prepare(at, place)

    def _on_container(self, at: int, place: HostTask, act: fx.Act) -> HostTask:
        if isinstance(act, fx.Sweep) and self.node.engine_away:
            if needs_engine := (slot := self.slot[at, act.task]) in self._waiting_sweeps:
                self._waiting_sweeps.remove(slot)
            place = engine.changed(place, asked=needs_engine or bool(engine.part(place).found))
        return super()._on_container(at, place, act)

    def _die_as_pid_1(self, step: Step) -> None:
        slot = self.slot[at := self.position[step.alloc or ""], step.task]
        number = self.places[slot].dying_of
        status = kernel.killed_by(number) if number == SIGKILL else Exit(128 + number)
        self.places[slot] = kernel.end(self.places[slot], status, self.facts[at])

    def port_busy(self, slot: int) -> bool:
        if slot in self._refused_ports:
            self._refused_ports.remove(slot)
            return True
        return False


class ReferenceRun(AgentPorts):
    _world: _ReferenceState

    def __init__(self, real: LinuxState, machine: Machine) -> None:
        super().__init__(_ReferenceState(real), machine.step)
        self._real = real
        self._real_turns: deque[Sequence[Input]] = deque()
        self._keeper_died = False
        self._compared: dict[int, tuple[Held | None, Held | None]] = {}
        real.supervisor.on_turn = self._real_turns.append

    def follow(self, step: Step) -> None:
        """Take the step that the real world has just taken. Raises Difference."""
        world = self._world
        self._keeper_died |= step.do in (Do.CRASH_KEEPER, Do.REBOOT)
        if step.do in _NOT_FOLLOWED:
            return
        if not enabled.is_possible(world, step):
            raise Difference(step.alloc or "", f"the step {step.do}", "possible", "impossible")
        if step.do in (Do.ENGINE_BACK, Do.RESTART_ENGINE):
            world.fail_waiting_sweeps()
        apply_step(world, step)
        for die in enabled.options(world, Do.DIE):  # A real SIGKILL does not wait for a step.
            if (
                world.places[world.slot[world.position[die.alloc or ""], die.task]].dying_of
                == SIGKILL
            ):
                apply_step(world, die)
        while self._real_turns:
            if {event.kind for _, event in self._real_turns[0]} != {On.NOTICE}:
                raise Difference("", "the agent's turns", "more", "fewer")
            try:
                self.turn([])
            except Crash:
                lose_agent(world, mid_turn=True)
        for slot, place in enumerate(world.places):
            real = self._real.places[slot]
            if real.engine:  # A call that is cut short by a sweep spends no fault.
                place = engine.changed(place, loses_answer=real.engine.loses_answer)
            world.places[slot] = place._replace(inbox=self._agreed(slot, place.inbox, real.inbox))
        for at, placement in enumerate(world.placements):
            self._compare(at, placement)

    def turn(self, inputs: Sequence[Input]) -> bool:
        if not self._real_turns:
            raise Difference("", "the agent's turns", "fewer", "more")
        self._world.before_watch.clear()
        real, slot_of = self._real_turns.popleft(), self._world.slot
        theirs: dict[int, list[Event]] = {}
        ours: dict[int, list[Event]] = {}
        for found, events in ((real, theirs), (inputs, ours)):
            for at, event in found:
                events.setdefault(slot_of[at, event.task], []).append(event)
        agreed = {
            slot: iter(self._agreed(slot, ours.get(slot, ()), theirs.get(slot, ())))
            for slot in ours | theirs
        }
        return super().turn([(at, next(agreed[slot_of[at, event.task]])) for at, event in real])

    def _agreed(
        self, slot: int, simulated: Sequence[Event], real: Sequence[Event]
    ) -> tuple[Event, ...]:
        """The real host's events, with the simulated world's process identities."""
        place, left, agreed = self._world.places[slot], deque(real), list[Event]()
        for number, event in enumerate((*simulated, None)):
            while left and left[0] != event and self._is_only_notice(place, left[0]):
                agreed.append(left.popleft())
            if event is None:
                if not left:
                    return tuple(agreed)
            elif left and self._allows(slot, event, left[0]):
                agreed.append(left.popleft()._replace(process=event.process))
            elif event.kind is On.TEMPLATE_CHANGED and place.life is Life.GONE:
                continue  # The host says no more of a run once it has told of its end.
            elif event.kind not in _LATE_ANSWERS or not _is_swept(place, simulated[number:]):
                break
        at, task = self._world.keys[slot]
        what = f"the events for {task or 'the allocation'}"
        raise Difference(
            self._world.placements[at].id, what, _described(real), _described(simulated)
        )

    def _is_only_notice(self, place: HostTask, event: Event) -> bool:
        """It says why a probe waits, or that a template keeps its old file."""
        of_template = bool(event.notice and event.notice.type is EventType.HOOK_MESSAGE)
        is_expected = self._world.node.data_missing if of_template else bool(place.engine)
        return event.kind is On.NOTICE and is_expected

    def _allows(self, slot: int, simulated: Event, real: Event) -> bool:
        if real.kind is On.CANNOT_TELL and not real.notice:  # It has given that reason before.
            simulated = simulated._replace(notice=None)
        if real.kind is On.MIGRATED and self._real.sticky.got_nothing(self._world.keys[slot][0]):
            simulated = simulated._replace(notice=real.notice)
        if slot in self._real.doubtful_ooms:
            simulated = simulated._replace(exit=simulated.exit._replace(oom=real.exit.oom))
        unsure = self._keeper_died and None in (simulated.exit.code, real.exit.code)
        return _gist(simulated) == _gist(real) and (unsure or simulated.exit == real.exit)

    def _compare(self, at: int, placement: Placement) -> None:
        real = self._real.supervisor.stored.get(placement.id)
        simulated = self.stored.get(placement.id) or self.tombstone(placement.id)
        last_real, last_simulated = self._compared.get(at, (None, None))
        self._compared[at] = real, simulated
        theirs: dict[str, object] = {}
        ours: dict[str, object] = {}
        if real is not last_real or simulated is not last_simulated:
            theirs, ours = dict(_aspects(real)), dict(_aspects(simulated))
        for slot in self._world.slots_of[at]:
            what = f"the process of {self._world.keys[slot][1]}"
            theirs[what], ours[what] = _life(self._real, slot), _life(self._world, slot)
        theirs["the agent is up"] = self._real.node.agent_up
        ours["the agent is up"] = self._world.node.agent_up
        for what in theirs | ours:
            if theirs.get(what) != ours.get(what):
                raise Difference(placement.id, what, theirs.get(what), ours.get(what))


def _is_swept(place: HostTask, later: Sequence[Event]) -> bool:
    return isinstance(place.waiting, fx.Sweep) or any(e.kind in _SWEEP_ANSWERS for e in later)


def _gist(event: Event) -> object:
    notice = event.notice and (event.notice.type, event.notice.recoverable)
    details = event.copy, event.list_index, event.text, event.changes
    return event.kind, event.exit.ran, notice, *details


def _described(events: Sequence[Event]) -> str:
    def described(event: Event) -> str:
        if event.changes:
            return f"{event.kind} ({', '.join(r.signal or r.mode for r in event.changes)})"
        if event.notice:
            return f"{event.kind} ({event.notice.message})"
        return f"{event.kind} {event.exit}" if event.kind in (On.EXITED, On.PROBED) else event.kind

    return f"[{', '.join(map(described, events))}]"


def _life(world: WorldState, slot: int) -> str:
    place = world.places[slot]
    return f"dying of {place.dying_of}" if place.dying_of else str(Life(place.life))


def _aspects(held: Held | None) -> Iterator[tuple[str, object]]:
    if held is None:
        return
    entry, allocation = held.entry, held.entry.allocation
    for name, history in held.histories.items():
        yield f"the events of {name}", [(e.note.type, e.note.message) for e in history.events]
        yield f"the times and counts of {name}", history
    for task in allocation.tasks if allocation else ():
        yield f"the state of {task.spec.name}", (task[1:3], bool(task.process), task[4:])
    yield "the allocation's state", allocation and allocation._replace(tasks=())
    yield "its standing on the node", entry._replace(allocation=None)
    yield "its deadlines", held.deadlines
