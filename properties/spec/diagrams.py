"""One part of a machine as a drawing, in Mermaid or DOT. Only rows that change state are drawn."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from ...model.invariants import Invariant
from .describe import MachineText, RowText

MOST_ARROWS_A_ROW = 3
"""A row with more source states, or with several that nothing leads to, starts from one box."""

LABEL_WIDTH = 30
MOST_LABEL_LINES = 8
MOST_INCHES = 8.5  # across, to fit a notebook

_LEFT_TO_RIGHT = ("task: recovery", "slot: placement")
"""Their arrows fan out, and drawn downwards their labels would overlap."""

_FILLS = {"running": "#d3f0d8", "pending": "#fff3cd", "final": "#dcdfe3", "other": "#e3ecfa"}


class Box(NamedTuple):
    lines: tuple[str, ...]
    look: str  # a key of _FILLS, or "several"


class Drawing(NamedTuple):
    title: str
    boxes: list[Box]
    arrows: dict[tuple[int, int], list[str]]  # between positions in `boxes`
    start: int | None


def draw(machine: MachineText, part: str) -> Drawing:
    boxes: dict[tuple[str, ...], int] = {}
    along: dict[tuple[int, int], list[RowText]] = {}
    moves = [(row, row.to) for row in machine.rows_of(part) if row.to]
    reached = {to for _, to in moves}
    for row, to in moves:
        apart = 0 < len(row.states) <= MOST_ARROWS_A_ROW and reached >= set(row.states)
        for source in [(state,) for state in row.states] if apart else [row.states]:
            ends = boxes.setdefault(source, len(boxes)), boxes.setdefault((to,), len(boxes))
            along.setdefault(ends, []).append(row)
    arrows = {ends: _label(rows) for ends, rows in along.items()}
    start = boxes.get((machine.states[0].name,)) if part == machine.parts[0] else None
    return Drawing(f"{machine.name}: {part}", [_box(machine, one) for one in boxes], arrows, start)


def drawings(machines: Sequence[MachineText], part: str | None) -> list[Drawing]:
    every = (draw(one, name) for one in machines for name in ([part] if part else one.parts))
    return [drawing for drawing in every if drawing.arrows]


def _label(rows: list[RowText]) -> list[str]:
    """A crowded arrow gives its first row in brief, and the others by number."""
    lines = [line for row in rows for line in _lines(row)]
    if len(lines) <= MOST_LABEL_LINES:
        return lines
    first = rows[0]
    brief = f"{first.number} {', '.join(first.events)} [{', '.join([*first.guards[:1], '...'])}]"
    return [brief, f"or {', '.join(str(row.number) for row in rows[1:])}"]


def _lines(row: RowText) -> list[str]:
    guards = ", ".join(guard.replace(" ", "\0") for guard in row.guards)
    text = f"{row.number}\0{', '.join(row.events)}" + (f" [{guards}]" if guards else "")
    lines = textwrap.wrap(text, LABEL_WIDTH, subsequent_indent="    ", break_long_words=False)
    return [line.replace("\0", " ") for line in lines]


def _box(machine: MachineText, names: tuple[str, ...]) -> Box:
    if len(names) != 1:
        text = f"any of {', '.join(names)}" if names else "any other state"
        return Box(tuple(textwrap.wrap(text, LABEL_WIDTH - 6)), "several")
    state = next(state for state in machine.states if state.name == names[0])
    shown = state.shown[0] if len(state.shown) == 1 else "other"
    return Box(names, "final" if state.final else shown)


def commentary(machines: Sequence[MachineText], part: str | None, mark: str) -> str:
    """Every row with its reason, and the invariants, as comments for a drawing's source."""
    lines = [f"{one.name} {row.number}: {row}" for one in machines for row in one.rows_of(part)]
    lines += (f"{invariant}: {invariant.sentence}" for invariant in Invariant)
    return "".join(f"{mark} {line}\n" for line in lines)


def mermaid(parts: Sequence[Drawing]) -> str:
    """One diagram. Several parts each get a frame."""
    lines = ["stateDiagram-v2"]
    for at, drawing in enumerate(parts):
        if len(parts) == 1:
            lines += _mermaid_body(drawing, "s")
        else:
            body = (f"  {line}" for line in _mermaid_body(drawing, f"p{at}s"))
            lines += [f'  state "{drawing.title}" as p{at} {{', *body, "  }"]
    looks = {box.look for drawing in parts for box in drawing.boxes}
    styles = {look: f"fill:{fill},stroke:#57606a" for look, fill in _FILLS.items()}
    styles["several"] = "fill:#ffffff,stroke:#57606a,stroke-dasharray:4"
    lines += (f"  classDef {look} {styles[look]},color:#1f2328" for look in sorted(looks))
    return "\n".join(lines) + "\n"


def _mermaid_body(drawing: Drawing, prefix: str) -> list[str]:
    boxes = list(enumerate(drawing.boxes))
    lines = [f'  state "{"<br>".join(box.lines)}" as {prefix}{at}' for at, box in boxes]
    if drawing.title in _LEFT_TO_RIGHT:
        lines.insert(0, "  direction LR")
    if drawing.start is not None:
        lines.append(f"  [*] --> {prefix}{drawing.start}")
    for (source, target), label in drawing.arrows.items():
        text = "<br>".join(map(str.strip, label))
        lines.append(f"  {prefix}{source} --> {prefix}{target}: {text}")
    return lines + [f"  class {prefix}{at} {box.look}" for at, box in boxes]


def dot(parts: Sequence[Drawing]) -> str:
    """One graph. Several parts each get a frame."""
    font = 'fontname="Helvetica,Arial,sans-serif"'
    lines = [
        "digraph allocward {",
        f"  graph [{font}, labelloc=t, nodesep=0.35, ranksep=0.3, pad=0.2]",
        f'  node [{font}, fontsize=12, shape=box, style="rounded,filled", color="#57606a"]',
        f'  edge [{font}, fontsize=10, color="#57606a", arrowsize=0.7]',
    ]
    for at, drawing in enumerate(parts):
        body = _dot_body(drawing, f"p{at}s")
        if len(parts) > 1:
            body = [f"  subgraph cluster_{at} {{", *(f"  {line}" for line in body), "  }"]
        else:
            body.append(f'  size="{MOST_INCHES},100"')
            body.append(f"  rankdir={'LR' if drawing.title in _LEFT_TO_RIGHT else 'TB'}")
        lines += body
    return "\n".join([*lines, "}"]) + "\n"


def _dot_body(drawing: Drawing, prefix: str) -> list[str]:
    lines = [f'  label="{drawing.title}"']
    for at, box in enumerate(drawing.boxes):
        text = r"\n".join(box.lines)
        fill = _FILLS.get(box.look)
        look = f'fillcolor="{fill}"' if fill else 'style="rounded,dashed", fontsize=10'
        lines.append(f'  {prefix}{at} [label="{text}", {look}]')
    if drawing.start is not None:
        lines.append(f'  {prefix} [shape=point, width=0.12, fillcolor="#57606a"]')
        lines.append(f"  {prefix} -> {prefix}{drawing.start}")
    for (source, target), label in drawing.arrows.items():
        text = "".join(rf"&#160;{line}&#160;\l".replace("  ", "&#160;") for line in label)
        lines.append(f'  {prefix}{source} -> {prefix}{target} [label="{text}"]')
    return lines
