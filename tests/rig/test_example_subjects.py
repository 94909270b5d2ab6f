"""The example subjects, supervisord and s6, and the page that teaches how to write one."""

import re
import runpy
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from allocward import api
from support.isolation import need_namespaces
from support.needs import ROOT, need_program

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples/subjects"
PAGE = ROOT / "docs/your-supervisor.md"
SUBJECTS = {"supervisord": ("Supervisord", "supervisord"), "s6": ("S6", "s6-svscan")}
SCENARIOS = sorted((EXAMPLES / "scenarios").glob("*.json"))


def subject_named(name):
    class_name, program = SUBJECTS[name]
    need_program(program)
    need_namespaces()
    return runpy.run_path(str(EXAMPLES / f"{name}_subject.py"))[class_name]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.stem)
def test_a_kept_scenario_breaks_its_invariant(scenario, tmp_path):
    name, invariant = scenario.stem.split(".")
    subject = subject_named(name)
    # A known fault that shows first would hide the others.
    undeclared = type(subject.__name__, (subject,), {"known_faults": {}})

    result = api.Rig(undeclared, artifacts=tmp_path).play(scenario)

    assert invariant in result.broken, str(result)
    assert set(result.broken) <= set(subject.known_faults), str(result)
    assert scenario.name in PAGE.read_text()


@pytest.mark.parametrize("name", SUBJECTS)
def test_random_runs_hold_but_for_the_known_faults(name, tmp_path):
    result = api.Rig(subject_named(name), artifacts=tmp_path).simulate(2, seed=1)

    result.assert_holds()
    assert result.runs == 2


def outcomes_of_pytest(folder, *options):
    """What pytest prints there, and each case's JUnit outcome."""
    command = [sys.executable, "-m", "pytest", "--junitxml=junit.xml", *options]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    outcomes = {}
    for case in ElementTree.parse(folder / "junit.xml").iter("testcase"):
        marks = [mark.get("type", mark.tag) for mark in case if mark.tag != "properties"]
        outcomes[case.get("name")] = marks[0] if marks else "passed"
    return done, outcomes


def test_the_page_leads_to_a_red_test_and_then_to_a_known_fault(tmp_path):
    need_program("s6-svscan")
    need_namespaces()
    page = PAGE.read_text()
    subject, tests, known_faults = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    (tmp_path / "ours.py").write_text(subject)
    (tmp_path / "test_ours.py").write_text(tests)
    red_case = "test_keeper_crash[single-instance]"

    done, outcomes = outcomes_of_pytest(tmp_path, "-k", "keeper_crash")

    assert [name for name in outcomes if outcomes[name] == "failure"] == [red_case], done.stdout
    [message] = re.findall(r"^ +(! single-instance: .*)", page, re.M)
    assert message in done.stdout
    folder = tmp_path / "allocward-artifacts/Ours.single-instance"
    kept = {path.name for path in folder.iterdir()}
    assert kept >= {"story.txt", "scenario.json", "timeline.html", "run-again.sh"}

    (tmp_path / "ours.py").write_text(f"{subject}\n{known_faults}")
    done, outcomes = outcomes_of_pytest(tmp_path, "--allocward-runs=1", "--allocward-seed=1")

    assert done.returncode == 0, done.stdout
    assert outcomes[red_case] == "pytest.xfail"
    assert outcomes["test_random_runs[start-completes]"] == "passed"
