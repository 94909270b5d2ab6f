"""Simulated runs in Nomad's formats: a sound one gives no finding, and a defective one its own."""

import random
from itertools import combinations

import pytest

from allocward.model.machine import SOUND
from allocward.properties.defects import DEFECTS
from allocward.properties.scenario import Scenario, load_scenario
from allocward.properties.steps import Do, Step
from allocward.traces.replay import replay_text
from support.needs import ROOT
from support.run_pastes import RunPastes, sound_runs

FORMATS = (
    RunPastes.json_log,
    RunPastes.text_log,
    RunPastes.stream,
    RunPastes.statuses,
    RunPastes.host,
)
LINE_BY_LINE = FORMATS[:3]


def mangled(run, other, chance):
    """Each format whole, cut, reordered and merged with another run; then all formats at once."""
    for write in FORMATS:
        text = write(run)
        lines = text.splitlines(keepends=True)
        start, end = sorted(chance.randint(0, len(lines)) for _ in "ab")
        yield from (text, "".join(lines[start:]), text + write(other))
        if write is not RunPastes.host:  # A listing that is cut off shows a process to be missing.
            yield from ("".join(lines[:end]), "".join(lines[start:end]))
        if write in LINE_BY_LINE:
            yield "".join(lines[:start] + lines[end:])
            yield "".join(lines[::-1])
            both = lines + write(other).splitlines(keepends=True)
            yield "".join(chance.sample(both, len(both)))
    yield "\n".join(write(run) for write in chance.sample(FORMATS, len(FORMATS)))


@pytest.mark.parametrize(("seed", "runs"), [(1, 20), (3, 100)])
@pytest.mark.slow
def test_a_sound_run_gives_no_finding(seed, runs):
    pasted, chance = sound_runs(seed, runs), random.Random(seed)
    followed = 0
    for run, other in zip(pasted, pasted[1:] + pasted[:1], strict=True):
        for text in filter(None, mangled(run, other, chance)):
            result = replay_text(text)
            assert not result.findings, f"{result.findings[0]}\n{text}"
            followed += result.followed
        for write in FORMATS:
            assert replay_text(write(run) or "nothing").unexplained == [], write(run)
    assert followed > 20 * runs


def with_each_gap(text):
    lines = text.splitlines(keepends=True)
    return ["".join(lines[:a] + lines[b:]) for a, b in combinations(range(len(lines)), 2)]


def shuffled(text):
    lines = text.splitlines(keepends=True)
    return ["".join(random.Random(seed).sample(lines, len(lines))) for seed in range(40)]


SHOWN_AS = {
    "log-and-stream": lambda run: [f"{run.text_log()}\n{run.stream()}"],
    "log-shuffled": lambda run: shuffled(run.text_log()),
    "stream-reversed": lambda run: ["\n".join(run.stream().splitlines()[::-1])],
    "stream-with-a-gap": lambda run: with_each_gap(run.stream()),
}
FALSE_ALARMS = sorted((ROOT / "tests/data/false-alarms").glob("*/*.json"))


@pytest.mark.parametrize("path", FALSE_ALARMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_run_that_once_gave_a_false_alarm_gives_none(path):
    """The folder names the form in which the run was misjudged, and the file names the finding."""
    texts = SHOWN_AS[path.parent.name](RunPastes(load_scenario(path), SOUND))
    results = [replay_text(text) for text in texts]
    assert any(result.followed for result in results)
    assert [finding.sentence for result in results for finding in result.findings] == []


# That one shows only in what a restored server holds, which these pastes lack. Real recordings
# of it are in tests/reproduction.
@pytest.mark.parametrize("name", [name for name in DEFECTS if name != "uncorrected-status"])
def test_a_defective_run_gives_its_own_finding(name):
    defect = DEFECTS[name]

    # A supervisor that has hung shows it only once someone asks it for a stop.
    stops = tuple(Step(Do.STOP, placement.id) for placement in defect.scenario.placements)
    then_stopped = Scenario(defect.scenario.placements, (*defect.scenario.steps, *stops))

    def invariants(machine):
        pasted = [RunPastes(scenario, machine) for scenario in (defect.scenario, then_stopped)]
        texts = [f"{run.text_log()}\n{run.stream()}\n{run.host()}" for run in pasted]
        return {finding.invariant for text in texts for finding in replay_text(text).findings}

    assert defect.breaks in invariants(defect.machine)
    assert invariants(SOUND) == set()
