"""What a user's simulation is made of: its machine, invariants, jobs and faults."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..formats.errors import InputError
from ..model.invariants.monitors import REMEMBERED
from ..model.machine import Machine
from ..properties.job_placements import placements_of_file
from ..properties.random.only_faults import with_only
from ..properties.scenario import FORMAT_VERSION, Scenario, placement_json
from ..properties.steps import Placement
from ..properties.worlds.protocol import Listener, OpenWorld
from ..properties.worlds.simulated.world import SimulatedWorld
from ._arguments import given_faults, listed
from ._monitoring import Criteria, ExtraMonitors
from ._runs import Run, checked

OwnJob = str | os.PathLike[str] | Mapping[str, Any]


class Setup:
    def __init__(
        self,
        machine: Machine,
        criteria: Criteria,
        jobs: Iterable[OwnJob] | None,
        faults: Iterable[str] | None,
    ) -> None:
        self.machine, self.criteria = machine, criteria
        self.jobs = given_jobs(jobs)
        self.faults = given_faults(faults)
        self.latest: SimulatedWorld | None = None
        self._extra = ExtraMonitors(machine, criteria)
        # A step that no row decides must be noted each time, so changed rows are not remembered.
        is_sound = not self._extra.machine.untried
        self._step = machine.remembering(REMEMBERED) if is_sound else self._extra.machine.step
        self.watched = self._extra.machine

    @property
    def open_world(self) -> OpenWorld:
        return self._open if self.faults is None else with_only(self.faults, self._open)

    def run_of(self, scenario: Scenario, about: str | None = None) -> Run:
        return Run(self.machine, scenario, self.criteria, about)

    def _open(self, placements: Sequence[Placement], listener: Listener | None) -> SimulatedWorld:
        self.latest = SimulatedWorld(placements, listener, self._step)
        self._extra.attach(self.latest.state)
        return self.latest


def given_jobs(jobs: Iterable[OwnJob] | None) -> tuple[Placement, ...]:
    return () if jobs is None else _placements(listed(jobs, "jobs"))


def _placements(jobs: list[OwnJob]) -> tuple[Placement, ...]:
    allocations: list[Mapping[str, Any]] = []
    for job in jobs:
        if isinstance(job, Mapping):
            allocations.append(job)
        elif isinstance(job, str | os.PathLike):
            allocations += map(placement_json, placements_of_file(os.fspath(job)))
        else:
            raise InputError("a job is the path of a job file, or the dict of an allocation")
    return checked({"version": FORMAT_VERSION, "allocations": allocations, "steps": []}).placements
