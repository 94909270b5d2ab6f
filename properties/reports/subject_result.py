"""What came of a subject's runs, for the command, the API and the plugin alike."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from ...formats.errors import InputError
from ...formats.phrases import counted
from ...model.invariants import Invariant
from ..random.simulate import Campaign
from ..random.subject_runs import SubjectRuns
from ..worlds.outside import loading
from ..worlds.outside.timed.history import EARLY
from ..worlds.outside.timed.monitors import HAZARDS
from . import failure_folder
from .first_cause import causes_first
from .recorder import Recording, untested

_RIGS_LIMIT = (
    "the subject sets no memory limit, so an OOM kill came at one of the rig's, and had to be "
    "reported only as a SIGKILL"
)
_NOT_TRIED = (
    "containers, networks, templates, sticky data, replacements and stop_after_client_disconnect "
    "are not tried"
)
_NOT_JUDGED_IN_A_CLUSTER = (
    "only a scenario has networks, templates, replacements, failed starts and "
    "stop_after_client_disconnect; what a template or sticky data holds is not judged"
)


class SubjectResult:
    """`seed` is None for a scenario."""

    def __init__(self, runs: SubjectRuns, campaign: Campaign, seed: int | None) -> None:
        self.campaign, self.seed, self._runs = campaign, seed, runs
        self.name = loading.name_of(runs.subject)
        known_faults = runs.traits.known_faults
        found = {str(name): each for name, each in campaign.counterexamples.items()}
        self.known = {name: known_faults[name] for name in sorted(found) if name in known_faults}
        self.found = {name: found[name] for name in causes_first(found) if name not in self.known}
        unfired = [name for name in runs.faults or () if not campaign.faults[name]]
        self.doubts = campaign.doubts or [f"the fault {name} never happened" for name in unfired]
        self.untested = [name for name in untested(campaign.hazards) if name not in found]
        self.folders: dict[str | None, Path] = {}  # None: of the run that was inconclusive

    @property
    def notes(self) -> list[str]:
        traits = self._runs.traits
        faults = traits.faults if self._runs.faults is None else self._runs.faults
        return [
            f"from outside, anything may come {EARLY:g} s too soon or {traits.tolerance:g} s late",
            f"only these faults are tried, if they can be: {', '.join(faults) or 'none'}",
            *[f"the subject lacks {', '.join(sorted(traits.lacks))}"] * bool(traits.lacks),
            *[_RIGS_LIMIT] * self.campaign.has_set_a_limit,
            _NOT_JUDGED_IN_A_CLUSTER if traits.driver else _NOT_TRIED,
        ]

    def leave_folders(self, parent: Path) -> None:
        """One for each failing run. Where none failed, an inconclusive run has one too."""
        name, command = self.name, loading.command_for(self._runs.subject)
        try:
            for about, recording in self._told():
                folder = failure_folder.new_folder(parent, f"{name}.{about or 'inconclusive'}")
                failure_folder.fill(folder, recording, self._title(about), about, command)
                theirs = [each for each, run in self.found.items() if run is recording]
                self.folders |= dict.fromkeys(theirs if about else [about], folder)
        except OSError as error:
            raise InputError(
                f"{self.text()}\n\nThe failure's folder cannot be written in {parent}: "
                f"{error.strerror}"
            ) from None

    def headline(self) -> str:
        steps = counted(self.campaign.steps, "step")
        runs = counted(self.campaign.runs, "run")
        size = f"({steps})" if self.seed is None else f"({runs}, {steps}, seed {self.seed})"
        if self.found:
            return f"Violated: {', '.join(self.found)} {size}."
        if self.doubts:
            return f"Inconclusive {size}: {'; '.join(self.doubts)}"
        but = ", but for the known faults" * bool(self.known)
        return f"All invariants that were put to the test hold{but} {size}."

    def text(self) -> str:
        is_shown = self.seed is None and not (self.found or self.doubts) and self.campaign.latest
        told = [(None, is_shown)] if is_shown else self._told()
        stories = [self._story(about, recording) for about, recording in told]
        return "\n\n".join([self.headline(), *stories, "\n".join(self._gaps())])

    def text_about(self, invariant: str) -> str:
        return f"{self.headline()}\n\n{self._story(invariant, self.found[invariant])}"

    def why_untested(self, invariant: str) -> str:
        hazard, _ = HAZARDS[Invariant(invariant)]
        return f"not put to the test: it never happened that {hazard}"

    def _told(self) -> Iterator[tuple[str | None, Recording]]:
        """Each failing run once, with the first invariant for which it stands."""
        firsts: dict[int, str] = {}
        for name, recording in self.found.items():
            if firsts.setdefault(id(recording), name) == name:
                yield name, recording
        if self.doubts and self.campaign.latest and (self.campaign.is_over or not self.found):
            yield None, self.campaign.latest

    def _title(self, about: str | None) -> str:
        if about:
            return f"{about} is broken. {Invariant(about).sentence}"
        return "This run was inconclusive." if self.doubts else "These steps were taken."

    def _story(self, about: str | None, recording: Recording) -> str:
        lines = [failure_folder.as_text(recording, self._title(about), about)]
        others = [name for name, run in self.found.items() if run is recording and name != about]
        if about and others:
            lines.append(f"  This run also breaks: {', '.join(others)}.")
        if folder := self.folders.get(about):
            lines.append(f"  The story, scenario, timeline and logs are in {folder}")
            if (script := folder / failure_folder.SCRIPT).exists():
                lines.append(f"  Run it again: sh {shlex.quote(str(script))}")
        return "\n".join(lines)

    def _gaps(self) -> Iterator[str]:
        if self.found and self.doubts:
            yield f"It is also incomplete: {'; '.join(self.doubts)}"
        fired = ", ".join(f"{name} {count}" for name, count in sorted(self.campaign.faults.items()))
        yield f"Faults fired: {fired or 'none'}."
        for name, why in self._runs.traits.known_faults.items():
            yield f"Known, and {'seen' if name in self.known else 'not seen'} here: {name}. {why}"
        if self.untested:
            yield f"Not put to the test: {', '.join(self.untested)}."
        yield from (f"Note: {note}." for note in self.notes)
