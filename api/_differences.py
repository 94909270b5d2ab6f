"""How two machines differ: in their rows, and in what they do."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

from ..model.machine import Machine
from ..properties.reports import story
from ..properties.search.changed_rows import CONFIGURATIONS
from ..properties.search.difference import FoundDifference, find_difference
from ..properties.search.explore import Limits
from ..properties.search.watched import changes_in
from ..properties.spec import markdown
from ..properties.spec.describe import RowText, describe
from ._figures import Figure
from ._monitoring import Criteria
from ._runs import Run

MOST_STATES = 1_000_000


class Diff(Figure):
    """The rows that differ, and the shortest run that shows it, which is found on first use."""

    def __init__(self, machine: Machine, base: Machine, time_limit: float | None) -> None:
        super().__init__(_rows(machine, base))
        self._machine, self._base, self._time_limit = machine, base, time_limit

    @property
    def run(self) -> Run | None:
        """On this machine. The other one records or does something else in its last step."""
        scenario = self._found.scenario
        return scenario and Run(self._machine, scenario, Criteria({}))

    @property
    def complete(self) -> bool:
        """Whether a run was found, or else the search ended and every row that differs fired."""
        found = self._found
        return found.scenario is not None or not (found.cut_short or found.unfired)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, (self._text, self._story())))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        told = self._story()
        return {"text/markdown": f"{self._text}\n\n```text\n{told}\n```" if told else self._text}

    @cached_property
    def _found(self) -> FoundDifference:
        if not changes_in(self._machine, self._base):
            return FoundDifference(None, (), 0)
        limits = Limits(self._time_limit, MOST_STATES)
        return find_difference(self._machine, self._base, CONFIGURATIONS, limits)

    def _story(self) -> str:
        found = self._found
        size = f"{found.states:,} states of {len(CONFIGURATIONS)} configurations"
        if found.cut_short:
            return f"No run that tells them apart was found in {size}, but {found.cut_short}."
        if found.scenario is None and found.unfired:
            rows = ", ".join(found.unfired)
            return f"No run tells them apart in {size}, but {rows} never fired there."
        if (run := self.run) is None:
            return f"They behave alike in all {size}." * bool(found.states)
        *before, last = story.tell(run._recording)[:-1]
        alike = [each._replace(violations=[]) for each in before if not each.routine]
        title = f"They first behave differently in step {last.number} of this run."
        told = [*alike, last._replace(consequences=[], violations=[])]
        lines = [story.as_text(title, run._placements(), told)]
        mine, theirs = found.conducts
        for tag, old_from, old_to, new_from, new_to in _matched(theirs, mine):
            sign = " " if tag == "equal" else "-"
            lines += (f"      {sign} {line}" for line in theirs[old_from:old_to])
            lines += (f"      + {line}" for line in mine[new_from:new_to] if tag != "equal")
        return "\n".join(lines)


def _matched(old: tuple[str, ...], new: tuple[str, ...]) -> list[tuple[Any, int, int, int, int]]:
    return list(SequenceMatcher(None, old, new, autojunk=False).get_opcodes())


def _rows(machine: Machine, base: Machine) -> str:
    blocks = []
    for table in machine.tables:
        old, new = describe(table.name, base).rows, describe(table.name, machine).rows
        if cells := list(_changes(old, new)):
            headings = (f"{table.name.capitalize()} row", *markdown.ROW_HEADINGS[1:])
            blocks.append(markdown.table(headings, cells))
    return "\n\n".join(blocks) or "The tables are the same."


def _changes(old: tuple[RowText, ...], new: tuple[RowText, ...]) -> Iterator[list[str]]:
    opcodes = _matched(tuple(map(str, old)), tuple(map(str, new)))
    for tag, old_from, old_to, new_from, new_to in opcodes:
        if tag != "equal":
            removed, added = old[old_from:old_to], new[new_from:new_to]
            yield from (_marked("-", row, added, "del") for row in removed)
            yield from (_marked("+", row, removed, "ins") for row in added)


def _marked(sign: str, row: RowText, others: tuple[RowText, ...], tag: str) -> list[str]:
    """The row's cells, with a mark on each guard and action that none of the `others` has."""
    theirs = {name for other in others for name in (*other.guards, *other.do)}

    def marked(names: Iterable[str]) -> str:
        return ", ".join(name if name in theirs else f"<{tag}>{name}</{tag}>" for name in names)

    number, states, events, _, to, _, why = markdown.row_cells(row)
    return [
        f"**{sign}**&nbsp;{number}",
        states,
        events,
        marked(row.guards),
        to,
        marked(row.do),
        why,
    ]
