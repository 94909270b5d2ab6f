"""allocward on a real kernel: the faults are real, the rig can fail, and it leaves nothing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from allocward.cli.main import main
from allocward.impl.linux.cgroup_layout import Cgroup
from allocward.model.events import ClientStatus, EventType, Exit
from allocward.model.invariants import facts as f
from allocward.model.machine import SOUND
from allocward.model.specs import ChangeMode, ChangeRule, GroupSpec, Role, TaskSpec
from allocward.properties.defects import DEFECTS
from allocward.properties.lab import cgroups, namespaces
from allocward.properties.play import SETTLE, TICK, play
from allocward.properties.random.jobs import PROCESSES_WITH_DATA
from allocward.properties.random.simulate import simulate
from allocward.properties.scenario import Scenario
from allocward.properties.search.check import check
from allocward.properties.search.scopes import SCOPES
from allocward.properties.steps import FAULT_NAMES, Do, Placement, Step, View
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.worlds.sandbox.cgroups import for_one_run
from support.isolation import need_namespaces
from support.needs import need
from support.rig import (
    facts_of,
    need_driver,
    need_memory_cgroup,
    passed_over,
    scenario,
    told_exits,
    web,
)
from support.supervised import ALLOCWARD, until


@pytest.fixture(autouse=True)
def _namespaces():
    need_namespaces()


NOT_OF_PROCESSES = (
    "hung-preparation", "failed-teardown", "engine-away", "engine-restart", "lost-answer",
    "refused-kill", "changed-container",
)  # fmt: skip


def run_cgroups():
    return {path for own in cgroups.own().directories for path in Path(own).glob("allocward-rig-*")}


def test_every_fault_but_oom_fires_and_nothing_breaks():
    need(cgroups.own().directories, "a cgroup to make others beneath")
    deliver = web(Do.DELIVER)
    # fmt: off
    faults = scenario(
        web(Do.CHANGE_DATA, 0), SETTLE, Step(Do.REMOVE_DATA), Step(Do.DATA_BACK), SETTLE,
        web(Do.LEAVE_CHILD), web(Do.IGNORE_SIGNALS), web(Do.FAIL_CHECK), TICK, SETTLE,
        Step(Do.CRASH_KEEPER), Step(Do.CRASH_AGENT), Step(Do.START_AGENT), SETTLE,
        web(Do.FAIL_SWEEP), Step(Do.FILL_DISK), web(Do.EXIT, 7), SETTLE, Step(Do.FREE_DISK), SETTLE,
        Step(Do.STALE_READ, "a", value=View.UNPLACED), Step(Do.SERVERS_AWAY),
        Step(Do.REBOOT), web(Do.REUSE_PID), Step(Do.REUSE_ADDRESS), web(Do.TAKE_PORT),
        Step(Do.START_AGENT), deliver, deliver, Step(Do.FIRE), web(Do.FAIL_PREPARATION),
        deliver, deliver, Step(Do.FIRE), deliver, deliver, deliver, deliver, deliver,
        Step(Do.FIRE), deliver, web(Do.FAIL_LAUNCH), SETTLE,
        Step(Do.FAIL_REMOVAL, "a"), Step(Do.COLLECT, "a"), SETTLE, Step(Do.COLLECT, "a"), SETTLE,
    )
    # fmt: on
    [placement], (place, *steps) = faults.placements, faults.steps
    task = placement.group.tasks[0]._replace(
        templates=(ChangeRule(ChangeMode.SIGNAL, "SIGUSR1", 0),)
    )
    placement = placement._replace(group=GroupSpec((task,), is_sticky=True))
    start = place, Step(Do.SYNC, "a"), Step(Do.DELIVER, "a"), Step(Do.FAIL_MIGRATION, "a")
    result = play(Scenario((placement,), (*start, *steps)), on_linux())
    assert facts_of(result, f.Signalled)[0].name == "SIGUSR1"
    assert result.violations == []
    assert passed_over(result) == []
    assert set(FAULT_NAMES) - set(result.faults) == {"oom-kill", *NOT_OF_PROCESSES}
    assert facts_of(result, f.StrangerMet)
    assert len(facts_of(result, f.SweepFailed) + facts_of(result, f.RemovalFailed)) == 2
    assert facts_of(result, f.Erased)
    codes = [fact.exit.code for fact in facts_of(result, f.Exited)]
    assert codes == [137, 7, 137, 1]  # for its check, by itself, in the reboot, for its port
    last, _ = facts_of(result, f.Recorded)[-2:]
    assert last.type is EventType.DRIVER_FAILURE
    assert "no such file" in last.message


@pytest.mark.parametrize("absent", [(), (Step(Do.CRASH_AGENT),)])
def test_the_kernel_kills_for_memory_and_the_agent_says_so(absent):
    need_memory_cgroup()
    steps = (*absent, web(Do.OOM_KILL), Step(Do.START_AGENT), SETTLE)
    result = play(scenario(*steps), on_linux())
    assert result.violations == []
    assert told_exits(result) == [Exit(137, 9, True)[:3]]


def test_without_cgroups_it_says_what_it_did_not_try(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(cgroups, "own", Cgroup)
    # For the agent too, or it would make cgroups that the rig does not know to remove.
    monkeypatch.setattr("allocward.impl.linux.cgroups.claim_own", lambda keeper: Cgroup())
    path = tmp_path / "oom.json"
    path.write_text(scenario(web(Do.OOM_KILL)).to_json())
    assert main(["simulate", "--world", "linux", "--scenario", str(path), "--json"]) == 3
    result = json.loads(capsys.readouterr().out)
    assert (result["skipped"], result["faults"]["oom-kill"]) == ([3], 0)
    assert any("OOM kills were not tried" in note for note in result["notes"])


def test_an_agent_that_departs_from_the_model_does_not_conform():
    steps = web(Do.EXIT, 1), SETTLE, Step(Do.COLLECT, "a")
    open_world = on_linux(DEFECTS["gc-kills-dead"].machine, model=SOUND)
    result = play(scenario(*steps, attempts=0), open_world)
    [difference] = [v for v in result.violations if v.invariant == "conformance"]
    assert "the events of web" in difference.message
    assert "Killing" in difference.message


def test_a_log_that_replay_faults_fails_the_run():
    steps = web(Do.EXIT, 1), SETTLE, Step(Do.WAIT, value=600), Step(Do.COLLECT, "a"), SETTLE
    machine = DEFECTS["gc-kills-dead"].machine
    result = play(scenario(*steps, attempts=0), on_linux(machine, model=machine))
    assert {v.invariant for v in result.violations} == {"no-ghost-events", "clean-replay"}


HARM = {
    "pid-reuse": lambda p: any(fact.foreign for fact in facts_of(p, f.Signalled)),
    "port-reuse": lambda p: any(fact.foreign for fact in facts_of(p, f.Signalled)),
    "lost-executor": lambda p: len(facts_of(p, f.Started)) > len(facts_of(p, f.Exited)),
    "missed-oom": lambda p: facts_of(p, f.Exited)[-1].exit.oom and not told_exits(p),
    "stale-read": lambda p: len(facts_of(p, f.Started)) == 2,
    "gc-kills-dead": lambda p: facts_of(p, f.Recorded)[-1].type is EventType.KILLING,
    "template-signal": lambda p: facts_of(p, f.Reported)[-1].status is ClientStatus.FAILED,
}


@pytest.mark.parametrize("name", HARM)
def test_a_defect_does_real_harm_where_the_sound_agent_does_none(name):
    if name == "missed-oom":
        need_memory_cgroup()
    defect = DEFECTS[name]
    result = play(defect.scenario, on_linux(defect.machine))
    assert result.breaks(defect.breaks)
    assert HARM[name](result)
    assert play(defect.scenario, on_linux()).violations == []


@pytest.mark.slow
@pytest.mark.parametrize("name", DEFECTS)
def test_the_checkers_counterexample_does_its_harm_here_too(name):
    driver = "docker" if name in ("engine-loss", "hung-pull") else "raw_exec"
    need_driver(driver)
    if name == "missed-oom":
        need_memory_cgroup()
    defect = DEFECTS[name]
    searches = check(SCOPES["small"], defect.machine).searches
    found = [
        s.counterexamples[defect.breaks] for s in searches if defect.breaks in s.counterexamples
    ]
    result = play(found[0], on_linux(defect.machine, driver=driver))
    assert result.breaks(defect.breaks)
    assert all(step_result.taken for step_result in result.step_results)


def test_a_replacement_that_is_stopped_while_it_waits_runs_nothing():
    cleanup = GroupSpec((TaskSpec("cleanup", Role.POSTSTOP),))
    first = scenario(Step(Do.PLACE, "b"), SETTLE, Step(Do.STOP, "b"), SETTLE)
    both = (*first.placements, Placement("b", cleanup, previous="a"))
    result = play(first._replace(placements=both), on_linux())
    assert result.violations == []
    assert [fact.task for fact in facts_of(result, f.Started)] == ["web"]


def test_refused_namespaces_are_inconclusive(monkeypatch, capsys):
    monkeypatch.setattr(namespaces, "why_unavailable", lambda: "the kernel refuses to make them")
    assert main(["simulate", "--world", "linux", "--examples", "1"]) == 3
    assert "the kernel refuses to make them" in capsys.readouterr().err


@pytest.mark.parametrize("more", [["--world", "sim"], ["--defect", "pid-reuse"]])
def test_nomad_takes_neither_a_simulated_world_nor_a_defect(more, capsys):
    assert main(["simulate", "--subject", "nomad", *more]) == 2
    assert more[0] in capsys.readouterr().err


def test_without_nomad_it_says_how_to_install_it():
    command = [ALLOCWARD, "simulate", "--subject", "nomad"]
    done = subprocess.run(command, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 3
    assert "nomad=1.6.3" in done.stderr


KILLED_RUN = """
import sys
from allocward.properties.worlds.linux.world import on_linux
from allocward.properties.scenario import load_scenario
scenario = load_scenario(sys.argv[1])
world = on_linux()(scenario.placements, None)
print(all([world.take(step) for step in scenario.steps]), flush=True)
sys.stdin.read()
"""


def test_a_killed_run_leaves_no_process_and_the_next_sweeps_its_cgroups(tmp_path):
    need(cgroups.own().directories, "a cgroup to make others beneath")
    path = tmp_path / "running.json"
    path.write_text(scenario(web(Do.LEAVE_CHILD)).to_json())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLED_RUN, path], **pipes) as run:
        assert run.stdout.readline() == b"True\n"
        held = (fd.readlink() for fd in Path(f"/proc/{run.pid}/fd").iterdir())
        its_own = set(held) & run_cgroups()
        play(scenario(), on_linux())
        assert its_own and its_own <= run_cgroups()
        run.kill()

    def are_swept():
        with for_one_run():
            return not its_own & run_cgroups()

    until(are_swept, "the cgroups to be removed, which the kernel allows only once they are empty")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_seeded_share_of_the_campaign_holds(seed):
    campaign = simulate(
        on_linux(),
        seed=seed,
        examples=40,
        shrink_runs=40,
        each_new=True,
        mixes=PROCESSES_WITH_DATA,
    )
    found = {
        name: (p.violations, p.scenario.to_json()) for name, p in campaign.counterexamples.items()
    }
    assert found == {}
    assert campaign.faults.total() >= 250
