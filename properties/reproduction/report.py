"""A bug report in Markdown, which a maintainer can use without allocward."""

import re
from collections.abc import Iterable, Iterator

from ...formats.phrases import printable
from ...model.invariants import Invariant
from ..reports import story
from ..scenario import Scenario
from ..subject_traits import driver_for
from . import script
from .diagnosis import Diagnosis, in_nomads_words
from .job_file import job_file
from .outcome import Reproduced, ReproductionResult


def report(result: ReproductionResult) -> str:
    assert result.best
    return "\n\n".join(_blocks(result, result.best)) + "\n"


def _blocks(result: ReproductionResult, best: Diagnosis) -> Iterator[str]:
    fit, incident = best.fit, result.diagnoses.incident
    assert incident
    yield f"# {fit.defect.summary.removesuffix('.')}"
    yield "## Expected"
    yield Invariant(fit.invariant).sentence
    yield "## Observed"
    versions = ", ".join(result.replay.versions) or "not shown"
    cites = [mark.cite for mark in incident.marks if mark.cite]
    yield fenced(
        [
            f"Nomad's version: {versions}",
            incident.finding.sentence,
            "",
            *(f"{cite.file}:{cite.line}: {cite.quote or cite.label}" for cite in cites),
        ]
    )
    yield "## Steps"
    yield "A step that is inferred left no mark in the evidence."
    yield "\n".join(
        f"{number}. {in_nomads_words(step)} ({'seen' if is_seen else 'inferred'})"
        for number, (step, is_seen, _) in enumerate(best.steps, 1)
    )
    if others := [each for each in result.diagnoses.found if each is not best]:
        yield "These would give the same events:"
        yield "\n".join(map(_other, others))
    yield "## Where these steps were run"
    yield fenced(f"{run.subject}: {run.outcome}: {run.reason}" for run in result.runs)
    shown = [run for run in result.runs if run.outcome is Reproduced.YES and run.fit is fit]
    for run in (each for each in shown[1:2] or shown if each.recording):
        assert run.recording
        told = story.shown(run.recording, fit.invariant)
        yield fenced(story.as_text(f"On {run.subject}:", [], told).split("\n"))
    yield from with_nomad_alone(fit.scenario, driver_for(fit.scenario.placements))


def with_nomad_alone(
    scenario: Scenario, driver: str, last_wait: int = script.LAST_WAIT
) -> Iterator[str]:
    yield "## To run them with Nomad alone"
    yield (
        "Save these as `job.nomad.hcl` and `repro.sh`. The script starts a server and a client of "
        "its own, and ends by showing what Nomad says beside what really ran. Run it as root, on a "
        "machine that you can throw away."
    )
    if script.by_hand(scenario, driver):
        yield "The script is not complete for these steps. It asks you to take some by hand."
    yield fenced(job_file(scenario, driver).splitlines(), "hcl")
    yield fenced(script.script(scenario, driver, last_wait).splitlines(), "sh")


def _other(diagnosis: Diagnosis) -> str:
    signs = f" It is likelier if {', or if '.join(diagnosis.signs)}." * bool(diagnosis.signs)
    return f"- {diagnosis.fit.defect.summary}{signs}"


def fenced(lines: Iterable[str], language: str = "text") -> str:
    """All that comes from the evidence is within a fence that it cannot close."""
    text = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
