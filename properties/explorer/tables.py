"""A grown graph as the tables in which the page looks things up. `walk.js` reads them.

Whatever repeats is listed once, and named by its position in that list.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from ...model.invariants.monitors import Violation
from ...model.table import Row
from ..defects import DEFECTS
from ..reports.story import describe_placement, describe_step
from ..scenario import Scenario, placement_json, step_json
from ..search.memo import Memo, Numbering
from ..spec.describe import describe_row
from ..steps import Step
from . import menu
from .counterexamples import counterexample
from .graph import Consequences, GraphState
from .growth import Growth
from .jobs import PageJob
from .machines import MACHINES, NAMES, Decisions
from .views import compare, describe_act

_LISTS = ("comparisons", "consequences", "firings", "lists", "texts", "violations")


class JobTables:
    def __init__(self, job: PageJob, growth: Growth, decisions: Decisions) -> None:
        self._job, self._growth, self._decisions = job, growth, decisions
        self._tables: dict[str, Numbering[Hashable]] = defaultdict(Numbering)
        self._steps: Numbering[Step] = Numbering()
        self._rows = Memo(_row)
        self._menus: Memo[tuple[Step, ...], int] = Memo(self._step_list)
        self._owed: Memo[frozenset[Violation], int] = Memo(self._violations)
        self._outcomes = Memo(self._consequences)

    def as_json(self) -> dict[str, Any]:
        job, growth = self._job, self._growth
        states = [self._state(state) for state in growth.graph.states]
        paths = [self._counterexample(machine) for machine in range(len(NAMES))]
        opening = [self._steps[step] for step in job.path]
        steps = []
        for step in self._steps.listed:  # The list grows on the way.
            steps.append(self._step(step))
        return {
            "key": job.key,
            "title": job.title,
            "about": " ".join([*map(describe_placement, job.placements), job.note]).strip(),
            "kept": job.is_kept,
            "allocations": [placement_json(placement) for placement in job.placements],
            "version": _version(Scenario(job.placements, ())),
            "bounds": {
                "edges": growth.graph.edge_count,
                "any": max(0, growth.cost_held - 1) // menu.MOST,
                "common": max(0, growth.cost_held - 1) // menu.COMMON,
            },
            "opening": opening,
            "counterexamples": paths,
            "states": states,
            "steps": steps,
            **{name: self._tables[name].listed for name in _LISTS},
        }

    def _state(self, state: GraphState) -> list[Any]:
        comparisons = compare(self._job.placements, state.situation)
        endings = self._growth.endings.of_state.get(state, ())
        edges = []
        for step, theirs in state.edges.items():
            for machines, target, consequences in theirs:
                outcome = self._outcomes[step, consequences]
                # Most targets are near, and small differences compress well.
                edges += [self._steps[step], machines, target.number - state.number, outcome]
        return [
            self._list(self._tables["comparisons"][each] for each in comparisons),
            self._menus[state.menu.steps],
            self._owed[state.obligations],
            edges,
            [
                (machines, self._steps[first] if first else None, self._owed[violations])
                for machines, first, violations in endings
            ],
        ]

    def _consequences(self, key: tuple[Step, Consequences]) -> int:
        step, (firings, acts, said, violations, hazards) = key
        fired = (self._firing(alloc, each) for alloc, theirs in firings for each in theirs)
        lists = (
            self._list(fired),
            self._texts(describe_act(*each) for each in acts),
            self._texts(said),
            self._violations(violations),
            self._texts(hazards),
            self._step_list(menu.crashes_in(step, len(acts))),
        )
        return self._tables["consequences"][lists]

    def _firing(self, alloc: str, number: int) -> int:
        table, row, task, event, source, target = self._decisions.firings.listed[number]
        texts = (self._tables["texts"][text] for text in self._rows[table, row])
        subject = f"{alloc}/{task}" if task else alloc
        return self._tables["firings"][table, subject, event, source, target, *texts]

    def _step(self, step: Step) -> dict[str, Any]:
        return {
            "token": menu.token(step),
            "sentence": describe_step(step),
            "group": menu.group_of(step),
            "offeredAs": self._steps[menu.offered_as(step)],
            "json": step_json(step),
            "version": _version(Scenario((), (step,))),
        }

    def _counterexample(self, machine: int) -> list[int] | None:
        invariant = DEFECTS[NAMES[machine]].breaks if machine else None
        path = counterexample(self._growth.graph.start, self._growth.endings, machine, invariant)
        return None if path is None else [self._steps[step] for step in path]

    def _violations(self, violations: Iterable[Violation]) -> int:
        return self._list(self._tables["violations"][each] for each in sorted(violations))

    def _step_list(self, steps: Iterable[Step]) -> int:
        return self._list(self._steps[step] for step in steps)

    def _texts(self, texts: Iterable[str]) -> int:
        return self._list(self._tables["texts"][text] for text in texts)

    def _list(self, numbers: Iterable[int]) -> int:
        return self._tables["lists"][tuple(numbers)]


def _row(key: tuple[str, Row]) -> tuple[str, str, str]:
    """Its number in the spec, or none if it is a defect's; its guards and actions; its reason."""
    table, row = key
    rows = getattr(MACHINES[0], table).rows
    text = describe_row(table, 0, row)
    guards = f"[{', '.join(text.guards)}]" * bool(text.guards)
    does = ", ".join(text.do) if row.kind == "move" else text.outcome
    number = str(rows.index(row) + 1) if row in rows else ""
    return number, " ".join(filter(None, (guards, does))), row.why


def _version(scenario: Scenario) -> int:
    return int(json.loads(scenario.to_json())["version"])
