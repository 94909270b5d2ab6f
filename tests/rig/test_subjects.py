"""Supervisors that are watched from outside: real Nomad, and the installed `allocward agent`."""

import json
import subprocess
import sys

import pytest

from allocward.model.invariants import facts as f
from allocward.properties.lab.program import nomad_release
from allocward.properties.play import play
from allocward.properties.scenario import load_scenario
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.worlds.outside.world import from_outside
from releases import scenarios
from releases.scenarios import kept
from support.isolation import need_namespaces, need_nomad_client
from support.needs import ROOT, need_program
from support.rig import facts_of
from support.subjects import InstalledAgent, JoinedAgent
from support.supervised import ALLOCWARD

# For each kept scenario, the releases in which it breaks its invariant.
BROKEN_IN = scenarios.shown()
ALSO_BROKEN = {"lifecycle-order": {"kill-grace", "true-exit-status"}}
# Every release breaks these in runs of more steps than the kept scenarios have.
IN_LONGER_RUNS = {"no-leak", "no-ghost-events", "true-exit-status", "stop-completes"}
TRIED = [(1, 6), (1, 7), (1, 9), (1, 11)]
# Killing a keeper reaches no hazard of `no-leak` or `single-instance` while the task is kept.
HAZARD_ON_ALLOCWARD = {"no-leak": "justified-stop", "single-instance": "justified-stop"}
HAZARD_ON_ALLOCWARD["true-exit-status"] = "no-phantom"  # which is an OOM kill


@pytest.fixture(autouse=True)
def _namespaces():
    need_namespaces()


def broken_in_nomad():
    if nomad_release()[:2] not in TRIED:
        pytest.skip("it is not known which bugs this release of Nomad has")
    line = "{}.{}.".format(*nomad_release())
    return {name for name in BROKEN_IN if any(each.startswith(line) for each in BROKEN_IN[name])}


def test_the_manual_has_a_row_for_each_kept_scenario():
    assert sorted(map(kept, BROKEN_IN)) == sorted(scenarios.SCENARIOS.iterdir())


@pytest.mark.slow
@pytest.mark.nomad_subject
@pytest.mark.parametrize("invariant", BROKEN_IN)
def test_a_kept_scenario_breaks_the_releases_that_have_its_bug(invariant, tmp_path):
    expected = [invariant] if invariant in broken_in_nomad() else []
    command = [ALLOCWARD, "simulate", "--subject", "nomad", "--scenario", kept(invariant), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == len(expected), done.stdout + done.stderr
    result = json.loads(done.stdout)
    found = [each["invariant"] for each in result["violations"]]
    assert [name for name in found if name not in ALSO_BROKEN.get(invariant, ())] == expected
    assert result["skipped"] == []


@pytest.mark.parametrize("invariant", BROKEN_IN)
def test_a_kept_scenario_reaches_its_hazard_and_holds_on_allocward(invariant):
    result = play(load_scenario(kept(invariant)), on_linux())
    assert result.violations == []
    assert all(step_result.taken for step_result in result.step_results)
    if invariant == "kill-grace":  # Its hazard is an ignored signal, and this is about the delay.
        assert facts_of(result, f.Signalled)
    else:
        assert result.hazards[HAZARD_ON_ALLOCWARD.get(invariant, invariant)]


@pytest.mark.slow
@pytest.mark.parametrize("invariant", BROKEN_IN)
def test_a_kept_scenario_holds_on_the_installed_agent(invariant):
    subject = InstalledAgent
    if invariant == "no-resurrection":  # A stale read takes servers.
        need_program("nomad")
        subject = JoinedAgent
    result = play(load_scenario(kept(invariant)), from_outside(subject))
    assert result.violations == []
    assert all(step_result.taken for step_result in result.step_results)
    assert result.hazards[HAZARD_ON_ALLOCWARD.get(invariant, invariant)]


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
    assert wanted <= found <= broken | IN_LONGER_RUNS
