"""Supervisors that are watched from outside: real Nomad, and the installed `allocward agent`."""

import subprocess
import sys

import pytest

from allocward.model.invariants import facts as f
from allocward.model.machine import SOUND
from allocward.properties.lab.program import nomad_release
from allocward.properties.play import play
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.worlds.outside.world import from_outside
from releases import scenarios
from releases.kept import FINDINGS, KEPT, REPORTS, SCENARIOS
from support.isolation import need_namespaces, need_nomad_client
from support.needs import ROOT, need_program
from support.rig import facts_of, is_lost_exit_status, need_driver, need_memory_cgroup
from support.subjects import InstalledAgent, JoinedAgent

TABLE = scenarios.shown()
# Random runs may break these too, in ways that a release's column of the table does not show.
IN_LONGER_RUNS = {"no-leak", "no-ghost-events", "true-exit-status", "stop-completes"}
# Killing a keeper reaches no hazard of `no-leak` or `single-instance` while the task is kept.
HAZARD_ON_ALLOCWARD = {"no-leak": "justified-stop", "single-instance": "justified-stop"}
HAZARD_ON_ALLOCWARD["true-exit-status"] = "no-phantom"  # which is an OOM kill
# These need nothing that only Nomad is given from outside.
PLAIN = [name for name in KEPT if "." not in name]


@pytest.fixture(autouse=True)
def _namespaces():
    need_namespaces()


def broken_in_nomad():
    line = "{}.{}.".format(*nomad_release())
    release = next((each for each in TABLE[PLAIN[0]] if each.startswith(line)), None)
    if not release:
        pytest.skip("it is not known which bugs this release of Nomad has")
    return {name for name in TABLE if TABLE[name][release].startswith("broken")}


def test_each_kept_scenario_has_its_row_and_a_thread_or_a_report():
    assert list(TABLE) == list(KEPT)
    assert sorted(each.path for each in KEPT.values()) == sorted(SCENARIOS.iterdir())
    assert sorted(path.stem for path in REPORTS.iterdir()) == sorted(FINDINGS)
    for name in (name for name in KEPT if not KEPT[name].is_race):
        assert {TABLE[name]["1.6.3"], TABLE[name]["1.11.3"]} <= {"holds", "broken"}, name
    assert all(bool(each.thread) != bool(each.title) for each in KEPT.values())


@pytest.mark.slow
@pytest.mark.nomad_subject
@pytest.mark.parametrize("name", [name for name in KEPT if not KEPT[name].is_race])
def test_a_kept_scenario_breaks_the_releases_that_have_its_bug(name, tmp_path):
    kept, is_broken = KEPT[name], name in broken_in_nomad()
    need_driver(kept.task_driver)
    status, result = scenarios.run_on_nomad(kept, tmp_path)
    assert (status, result["skipped"]) == (bool(result["violations"]), []), result
    found = {v["invariant"] for v in result["violations"] if not is_lost_exit_status(v["message"])}
    assert found - {*kept.also} == ({kept.invariant} if is_broken else set()), result


@pytest.mark.parametrize("name", PLAIN)
def test_a_kept_scenario_reaches_its_hazard_and_holds_on_allocward(name):
    if any(step.do == "oom_kill" for step in KEPT[name].scenario.steps):
        need_memory_cgroup()
    result = play(KEPT[name].scenario, on_linux())
    assert result.violations == []
    assert all(step_result.taken for step_result in result.step_results)
    if name == "kill-grace":  # Its hazard is an ignored signal, and this is about the delay.
        assert facts_of(result, f.Signalled)
    else:
        assert result.hazards[HAZARD_ON_ALLOCWARD.get(name, name)]


@pytest.mark.parametrize("name", [name for name in KEPT if name not in PLAIN])
def test_the_others_hold_too(name):
    """The rig cannot give allocward a bridge, and the machine's acts are not Nomad's lines."""
    kept = KEPT[name]
    steps = kept.scenario.steps
    if kept.scenario.placements[0].group.has_network or any(step.crash_after for step in steps):
        result = play(kept.scenario, SOUND)
    else:
        need_driver(kept.task_driver)
        result = play(kept.scenario, on_linux(driver=kept.task_driver))
        assert all(step_result.taken for step_result in result.step_results)
    assert result.violations == []
    assert facts_of(result, f.Started)


@pytest.mark.slow
@pytest.mark.parametrize("name", PLAIN)
def test_a_kept_scenario_holds_on_the_installed_agent(name):
    subject = InstalledAgent
    if name == "no-resurrection":  # A stale read takes servers.
        need_program("nomad")
        subject = JoinedAgent
    result = play(KEPT[name].scenario, from_outside(subject))
    assert result.violations == []
    assert all(step_result.taken for step_result in result.step_results)
    assert result.hazards[HAZARD_ON_ALLOCWARD.get(name, name)]


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_rules_find_nomads_bugs_by_themselves():
    need_nomad_client()
    broken = broken_in_nomad()
    # These show within a few runs. Where a lost executor's task leaks, the second copy is the same
    # bug, and may be found or not.
    wanted = broken & {"no-foreign-kill", "no-leak", "no-ghost-events", "single-instance"}
    wanted -= {"single-instance"} if "no-leak" in broken else set()
    command = [sys.executable, ROOT / "tests/support/nomad_search.py", *wanted]
    found = set(subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.split())
    assert wanted <= found <= {KEPT[name].invariant for name in broken} | IN_LONGER_RUNS
