"""Runs of a supervisor that is watched from outside. Each is recorded, since it may not repeat."""

import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import count
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory

from ...formats.errors import InputError
from ...model.invariants import Invariant
from ...model.invariants.facts import Started, StatusLost
from ...model.machine import SOUND, Machine
from ...model.specs import Mode, RestartPolicy
from ..play import TICK, longest_wait, settling_phase
from ..reports.recorder import Recorder, Recording
from ..reports.story import describe_step
from ..scenario import Scenario
from ..search.explore import INTERRUPTED
from ..steps import FAULTS, PROGRESS, SETTINGS, Do, Placement, Step, faults_in
from ..subject_traits import on_its_own, traits_of
from ..worlds.outside.world import from_outside
from ..worlds.protocol import World
from .pace import Pace
from .shorten import shortened
from .simulate import Campaign
from .walk import drawn_jobs, random_steps

SHRINK_RUNS = 20

# A real supervisor does these by itself, or has no need of them.
_OF_THE_SIMULATOR = (*PROGRESS, *SETTINGS, Do.SETTLE)
_CRASH = FAULTS[Do.CRASH_AGENT]


class SubjectRuns:
    def __init__(
        self,
        subject: type,
        faults: Collection[str] | None = None,
        say: Callable[[str], object] = lambda _: None,
    ) -> None:
        self.subject, self.traits, self.faults = subject, traits_of(subject), faults
        self._say = say
        if impossible := [name for name in faults or () if name not in self.traits.faults]:
            raise InputError(
                f"the rig cannot try {impossible[0]} on {subject.__name__}; it can try: "
                f"{', '.join(self.traits.faults)}"
            )

    def play(self, scenario: Scenario, machine: Machine = SOUND) -> Campaign:
        """A campaign of this one run. The steps were found on `machine`, which sets their pace."""
        self.traits.refuse_misfits(scenario.placements)
        campaign, pace = Campaign(0), Pace(scenario, machine)
        recording = self._run("the scenario", scenario.placements, lambda _: scenario.steps, pace)
        _count(campaign, recording)
        skipped = recording.skipped_faults + [
            f"step {number} ({each.step.do}) could not happen"
            for number, each in enumerate(recording.step_results, 1)
            if each.step and not each.taken
            if each.step.do not in _OF_THE_SIMULATOR and not faults_in(each.step)
        ]
        taken = (each.step for each in recording.step_results if each.step and each.taken)
        if sum(_CRASH in faults_in(step) for step in taken) > recording.faults[_CRASH]:
            skipped.append("the agent had fewer acts than crash_after, so it was not killed")
        campaign.cut_short = campaign.cut_short or "; ".join(skipped) or None
        return campaign

    def search(
        self,
        seed: int,
        examples: int,
        jobs: Sequence[Placement] = (),
        deadline: float | None = None,
        on_run: Callable[[Campaign], None] = lambda _: None,
    ) -> Campaign:
        """It ends early at a run that is cut short, or if no task starts in the first."""
        self.traits.refuse_misfits(jobs)
        campaign, candidates = Campaign(seed), [jobs] if jobs else drawn_jobs(seed)
        for number in range(1, examples + 1):
            dice = random.Random(f"{seed} {number}")  # A run that differs changes no other.
            stage = f"run {number}" + f" of {examples}" * (deadline is None)
            try:
                _count(campaign, self._random_run(stage, dice.choice(candidates), dice))
            except KeyboardInterrupt:
                campaign.cut_short, campaign.latest, campaign.is_over = INTERRUPTED, None, True
            on_run(campaign)
            if campaign.is_over or (deadline is not None and time.monotonic() >= deadline):
                break
        return campaign

    def shorten(self, campaign: Campaign, *, keep_jobs: bool = False) -> None:
        """Known faults are left as they are, and so is what remains after Ctrl-C."""
        done: list[Recording] = []
        found = campaign.counterexamples
        wanted = (
            () if campaign.cut_short == INTERRUPTED else found.keys() - self.traits.known_faults
        )
        with suppress(KeyboardInterrupt):
            for name in sorted(wanted, key=lambda name: (found[name].broken.index(name), name)):
                play = partial(self._try, name, count(1))
                # One scenario may serve for several invariants.
                found[name] = next((each for each in done if each.breaks(name)), None) or shortened(
                    found[name], name, play, SHRINK_RUNS, keep_jobs=keep_jobs
                )
                done.append(found[name])

    def _try(self, invariant: str, tries: Iterator[int], scenario: Scenario) -> Recording:
        stage = f"shortening the scenario for {invariant}, try {next(tries)}"
        waits = Invariant(invariant).is_liveness
        return self._run(stage, scenario.placements, lambda _: scenario.steps, waits=waits)

    def _random_run(self, stage: str, jobs: Sequence[Placement], dice: random.Random) -> Recording:
        placed = tuple(on_its_own(self.traits.fitted(each)) for each in jobs)
        walk = partial(random_steps, placed=placed, dice=dice, every_fault=self.faults is not None)
        return self._run(stage, placed, walk)

    def _run(
        self,
        stage: str,
        placed: tuple[Placement, ...],
        steps_in: Callable[[World], Iterable[Step]],
        pace: Pace | None = None,
        *,
        waits: bool = True,
    ) -> Recording:
        """Unless it `waits`, what is owed at the end is not judged."""

        def take(step: Step) -> bool:
            if step.do is not Do.SETTLE and world.options(step.do):
                self._say(f"{stage}: {describe_step(step)}")
            is_taken = world.take(step)
            for _ in range(ceil(self.traits.tolerance)):
                if not (pace and pace.is_behind(len(recorder.results), recorder.facts())):
                    break
                world.take(TICK)
            return recorder.record(step, is_taken).taken

        self._say(f"{stage}: starting {self.subject.__name__}")
        errors: list[Exception] = []
        steps: list[Step] = []
        with TemporaryDirectory(prefix="allocward-logs-") as folder:
            open_world = from_outside(self.subject, self.faults, Path(folder), errors)
            recorder = Recorder(placed, open_world, None)
            with closing(recorder.world) as world:
                for step in steps_in(world):
                    steps.append(step)
                    take(step)
                fitted = [self.traits.fitted(each) for each in placed]
                together = sum if any(each.previous for each in fitted) else max
                patience = together(map(_longest_stop, fitted))
                unmet = settling_phase(
                    world, (patience + ceil(self.traits.tolerance)) * waits, take
                )
            logs = dict(_files_in(Path(folder)))
        if errors and isinstance(errors[0], InputError):
            raise errors[0]
        recorder.record(unmet=sorted(unmet))
        recording = recorder.recording(Scenario(placed, tuple(steps)), [])
        return recording._replace(logs=logs, cut_short=next(map(str, errors), None))


def _longest_stop(placement: Placement) -> int:
    """Without the times that its restart policies cannot use, which by default are half an hour."""
    tasks = []
    for task in placement.group.tasks:
        attempts, interval, delay, mode = task.restart
        used = RestartPolicy(attempts, interval * (mode is Mode.DELAY), delay * bool(attempts))
        tasks.append(task._replace(restart=used))
    return longest_wait([placement._replace(group=placement.group._replace(tasks=tuple(tasks)))])


def _files_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            yield str(path.relative_to(folder)), path.read_bytes()


def _count(campaign: Campaign, recording: Recording) -> None:
    kinds = {type(fact) for result in recording.in_detail for _, fact in result.facts}
    campaign.has_started_a_task |= Started in kinds
    campaign.has_set_a_limit |= StatusLost in kinds
    campaign.runs += 1
    campaign.steps += sum(result.taken for result in recording.step_results[:-1])
    campaign.faults += recording.faults
    campaign.hazards += recording.hazards
    for name in recording.broken:
        campaign.counterexamples.setdefault(name, recording)
    campaign.latest, campaign.cut_short = recording, recording.cut_short
    campaign.is_over = bool(recording.cut_short) or not campaign.has_started_a_task
