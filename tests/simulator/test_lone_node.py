"""The real embedded control plane under the simulator, and whether its monitors can fail."""

import ast
import subprocess
import sys

import pytest

from allocward.impl.embedded import writer
from allocward.impl.embedded.plan import Plan
from allocward.impl.embedded.plane import EmbeddedPlane
from allocward.impl.embedded.reconciler import Reconciler
from allocward.impl.embedded.records import JobKey
from allocward.impl.embedded.registry import Registry
from allocward.impl.embedded.writer import Writer
from allocward.model import slots
from allocward.model.slots import (
    EMPTYING,
    FILLED,
    REPLACING,
    RESCHEDULING,
    SLOT,
    SPENT,
    Change,
)
from allocward.properties.worlds.lone_node import history as h
from allocward.properties.worlds.lone_node.jobs import SmallJob, SmallPolicy
from allocward.properties.worlds.lone_node.monitors import RULES
from allocward.properties.worlds.lone_node.run import NO_EXCEPTION, play
from allocward.properties.worlds.lone_node.simulate import broken_rules, simulate_lone_node
from allocward.properties.worlds.lone_node.steps import NodeAction as Do
from allocward.properties.worlds.lone_node.steps import NodeStep, SlotName
from support.needs import ROOT

FAULTS = {
    "kill between writes and acts",
    "lost commit",
    "refused request",
    "request on a full disk",
}


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


@pytest.mark.parametrize("seed", [1, *slow(*range(2, 11))])
def test_the_sound_table_breaks_no_rule_with_every_hazard_reached_and_every_row_fired(seed):
    result = simulate_lone_node(seed=seed)
    assert result.counterexample() == ()
    assert set(result.hazards) == {rule.name for rule in RULES}
    assert set(result.fired) == set(SLOT.rows)
    assert set(result.faults) == FAULTS
    assert result.ok and result.summary().endswith("no rule broken.")


def changed(source, event, uses="", **changes):
    row = SLOT.find(source, event, uses=uses)
    return SLOT.replacing(row, row.but(**changes))


CHANGED_TABLES = {
    "one-per-slot": changed(FILLED, Change.WANTED, to=FILLED, do=[slots.ask_stop, slots.place]),
    "reschedule-attempts": changed(FILLED, Change.FAILED, "may_reschedule", when=[]),
    "reschedule-not-early": changed(
        RESCHEDULING, Change.RESCHEDULE_DUE, do=[slots.forget_failures, slots.place]
    ),
    "reschedule-not-late": changed(REPLACING, Change.FAILED, do=[slots.place]),
    "wanted-runs": changed(EMPTYING, Change.WANTED, to=EMPTYING),
    "unwanted-stops": changed(FILLED, Change.UNWANTED, do=[]),
    "no-rerun": changed(FILLED, Change.COMPLETED, to=FILLED, do=[slots.place]),
    "no-needless-stop": changed(FILLED, Change.UPDATED, to=REPLACING, do=[slots.ask_stop]),
    "edit-arrives": changed(FILLED, Change.UPDATED, do=[]),
}


def assert_caught(rule, table=SLOT):
    assert rule in simulate_lone_node(table, runs=400, until=rule).failures


@pytest.mark.parametrize("rule", CHANGED_TABLES)
def test_a_changed_table_breaks_its_rule(rule):
    assert_caught(rule, CHANGED_TABLES[rule])


def test_a_plane_that_waits_for_no_port_is_caught(monkeypatch):
    assert {rule.name for rule in RULES} - set(CHANGED_TABLES) == {"one-per-port", "purge-ends"}
    monkeypatch.setattr(Registry, "holds_its_ports", lambda self, assignment: True)
    assert_caught("one-per-port")


def test_a_plane_that_forgets_a_purge_in_a_crash_is_caught(monkeypatch):
    load = Registry.load

    def forgetful(self, registrations, *rest):
        load(self, [each._replace(purged=False) for each in registrations], *rest)

    monkeypatch.setattr(Registry, "load", forgetful)
    assert_caught("purge-ends")


def test_a_plane_that_loses_the_history_in_a_crash_is_caught(monkeypatch):
    monkeypatch.setattr(writer, "versions_from", lambda records: [])
    assert_caught(NO_EXCEPTION)


def test_a_plane_that_forgets_attempts_in_a_crash_is_caught(monkeypatch):
    load = Registry.load

    def forgetful(self, registrations, occupants, launches):
        cleared = [each._replace(rescheduled=()) for each in occupants]
        load(self, registrations, cleared, launches)

    monkeypatch.setattr(Registry, "load", forgetful)
    assert_caught("reschedule-attempts")


def test_a_plane_that_does_not_sync_a_request_is_caught(monkeypatch):
    commit = Writer.commit
    monkeypatch.setattr(Writer, "commit", lambda self, plan, **_: commit(self, plan))
    assert_caught("unwanted-stops")


def test_a_plane_that_dates_a_failure_by_its_own_write_is_caught(monkeypatch):
    ended = Plan.ended
    monkeypatch.setattr(Plan, "ended", lambda self, o, status, at: ended(self, o, status, self.now))
    assert_caught("reschedule-not-late")


def test_a_plane_that_takes_a_request_before_an_earlier_end_is_caught(monkeypatch):
    key = JobKey("default", "web")
    steps = [
        NodeStep(Do.RUN_JOB, SmallJob(key, SmallPolicy(0))),
        NodeStep(Do.FAIL_START),
        NodeStep(Do.SETTLE),
        NodeStep(Do.REBOOT, value=1),
        NodeStep(Do.START_AGENT),
        NodeStep(Do.STOP_ALLOC, SlotName(key, 0)),
    ]
    assert not play(steps).broken
    monkeypatch.setattr(Reconciler, "store_ends", lambda self: None)
    assert "reschedule-attempts" in play(steps).broken


def test_a_power_cut_undoes_only_what_is_not_synced():
    key = JobKey("default", "web")
    node = play([NodeStep(Do.RUN_JOB, SmallJob(key, SmallPolicy(None, 0, 1)))]).node
    for step in (
        NodeStep(Do.EXIT, SlotName(key, 0), 1),
        NodeStep(Do.SETTLE),
        NodeStep(Do.STALL, value=1),
    ):
        node.take(step)
    node.take(NodeStep(Do.DELIVER))
    node.take(NodeStep(Do.KILL_LATER, value=1))
    node.take(NodeStep(Do.SETTLE))

    def stored():
        kinds = h.AllocPlaced | h.AllocEnded
        return [fact.alloc for fact in node.history if isinstance(fact, kinds)]

    assert stored() == ["a1", "a1", "a2"]
    node.take(NodeStep(Do.REBOOT, value=9))
    assert stored() == ["a1", "a1"]
    node.settle_for_good()
    assert list(node.host.running().values()) == ["a3"]


def test_a_failure_is_shrunk_and_told_in_plain_words():
    result = simulate_lone_node(CHANGED_TABLES["unwanted-stops"], until="unwanted-stops")
    first, second, harm = result.counterexample("unwanted-stops")
    assert first.startswith("The operator runs the ") and second.startswith("The operator ")
    assert harm.endswith("is no longer wanted, and never ends.")
    assert not result.ok and "unwanted-stops" in result.summary()


def test_too_few_runs_are_no_pass():
    result = simulate_lone_node(runs=1)
    assert not result.failures and not result.ok
    assert "Never reached: " in result.summary()


def test_a_seed_repeats_its_runs():
    assert simulate_lone_node(seed=7, runs=8) == simulate_lone_node(seed=7, runs=8)


def test_broken_rules_are_named_and_an_error_is_not_taken_for_one(monkeypatch):
    assert broken_rules(SLOT, 1, 5) == []
    assert "wanted-runs" in broken_rules(changed(SPENT, Change.WANTED, do=[]), 1, 5)
    monkeypatch.setattr(EmbeddedPlane, "flush", lambda self: 1 / 0)
    assert broken_rules(SLOT, 1, 5) == [NO_EXCEPTION]


@pytest.mark.parametrize("name", ["monitors", "expected", "history", "jobs", "steps"])
def test_the_monitors_import_neither_the_slot_table_nor_the_plane(name):
    tree = ast.parse((ROOT / f"properties/worlds/lone_node/{name}.py").read_text())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    outer = {(n.module, each.name) for n in imports if n.level > 1 for each in n.names}
    allowed = {("formats.job", "Job"), ("formats.job_parts", "SECOND")}
    assert outer <= {*allowed, ("impl.embedded.records", "JobKey")}


def test_it_imports_nothing_that_only_linux_has():
    code = "import sys, allocward.properties.worlds.lone_node.simulate; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "allocward.impl.embedded.plane" in loaded
    parts = tuple(f"allocward.impl.{part}" for part in ("linux", "keeper", "fingerprint"))
    assert [name for name in loaded if name.startswith(parts)] == []
