"""The shortest steps on which some defect gives an incident's events, and breaks its invariant.

Each step is one that can be taken on a real node: things settle after it, and time passes only up
to the next thing that happens. The defects are searched at once, the cheapest run first.
"""

import heapq
from collections.abc import Collection, Iterator
from itertools import count
from typing import NamedTuple

from ...model.events import EventType as T
from ...model.invariants import facts as f
from ...model.invariants.monitors import Violation
from ...model.specs import Role
from ...traces.reports.incidents import Ending, Incident
from ..defects import DEFECTS, Defect
from ..play import SETTLE, TICK, play
from ..scenario import Scenario
from ..search.pure_world import PureWorld, Situation
from ..steps import FAULTS, Do, Placement, Step, View
from ..worlds.simulated.enabled import options
from .matching import Matched, matched_after

MAX_UNSEEN = 4
"""Steps that leave nothing in the evidence."""
MAX_EFFORT = 30_000
"""For all searches of one replay: the steps that are tried, each counted once for every task."""
LEEWAY = 1
"""An explanation counts if it takes no more than so many steps beyond the shortest."""

_LONGEST_WAIT = 20
_BEYOND_THE_EVIDENCE = 2  # what each such event costs, in steps
_KINDS = (
    Do.EXIT, Do.STOP, Do.RESTART, Do.RESTART_ALL, Do.COLLECT, Do.FAIL_CHECK, Do.START_AGENT,
    Do.CRASH_AGENT, Do.CRASH_KEEPER, Do.REBOOT, Do.REUSE_PID, Do.REUSE_ADDRESS, Do.STALE_READ,
    Do.OOM_KILL, Do.IGNORE_SIGNALS, Do.CHANGE_DATA, Do.ENGINE_AWAY, Do.ENGINE_BACK,
)  # fmt: skip


class Leg(NamedTuple):
    """A step, with those that follow from it by themselves."""

    steps: tuple[Step, ...]
    position: int  # in the incident's marks, afterwards


class Fit(NamedTuple):
    defect: Defect
    invariant: str
    placement: Placement
    legs: tuple[Leg, ...]

    @property
    def scenario(self) -> Scenario:
        return Scenario((self.placement,), tuple(step for leg in self.legs for step in leg.steps))

    @property
    def faults(self) -> frozenset[Do]:
        """A reboot is all that the crashes are, and more."""
        kinds = frozenset(step.do for step in self.scenario.steps if step.do in FAULTS)
        return kinds | {Do.CRASH_AGENT, Do.CRASH_KEEPER} if Do.REBOOT in kinds else kinds


class _Path(NamedTuple):
    defect: str
    situation: Situation
    matched: Matched = Matched()
    broken: frozenset[str] = frozenset()  # of the invariants that are looked for
    unseen: int = 0
    legs: tuple[Leg, ...] = ()


class Fits(NamedTuple):
    found: list[Fit]  # the shortest first
    effort_left: int  # If none is, the search was cut short.


def fits(
    incident: Incident, placement: Placement, invariants: Collection[str], effort: int
) -> Fits:
    # Nearly any defect breaks nearly any invariant in the end, and that would explain nothing.
    worlds = {
        name: PureWorld([placement], each.machine)
        for name, each in DEFECTS.items()
        if {each.breaks, *each.also}.intersection(invariants)
    }
    order = count()
    queue = [(0, next(order), _Path(name, world.situation())) for name, world in worlds.items()]
    visited: set[object] = set()
    found: list[Fit] = []
    limit = float("inf")
    while queue and queue[0][0] <= limit:
        cost, _, path = heapq.heappop(queue)
        if (key := path[:4]) in visited:
            continue
        if effort <= 0:
            return Fits(found, 0)
        visited.add(key)
        world = worlds[path.defect]
        if fit := _as_fit(path, world, incident, invariants):
            limit = min(limit, cost + LEEWAY)
            if not any(each.defect is fit.defect and each.faults <= fit.faults for each in found):
                found.append(fit)
            continue
        taken = world.steps_taken
        for longer in _longer(path, world, incident, invariants):
            more = longer.matched.beyond - path.matched.beyond
            steps = longer.legs[-1].steps[0].do is not Do.WAIT
            heapq.heappush(queue, (cost + steps + _BEYOND_THE_EVIDENCE * more, next(order), longer))
        effort -= (world.steps_taken - taken) * len(placement.group.tasks)
    return Fits(found, max(effort, 1))


def _as_fit(
    path: _Path, world: PureWorld, incident: Incident, invariants: Collection[str]
) -> Fit | None:
    """What is only owed must stay so, and the real agent must show it too."""
    if path.matched.position < incident.needed:
        return None
    world.go_to(path.situation)
    owed = {each.invariant for each in world.obligations() if _is_own(each, world)}
    owed = owed if world.node.agent_up else set()
    for invariant in (each for each in invariants if each in path.broken or each in owed):
        fit = Fit(DEFECTS[path.defect], str(invariant), world.placements[0], path.legs)
        if play(fit.scenario, fit.defect.machine).breaks(invariant):
            return fit
    return None


def _longer(
    path: _Path, world: PureWorld, incident: Incident, invariants: Collection[str]
) -> Iterator[_Path]:
    task = world.placements[0].group.tasks[0].name
    is_liveness = incident.finding.invariant.is_liveness
    world.go_to(path.situation)
    for steps in list(_choices(world, incident, path)):
        world.go_to(path.situation)
        if steps[0].do is Do.WAIT:
            steps, facts, violations = _until_something_happens(world)
        else:
            facts, violations = world.take(*steps)
        matched = matched_after(incident, task, path.matched, steps[0], facts)
        if matched is None:
            continue
        is_unseen = matched.position == path.matched.position and steps[0].do is not Do.WAIT
        found = {v.invariant for v in violations if v.invariant in invariants and _is_own(v, world)}
        # The evidence shows the harm, so no unseen step does it, or comes after it.
        if is_unseen and not is_liveness and (found or matched.position >= incident.needed):
            continue
        if matched.position <= incident.needed - incident.at_once:
            found.clear()
        if (unseen := path.unseen + is_unseen) <= MAX_UNSEEN:
            legs = (*path.legs, Leg(steps, matched.position))
            yield _Path(path.defect, world.situation(), matched, path.broken | found, unseen, legs)


def _is_own(violation: Violation, world: PureWorld) -> bool:
    """Whether it names no task but the incident's."""
    words = violation.message.replace(",", " ").split()
    return not any(task.name in words for task in world.placements[0].group.tasks[1:])


def _choices(world: PureWorld, incident: Incident, path: _Path) -> Iterator[tuple[Step, ...]]:
    alloc, (task, *_) = world.placements[0].id, world.placements[0].group.tasks
    if not path.legs:
        yield (place := Step(Do.PLACE, alloc)), SETTLE
        if task.in_container and len(world.placements[0].group.tasks) == 1:
            hang = Step(Do.HANG_PREPARATION, alloc, task.name)
            yield place, Step(Do.SYNC, alloc), Step(Do.DELIVER, alloc), hang, SETTLE
        return
    for step in (step for do in _KINDS for step in options(world, do)):
        if step.do is Do.EXIT and step.value and step.task == task.name:
            step = step._replace(value=_next_code(incident, path.matched))
        if _is_plausible(step, world.placements[0], incident):
            yield step, SETTLE
    if world.node.agent_up and world.has_timers():
        yield (TICK,)


def _is_plausible(step: Step, placement: Placement, incident: Incident) -> bool:
    own, *others = placement.group.tasks
    if other := next((task for task in others if task.name == step.task), None):
        # Another task only ends: in its turn, or to explain a stop that nobody is shown to want.
        is_in_turn = other.role is Role.PRESTART and not (other.sidecar or step.value)
        is_blamed = any(mark.kind in (T.SIBLING_FAILED, T.LEADER_DEAD) for mark in incident.marks)
        return step.do is Do.EXIT and (is_in_turn or is_blamed or not incident.is_stopped)
    match step.do:
        case Do.STALE_READ:
            return step.value in (View.UNPLACED, View.PLACED)
        case Do.CRASH_KEEPER:
            return not own.in_container
        case Do.OOM_KILL:
            return incident.shows_oom
    return True


def _next_code(incident: Incident, matched: Matched) -> int:
    ends = (mark for mark in incident.marks[matched.position :] if mark.kind == T.TERMINATED)
    code = next((mark.value for mark in ends if mark.detail == Ending.ERROR), None)
    return int(code) if code and 0 < code < 256 else 1


def _until_something_happens(
    world: PureWorld,
) -> tuple[tuple[Step, ...], list[f.Fact], list[Violation]]:
    all_facts, all_violations, seconds = [], [], 0
    while seconds < _LONGEST_WAIT:
        seconds += 1
        facts, violations = world.take(TICK, SETTLE)
        all_facts += facts
        all_violations += violations
        if not world.has_timers() or any(isinstance(x, f.Recorded | f.Signalled) for x in facts):
            break
    return (TICK._replace(value=seconds), SETTLE), all_facts, all_violations
