"""The three tables as diagrams: where each state stands, and a curve for each change of state."""

import math
from collections.abc import Iterator
from typing import Any

from ..spec.describe import describe
from .machines import MACHINES, MachineSet

Point = tuple[float, float]

# Three columns fit a phone. A state that is not named here, such as a defect's, is fitted in.
_PLACES = {
    "task": (
        "awaiting_data preparing   waiting",
        "spawning      .           backoff",
        "releasing     .           held",
        "running       sweeping    dead",
        "draining      .           .",
        "signalled     killing     probing",
    ),
    "allocation": (
        "migrating     queued      .",
        "setting_up    .           finished",
        "prestart      restarting  tearing_down",
        "main          pausing     poststop",
        "up            .           stop_sidecars",
        "draining      stop_leader stop_main",
    ),
    "node": ("unknown", "live", "dropped", "finished", "collecting", "buried"),
}
BOX_WIDTH, BOX_HEIGHT = 102, 28
_COLUMN, _LINE = 128, 60
_SIDE, _TOP = 24, 8  # the margins
_BENDS = (0, *(bend * side for bend in (14, 28, 44, 60, 72, 92, 120) for side in (1, -1)))
_SAMPLES = 40


def diagram(table: str) -> dict[str, Any]:
    """It has the states and arrows of every machine, each with the set of those that have it."""
    states, arrows = _states_and_arrows(table)
    centres = _centres(table, list(states))
    texts = {state.name: state for state in describe(table).states}
    right, bottom = map(max, zip(*centres.values(), strict=True))
    size = right + BOX_WIDTH / 2 + _SIDE, bottom + BOX_HEIGHT / 2 + _TOP
    return {
        "table": table,
        "size": size,
        "box": (BOX_WIDTH, BOX_HEIGHT),
        "states": [
            {
                "name": name,
                "at": centres[name],
                "machines": machines,
                "meaning": texts[name].meaning if name in texts else "Only a defect has it.",
                "final": name in texts and texts[name].final,
            }
            for name, machines in states.items()
        ],
        "arrows": [
            {"from": ends[0], "to": ends[1], "machines": machines}
            | _curve(ends, centres, size, has_reverse=ends[::-1] in arrows)
            for ends, machines in arrows.items()
        ],
    }


def _states_and_arrows(
    name: str,
) -> tuple[dict[str, MachineSet], dict[tuple[str, str], MachineSet]]:
    states: dict[str, MachineSet] = {}
    arrows: dict[tuple[str, str], MachineSet] = {}
    for at, machine in enumerate(MACHINES):
        table = getattr(machine, name)
        for state in map(str, table.states):
            states[state] = states.get(state, 0) | 1 << at
        for row in table.rows:
            for source in row.sources or table.states:
                if row.to and row.to != source:
                    ends = str(source), str(row.to)
                    arrows[ends] = arrows.get(ends, 0) | 1 << at
    return states, arrows


def _centres(table: str, states: list[str]) -> dict[str, Point]:
    lines = [line.split() for line in _PLACES[table]]
    others = [state for state in states if not any(state in line for line in lines)]
    # They take the gaps, from the bottom up, and then lines of their own.
    for line in reversed(lines):
        line[:] = [others.pop() if name == "." and others else name for name in line]
    lines += ([state] for state in others)
    return {
        name: (_SIDE + BOX_WIDTH / 2 + x * _COLUMN, _TOP + BOX_HEIGHT / 2 + y * _LINE)
        for y, line in enumerate(lines)
        for x, name in enumerate(line)
        if name in states
    }


def _curve(
    ends: tuple[str, str], centres: dict[str, Point], size: Point, has_reverse: bool
) -> dict[str, Any]:
    """The straightest that passes through the fewest other boxes."""
    start, end = centres[ends[0]], centres[ends[1]]
    others = [centre for name, centre in centres.items() if name not in ends]

    def obstacles(bend: int) -> int:
        return sum(
            any(_is_inside((x, y), other, 4) for other in others)
            if 0 < x < size[0] and 0 < y < size[1]
            else _SAMPLES
            for x, y in _points(start, end, bend)
        )

    bend = min((each for each in _BENDS if each or not has_reverse), key=obstacles)
    points = [
        (round(x, 1), round(y, 1))
        for x, y in _points(start, end, bend, 4 * _SAMPLES)
        if not _is_inside((x, y), start, 0) and not _is_inside((x, y), end, 1)
    ]
    (x0, y0), (x, y), (x1, y1) = points[0], points[len(points) // 2], points[-1]
    control = f"{2 * x - (x0 + x1) / 2:.1f} {2 * y - (y0 + y1) / 2:.1f}"
    clear = [at for at in points if not any(_is_inside(at, box, 8) for box in centres.values())]
    label = min(clear or points, key=lambda point: math.dist(point, (x, y)))
    return {"path": f"M{x0} {y0}Q{control} {x1} {y1}", "labelAt": label}


def _points(start: Point, end: Point, bend: int, count: int = _SAMPLES) -> Iterator[Point]:
    """Along a parabola whose middle is `bend` to the side of the straight line."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    length = math.hypot(dx, dy)
    for t in (at / count for at in range(count + 1)):
        aside = 4 * t * (1 - t) * bend / length
        yield start[0] + t * dx - aside * dy, start[1] + t * dy + aside * dx


def _is_inside(point: Point, centre: Point, margin: float) -> bool:
    dx, dy = abs(point[0] - centre[0]), abs(point[1] - centre[1])
    return dx < BOX_WIDTH / 2 + margin and dy < BOX_HEIGHT / 2 + margin
