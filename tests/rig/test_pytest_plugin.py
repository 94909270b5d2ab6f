"""The fixture `allocward_rig`, in a pytest of its own."""

import os
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import pytest

from allocward.model.invariants import Invariant
from support.isolation import need_namespaces
from support.needs import ROOT

HEAD = """
import pytest
from support import toy_subjects as toys

ALLOCATION = {"id": "a", "tasks": [{"name": "web", "restart": {"attempts": 0}}]}
STEPS = [{"do": "place", "alloc": "a"}, {"do": "crash_agent"}]
CRASH = {"version": 1, "allocations": [ALLOCATION], "steps": STEPS}
"""


def cases_of(tmp_path, text, *options, head=HEAD):
    """Each JUnit case's outcome and text, by its name."""
    (tmp_path / "test_ours.py").write_text(head + textwrap.dedent(text))
    command = [sys.executable, "-m", "pytest", "--strict-markers", "--junitxml=out.xml", *options]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
    cases = {}
    for case in ElementTree.parse(tmp_path / "out.xml").iter("testcase"):
        end = next((each for each in case if each.tag != "properties"), None)
        kind = "passed" if end is None else end.get("type", end.tag).removeprefix("pytest.")
        cases[case.get("name")] = kind, ElementTree.tostring(case, "unicode")
    return cases


def test_unused_it_imports_nothing_more(tmp_path):
    text = """
        import sys

        def test_imports():
            ours = {name for name in sys.modules if name.startswith("allocward")}
            assert ours == {"allocward", "allocward.cli", "allocward.cli.pytest_plugin"}
    """
    assert cases_of(tmp_path, text, head="")["test_imports"][0] == "passed"


@pytest.mark.slow
def test_each_invariant_is_a_case_of_one_set_of_runs(tmp_path):
    need_namespaces()
    text = """
        @pytest.mark.parametrize("subject", [toys.Toy, toys.KnowsItsFault, toys.Raises])
        def test(allocward_rig, subject):
            allocward_rig(subject, scenario=CRASH)
    """
    cases = cases_of(tmp_path, text, "--allocward-artifacts=kept")
    assert len(cases) == 3 * len(Invariant)
    outcome, text = cases["test[single-instance-Toy]"]
    assert outcome == "failure"
    assert "earlier copy" in text
    assert "kept/Toy.single-instance/run-again.sh" in text
    assert cases["test[justified-stop-Toy]"][0] == "passed"
    assert cases["test[lifecycle-order-Toy]"][0] == "skip"
    assert "never happened that a lifecycle task started" in cases["test[lifecycle-order-Toy]"][1]
    assert cases["test[single-instance-KnowsItsFault]"][0] == "xfail"
    assert {cases[f"test[{each}-Raises]"][0] for each in Invariant} == {"failure"}
    assert sum("given up" in cases[f"test[{each}-Raises]"][1] for each in Invariant) == 1
    assert sorted(os.listdir(tmp_path / "kept")) == ["Raises.inconclusive", "Toy.single-instance"]


@pytest.mark.slow
def test_the_options_come_before_the_tests_own_settings(tmp_path):
    need_namespaces()
    text = """
        def test(allocward_rig):
            allocward_rig(toys.Toy, examples=50, seed=1, faults=[], jobs=[ALLOCATION])
    """
    options = "--allocward-runs=1", "--allocward-seed=7", "-n2", "--dist=loadgroup"
    cases = cases_of(tmp_path, text, *options)
    assert {outcome for outcome, _ in cases.values()} == {"passed", "skip"}
    for _, text in cases.values():
        assert 'name="seed" value="7"' in text
        assert 'name="runs" value="1"' in text


@pytest.mark.slow
def test_refused_namespaces_are_a_skip_that_says_so(tmp_path):
    text = """
        from allocward.properties.lab import namespaces

        namespaces.why_unavailable = lambda: "the kernel refuses to make them"

        def test(allocward_rig):
            allocward_rig(toys.Toy)
    """
    for options, expected in (((), "skip"), (("--allocward-require",), "error")):
        cases = cases_of(tmp_path, text, *options)
        assert len(cases) == len(Invariant)
        for outcome, said in cases.values():
            assert outcome == expected
            assert "cannot run here: the kernel refuses to make them" in said


@pytest.mark.slow
def test_a_test_that_runs_nothing_does_not_pass(tmp_path):
    need_namespaces()
    text = """
        def test_forgets(allocward_rig): ...

        def test_asks_late(request):
            request.getfixturevalue("allocward_rig")(toys.Toy)

        def test_mixes(allocward_rig):
            allocward_rig(toys.Toy, scenario=CRASH, faults=[])
    """
    cases = cases_of(tmp_path, text)
    assert {outcome for outcome, _ in cases.values()} == {"failure"}
    assert "never calls it" in cases["test_forgets[no-leak]"][1]
    assert "among the test's arguments" in cases["test_asks_late"][1]
    assert "takes no examples" in cases["test_mixes[no-leak]"][1]
