"""Diagnoses a replay's finding, and runs the steps on the model and on real subjects."""

from collections.abc import Callable, Sequence

from ...formats.errors import require_linux
from ...traces.reports.result import ReplayResult
from ..play import play
from .diagnosis import diagnose
from .outcome import MODEL, Reproduced, ReproductionResult, SubjectRun


def reproduce(
    replay: ReplayResult,
    subjects: Sequence[str | type] = (),
    say: Callable[[str], object] = lambda _: None,
) -> ReproductionResult:
    subjects = [each for each in subjects if each != MODEL]
    if subjects:
        require_linux("a real subject")
        from .subjects import checked, run_on

        for subject in subjects:
            checked(subject)
    say("searching for the steps")
    diagnoses = diagnose(replay)
    if not diagnoses.found:
        return ReproductionResult(replay, diagnoses, [])
    fits = [each.fit for each in diagnoses.found]
    recording = play(fits[0].scenario, fits[0].defect.machine)
    message = next(v.message for v in recording.violations if v.invariant == fits[0].invariant)
    reason = f"with the defect {fits[0].defect.name}, {message}"
    runs = [SubjectRun(MODEL, Reproduced.YES, reason, fits[0], recording)]
    return ReproductionResult(replay, diagnoses, runs + [run_on(s, fits, say) for s in subjects])
