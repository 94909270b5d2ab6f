"""Runs an explanation's steps on a real supervisor."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...formats.errors import Inconclusive, InputError
from ..lab.program import nomad_version
from ..play import play
from ..random.subject_runs import SubjectRuns
from ..reports.recorder import Recording
from ..subject_traits import driver_for, traits_of
from ..worlds.linux.world import on_linux
from ..worlds.outside.loading import NOMAD, load_subject, nomad_for
from .outcome import Reproduced, SubjectRun
from .search import Fit

ALLOCWARD = "allocward"
_BEYOND_THE_RIG = {
    "uncorrected-status": "the rig puts the servers right after a stale read, so nobody needs to"
}


def checked(subject: str | type) -> tuple[str | type, Path | None]:
    """What runs, and the program that is to be `nomad` meanwhile."""
    if subject == ALLOCWARD:
        return subject, None
    if isinstance(subject, str) and subject.startswith(f"{NOMAD}="):
        program = Path(subject.removeprefix(f"{NOMAD}=")).expanduser().absolute()
        if program.name != NOMAD or not (program.is_file() and os.access(program, os.X_OK)):
            raise InputError(f"{program} is not a program named nomad")
        return load_subject(NOMAD), program
    found = load_subject(subject) if isinstance(subject, str) else subject
    traits_of(found)
    return found, None


def run_on(subject: str | type, fits: list[Fit], say: Callable[[str], object]) -> SubjectRun:
    """Each explanation is tried, until one shows the bug."""
    runner, program = checked(subject)
    name = subject if isinstance(subject, str) else subject.__name__
    with _first_on_path(program):
        try:
            if runner is load_subject(NOMAD):
                name = f"{NOMAD} {nomad_version()}"
        except Inconclusive as error:
            return SubjectRun(name, Reproduced.NOT_TESTABLE, str(error))
        runs = []
        for fit in fits:
            runs.append(_run(name, runner, fit, lambda text: say(f"{name}: {text}")))
            if runs[-1].outcome is Reproduced.YES:
                return runs[-1]
    untried = [run for run in runs[1:] if run.outcome is Reproduced.NOT_TESTABLE]
    gap = f"; {len(untried)} of {len(runs)} explanations could not be tried" * bool(untried)
    return runs[0]._replace(reason=runs[0].reason + gap)


def _run(name: str, runner: str | type, fit: Fit, say: Callable[[str], object]) -> SubjectRun:
    try:
        recording, doubts = _recording(runner, fit, say)
    except Inconclusive as error:
        return SubjectRun(name, Reproduced.NOT_TESTABLE, str(error), fit)
    if found := next((v for v in recording.violations if v.invariant == fit.invariant), None):
        return SubjectRun(name, Reproduced.YES, found.message, fit, recording)
    if doubts:
        return SubjectRun(name, Reproduced.NOT_TESTABLE, "; ".join(doubts), fit, recording)
    others = f", but {', '.join(recording.broken)} did not" * bool(recording.broken)
    reason = f"every step was taken, and {fit.invariant} held{others}"
    return SubjectRun(name, Reproduced.NO, reason, fit, recording)


def _recording(
    runner: str | type, fit: Fit, say: Callable[[str], object]
) -> tuple[Recording, list[str]]:
    if isinstance(runner, str):
        recording = play(fit.scenario, on_linux(driver=driver_for(fit.scenario.placements)))
        return recording, recording.doubts
    if reason := _BEYOND_THE_RIG.get(fit.defect.name):
        raise Inconclusive(reason)
    if runner is load_subject(NOMAD):
        runner = nomad_for(driver_for(fit.scenario.placements))
    campaign = SubjectRuns(runner, say=say).play(fit.scenario, fit.defect.machine)
    assert campaign.latest
    return campaign.latest, campaign.doubts


@contextmanager
def _first_on_path(program: Path | None) -> Iterator[None]:
    before = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = f"{program.parent}{os.pathsep}{before}" if program else before
    try:
        yield
    finally:
        os.environ["PATH"] = before
