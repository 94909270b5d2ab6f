"""What a check has put to the test: the rows that fired, and the hazards that were reached."""

from itertools import groupby
from typing import NamedTuple

from ...model.invariants import Invariant
from ...model.machine import Machine
from .check import Searches


class SearchCoverage(NamedTuple):
    rows_fired: list[str]
    rows_not_fired: list[str]
    hazards_reached: list[str]
    untested: list[str]

    def sentences(self) -> list[str]:
        rows = len(self.rows_fired) + len(self.rows_not_fired)
        lines = [
            f"{len(self.rows_fired)} of {rows} rows fired, and the hazards of "
            f"{len(self.hazards_reached)} of {len(Invariant)} invariants were reached."
        ]
        if self.rows_not_fired:
            lines.append(f"Rows that never fired: {_in_brief(self.rows_not_fired)}.")
        if self.untested:
            lines.append(f"Not put to the test: {', '.join(self.untested)}.")
        return lines


def coverage(result: Searches, machine: Machine) -> SearchCoverage:
    fired = {label for search in result.searches for label in search.fired}
    hazards = {invariant for search in result.searches for invariant in search.hazards}
    labels = [table.label(row) for table in reversed(machine.tables) for row in table.rows]
    return SearchCoverage(
        [label for label in labels if label in fired],
        [label for label in labels if label not in fired],
        [str(each) for each in Invariant if each in hazards],
        [str(each) for each in Invariant if each not in hazards],
    )


def _in_brief(labels: list[str]) -> str:
    """Such as `task 4-6, 9; node 2`."""
    tables = []
    for table, theirs in groupby(map(str.split, labels), key=lambda label: label[0]):
        numbers = enumerate(int(number) for _, number in theirs)
        runs = ([n for _, n in run] for _, run in groupby(numbers, lambda at: at[1] - at[0]))
        spans = (f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
        tables.append(f"{table} {', '.join(spans)}")
    return "; ".join(tables)
