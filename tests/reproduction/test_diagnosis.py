"""From evidence to steps, on the model."""

import csv
import json
import re

import pytest

from allocward import api
from allocward.cli.main import main
from allocward.properties.defects import DEFECTS
from allocward.properties.scenario import Scenario
from allocward.properties.steps import Do, Step
from support.needs import ROOT
from support.pastes import BORN, job, logged
from support.run_pastes import RunPastes

RECORDINGS = ROOT / "tests/data/recordings"
QUICK = RECORDINGS / "executor-killed-no-restart-1-11"
# The faults that were injected when these were recorded, by the beginning of their names.
INJECTED = {
    "alloc-restart": ("skipped-delay", ["restart"]),
    "client-restart-after-gc": ("gc-kills-dead", ["exit", "collect"]),
    "docker-engine": ("engine-loss", ["crash_agent", "start_agent", "engine_away"]),
    "drain": ("lost-executor", ["ignore_signals", "stop", "crash_keeper"]),
    "executor-killed-during": ("lost-executor", ["ignore_signals", "stop", "crash_keeper"]),
    "executor-killed-while": ("failed-reattach", ["crash_agent", "crash_keeper", "start_agent"]),
    "executor-killed": ("lost-executor", ["crash_keeper"]),
    "gc-": ("gc-kills-dead", ["exit", "collect"]),
    "reboot-pid": ("port-reuse", ["reboot", "reuse_pid", "reuse_address", "start_agent"]),
    "stale-pending-reruns": ("no-tombstone", ["exit", "collect", "crash_agent", "start_agent"]),
    "stale-snapshot-restore": ("no-tombstone", ["exit", "collect", "crash_agent", "start_agent"]),
    "stale-server-data-dir-": ("uncorrected-status", ["exit"]),
    "stale-server-data-dir": ("gc-kills-dead", ["exit", "collect"]),
    "stale-": ("uncorrected-status", ["exit", "crash_agent", "start_agent", "stale_read"]),
}
with (RECORDINGS / "expected.tsv").open() as file:
    EXPECTED = list(csv.DictReader(file, delimiter="\t"))
FAULTY = [row["input"] for row in EXPECTED if (row["violated"], row["flagged"]) != ("-", "-")]


def test_a_container_that_obeys_its_signal_is_explained_as_a_process_is():
    asked = (9, "Restart Signaled", "User requested task to restart")
    ended = (9, "Terminated", "Exit Code: 130"), (9, "Restarting", "Task restarting in 0s")
    text = job('shutdown_delay = "10s"') + logged([*BORN, asked, *ended, (10, "Started")])
    result = api.replay_text(text).reproduce().to_json()
    assert [each["defect"] for each in result["explanations"]] == ["skipped-delay"]


def steps_of(explanation, *, seen=(True, False)):
    steps = (step for step in explanation["steps"] if step["seen"] in seen)
    return [step["do"] for step in steps if step["do"] not in ("place", "wait")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "invariant", "inferred"),
    [
        (
            23969,
            "no-foreign-kill",
            {
                "pid-reuse": ["reboot", "reuse_pid"],
                "port-reuse": ["reboot", "reuse_pid", "reuse_address"],
            },
        ),
        (
            5593,
            "no-leak",
            {
                "lost-executor": ["ignore_signals", "crash_keeper"],
                "failed-reattach": ["crash_agent", "crash_keeper", "start_agent"],
            },
        ),
        (
            10901,
            "no-resurrection",
            {
                "stale-read": ["crash_agent", "stale_read", "stale_read"],
                "no-tombstone": ["collect", "crash_agent", "stale_read"],
            },
        ),
        (24630, "no-ghost-events", {"gc-kills-dead": []}),
    ],
)
def test_a_thread_is_diagnosed(number, invariant, inferred):
    result = api.report(number).reproduce()
    assert (result.outcome, result.invariant) == ("reproduced", invariant)
    explanations = result.to_json()["explanations"]
    assert {each["defect"]: steps_of(each, seen=[False]) for each in explanations} == inferred
    assert all(bool(each["signs"]) == (len(explanations) > 1) for each in explanations)
    assert invariant in result.run().broken
    api.Machine().play(result.run()).assert_holds()


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTY)
def test_a_recording_is_explained_by_the_fault_that_was_injected(name):
    defect, steps = next(known for start, known in INJECTED.items() if name.startswith(start))
    first = api.reproduce(RECORDINGS / name).to_json()["explanations"][0]
    assert (first["defect"], steps_of(first)[: len(steps)]) == (defect, steps)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hung-pull", "template-signal", "check-deadlock"])
def test_a_defects_own_evidence_leads_back_to_it(name):
    defect = DEFECTS[name]
    stop = [Step(Do.STOP, defect.scenario.placements[0].id)] * (name == "check-deadlock")
    run = RunPastes(
        Scenario(defect.scenario.placements, (*defect.scenario.steps, *stop)), defect.machine
    )
    result = api.replay_text(f"{run.text_log()}\n{run.stream()}\n{run.host()}").reproduce()
    assert name in [each["defect"] for each in result.to_json()["explanations"]], result


def test_the_steps_follow_the_evidence_and_not_the_invariants_name():
    """Both are a leak after a lost executor, but only one has a stop."""
    during_a_stop = api.reproduce(RECORDINGS / "executor-killed-during-stop-1-11")
    plain = api.reproduce(QUICK)
    assert during_a_stop.invariant == plain.invariant == "no-leak"
    jobs = [each.run().to_json()["allocations"][0]["tasks"][0] for each in (during_a_stop, plain)]
    assert [task["restart"].get("attempts", 2) for task in jobs] == [2, 0]
    assert "stop" in steps_of(during_a_stop.to_json()["explanations"][0])
    assert steps_of(plain.to_json()["explanations"][0]) == ["crash_keeper"]


@pytest.mark.slow
def test_no_healthy_recording_gives_steps():
    healthy = [r["input"] for r in EXPECTED if not api.replay(RECORDINGS / r["input"]).broken]
    assert len(healthy) > 30
    for name in healthy:
        result = api.reproduce(RECORDINGS / name)
        assert (result.outcome != "reproduced", result.invariant) == (True, None), name


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "abridged-setup-failure-and-docker-ps.txt",
        "forced-kill-shown-as-oom.txt",
        "podman-log-exit-code-never-learned.log",
        "status-and-docker-ps-after-reboot.txt",
        "web-ui-pipe-table-batch.txt",
    ],
)
def test_a_fault_that_no_defect_models_is_not_explained_by_another(name):
    result = api.reproduce(ROOT / "tests/data/cases" / name)
    assert (result.outcome, result.invariant) == ("not testable", None)
    assert "No defect that allocward models" in repr(result)


def test_too_little_evidence_says_what_is_missing():
    result = api.report(5395).reproduce()
    assert result.outcome == "not testable"
    assert "task's events" in result.to_json()["reason"]
    assert any("alloc status" in line for line in result.to_json()["missing"])
    with pytest.raises(api.InputError, match="there are no steps"):
        result.report()


def test_the_command_writes_a_scenario_that_runs_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", str(QUICK), "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert [(run["subject"], run["outcome"]) for run in result["runs"]] == [("model", "reproduced")]
    assert (tmp_path / result["report"]).read_text().count("```") == 10
    assert main(["simulate", "--defect=lost-executor", "--scenario", result["scenario"]]) == 1
    assert main(["simulate", "--scenario", result["scenario"]]) == 0


def test_healthy_evidence_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", str(RECORDINGS / "service-stop"), "--out=steps.json"]) == 0
    assert "nothing to reproduce" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out=evidence"], "is evidence, and --out would overwrite it"),
        (["--report=evidence"], "is evidence, and --report would overwrite it"),
        (["--out=x", "--report=x"], "name the same file"),
        (["--out=gone/x"], "cannot write gone/x"),
        (["--subject=nomad=/bin/sh"], "is not a program named nomad"),
        (["--subject=nomads"], "is no subject"),
    ],
)
def test_bad_options_are_named(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "evidence").write_text(text := (QUICK / "agent.log").read_text())
    assert main(["reproduce", "evidence", *flags]) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "evidence").read_text() == text


def test_evidence_within_a_folder_is_not_overwritten(tmp_path, capsys):
    (tmp_path / "paste.txt").write_text("kept")
    assert main(["reproduce", str(tmp_path), "--report", str(tmp_path / "paste.txt")]) == 2
    assert (tmp_path / "paste.txt").read_text() == "kept"


def test_text_from_the_evidence_stays_text():
    name = json.dumps("$(reboot)```<b>\x1b[2J")
    log = (QUICK / "alloc.json").read_text().replace('"main"', name)
    result = api.replay_text(log).reproduce()
    report = result.report()
    observed = re.search(r"(?s)\n(````+)text\n(.*?)\n\1\n", report)[2]
    assert "$(reboot)```<b>" in observed
    assert "$(reboot)" not in report.replace(observed, "")
    assert "\x1b" not in report + repr(result)


def test_replay_points_to_it_only_where_there_is_a_finding(tmp_path, capsys):
    for name, is_faulty in ((QUICK, True), (RECORDINGS / "service-stop", False)):
        main(["replay", str(name), "--html", str(tmp_path / "page.html")])
        for text in (capsys.readouterr().out, (tmp_path / "page.html").read_text()):
            assert ("allocward reproduce" in text) == is_faulty
