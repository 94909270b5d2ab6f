"""Every way in which a run can end, and the pure world in which those are searched."""

import json

import pytest

from allocward import api
from allocward.cli.main import main
from allocward.model.invariants.facts import TurnEnded
from allocward.model.machine import SOUND
from allocward.properties.random.simulate import simulate
from allocward.properties.scenario import Scenario, parse_scenario
from allocward.properties.search.pure_world import PureWorld
from allocward.properties.worlds.simulated.enabled import is_possible
from allocward.properties.worlds.simulated.world import SimulatedWorld

REFUSED = TurnEnded(refused=True)


def running(*tasks, machine=None, **group):
    return (machine or api.Machine()).start(*tasks or ["web"], **group).step("place").step("settle")


def stopped_in_the_restart_delay():
    return running().step("exit", value=1).step("settle").step("crash_agent").step("stop")


def test_a_stop_in_the_restart_delay_of_a_dead_agent_has_two_endings():
    run = stopped_in_the_restart_delay()
    harmless, killed = endings = run.endings()
    assert endings.complete
    assert endings.summaries == [
        "a/web is dead. Allocation a is complete.",
        "a/web starts, gets SIGINT and is dead. Allocation a is complete.",
    ]
    assert harmless.to_json()["steps"][6:] == [{"do": "start_agent"}, {"do": "sync", "alloc": "a"}]
    assert killed.to_json()["steps"][6] == {"do": "wait", "value": 15}
    for witness, starts in zip(endings, (1, 2), strict=True):
        witness.assert_holds()
        web = witness.allocations["a"].tasks["web"]
        assert (web.state, web.times("start"), web.times("SIGINT")) == ("dead", starts, starts - 1)
    assert "Ending 2: a/web starts, gets SIGINT" in str(endings)


def test_exits_and_a_fault_come_only_when_they_are_allowed():
    run = running({"name": "job", "batch": True, "restart": {"attempts": 0}})
    assert run.endings().summaries == ["a/job is running. Allocation a is running."]
    shown = [each.allocations["a"].shown for each in run.endings(exits=True)]
    assert sorted(shown) == ["complete", "failed", "running"]
    _, killed = run.endings(faults=["oom-kill"])
    assert "OOM Killed" in str(killed)
    _, stubborn = run.step("stop").endings(faults=["ignored-signal"])
    assert stubborn.allocations["a"].tasks["job"].times("SIGKILL") == 1


def test_a_crash_between_two_acts_is_tried():
    sound = api.Machine()
    row = sound.row("task", "probing", "probed", uses="was_signalled")
    run = running(machine=sound.replace(row, row.without("send_kill_signal"))).step("stop")
    assert all(run.endings())
    broken = [each for each in run.endings(faults=["agent-crash"]) if not each]
    assert {each.broken for each in broken} == {("kill-grace",)}
    assert all("crash_after" in json.dumps(each.to_json()) for each in broken)


def test_an_own_invariant_sets_endings_apart():
    def is_never_killed(allocation):
        return allocation.tasks["job"].times("Killing") == 0

    run = running({"name": "job", "batch": True}).step("exit", value=0).step("stop")
    assert len(run.endings()) == 1
    endings = api.Machine().play(run, invariants=[is_never_killed]).endings()
    assert sorted(each.broken for each in endings) == [(), ("is-never-killed",)]
    assert "That breaks is-never-killed" in str(endings)


def test_an_obligation_that_stays_open_sets_endings_apart():
    sound = api.Machine()
    row = sound.row("task", "probing", "probed", uses="save_start")
    run = sound.replace(row, row.without("register")).start("web").step("place")
    endings = run.endings(faults=["agent-crash"])
    assert [each.broken for each in endings] == [(), ("start-completes",)]
    assert endings.summaries[1] == f"{endings.summaries[0]} To stay so breaks start-completes."


def test_rows_that_raise_are_the_only_ending_and_their_words_stay_text():
    def mine(transition):
        raise ValueError("\x1b[31m")

    sound = api.Machine()
    row = sound.row("task", "signalled", "exited")
    endings = running(machine=sound.replace(row, row.but(when=mine))).step("stop").endings()
    assert [each.broken for each in endings] == [("well-formed",)]
    assert "[31m" in str(endings)
    assert "\x1b" not in str(endings)


def test_a_crash_loop_is_an_ending():
    task = {"name": "web", "port": 0, "restart": {"attempts": 1, "mode": "delay"}}
    run = api.Machine().start(task).step("take_port").step("place")
    (summary,) = run.endings().summaries
    assert "for ever" in summary


def test_the_timer_that_is_set_last_can_end_first_or_last():
    """The task fails again just before its interval ends, or just after."""
    run = running({"name": "web", "port": 0, "restart": {"attempts": 1}})
    run = run.step("exit", value=1).step("settle").step("wait", value=15).step("settle")
    summaries = " ".join(run.step("exit", value=1).endings().summaries)
    assert "a/web has failed" in summaries
    assert "a/web starts and is running" in summaries


def test_a_search_that_is_cut_short_says_so():
    endings = stopped_in_the_restart_delay().endings(time_limit=0)
    assert (endings.complete, len(endings)) == (False, 0)
    assert "Inconclusive" in str(endings)


def test_the_command_saves_each_ending_for_simulate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "late.json").write_text(json.dumps(stopped_in_the_restart_delay().to_json()))
    assert main(["check", "--endings", "late.json"]) == 0
    assert capsys.readouterr().out.startswith("This run can end in 2 ways")
    words = ["--defect", "missed-oom", "--json"]
    assert main(["check", "--endings", "late.json", "--fault", "oom-kill", *words]) == 1
    found = [one for one in json.loads(capsys.readouterr().out)["endings"] if one["broken"]]
    assert main(["simulate", "--scenario", found[0]["scenario"], *words]) == 1
    assert main(["check", "--endings", "late.json", "--time-limit", "1", "--max-states", "1"]) == 3
    assert main(["check", "--endings", "late.json", "--scope", "small"]) == 2
    assert main(["check", "--exits"]) == 2


def assert_worlds_agree(scenario):
    facts = []
    real = SimulatedWorld(scenario.placements, lambda _, fact: facts.append(fact))
    pure = PureWorld(scenario.placements, SOUND)
    for step in scenario.steps:
        facts.clear()
        assert is_possible(pure, step) == real.take(step)
        heard, _ = pure.take(step) if is_possible(pure, step) else ([], [])
        assert (REFUSED in heard) == (REFUSED in facts)
        state = real.state
        assert (pure.cases(), pure.node, pure.places) == (state.cases(), state.node, state.places)


def test_the_pure_world_takes_random_runs_as_the_real_agent_does():
    runs = []

    def open_world(placements, listener):
        world = SimulatedWorld(placements, listener)
        runs.append((tuple(placements), steps := []))
        take = world.take
        world.take = lambda step: take(step) and not steps.append(step)
        return world

    simulate(open_world, seed=1, examples=20)
    for placements, steps in runs:
        assert_worlds_agree(Scenario(placements, tuple(steps)))
    kinds = {step.do for _, steps in runs for step in steps}
    assert {"set_jitter", "reboot"} <= kinds
    assert any(step.crash_after is not None for _, steps in runs for step in steps)


@pytest.mark.parametrize("cut_off", [2, 5])
def test_timers_that_fell_due_while_the_agent_was_down_fire_in_their_order(cut_off):
    run = running({"name": "web", "restart": {"delay": 3}}, stop_after_disconnect=cut_off)
    run = run.step("servers_away").step("settle").step("exit", value=1).step("settle")
    run = run.step("crash_agent").step("wait", value=9).step("start_agent")
    assert_worlds_agree(parse_scenario(json.dumps(run.to_json()).encode(), "the run"))


def test_the_pure_world_collects_over_the_limit():
    allocations = [{"id": name, "tasks": [{"name": "job", "batch": True}]} for name in "ab"]
    steps = [{"do": "set_max_finished", "value": 1}]
    for name in "ba":
        steps += [{"do": "place", "alloc": name}, {"do": "settle"}]
        steps += [{"do": "exit", "alloc": name, "task": "job"}, {"do": "settle"}]
    run = api.Machine().play({"version": 2, "allocations": allocations, "steps": steps[:-1]})
    (summary,) = run.endings().summaries
    assert summary.endswith(
        "a is complete. Allocation b is complete, and only its tombstone is left."
    )
