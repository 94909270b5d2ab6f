"""The rig with exec and docker: the faults are real, and what cannot be run is refused."""

import json

import pytest

from allocward.cli.main import main
from allocward.model.events import EventType, Exit
from allocward.model.invariants import facts as f
from allocward.properties.defects import DEFECTS
from allocward.properties.lab import namespaces
from allocward.properties.play import SETTLE, TICK, play
from allocward.properties.random.jobs import CONTAINERS, PROCESSES_WITH_DATA
from allocward.properties.random.simulate import simulate
from allocward.properties.steps import Do, Step
from allocward.properties.worlds.linux.world import on_linux
from support.needs import need_program
from support.rig import facts_of, need_driver, passed_over, scenario, told_exits, web

AWAY, BACK = Step(Do.ENGINE_AWAY), Step(Do.ENGINE_BACK)
CRASH, START = Step(Do.CRASH_AGENT), Step(Do.START_AGENT)
DELIVER = web(Do.DELIVER)
TO_THE_GATE = (DELIVER, DELIVER, Step(Do.FIRE), DELIVER)  # from an exit


def played(driver, *steps):
    need_driver(driver)
    result = play(scenario(*steps, attempts=20), on_linux(driver=driver))
    assert result.violations == []
    assert passed_over(result) == []
    return result


def test_an_exec_task_is_pid_1_and_takes_its_children_along():
    # fmt: off
    result = played(
        "exec",
        web(Do.LEAVE_CHILD), web(Do.RESTART), SETTLE,
        CRASH, web(Do.OOM_KILL), START, SETTLE,
        web(Do.IGNORE_SIGNALS), web(Do.RESTART), TICK, SETTLE,
        Step(Do.REBOOT), web(Do.REUSE_PID), START, SETTLE,
        web(Do.EXIT, 7), *TO_THE_GATE, web(Do.FAIL_LAUNCH), SETTLE,
    )
    # fmt: on
    told = [Exit(130), Exit(137, 9, True), Exit(137, 9), Exit(), Exit(7)]
    assert told_exits(result) == [each[:3] for each in told]
    assert not any(fact.left_children for fact in facts_of(result, f.Exited))
    assert "not found in the task's root" in facts_of(result, f.Recorded)[-2].message


@pytest.mark.slow
def test_the_engine_and_the_machine_fail_and_nothing_breaks():
    # fmt: off
    result = played(
        "docker",
        AWAY, SETTLE, CRASH, START, SETTLE, BACK, SETTLE,
        web(Do.OOM_KILL), AWAY, SETTLE, BACK, SETTLE,
        AWAY, web(Do.EXIT, 7), SETTLE, BACK, SETTLE,
        Step(Do.RESTART_ENGINE), SETTLE,
        Step(Do.REBOOT), START, SETTLE,
        Step(Do.STOP, "a"), SETTLE, Step(Do.COLLECT, "a"), SETTLE,
    )
    # fmt: on
    codes = [code for code, _, _ in told_exits(result)]
    assert codes == [137, 7, 137, None, 130]
    assert facts_of(result, f.Exited)[0].exit.oom
    assert len(facts_of(result, f.Started)) == 5
    assert facts_of(result, f.Erased)


@pytest.mark.slow
def test_calls_and_containers_go_wrong_and_nothing_breaks():
    lose = web(Do.LOSE_ANSWER)
    # fmt: off
    result = played(
        "docker",
        web(Do.IGNORE_SIGNALS), web(Do.REFUSE_KILL), lose, web(Do.FAIL_CHECK), SETTLE, TICK, SETTLE,
        web(Do.OOM_KILL_CHILD), web(Do.FAIL_SWEEP), lose, web(Do.EXIT, 3), SETTLE,
        CRASH, web(Do.EXIT, 4), web(Do.START_CONTAINER), START, SETTLE,
        CRASH, web(Do.EXIT, 5), web(Do.REMOVE_CONTAINER), lose, START, SETTLE,
        web(Do.EXIT, 6), *TO_THE_GATE[:-1], web(Do.HANG_PREPARATION), SETTLE, TICK, TICK,
        Step(Do.FIRE), DELIVER, Step(Do.FIRE), DELIVER, web(Do.FAIL_LAUNCH), lose, SETTLE,
    )
    # fmt: on
    assert [code for code, _, _ in told_exits(result)] == [137, 3, None, None, 6]
    signals = [fact.name for fact in facts_of(result, f.Signalled)]
    assert signals == ["SIGINT", "SIGINT", "SIGKILL"]
    assert len(facts_of(result, f.SweepFailed)) == 2
    assert facts_of(result, f.StrangerMet)
    recorded = facts_of(result, f.Recorded)
    lost, hung, missing = (e.message for e in recorded if e.type is EventType.DRIVER_FAILURE)
    assert "does not answer" in lost
    assert "took more than 2s" in hung
    assert "no such file" in missing


@pytest.mark.slow
def test_a_container_can_be_started_by_hand_after_a_reboot():
    result = played("docker", Step(Do.REBOOT), web(Do.START_CONTAINER), START, SETTLE)
    assert facts_of(result, f.StrangerMet)


@pytest.mark.slow
def test_the_engines_loss_really_leaks_a_container():
    need_driver("docker")
    defect = DEFECTS["engine-loss"]
    result = play(defect.scenario, on_linux(defect.machine, driver="docker"))
    assert result.breaks(defect.breaks)
    assert facts_of(result, f.Reported)[-1].status.is_terminal
    assert facts_of(result, f.Reported)[-1].remains == ("web",)
    assert (len(facts_of(result, f.Started)), facts_of(result, f.Exited)) == (1, [])


@pytest.mark.slow
def test_a_hung_pull_keeps_the_task_pending():
    need_driver("docker")
    defect = DEFECTS["hung-pull"]
    result = play(defect.scenario, on_linux(defect.machine, driver="docker"))
    assert result.breaks(defect.breaks)
    assert facts_of(result, f.Started) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("driver", "mixes", "runs"), [("exec", PROCESSES_WITH_DATA, 10), ("docker", CONTAINERS, 3)]
)
def test_a_seeded_share_of_the_campaign_holds(driver, mixes, runs):
    need_driver(driver)
    open_world = on_linux(driver=driver)
    campaign = simulate(
        open_world, seed=1, examples=runs, shrink_runs=0, each_new=True, mixes=mixes
    )
    found = {name: run.violations for name, run in campaign.counterexamples.items()}
    assert campaign.failures == {}, found
    assert campaign.faults.total() >= 5 * runs


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--world", "sim", "--driver", "exec"], "--world sim"),
        (["--subject", "own:Subject", "--driver", "docker"], "only with raw_exec"),
        (["--world", "linux", "--defect", "engine-loss"], "--driver docker"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(flags, cause, capsys):
    assert main(["simulate", *flags]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("driver", ["exec", "docker"])
def test_without_root_it_is_inconclusive(driver, monkeypatch, capsys):
    monkeypatch.setattr(namespaces, "is_real_root", lambda: False)
    assert main(["simulate", "--driver", driver]) == 3
    assert {"exec": "only as root", "docker": "a Docker engine"}[driver] in capsys.readouterr().err


@pytest.mark.parametrize("subject", ["allocward", pytest.param("nomad", marks=pytest.mark.slow)])
@pytest.mark.parametrize("has_network", [False, True])
def test_a_scenario_that_a_world_cannot_run_does_not_pass(subject, has_network, tmp_path, capsys):
    if subject == "nomad":
        need_program("nomad")
    saved = json.loads(DEFECTS["engine-loss"].scenario.to_json())
    if has_network:
        saved["allocations"] = [{"id": "a", "has_network": True, "tasks": [{"name": "web"}]}]
    (path := tmp_path / "scenario.json").write_text(json.dumps(saved))
    status = main(["simulate", "--driver=raw_exec", "--subject", subject, "--scenario", str(path)])
    assert status == (3 if has_network or subject == "nomad" else 2)
    assert ("network" if has_network else "container") in capsys.readouterr().err
