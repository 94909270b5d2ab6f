"""The jobs of a page: the reviewer's, and those of the defects' kept counterexamples."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...formats.errors import InputError
from ..defects import DEFECTS
from ..job_placements import placements_of_file, smallest_group
from ..scenario import Scenario, load_scenario, placement_json
from ..search.scopes import SERVICE_TASK
from ..steps import Do, Placement, Step
from . import menu
from .growth import Seed
from .machines import EVERY_MACHINE, NAMES

_CUT_TIMES = "Each of its times is cut to 1 or 2 s, and its restart attempts to one."
_NOT_MODELLED = (Do.SET_JITTER, Do.SET_MAX_FINISHED)
_KEPT_PATH_COST = menu.RARE


class PageJob(NamedTuple):
    title: str
    placements: tuple[Placement, ...]
    note: str = ""
    path: tuple[Step, ...] = ()  # at whose end the page opens
    is_kept: bool = False  # It is there only for a defect's counterexample.

    @property
    def key(self) -> str:
        """For the address. It depends on the allocations alone, so it is the same on every page."""
        text = json.dumps([placement_json(each) for each in self.placements], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:8]


def default_job() -> PageJob:
    return PageJob("One service task", SERVICE_TASK.placements, "Its times are 1 or 2 s.")


def jobs_of_file(path: str) -> list[PageJob]:
    """Groups share nothing but the node, so each is explored alone, which reaches further."""
    groups: list[list[Placement]] = []
    for placement in placements_of_file(path):
        if placement.previous is None:
            groups.append([])
        groups[-1].append(placement._replace(group=smallest_group(placement.group)))
    name = Path(path).name
    return [PageJob(f"{name}, group {each[0].id}", tuple(each), _CUT_TIMES) for each in groups]


def job_of_scenario(path: str) -> PageJob:
    scenario = load_scenario(path)
    for number, step in enumerate(scenario.steps, 1):
        if step.do in _NOT_MODELLED:
            raise InputError(
                f"step {number} of {path} is {step.do}, which the explorer cannot take; "
                "`allocward simulate --scenario` can"
            )
    note = "Its loop is walked once." * (scenario.loop_from is not None)
    return PageJob(Path(path).name, scenario.placements, note, scenario.steps)


def with_kept_jobs(jobs: Sequence[PageJob]) -> list[PageJob]:
    """Every page has these, so that each defect has a counterexample whatever the job."""
    by_key = {job.key: job for job in jobs}
    names: dict[tuple[Placement, ...], list[str]] = {}
    for name, defect in DEFECTS.items():
        names.setdefault(defect.scenario.placements, []).append(name)
    for placements, theirs in names.items():
        job = PageJob(f"For {', '.join(theirs)}", placements, is_kept=True)
        by_key.setdefault(job.key, job)
    return list(by_key.values())


def seeds_for(job: PageJob, machine: int) -> Iterator[Seed]:
    if job.path:
        yield Seed(job.path, EVERY_MACHINE, 0)
    for at, name in enumerate(NAMES[1:], 1):
        kept = DEFECTS[name].scenario
        if kept.placements == job.placements:
            yield Seed(kept.steps, 1 | 1 << at, 0 if job.is_kept else _KEPT_PATH_COST)
        elif not job.is_kept:
            cost = menu.COMMON if at == machine else _KEPT_PATH_COST
            yield Seed(_moved(kept, job.placements[0]), 1 | 1 << at, cost)


def _moved(scenario: Scenario, to: Placement) -> list[Step]:
    """The same steps, on the first main task of another allocation."""
    task = next((task for task in to.group.tasks if task.role == "main"), to.group.tasks[0])
    return [
        step._replace(alloc=step.alloc and to.id, task=step.task and task.name)
        for step in scenario.steps
    ]
