import json
from pathlib import Path

import pytest

from allocward.cli.main import main
from allocward.formats.errors import InputError
from allocward.properties.defects import DEFECTS
from allocward.properties.play import play
from allocward.properties.scenario import load_scenario, parse_scenario
from allocward.properties.steps import Do, Step
from allocward.properties.worlds.simulated.world import simulated

DATA = Path(__file__).parents[1] / "data" / "scenarios"
SAMPLE = DEFECTS["port-reuse"].scenario


def test_version_1_opens_whole():
    """The sample has every field and every kind of step. It is never to be changed."""
    path = DATA / "version-1.json"
    scenario = load_scenario(path)
    assert scenario.to_json() == path.read_text()
    assert {step.do for step in scenario.steps} >= set(map(Do, VERSION_1_STEPS.split()))
    assert play(scenario, simulated()).violations == []


def test_version_2_opens_whole():
    """The sample has every field and kind of step that version 1 lacks. It never changes."""
    path = DATA / "version-2.json"
    scenario = load_scenario(path)
    assert scenario.to_json() == path.read_text()
    result = play(scenario, simulated())
    assert result.violations == []
    taken = {each.step.do for each in result.step_results if each.step and each.taken}
    assert taken >= set(Do) - set(VERSION_1_STEPS.split())


@pytest.mark.parametrize("do", Do)
def test_a_scenario_is_saved_in_the_oldest_version_that_has_its_steps(do):
    saved = json.loads(SAMPLE._replace(steps=(Step(do, "a"),)).to_json())
    assert saved["version"] == (1 if do in VERSION_1_STEPS.split() else 2)


VERSION_1_STEPS = """
    place update stop mark_unknown mark_lost purge restart restart_all signal collect exit sync
    deliver fire die wait settle start_agent free_disk servers_back reboot reuse_pid reuse_address
    take_port stale_read oom_kill crash_agent crash_keeper ignore_signals leave_child fail_check
    fail_preparation fail_launch servers_away fill_disk stop_rolled_back place_finished
"""


@pytest.mark.parametrize("path", sorted(DATA.glob("mended-*.json")), ids=lambda path: path.stem)
def test_a_fault_that_was_found_in_the_machine_or_a_monitor_stays_mended(path):
    result = play(load_scenario(path), simulated())
    assert all(step_result.taken for step_result in result.step_results)
    assert result.violations == []


def test_the_settling_phase_ends_once_a_crash_loop_repeats_itself():
    task = {"name": "web", "port": 0, "restart": {"interval": 4, "delay": 1, "mode": "delay"}}
    steps = [{"do": "take_port", "alloc": "a", "task": "web"}, {"do": "place", "alloc": "a"}]
    raw = {"version": 1, "allocations": [{"id": "a", "tasks": [task]}], "steps": steps}
    result = play(parse_scenario(json.dumps(raw).encode(), "s.json"), simulated())
    starts = [fact for _, fact in result.step_results[-1].facts if fact.tag == "started"]
    assert result.violations == []
    assert 3 < len(starts) < 10  # more than one window of three, and far from the time limit


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    data = SAMPLE.to_json().replace("\n", "\r\n").encode(encoding)
    assert parse_scenario(data, "s.json") == SAMPLE


def edited(change):
    raw = json.loads(SAMPLE.to_json())
    change(raw)
    return json.dumps(raw).encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not JSON"),
        (b"\xff\x00\xfe", "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "must be a JSON object"),
        (edited(lambda raw: raw.update(version=3)), "needs a newer allocward"),
        (edited(lambda raw: raw["steps"][1].update(do="rebot")), "step 2, do: "),
        (edited(lambda raw: raw["steps"][0].update(alloc="z")), "unknown allocation, z"),
        (edited(lambda raw: raw["steps"][0].update(task="z")), "unknown task, z"),
        (edited(lambda raw: raw["steps"][0].pop("alloc")), "step 1 .* needs an allocation"),
        (edited(lambda raw: raw["steps"][0].update(tsak="web")), "tsak: there is no such key"),
        (edited(lambda raw: raw["allocations"][0].update(id="a b")), "allocation 1, id: a name"),
        (edited(lambda raw: raw["allocations"].append(raw["allocations"][0])), "named twice"),
        (edited(lambda raw: raw.update(loop_from=99)), "past the last step"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        parse_scenario(data, "s.json")


@pytest.mark.slow
def test_a_failure_is_told_saved_and_run_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", "--defect", "pid-reuse", "--seed", "1", "--examples", "150"]) == 1
    told = capsys.readouterr().out
    assert "The machine reboots." in told or "The keeper is killed." in told
    assert "a stranger gets SIGKILL" in told
    again = told.split("Run it again: allocward ")[1].split()
    assert main([*again, "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert [violation["invariant"] for violation in report["violations"]] == ["no-foreign-kill"]
    assert report["faults"]["pid-reuse"] == 1
    assert main(["simulate", *again[-2:]]) == 0


def test_a_missing_scenario_is_bad_input(tmp_path, capsys):
    assert main(["simulate", "--scenario", str(tmp_path / "none.json")]) == 2
    assert "No such file" in capsys.readouterr().err
