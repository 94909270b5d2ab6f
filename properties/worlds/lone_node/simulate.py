"""Hypothesis attacks the lone node. This is what `allocward verify` and the mutation run call."""

import sys
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from ....model.table import Row
from ...random.seeds import seeded
from .monitors import RULES
from .rules import LoneNodeRules
from .run import NodeRun, shrunk
from .steps import NodeStep
from .tables import JOINED_ONLY, SOUND_TABLES, NodeTables

RUNS = 75
RULES_A_RUN = 25


@dataclass
class LoneNodeResult:
    tables: NodeTables
    runs: int = 0
    steps: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    hazards: Counter[str] = field(default_factory=Counter)  # by rule
    fired: Counter[Row] = field(default_factory=Counter)
    failures: dict[str, list[NodeStep]] = field(default_factory=dict)  # by rule, as found

    @property
    def unreached(self) -> list[str]:
        """The hazards that no run came to, and the rows that never fired."""
        rows = [
            f"row {table.label(row)}"
            for table in self.tables
            for row in table.rows
            if not self.fired[row] and row is not JOINED_ONLY
        ]
        return [rule.hazard for rule in RULES if not self.hazards[rule.name]] + rows

    @property
    def ok(self) -> bool:
        return not self.failures and not self.unreached

    def summary(self) -> str:
        missed = f" Never reached: {'; '.join(self.unreached)}." if self.unreached else ""
        slot, deployment, health = (
            f"{sum(row in self.fired for row in table.rows)} of {len(table.rows)} {table.name}"
            for table in self.tables
        )
        return (
            f"{self.runs} runs of the real embedded control plane, {self.steps:,} steps; "
            f"{len(self.hazards)} of {len(RULES)} hazards reached; "
            f"{slot}, {deployment} and {health} rows fired; "
            f"{', '.join(self.failures) or 'no rule'} broken.{missed}"
        )

    def counterexample(self, rule: str | None = None) -> tuple[str, ...]:
        """The shrunk steps that break the rule, or else the first broken one, and then the harm."""
        if not (rule := rule or next(iter(self.failures), None)):
            return ()
        run = shrunk(self.failures[rule], rule, self.tables)
        harm = f"Once all has settled, {rule} is broken: {run.broken[rule]}."
        return (*map(str, run.steps), harm)


class _EnoughRuns(BaseException):
    """Ends Hypothesis's search without its own shrinking and replays."""


def simulate_lone_node(
    tables: NodeTables = SOUND_TABLES,
    seed: int = 1,
    runs: int = RUNS,
    *,
    until: Collection[str] = (),
) -> LoneNodeResult:
    """Make that many runs, or stop sooner once one of the rules `until` is broken."""
    result = LoneNodeResult(tables)
    counting = tables.counting(result.fired)

    def report(run: NodeRun) -> None:
        if isinstance(sys.exception(), KeyboardInterrupt) or not run.steps:
            return
        run.finish()
        result.runs += 1
        result.steps += len(run.steps)
        result.faults += run.node.faults
        result.hazards += run.hazards
        for rule in run.broken:
            result.failures.setdefault(rule, run.steps)
        if any(rule in result.failures for rule in until) or result.runs >= runs:
            raise _EnoughRuns

    @hypothesis.seed(seed)
    def new_run() -> LoneNodeRules:
        return LoneNodeRules(NodeRun(counting), report, f"{seed} {result.runs}")

    settings = seeded(runs, stateful_step_count=RULES_A_RUN)
    with suppress(_EnoughRuns):
        run_state_machine_as_test(new_run, settings=settings)  # type: ignore[arg-type]
    return result


def broken_rules(tables: NodeTables, seed: int, runs: int) -> list[str]:
    """In the order in which they broke. `run.NO_EXCEPTION` may be among them."""
    return list(simulate_lone_node(tables, seed, runs).failures)
