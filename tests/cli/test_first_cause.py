"""One fault breaks many invariants, and every report leads with the one that broke first."""

import json
from collections import Counter
from pathlib import Path

import pytest

from allocward import api
from allocward.cli import verify
from allocward.cli.main import main
from allocward.model.invariants.monitors import Violation
from allocward.properties.defects import DEFECTS
from allocward.properties.reports.first_cause import first_causes
from allocward.properties.reports.recorder import Recording, StepResult, WorldSnapshot
from allocward.properties.scenario import Scenario
from allocward.properties.search.scopes import REUSE, SCOPES
from allocward.properties.steps import Do, Step
from support.needs import ROOT

STALE_READ = ["--defect", "stale-read"]
CHECK = ["check", "--scope", "small", "--jobs", "1"]
SIMULATE = ["simulate", "--seed", "2", "--examples", "100"]


@pytest.fixture(autouse=True)
def _one_configuration(monkeypatch, tmp_path):
    monkeypatch.setitem(SCOPES, "small", (REUSE,))
    monkeypatch.chdir(tmp_path)


def output(capsys, *words):
    assert main(list(words)) == 1
    return capsys.readouterr().out


def told_in_full(text):
    return [line.split()[0] for line in text.splitlines() if " is broken." in line]


def test_one_changed_row_breaks_many_invariants_and_only_first_causes_are_told():
    sound = api.Machine()
    bury = sound.row("node", "collecting", "removed")
    check = sound.replace(bury, bury.but(to="unknown")).check()
    assert len(check.broken) >= 8
    assert list(check.broken) == sorted(check.broken)
    # A stale copy of the forgotten allocation runs it again, or has it reported as complete.
    causes = ["no-stale-view", "true-exit-status"]
    assert told_in_full(str(check)) == causes
    assert told_in_full(str(check.counterexample())) == causes[:1]
    named = str(check).split("after it: ")[1].splitlines()[0].removesuffix(".").split(", ")
    assert sorted(causes + named) == list(check.broken)
    assert "! no-resurrection: " in str(check.counterexample("no-resurrection"))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (CHECK, [["no-stale-view"]]),
        # Random runs can also reach a purge, after which a copy that is not old runs it again.
        pytest.param(
            SIMULATE,
            [["no-stale-view"], ["no-stale-view", "no-ghost-events"]],
            marks=pytest.mark.slow,
        ),
    ],
    ids=["check", "simulate"],
)
def test_a_search_tells_the_first_cause_and_saves_the_rest(command, expected, capsys):
    found = json.loads(output(capsys, *command, *STALE_READ, "--json"))["violations"]
    assert found[0]["invariant"] == "no-stale-view"
    assert len(found) > 3
    text = output(capsys, *command, *STALE_READ)
    assert text.startswith("Violated: no-stale-view, ")
    causes = []
    for each in found:
        name, path = each["invariant"], each["scenario"]
        assert Path(path).exists()
        again = json.loads(output(capsys, "simulate", *STALE_READ, "--scenario", path, "--json"))
        if again["violations"][0]["invariant"] == name:
            causes.append(name)
        else:
            assert f"{name}: {path}" in text
    assert told_in_full(text) == causes
    assert causes in expected


def test_a_scenario_leads_with_the_invariant_that_broke_first(capsys):
    path = ROOT / "properties/scenarios/stale-read.json"
    words = ["simulate", *STALE_READ, "--scenario", str(path)]
    found = json.loads(output(capsys, *words, "--json"))["violations"]
    first, *later = (each["invariant"] for each in found)
    assert first == "no-stale-view"
    assert "no-resurrection" in later
    run = api.Machine("stale-read").play(path)
    assert run.broken == tuple(sorted([first, *later]))
    for text in (output(capsys, *words), str(run)):
        assert told_in_full(text) == [first]
        assert f"after it: {', '.join(later)}." in " ".join(text.split())
        assert [text.count(f"! {name}:") for name in later] == [1] * len(later)


def test_verify_leads_with_the_invariant_that_broke_first():
    item = verify._caught(DEFECTS["stale-read"])
    told, _, later = item.text.partition("after it: ")
    assert item.ok
    assert told.startswith("breaks no-stale-view: ")
    assert "no-resurrection" in later


def test_obligations_that_are_unmet_together_come_in_the_order_of_the_invariants():
    run = api.Machine("check-deadlock").play(ROOT / "properties/scenarios/check-deadlock.json")
    assert run.broken == ("start-completes", "stop-completes")
    assert told_in_full(str(run)) == ["stop-completes"]


def breaking(names, steps):
    violations = [Violation(name, "a", "") for name in names]
    result = StepResult(None, True, [], violations, WorldSnapshot(), [], [])
    scenario = Scenario((), (Step(Do.SETTLE),) * steps)
    return Recording(scenario, [result], [result], [], Counter(), Counter())


@pytest.mark.parametrize(
    ("runs", "causes"),
    [
        ({"a": ("a", 2), "b": ("b", 1)}, [("b", []), ("a", [])]),
        ({"c": ("bc", 1), "b": ("ab", 2), "a": ("a", 3)}, [("a", ["c", "b"])]),
        ({"a": ("ba", 2), "b": ("ab", 1)}, [("b", ["a"])]),
        ({"a": ("za", 1)}, [("a", [])]),
        ({"a": ("b", 1), "b": ("b", 2)}, [("a", []), ("b", [])]),
    ],
    ids=["independent", "chain", "mutual", "first-has-no-run", "did-not-come-again"],
)
def test_how_first_causes_are_decided(runs, causes):
    recordings = {name: breaking(*run) for name, run in runs.items()}
    assert list(first_causes(recordings).items()) == causes
