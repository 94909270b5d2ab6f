import json
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from allocward.cli.main import main
from allocward.model import task_actions, turn
from allocward.model.events import On
from allocward.model.machine import SOUND
from allocward.model.states import Phase
from allocward.properties.defects import DEFECTS
from allocward.properties.play import play
from allocward.properties.reports import story
from allocward.properties.search import scopes
from allocward.properties.search.check import check, search
from allocward.properties.search.scopes import SCOPES
from allocward.properties.steps import Do
from allocward.properties.worlds.simulated.world import simulated

every_defect = pytest.mark.parametrize("defect", DEFECTS.values(), ids=DEFECTS)


@pytest.mark.slow
@every_defect
def test_each_defect_is_found_in_small_and_the_real_agent_shows_it(defect):
    result = check(SCOPES["small"], defect.machine)
    assert result.complete
    assert defect.breaks in result.counterexamples
    for invariant, scenario in result.counterexamples.items():
        result = play(scenario, simulated(defect.machine))
        assert all(step_result.taken for step_result in result.step_results)
        assert result.breaks(invariant)
        assert play(scenario, simulated()).violations == []


@pytest.mark.slow
def test_port_reuse_needs_both_reuses():
    machine = DEFECTS["port-reuse"].machine
    steps = search(scopes.REUSE, machine).counterexamples["no-foreign-kill"].steps
    assert {Do.REUSE_PID, Do.REUSE_ADDRESS} <= {step.do for step in steps}
    for missing in (Do.REUSE_ADDRESS, Do.REUSE_PID):
        without = [
            replace(c, fault_kinds=tuple(do for do in c.fault_kinds if do is not missing))
            for c in SCOPES["small"]
        ]
        result = check(without, machine)
        assert (result.complete, result.counterexamples) == (True, {})


@pytest.mark.slow
@pytest.mark.parametrize("defect", [None, *DEFECTS])
@pytest.mark.parametrize("configuration", SCOPES["small"], ids=lambda c: c.name)
def test_the_cuts_change_no_verdict(configuration, defect):
    machine = DEFECTS[defect].machine if defect else SOUND
    cut, uncut = search(configuration, machine), search(configuration, machine, horizon=1)
    assert (cut.cut_short, uncut.cut_short) == (None, None)
    assert uncut.states > 2 * cut.states
    assert cut.counterexamples.keys() == uncut.counterexamples.keys()


@pytest.mark.slow
@pytest.mark.parametrize("role", ["prestart-sidecar", "poststop"])
def test_the_cuts_change_no_verdict_with_a_role_and_a_request(role):
    """On the sound machine, and on changed rows that only a role and a request together show."""
    (base,) = (each for each in scopes.roles(faults=1, requests=1) if each.name == role)
    configuration = replace(
        base,
        fault_kinds=(Do.CRASH_AGENT,) if role == "poststop" else (Do.IGNORE_SIGNALS,),
        request_kinds=(Do.RESTART_ALL,) if role == "prestart-sidecar" else (Do.PURGE,),
    )
    table, state, event, uses, wrong = {
        "prestart-sidecar": ("allocation", "restarting", "review", "all_went_down", {"when": []}),
        "poststop": ("node", "live", "absent", "stop", {"to": "collecting"}),
    }[role]
    row = getattr(SOUND, table).find(state, event, uses=uses)
    for machine in (SOUND, SOUND.replacing(row, row.but(**wrong))):
        cut, uncut = search(configuration, machine), search(configuration, machine, horizon=1)
        assert (cut.cut_short, uncut.cut_short) == (None, None)
        assert uncut.states > 2 * cut.states
        assert cut.counterexamples.keys() == uncut.counterexamples.keys()
        assert (cut.fired, cut.hazards) == (uncut.fired, uncut.hazards)
        assert bool(cut.counterexamples) == (machine is not SOUND)
    assert search(replace(configuration, requests=0), machine).counterexamples == {}


def test_a_livelock_is_shown_as_stem_and_cycle():
    spawned = SOUND.task.find(Phase.SPAWNING, On.SPAWNED)
    again = spawned.but(to=Phase.SWEEPING, do=[task_actions.keep_never_ran, task_actions.sweep])
    machine = SOUND.replacing(spawned, again)
    quiet = replace(scopes.REUSE, faults=0)
    scenario = search(quiet, machine).counterexamples["start-completes"]
    assert 0 < scenario.loop_from < len(scenario.steps)
    result = play(scenario, simulated(machine))
    assert result.breaks("start-completes")
    assert "loop" in " ".join(paragraph.sentence for paragraph in story.tell(result))


def test_small_holds_and_prints_its_bounds(capsys):
    assert main(["check", "--scope", "small", "--jobs", "1"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("All invariants hold")
    assert "any 1 fault" in " ".join(printed.split())


@pytest.mark.slow
def test_a_counterexample_is_saved_for_simulate(tmp_path, capsys):
    words = ["--defect", "missed-oom", "--json", "--save-dir", str(tmp_path)]
    assert main(["check", "--scope", "small", "--jobs", "1", *words]) == 1
    found = {v["invariant"]: v for v in json.loads(capsys.readouterr().out)["violations"]}
    assert main(["simulate", *words, "--scenario", found["no-phantom"]["scenario"]]) == 1


@pytest.mark.parametrize("limit", [["--max-states", "100"], ["--time-limit", "1"]])
def test_a_search_that_is_cut_short_is_inconclusive(limit):
    command = [sys.executable, "-m", "allocward.cli", "check", "--json", "--jobs", "2", *limit]
    done = subprocess.run(command, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["complete"]) == (3, False)


@pytest.mark.isolated
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_ctrl_c_is_inconclusive(jobs):
    program = (
        "import signal, sys; from allocward.cli import main, progress; progress.PIPED_EVERY = 0;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main.main())"
    )
    command = [sys.executable, "-c", program, "check", "--json", "--jobs", jobs]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"configurations done" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate()
    assert (process.returncode, json.loads(out)["complete"]) == (3, False)
    assert b"Traceback" not in errors


@pytest.mark.parametrize("invariant", ["no-leak", "single-instance"])
def test_a_failed_sweep_that_is_taken_for_a_success_is_found(invariant):
    machine = SOUND.replacing(SOUND.task.find(Phase.SWEEPING, On.SWEEP_FAILED))
    for row in SOUND.task.rows:
        if row.sources == (Phase.SWEEPING,) and row.events == (On.SWEPT,):
            machine = machine.replacing(row, row.but(events=[On.SWEPT, On.SWEEP_FAILED]))
    result = search(replace(scopes.FAILED_SWEEP, faults=2, requests=0), machine)
    scenario = result.counterexamples[invariant]
    assert Do.FAIL_SWEEP in [step.do for step in scenario.steps]
    assert play(scenario, simulated(machine)).breaks(invariant)
    assert play(scenario, simulated()).violations == []


def test_a_turn_that_removes_data_which_a_replacement_waits_for_is_caught(monkeypatch):
    configuration = replace(scopes.STICKY, faults=0)
    assert search(configuration).counterexamples == {}
    monkeypatch.setattr(turn, "awaits_migration", lambda entry: False)
    assert list(search(configuration).counterexamples) == ["gc-only-terminal"]
