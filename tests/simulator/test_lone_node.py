"""The real embedded control plane under the simulator, and whether its monitors can fail."""

import ast
import subprocess
import sys

import pytest

from allocward.impl.embedded import writer
from allocward.impl.embedded.offers import Offers
from allocward.impl.embedded.plan import Plan
from allocward.impl.embedded.plane import EmbeddedPlane
from allocward.impl.embedded.reconciler import Reconciler
from allocward.impl.embedded.records import JobKey
from allocward.impl.embedded.registry import Registry
from allocward.impl.embedded.writer import Writer
from allocward.model import deployments, health, slots
from allocward.model.deployments import DEPLOYMENT, REVERTING, RUNNING, DeploymentOn
from allocward.model.health import HEALTH, PROVING, Sign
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
from allocward.properties.worlds.lone_node.simulate import (
    RUNS,
    LoneNodeResult,
    broken_rules,
    simulate_lone_node,
)
from allocward.properties.worlds.lone_node.steps import NodeAction as Do
from allocward.properties.worlds.lone_node.steps import NodeStep, SlotName
from allocward.properties.worlds.lone_node.tables import JOINED_ONLY, SOUND_TABLES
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
    result = simulate_lone_node(seed=seed, runs=RUNS if seed == 1 else 100)
    assert result.counterexample() == ()
    assert set(result.hazards) == {rule.name for rule in RULES}
    assert set(result.fired) == {row for table in SOUND_TABLES for row in table.rows} - {
        JOINED_ONLY
    }
    assert set(result.faults) == FAULTS
    assert result.ok and result.summary().endswith("no rule broken.")


def changed(source, event, uses="", table=SLOT, **changes):
    row = table.find(source, event, uses=uses)
    return SOUND_TABLES._replace(**{table.name: table.replacing(row, row.but(**changes))})


def turns_with(change):
    def give_turns(t):
        t.event = t.event._replace(groups=tuple(map(change, t.event.groups)))
        deployments.give_turns(t)

    return changed(RUNNING, REVIEW, "give_turns", DEPLOYMENT, do=[give_turns])


def blind_to_health(group):
    slots = [
        each._replace(slot=each.slot._replace(phase=FILLED, health=health.HEALTHY))
        if deployments.awaits_turn(each.slot)
        else each
        for each in group.slots
    ]
    return group._replace(slots=slots)


REVIEW = DeploymentOn.REVIEW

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
    "max-parallel": turns_with(lambda group: group._replace(max_parallel=group.max_parallel + 1)),
    "down-first": turns_with(blind_to_health),
    "bad-release-stops": changed(RUNNING, REVIEW, "describe_no_revert", DEPLOYMENT, to=None, do=[]),
    "keeps-version": changed(
        RESCHEDULING, Change.RESCHEDULE_DUE, do=[lambda t: t.emit(slots.Place())]
    ),
    "true-health": changed(PROVING, Sign.DOWN, table=HEALTH, to=PROVING),
    "health-not-late": changed(PROVING, Sign.MIN_HEALTHY_TIME, table=HEALTH, do=[]),
    "true-outcome": changed(RUNNING, REVIEW, "succeed", DEPLOYMENT, to=deployments.FAILED),
    "auto-revert": changed(REVERTING, REVIEW, table=DEPLOYMENT, do=[]),
    "deployment-ends": changed(RUNNING, REVIEW, "give_turns", DEPLOYMENT, do=[]),
}


def assert_caught(rule, tables=SOUND_TABLES):
    assert rule in simulate_lone_node(tables, runs=400, until=[rule]).failures


@pytest.mark.parametrize("rule", [*list(CHANGED_TABLES)[:9], *slow(*list(CHANGED_TABLES)[9:])])
def test_a_changed_table_breaks_its_rule(rule):
    assert_caught(rule, CHANGED_TABLES[rule])


def test_a_plane_that_waits_for_no_port_is_caught(monkeypatch):
    assert {rule.name for rule in RULES} - set(CHANGED_TABLES) == {
        "one-per-port",
        "purge-ends",
        "data-kept",
        "data-arrives",
    }
    monkeypatch.setattr(Registry, "holds_its_ports", lambda self, assignment: True)
    assert_caught("one-per-port")


def test_a_plane_that_lets_sticky_data_be_collected_is_caught(monkeypatch):
    monkeypatch.setattr(EmbeddedPlane, "_expects_replacement", lambda self, alloc: False)
    assert_caught("data-kept")


def test_a_plane_whose_stopped_replacement_hands_no_data_on_is_caught(monkeypatch):
    def make(self, assignment, *, wanted):
        self._offer(assignment, wanted)

    monkeypatch.setattr(Offers, "make", make)
    job = SmallJob(JobKey("default", "web"), SmallPolicy(None, 0, 1), sticky=True)
    steps = [
        NodeStep(Do.RUN_JOB, job),
        NodeStep(Do.SETTLE),
        NodeStep(Do.EXIT, SlotName(job.key, 0), 1),
        NodeStep(Do.SETTLE),
        NodeStep(Do.RUN_JOB, job._replace(command=2)),
        NodeStep(Do.RUN_JOB, job._replace(command=3)),
        NodeStep(Do.KILL),
    ]
    assert list(play(steps).broken) == ["data-arrives"]
    monkeypatch.undo()
    assert not play(steps).broken


@pytest.mark.slow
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
    job = SmallJob(JobKey("default", "web"), SmallPolicy(0))
    noise = [NodeStep(Do.WAIT, value=2), NodeStep(Do.KILL), NodeStep(Do.START_AGENT)]
    steps = [*noise, NodeStep(Do.RUN_JOB, job), *noise, NodeStep(Do.STOP_JOB, job.key), *noise]
    result = LoneNodeResult(CHANGED_TABLES["unwanted-stops"], failures={"unwanted-stops": steps})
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
    assert broken_rules(SOUND_TABLES, 1, 5) == []
    assert "wanted-runs" in broken_rules(changed(SPENT, Change.WANTED, do=[]), 1, 5)
    monkeypatch.setattr(EmbeddedPlane, "flush", lambda self: 1 / 0)
    assert broken_rules(SOUND_TABLES, 1, 5) == [NO_EXCEPTION]


@pytest.mark.parametrize(
    "name",
    [
        *("monitors", "slot_monitors", "update_monitors", "data_monitors", "node_rule"),
        *("expected", "seen", "history", "jobs", "steps"),
    ],
)
def test_the_monitors_import_neither_a_table_nor_the_plane(name):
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
