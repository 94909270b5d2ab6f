"""The example subjects, supervisord and s6, and the page that teaches how to write one."""

import runpy
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from manual.pages import python_examples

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


def test_the_pages_known_faults_make_its_tests_pass(tmp_path):
    need_program("s6-svscan")
    need_namespaces()
    subject, tests, known_faults = python_examples(PAGE.read_text())
    (tmp_path / "test_ours.py").write_text(tests)
    (tmp_path / "ours.py").write_text(f"{subject}\n{known_faults}")
    done, outcomes = outcomes_of_pytest(tmp_path, "--allocward-runs=1", "--allocward-seed=1")

    assert done.returncode == 0, done.stdout
    assert outcomes["test_keeper_crash[single-instance]"] == "pytest.xfail"
    assert outcomes["test_random_runs[start-completes]"] == "passed"
