"""Takes one path on Nomad, and says which rows that has tried."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from allocward.model.invariants import facts as f
from allocward.properties.lab.program import nomad_version
from allocward.properties.random.subject_runs import SubjectRuns
from allocward.properties.reports import failure_folder
from allocward.properties.reports.recorder import Recording, StepResult
from allocward.properties.steps import FAULTS, Do
from allocward.properties.worlds.outside.loading import command_for
from allocward.properties.worlds.outside.nomad_subject import NOMAD_WITH
from allocward.properties.worlds.simulated.kernel import SIGNAL_NUMBERS
from hunt.plan import Trial


class Outcome(NamedTuple):
    name: str
    release: str
    driver: str
    seconds: float
    steps: list[str]
    rows: list[str]  # that the machine fires in moves which found Nomad's processes as its own
    raced_rows: list[str]  # that it fires after a crash whose moment Nomad may not share
    findings: list[str]  # the violations, without names and numbers
    cut_short: str | None


def take(trial: Trial, folder: Path) -> Outcome:
    began, subject = time.monotonic(), NOMAD_WITH[trial.driver]
    recording = SubjectRuns(subject).play(trial.on_nomad).latest
    assert recording
    if recording.violations or recording.cut_short:
        about = recording.broken[0] if recording.violations else None
        failure_folder.fill(folder / trial.name, recording, trial.name, about, command_for(subject))
    rows, raced = set(), set()
    for is_raced, fired in _tried(trial, recording):
        (raced if is_raced else rows).update(fired)
    steps = [step for step in trial.on_nomad.steps if step.do is not Do.SETTLE]
    return Outcome(
        trial.name,
        nomad_version(),
        trial.driver,
        round(time.monotonic() - began, 1),
        [":".join(str(part) for part in step if part is not None) for step in steps],
        sorted(rows),
        sorted(raced - rows),
        findings_of(recording),
        recording.cut_short,
    )


def findings_of(recording: Recording) -> list[str]:
    names = "|".join(t.name for each in recording.scenario.placements for t in each.group.tasks)
    told = (f"{invariant}: {message}" for invariant, _, message in recording.violations)
    plain = (re.sub(r"\d+\.\d", "N", re.sub(rf"\b({names})\b", "T", each)) for each in told)
    return list(dict.fromkeys(plain))


def _tried(trial: Trial, recording: Recording) -> Iterator[tuple[bool, set[str]]]:
    """Up to the first move that could not be taken, or that found other processes running."""
    ours, theirs = trial.in_model().step_results, recording.step_results
    in_model = on_nomad = 0
    is_raced = False
    for move, rows in zip(trial.path, trial.rows(), strict=True):
        is_in_step = _processes(ours[:in_model]) == _processes(theirs[:on_nomad])
        taken = theirs[on_nomad : on_nomad + len(move.on_nomad)]
        if not (is_in_step or is_raced) or not all(each.taken for each in taken):
            return
        is_raced |= any(step.crash_after is not None for step in move.on_nomad)
        if is_raced and not recording.faults[FAULTS[Do.CRASH_AGENT]]:
            return  # Nomad has logged fewer lines than that.
        yield is_raced, rows
        in_model, on_nomad = in_model + len(move.in_model), on_nomad + len(move.on_nomad)


def _processes(results: Sequence[StepResult]) -> tuple[Counter, set]:
    """How often each task has started and ended, and which runs are being stopped."""
    counts, stopping = Counter(), set()
    for alloc, fact in (each for result in results for each in result.facts):
        if isinstance(fact, f.Started | f.Exited):
            counts[alloc, fact.task, fact.tag] += 1
            stopping.discard((alloc, fact.task))
        elif isinstance(fact, f.Signalled) and fact.name in SIGNAL_NUMBERS and not fact.foreign:
            stopping.add((alloc, fact.task))
    return counts, stopping
