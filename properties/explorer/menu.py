"""The steps that the page offers in a state, and how much of its bounds each one uses up."""

from collections.abc import Sequence
from typing import NamedTuple

from ..search.memo import Memo
from ..steps import FAULTS, MENDS, PROGRESS, SETTINGS, TURNS, Do, Placement, Step
from ..worlds.simulated.enabled import options
from ..worlds.simulated.state import WorldState

SETTLE = Step(Do.SETTLE)

# The page holds the cheapest paths. What reviewers ask about most costs least.
COMMON, OTHER, RARE = 2, 4, 6
OUT_OF_ORDER = 1  # progress, but not the step that the settling phase would take
IN_FLIGHT = 2  # on top, while an event, a view, a timer or a placement has yet to take effect
MOST = 7

_COMMON = frozenset(
    (Do.EXIT, Do.STOP, Do.CRASH_AGENT, Do.REBOOT, Do.REUSE_PID, Do.REUSE_ADDRESS, Do.COLLECT)
)
_RARE = frozenset(
    (
        Do.PLACE_FINISHED, Do.UPDATE, Do.STOP_ROLLED_BACK, Do.MARK_UNKNOWN, Do.MARK_LOST,
        Do.RESTART_ALL, Do.SIGNAL, Do.TAKE_PORT, Do.LEAVE_CHILD, Do.FAIL_SWEEP, Do.FAIL_REMOVAL,
        Do.FAIL_TEARDOWN, Do.SERVERS_AWAY, Do.FILL_DISK, Do.LOSE_ANSWER, Do.REMOVE_DATA,
    )
)  # fmt: skip
_AT_ONCE = frozenset((Do.FIRE, Do.SYNC, Do.DIE, Do.DELIVER))
_OFFERED = sorted((do for do in Do if do not in (*SETTINGS, Do.SETTLE)), key=_RARE.__contains__)


class Menu(NamedTuple):
    steps: tuple[Step, ...]
    by_kind: dict[Do, list[Step]]
    by_cost: dict[int, list[Step]]


class Menus:
    """Many states have the same menu, which is made once."""

    def __init__(self, placements: Sequence[Placement]) -> None:
        self._menus = Memo(self._menu)
        self._successes = {
            Step(Do.EXIT, placement.id, task.name, 0)
            for placement in placements
            for task in placement.group.tasks
            if task.one_shot
        }

    def of(self, world: WorldState) -> Menu:
        return self._menus[tuple([step for do in _OFFERED for step in options(world, do)])]

    def _menu(self, steps: tuple[Step, ...]) -> Menu:
        kinds = {step.do for step in steps}
        in_flight = bool(kinds & _AT_ONCE)
        is_empty = Do.PLACE in kinds and Do.PURGE not in kinds
        # These are free, so that a task can run on ahead of a view or a timer, however many events
        # that takes, and so that every page has the whole life of a job in which nothing fails.
        onward = (s for s in steps if (s.do is Do.DELIVER if in_flight else s in self._successes))
        free = next(onward, None)
        menu = Menu((SETTLE,) * in_flight + steps, {}, {})
        for step in menu.steps:
            cost = 0 if step == free else _cost(step.do, in_flight or is_empty)
            menu.by_kind.setdefault(step.do, []).append(step)
            menu.by_cost.setdefault(cost, []).append(step)
        return menu


def _cost(do: Do, in_flight: bool) -> int:
    if do in (Do.SETTLE, Do.PLACE, *MENDS) or (do is Do.WAIT and not in_flight):
        return 0
    if do in PROGRESS:
        return OUT_OF_ORDER
    cost = COMMON if do in _COMMON else RARE if do in _RARE else OTHER
    return min(MOST, cost + IN_FLIGHT * in_flight)


def crashes_in(step: Step, acts: int) -> list[Step]:
    """The same step, with the agent killed before each of its acts."""
    if step.do not in TURNS or step.do is Do.SETTLE or step.crash_after is not None:
        return []
    return [step._replace(crash_after=done) for done in range(acts)]


def group_of(step: Step) -> str:
    if step.crash_after is not None:
        return "crash"
    if step.do in (Do.SETTLE, Do.PLACE, *PROGRESS):
        return "progress"
    return "common" if step.do in _COMMON else "fault" if step.do in FAULTS else "request"


def offered_as(step: Step) -> Step:
    """The step of a menu that is possible where this one is."""
    value = {Do.EXIT: 0, Do.WAIT: 1}.get(step.do, step.value)
    return Step(step.do, step.alloc, step.task, value)


def token(step: Step) -> str:
    """The step's name in an address, such as `exit:a/web=1`. Names hold none of these marks."""
    fields = zip(":/=!@", step[1:], strict=True)
    return step.do + "".join(f"{mark}{value}" for mark, value in fields if value is not None)
