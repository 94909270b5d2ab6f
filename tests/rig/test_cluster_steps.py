"""The steps that only Nomad is given from outside really happen, and accuse it of nothing."""

import json

import pytest

from allocward.model.invariants import facts as f
from allocward.model.specs import ChangeMode, ChangeRule, GroupSpec, RestartPolicy, Role, TaskSpec
from allocward.properties.random.subject_runs import SubjectRuns
from allocward.properties.scenario import Scenario
from allocward.properties.steps import Do, Placement, Step
from allocward.properties.worlds.outside.nomad_log import ClientLog
from allocward.properties.worlds.outside.nomad_subject import NOMAD_WITH
from support.rig import facts_of, is_lost_exit_status, need_driver, web

WEB = TaskSpec("web", restart=RestartPolicy(1, 60, 1), kill_timeout=2)
PLACE, WAIT = Step(Do.PLACE, "a"), Step(Do.WAIT, value=1)


def on_nomad(test):
    return pytest.mark.slow(pytest.mark.nomad_subject(test))


def played(driver, placements, *steps):
    need_driver(driver)
    settled = (each for step in steps for each in (step, Step(Do.SETTLE)))
    campaign = SubjectRuns(NOMAD_WITH[driver]).play(Scenario(placements, tuple(settled)))
    found = [each for each in campaign.latest.violations if not is_lost_exit_status(each.message)]
    assert (campaign.cut_short, found) == (None, [])
    return campaign.latest


def alone(*tasks):
    return (Placement("a", GroupSpec(tasks)),)


def signals(recording):
    return [fact.name for fact in facts_of(recording, f.Signalled)]


@on_nomad
def test_templates_signal_and_restart_a_task_and_hold_up_its_start():
    rules = ChangeRule(ChangeMode.SIGNAL, "SIGUSR1", 0), ChangeRule(ChangeMode.RESTART, splay=0)
    changes = web(Do.CHANGE_DATA, 0), web(Do.CHANGE_DATA, 1)
    steps = Step(Do.REMOVE_DATA), PLACE, WAIT, Step(Do.DATA_BACK), *changes
    recording = played("exec", alone(WEB._replace(templates=rules)), *steps)
    before = [fact for result in recording.step_results[:6] for _, fact in result.facts]
    assert not any(isinstance(fact, f.Started) for fact in before)
    assert (signals(recording), len(facts_of(recording, f.Started))) == (["SIGHUP", "SIGINT"], 2)


@on_nomad
def test_a_replacement_stops_the_allocation_before_it_and_waits_for_that():
    (old,) = alone(WEB)
    steps = PLACE, web(Do.IGNORE_SIGNALS), Step(Do.PLACE, "b"), Step(Do.STOP, "a"), WAIT, WAIT
    recording = played("docker", (old, old._replace(id="b", previous="a")), *steps, WAIT)
    facts = (each for result in recording.step_results for each in result.facts)
    lives = [(alloc, type(fact)) for alloc, fact in facts if type(fact) in (f.Started, f.Exited)]
    assert lives == [("a", f.Started), ("a", f.Exited), ("b", f.Started)]


@on_nomad
def test_an_update_keeps_the_task_and_a_purge_ends_it():
    recording = played("raw_exec", alone(WEB), PLACE, Step(Do.UPDATE, "a"), Step(Do.PURGE, "a"))
    assert (len(facts_of(recording, f.Started)), len(facts_of(recording, f.Exited))) == (1, 1)


@on_nomad
def test_a_program_can_go_missing_and_the_agent_can_be_killed_within_a_step():
    tasks = WEB._replace(name="init", role=Role.PRESTART), WEB
    steps = web(Do.FAIL_LAUNCH), PLACE, Step(Do.SIGNAL, "a", "init", crash_after=1)
    steps += Step(Do.START_AGENT), Step(Do.EXIT, "a", "init", 0)
    recording = played("raw_exec", alone(*tasks), *steps)
    assert recording.faults == {"failed-start": 1, "agent-crash": 1}
    assert [fact.task for fact in facts_of(recording, f.Started)] == ["init"]
    assert "Driver Failure" in [fact.type for fact in facts_of(recording, f.Recorded)]


@on_nomad
def test_a_crash_that_did_not_come_is_not_counted():
    need_driver("raw_exec")
    steps = (PLACE._replace(crash_after=999),)
    campaign = SubjectRuns(NOMAD_WITH["raw_exec"]).play(Scenario(alone(WEB), steps))
    assert (campaign.faults.total(), campaign.counterexamples) == (0, {})
    assert "fewer acts than crash_after" in campaign.cut_short


@pytest.mark.parametrize(("before", "after"), [("", "==> WARNING: no mTLS"), ('{"@level":"de', "")])
def test_an_event_is_read_though_other_text_shares_its_line(before, after, tmp_path):
    log = ClientLog(path := tmp_path / "agent.log")
    entry = {"@level": "info", "@message": "Task event", "@timestamp": "1970-01-01T00:00:07Z"}
    entry |= {"alloc_id": "x", "task": "web", "type": "Killed"}
    path.write_text(f"{before}{json.dumps(entry, separators=(',', ':'))}{after}\n")
    assert log.read().latest_events == {("x", "web"): ("Killed", 7)}
