"""`simulate --real-time` passes the installed agent, and catches agents that are really broken."""

import json
import signal
import subprocess
import sys
from collections import Counter

import pytest

from allocward.cli import exits
from allocward.cli.main import main
from allocward.properties.lab import namespaces
from allocward.properties.worlds.real_time.campaign import RealTimeResult, run_campaign
from allocward.properties.worlds.real_time.faults import FAULT_KINDS
from allocward.properties.worlds.real_time.round import RoundPlan
from support.isolation import need_namespaces
from support.needs import ROOT
from support.rig import need_driver
from support.supervised import ALLOCWARD, until

REAL_TIME = "simulate", "--real-time"
NEVER_TESTED = ["no-stale-view", "lifecycle-order", "gc-only-terminal"]
UNTIL_CAUGHT = 400  # seconds; a campaign ends at its first violation


def simulate(tmp_path, *flags):
    command = [ALLOCWARD, *REAL_TIME, "--seed=1", "--json", "--artifacts", tmp_path, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    stories = "".join(path.read_text() for path in tmp_path.glob("*/story.txt"))
    assert done.returncode in (exits.HOLDS, exits.INCONCLUSIVE), done.stderr + stories
    return done.returncode, json.loads(done.stdout)


def campaign_against(flaw, tmp_path, **settings):
    need_namespaces()
    command = sys.executable, "-P", str(ROOT / "tests/support/broken_agent.py"), flaw
    return run_campaign(RoundPlan(1, UNTIL_CAUGHT, command=command, **settings), 1, tmp_path)


@pytest.mark.slow
def test_the_installed_agent_holds_for_a_minute(tmp_path):
    need_namespaces()
    status, result = simulate(tmp_path)
    assert (status, result["doubts"], result["violations"]) == (exits.HOLDS, [], [])
    assert all(result["faults"].values())
    assert result["answers"]["acknowledged"]
    # Whether a stranger gets the very PID of a task is a matter of luck.
    assert [name for name in result["untested"] if name != "no-foreign-kill"] == NEVER_TESTED
    assert list(tmp_path.iterdir()) == []
    public = (ROOT / "tests/data/public/real-time-json.txt").read_text().split()
    inner = (f"{key}.{name}" for key in ("faults", "commands", "answers") for name in result[key])
    assert sorted([*result, *inner]) == public


@pytest.mark.slow
def test_exec_tasks_hold_in_two_rounds_at_once(tmp_path):
    need_driver("exec")
    _, result = simulate(tmp_path, "--driver=exec", "--time-limit=4", "--jobs=2")
    assert (result["rounds"], result["violations"]) == (2, [])
    assert result["hazards"]["true-exit-status"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flaw", "breaks"),
    [
        ("lost-executor", {"true-exit-status", "no-leak", "single-instance", "justified-stop"}),
        ("gc-kills-dead", {"no-ghost-events", "clean-replay"}),
        ("leave_children", {"no-leak", "single-instance"}),
        ("drop_stops", {"commands-kept"}),
    ],
)
def test_a_broken_agent_is_caught(tmp_path, flaw, breaks):
    failure = campaign_against(flaw, tmp_path).failure
    assert {each.invariant for each in failure.violations} & breaks


@pytest.mark.slow
def test_a_race_in_the_host_is_caught_and_its_story_kept(tmp_path):
    failure = campaign_against("forget_requests_to_a_dead_keeper", tmp_path, patience=4).failure
    first = failure.violations[0]
    assert first.invariant in ("start-completes", "stop-completes", "no-phantom", "commands-kept")
    assert list(tmp_path.iterdir()) == [failure.folder]
    files = {path.name: path.read_text() for path in failure.folder.iterdir()}
    assert files["story.txt"].startswith(f"{first.invariant} in allocation {first.alloc[:8]}: ")
    assert "SIGKILL to the keeper" in files["story.txt"]
    assert first.alloc in files["events.log"]
    assert "the keeper has died" in files["agent.log"]
    assert files["keeper-errors.txt"] == ""
    assert files["command.txt"].startswith(
        "allocward simulate --real-time --driver raw_exec --seed"
    )


def test_an_agent_that_ends_by_itself_is_caught(tmp_path):
    need_namespaces()
    plan = RoundPlan(1, UNTIL_CAUGHT, command=("sh", "-c", "exit 9"))
    failure = run_campaign(plan, 1, tmp_path).failure
    assert failure.violations == [("no-crash", "", "the agent ended with status 9")]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_is_inconclusive_and_leaves_nothing(number, tmp_path, monkeypatch):
    need_namespaces()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([ALLOCWARD, *REAL_TIME], stdout=subprocess.PIPE, text=True) as process:
        until(lambda: list(tmp_path.glob("*/data/alloc/*")))
        process.send_signal(number)
        assert process.stdout.read().startswith("Inconclusive: the run was interrupted")
    assert (process.returncode, list(tmp_path.iterdir())) == (exits.INCONCLUSIVE, [])


@pytest.mark.parametrize("lacking", ["task_starts", *FAULT_KINDS])
def test_a_run_without_a_task_or_a_kind_of_fault_is_in_doubt(lacking):
    counts = Counter(["task_starts", *FAULT_KINDS])
    assert RealTimeResult(counts=counts).doubts == []
    [doubt] = RealTimeResult(counts=counts - Counter([lacking])).doubts
    assert lacking in doubt or doubt == "no task started"


def test_a_kernel_without_namespaces_is_inconclusive(monkeypatch, capsys):
    monkeypatch.setattr(namespaces, "why_unavailable", lambda: "the kernel refuses")
    assert main(REAL_TIME) == exits.INCONCLUSIVE
    assert "needs private namespaces" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flags",
    [
        "--defect pid-reuse",
        "--scenario file.json",
        "--examples 3",
        "--world sim",
        "--subject nomad",
        "--driver docker",
    ],
)
def test_the_flags_of_other_modes_are_refused(flags, capsys):
    assert main([*REAL_TIME, *flags.split()]) == exits.BAD_INPUT
    assert f"leave out {flags.split()[0]}" in capsys.readouterr().err
