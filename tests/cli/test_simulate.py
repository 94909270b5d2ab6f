"""`simulate` passes nothing that it has not tested, and soaks for a given time."""

import json

import pytest

from allocward.cli.main import main
from allocward.model.machine import SOUND
from allocward.properties.random.simulate import Campaign, simulate
from allocward.properties.random.soak import soak
from allocward.properties.worlds.simulated.world import simulated

PLACE, SETTLE = {"do": "place", "alloc": "a"}, {"do": "settle"}
OOM_KILL = {"do": "oom_kill", "alloc": "a", "task": "web"}


def play(tmp_path, capsys, *steps):
    allocations = [{"id": "a", "tasks": [{"name": "web"}]}]
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps({"version": 1, "allocations": allocations, "steps": steps}))
    status = main(["simulate", "--scenario", str(path)])
    text = " ".join(capsys.readouterr().out.split())
    assert main(["simulate", "--scenario", str(path), "--json"]) == status
    return status, text, json.loads(capsys.readouterr().out)


def test_a_scenario_whose_fault_is_skipped_is_inconclusive(tmp_path, capsys):
    status, text, printed = play(tmp_path, capsys, PLACE, OOM_KILL, SETTLE)
    assert status == 3
    assert "Inconclusive: the fault of step 2 (oom-kill) could not happen." in text
    assert "hold" not in text
    assert "no-phantom" in printed["untested"]

    status, text, printed = play(tmp_path, capsys, PLACE, SETTLE, OOM_KILL)
    assert (status, printed["doubts"]) == (0, [])
    assert "no-phantom" not in printed["untested"]
    assert "Not put to the test: no-foreign-kill" in text


def test_a_scenario_in_which_nothing_happens_is_inconclusive(tmp_path, capsys):
    status, text, _ = play(tmp_path, capsys, SETTLE)
    assert status == 3
    assert "no task was started" in text


def test_runs_of_a_supervisor_that_starts_nothing_are_no_pass():
    def idle(placements, listener):
        world = simulated(SOUND)(placements, listener)
        world.take = lambda step: False
        return world

    assert simulate(idle, seed=1, examples=3).doubts == ["no task was ever started"]
    assert simulate(simulated(), seed=1, examples=3).doubts == []


def test_a_soak_gathers_what_each_of_its_processes_finds():
    def batch(seed, deadline, on_run):
        return Campaign(seed, runs=1, failures={f"seed {seed}": None}, has_started_a_task=seed == 8)

    whole = soak(batch, seed=7, seconds=0, jobs=3, on_progress=lambda *_: None)
    assert (whole.runs, whole.doubts) == (3, [])
    assert sorted(whole.failures) == ["seed 7", "seed 8", "seed 9"]


@pytest.mark.slow
def test_a_soak_from_the_command_line(capsys):
    assert main(["simulate", "--time-limit", "2", "--jobs", "2", "--seed", "1", "--json"]) in (0, 3)
    printed = json.loads(capsys.readouterr().out)
    assert printed["runs"] >= 2
    assert printed["violations"] == []


@pytest.mark.slow
def test_what_a_soak_finds_comes_again_from_its_seed_and_from_its_scenario(tmp_path, capsys):
    def violations(*words):
        shared = ["--defect", "gc-kills-dead", "--save-dir", str(tmp_path), "--json"]
        assert main(["simulate", *shared, *words]) == 1
        found = json.loads(capsys.readouterr().out)["violations"]
        return next(each for each in found if each["invariant"] == "no-ghost-events")

    # The first run of this seed finds it, however slow the machine is.
    first, again = (violations("--time-limit", "1", "--jobs", "1", "--seed", "3") for _ in "12")
    assert first["steps"] == again["steps"]
    assert violations("--scenario", first["scenario"])["message"] == first["message"]


def test_jobs_without_a_time_limit_are_refused(capsys):
    assert main(["simulate", "--jobs", "2"]) == 2
    assert "--jobs is for --time-limit" in capsys.readouterr().err
