"""The simulator as a user's own test suite has it."""

import subprocess
import sys

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.stateful import invariant, precondition, rule, run_state_machine_as_test

from allocward import api
from support.needs import ROOT

WEB = {"id": "site", "tasks": [{"name": "app", "restart": {"attempts": 0}, "kill_timeout": 1}]}
JOB_FILES = sorted((ROOT / "examples").rglob("*.nomad.hcl"))


def never_fails(allocation):
    """No task fails."""
    return not any(task.failed for task in allocation.tasks.values())


def test_the_sound_machine_holds_and_what_was_not_tested_is_listed():
    result = api.Machine().simulate(20, seed=1, jobs=[WEB], faults=["reboot"])
    assert (result.verdict, result.runs, result.seed) == ("holds", 20, 1)
    assert list(result.faults) == ["reboot"]
    assert "no-foreign-kill" in result.untested
    assert "true-exit-status" not in result.untested
    assert "Not put to the test: no-foreign-kill" in str(result)


@pytest.mark.slow
def test_a_defect_is_found_only_under_its_fault():
    def simulated(*faults):
        return api.Machine("missed-oom").simulate(30, seed=1, jobs=[WEB], faults=faults)

    assert "made no difference" in str(simulated("reboot"))
    found = simulated("oom-kill")
    assert "no-phantom" in found.broken
    steps = [step["do"] for step in found.counterexample().to_json()["steps"]]
    assert "oom_kill" in steps
    assert len(steps) < 8
    with pytest.raises(AssertionError, match="The kernel kills site/app"):
        found.assert_holds()


def test_an_own_invariant_is_broken_with_the_users_job_left_as_it_is():
    result = api.Machine().simulate(20, seed=1, jobs=[WEB], invariants=[never_fails])
    assert result.broken == ("never-fails",)
    assert result.counterexample().to_json()["allocations"] == [WEB]


def test_a_fault_that_was_asked_for_and_never_happened_is_no_pass():
    result = api.Machine().simulate(5, seed=1, jobs=[WEB], faults=["engine-away"])
    assert result.verdict == "inconclusive"
    assert "the fault engine-away never happened" in str(result)


@pytest.mark.slow
def test_rows_that_leave_a_gap_are_not_well_formed():
    machine = api.Machine()
    gapped = machine.replace(machine.row("task", "waiting", "kill"))
    assert gapped.simulate(10, seed=1).broken == ("well-formed",)


@pytest.mark.parametrize("path", JOB_FILES, ids=lambda path: path.name)
@pytest.mark.slow
def test_a_job_file_is_simulated(path):
    result = api.Machine().simulate(4, seed=1, jobs=[path])
    assert result.verdict == "holds", str(result)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"examples": 0}, "1 or more"),
        ({"seed": "1"}, "whole number"),
        ({"faults": "reboot"}, "takes a list"),
        ({"faults": ["rebot"]}, "rebot"),
        ({"jobs": "web.nomad.hcl"}, "takes a list"),
        ({"jobs": ["absent.nomad.hcl"]}, "absent.nomad.hcl"),
        ({"jobs": [7]}, "path of a job file"),
        ({"jobs": [WEB, WEB]}, "named twice"),
        ({"jobs": []}, "at least 1"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(api.InputError, match=cause):
        api.Machine().simulate(**arguments)


@pytest.mark.slow
def test_a_seed_gives_the_same_runs_whatever_was_imported(tmp_path):
    numbers = ", ".join(map(str, range(100, 5000)))
    (tmp_path / "many_constants.py").write_text(f"NUMBERS = [{numbers}]\n")
    simulates = "from allocward import api; print(api.Machine().simulate(80, seed=1).faults)"
    plain, after_import = (
        subprocess.check_output([sys.executable, "-c", first + simulates], cwd=tmp_path)
        for first in ("", "import many_constants; ")
    )
    assert plain == after_import


def run(simulator, **settings):
    defaults = {"max_examples": 15, "derandomize": "database" not in settings, "deadline": None}
    run_state_machine_as_test(simulator, settings=hypothesis.settings(**defaults | settings))


def test_a_subclass_takes_its_own_steps_and_sees_the_allocations():
    seen = set()

    class Ours(api.Simulator):
        jobs, faults = (WEB,), ("agent-crash",)

        @precondition(lambda self: any(step["do"] == "exit" for step in self.options()))
        @rule(code=st.integers(2, 9))
        def crashes(self, code):
            self.step("exit", "app", code)
            seen.add("own rule")

        @invariant()
        def look(self):
            seen.add(self.allocations["site"].tasks["app"].shown)
            assert all(step["do"] != "reboot" for step in self.options())

    run(Ours, max_examples=60)
    assert {"own rule", "running", "dead"} <= seen


@pytest.mark.slow
def test_a_subclass_fails_with_the_shrunk_story_and_keeps_the_example():
    @hypothesis.seed(1)  # `derandomize` would turn the database off.
    class Broken(api.Simulator):
        machine, jobs = api.Machine("missed-oom"), (WEB,)

    database = InMemoryExampleDatabase()
    phases = tuple(hypothesis.Phase)[:5]
    for examples in (500, 1):  # A run of one example fails only by replaying the kept example.
        with pytest.raises(AssertionError, match="is broken") as failure:
            run(
                Broken,
                database=database,
                phases=phases,
                max_examples=examples,
                report_multiple_bugs=False,
            )
        story = "\n".join(failure.value.__notes__)
        assert "The kernel kills site/app for lack of memory." in story


@pytest.mark.slow
def test_an_own_invariant_of_a_subclass_fails_with_the_steps():
    class Strict(api.Simulator):
        jobs, faults = (WEB,), ()

        @invariant()
        def nothing_fails(self):
            assert never_fails(self.allocations["site"])

    with pytest.raises(AssertionError) as failure:
        run(Strict, max_examples=200)
    story = "\n".join(failure.value.__notes__)
    assert "These steps led to the failure." in story
    assert "site/app records Not Restarting" in story


def test_a_step_before_the_run_has_begun_is_named():
    simulator = api.Simulator()
    assert simulator.options() == []
    with pytest.raises(api.InputError, match="has not begun"):
        simulator.step("wait")
