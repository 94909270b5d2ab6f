"""What a user's simulation is made of: its machine, invariants, jobs and faults."""

import os
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..formats.errors import InputError
from ..model.invariants.monitors import REMEMBERED
from ..model.machine import Machine
from ..properties.job_placements import placements_of_file
from ..properties.random.only_faults import with_only
from ..properties.scenario import FORMAT_VERSION, Scenario, placement_json
from ..properties.spec.describe import one_of
from ..properties.steps import FAULT_NAMES, Placement
from ..properties.worlds.protocol import Listener, OpenWorld
from ..properties.worlds.simulated.world import SimulatedWorld
from ._monitoring import ExtraMonitors, OwnInvariant, changed_rows, named
from ._runs import Run, checked

OwnJob = str | os.PathLike[str] | Mapping[str, Any]


class Setup:
    def __init__(
        self,
        machine: Machine,
        invariants: Iterable[OwnInvariant],
        jobs: Iterable[OwnJob] | None,
        faults: Iterable[str] | None,
    ) -> None:
        self.machine, self.own = machine, named(invariants)
        self.jobs = given_jobs(jobs)
        self.faults = given_faults(faults)
        self.latest: SimulatedWorld | None = None
        self._extra = ExtraMonitors(machine, self.own)
        # A step that no row decides must be noted each time, so changed rows are not remembered.
        is_sound = not changed_rows(machine)
        self._step = machine.remembering(REMEMBERED) if is_sound else self._extra.machine.step
        self.untried = self._extra.machine.untried
        """The changes to the rows that have made no difference to any step yet."""
        self.untried.update(changed_rows(machine))

    @property
    def open_world(self) -> OpenWorld:
        return self._open if self.faults is None else with_only(self.faults, self._open)

    def run_of(self, scenario: Scenario, about: str | None = None) -> Run:
        return Run(self.machine, scenario, self.own, about)

    def _open(self, placements: Sequence[Placement], listener: Listener | None) -> SimulatedWorld:
        self.latest = SimulatedWorld(placements, listener, self._step)
        self._extra.attach(self.latest.state)
        return self.latest


def given_jobs(jobs: Iterable[OwnJob] | None) -> tuple[Placement, ...]:
    return () if jobs is None else _placements(_listed(jobs, "jobs"))


def given_faults(faults: Iterable[str] | None) -> list[str] | None:
    if faults is None:
        return None
    return [one_of(FAULT_NAMES, name, "fault") for name in _listed(faults, "faults")]


def given_seed(examples: int, seed: int | None) -> int:
    if type(examples) is not int or examples < 1:
        raise InputError("`examples` takes a whole number, 1 or more")
    if seed is not None and type(seed) is not int:
        raise InputError("`seed` takes a whole number")
    return secrets.randbits(32) if seed is None else seed


def _listed(given: Iterable[Any], name: str) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"`{name}` takes a list")
    return list(given)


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
