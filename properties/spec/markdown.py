"""The spec as Markdown, with its diagrams in Mermaid."""

import re
from collections.abc import Iterable, Sequence

from ...model.invariants import Invariant
from .describe import MachineText, RowText, invariant_kind
from .diagrams import draw, mermaid

ROW_HEADINGS = ("Row", "In", "On", "If", "To", "Do", "Why")

_MARKUP = re.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "<span>$</span>"})

_INTRODUCTION = """\
# The specification

`allocward spec` prints this page from the tables in `model/`, and `make docs` rewrites it.
The [notebooks](../notebooks) walk through the same tables, and let you change a row.

## How to read it

Three machines run an allocation. An event enters at the [node](#the-node-machine), which may
pass it to the [allocation](#the-allocation-machine), which may pass events to its
[tasks](#the-task-machine). Each is then sent `review` until no row moves, so the coupling is in the
rows too. Start with the task's normal path and its stop, and leave recovery for last. The
[check](#the-check-machine), [health](#the-health-machine), [slot](#the-slot-machine) and
[deployment](#the-deployment-machine) machines stand beside these three. The [invariants](#invariants) say what must hold of it all.

A row says: **in** these states, **on** these events, **if** all of these guards hold, **do** these
actions in order and go **to** that state. An *otherwise* row applies where no other row does. It
ignores the event, or refuses it and names the invariant at stake. The new state, task events and
timers are committed together before any other action, and the agent may die between any two actions.

A diagram draws the rows that change state, by number, with guards in brackets. Nomad shows a yellow
state as pending and a green one as running, and a grey state is an end.

Three terms are not Nomad's:

| Term | Meaning |
|:--|:--|
| keeper | The one parent of all tasks on a node, where Nomad has an executor for each. It outlives the agent and records exit statuses. |
| gate | Where a forked child waits until its identity is on disk. Only then does it run the task's program. |
| wish | What is wanted of a task, stored apart from its state. `review` acts on it once the task is `running`. |"""  # noqa: E501


def escaped(text: str) -> str:
    """Text that stays text in Markdown, even in a table's cell."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split())).translate(_ENTITIES)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|:--" * len(headings) + "|", *lines[1:]])


def row_cells(row: RowText) -> list[str]:
    return [
        str(row.number),
        ", ".join(row.states) or "*otherwise*",
        ", ".join(row.events),
        ", ".join(row.guards),
        f"**{row.to}**" if row.to else f"*{row.outcome}*",
        ", ".join(row.do),
        escaped(row.why),
    ]


def rows_table(machine: MachineText, part: str | None) -> str:
    lines = []
    for row in machine.rows_of(part):
        number, states, *rest = row_cells(row)
        others = [state.name for state in machine.states if state.name not in row.states]
        if 0 < 3 * len(others) < len(row.states):
            states = f"*all but* {', '.join(others)}"
        lines.append([number, states, *rest])
    return table(ROW_HEADINGS, lines)


def states_table(machine: MachineText) -> str:
    if not any(state.shown for state in machine.states):
        return table(("State", "Meaning"), ((one.name, one.meaning) for one in machine.states))
    cells = ((one.name, " or ".join(one.shown), one.meaning) for one in machine.states)
    return table(("State", "Nomad shows", "Meaning"), cells)


def invariants_table() -> str:
    cells = ((f"`{one}`", invariant_kind(one), one.sentence) for one in Invariant)
    return table(("Invariant", "Kind", "Statement"), cells)


def page(machines: Sequence[MachineText], part: str | None = None) -> str:
    """One machine alone goes without the introduction and the invariants."""
    blocks = [block for machine in machines for block in _chapter(machine, part)]
    if len(machines) > 1:
        liveness = "Liveness assumes that agent, keeper, disk and servers stay healthy in the end."
        finished = "An allocation is *finished* when every task, poststop included, is dead."
        invariants = ["## Invariants", f"{finished}\n{liveness}", invariants_table()]
        blocks = [_INTRODUCTION, *invariants, *blocks]
    return "\n\n".join(blocks) + "\n"


def _chapter(machine: MachineText, only: str | None) -> Iterable[str]:
    title = machine.name.capitalize()
    yield from (f"## The {machine.name} machine", machine.summary, states_table(machine))
    for part in [only] if only else machine.parts:
        yield f"### {title}: {part}"
        if (drawing := draw(machine, part)).arrows:
            yield f"```mermaid\n{mermaid([drawing])}```"
        yield rows_table(machine, part)
    yield f"### {title}: events, guards and actions"
    rows = machine.rows_of(only)
    used = {name for row in rows for name in (*row.events, *row.when, *row.unless, *row.do)}
    glossaries = {"Event": machine.events, "Guard": machine.guards, "Action": machine.actions}
    for kind, meanings in glossaries.items():
        if cells := [pair for pair in meanings.items() if pair[0] in used]:
            yield table((kind, "Meaning"), cells)
