"""Hypothesis attacks the lone node. This is what `allocward verify` and the mutation run call."""

import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import hypothesis
from hypothesis.stateful import run_state_machine_as_test

from ....model.effects import Effect
from ....model.slots import SLOT, Slot, SlotEvent
from ....model.table import Row, Table
from .monitors import RULES
from .rules import LoneNodeRules
from .run import NodeRun, shrunk
from .steps import NodeStep

RUNS = 100
RULES_A_RUN = 40


@dataclass
class LoneNodeResult:
    slot_table: Table[Slot, SlotEvent]
    runs: int = 0
    steps: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    hazards: Counter[str] = field(default_factory=Counter)  # by rule
    fired: Counter[Row] = field(default_factory=Counter)
    failures: dict[str, list[NodeStep]] = field(default_factory=dict)  # by rule, as found

    @property
    def unreached(self) -> list[str]:
        """The hazards that no run came to, and the rows that never fired."""
        table = self.slot_table
        rows = [f"row {table.label(row)}" for row in table.rows if not self.fired[row]]
        return [rule.hazard for rule in RULES if not self.hazards[rule.name]] + rows

    @property
    def ok(self) -> bool:
        return not self.failures and not self.unreached

    def summary(self) -> str:
        missed = f" Never reached: {'; '.join(self.unreached)}." if self.unreached else ""
        return (
            f"{self.runs} runs of the real embedded control plane, {self.steps:,} steps; "
            f"{len(self.hazards)} of {len(RULES)} hazards reached; "
            f"{len(self.fired)} of {len(self.slot_table.rows)} slot rows fired; "
            f"{', '.join(self.failures) or 'no rule'} broken.{missed}"
        )

    def counterexample(self, rule: str | None = None) -> tuple[str, ...]:
        """The shrunk steps that break the rule, or else the first broken one, and then the harm."""
        if not (rule := rule or next(iter(self.failures), None)):
            return ()
        run = shrunk(self.failures[rule], rule, self.slot_table)
        harm = f"Once all has settled, {rule} is broken: {run.broken[rule]}."
        return (*map(str, run.steps), harm)


class _CountingTable(Table[Slot, SlotEvent]):
    def __init__(self, table: Table[Slot, SlotEvent], fired: Counter[Row]) -> None:
        super().__init__(table.name, table.states, table.ends, table.rows)
        self._table, self._fired = table, fired

    def apply(
        self, state: Slot, event: SlotEvent, kind: str | None = None
    ) -> tuple[Slot, list[Effect], Row]:
        after, effects, row = self._table.apply(state, event, kind)
        self._fired[row] += 1
        return after, effects, row


class _EnoughRuns(BaseException):
    """Ends Hypothesis's search without its own shrinking and replays."""


def simulate_lone_node(
    slot_table: Table[Slot, SlotEvent] = SLOT,
    seed: int = 1,
    runs: int = RUNS,
    *,
    until: str | None = None,
) -> LoneNodeResult:
    """Make that many runs, or stop sooner once the rule `until` is broken."""
    result = LoneNodeResult(slot_table)
    counting = _CountingTable(slot_table, result.fired)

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
        if until in result.failures or result.runs >= runs:
            raise _EnoughRuns

    @hypothesis.seed(seed)
    def new_run() -> LoneNodeRules:
        return LoneNodeRules(NodeRun(counting), report, f"{seed} {result.runs}")

    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=RULES_A_RUN,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    with suppress(_EnoughRuns):
        run_state_machine_as_test(new_run, settings=settings)  # type: ignore[arg-type]
    return result


def broken_rules(slot_table: Table[Slot, SlotEvent], seed: int, runs: int) -> list[str]:
    """In the order in which they broke. `run.NO_EXCEPTION` may be among them."""
    return list(simulate_lone_node(slot_table, seed, runs).failures)
