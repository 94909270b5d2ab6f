"""The jobs of a round: small, brief, and different from each other."""

import os
import random
import sys
from typing import Any, NamedTuple

from ....formats.job_parts import HOUR, SECOND
from ....model.specs import RestartPolicy, Role, TaskSpec
from ..sandbox.jobs import task_json
from . import task_program
from .task_program import FOR_EVER, KILL_SIGNAL

PROGRAM = (os.path.realpath(sys.executable), "-I", "-S", os.path.abspath(task_program.__file__))

_COMPANIONS = (
    ("second", Role.MAIN, False),
    ("before", Role.PRESTART, False),
    ("sidecar", Role.PRESTART, True),
    ("after", Role.POSTSTOP, False),
)


class DrawnTask(NamedTuple):
    spec: TaskSpec
    life: float = FOR_EVER  # at most
    success: float = 0  # the chance that it exits with 0
    on_stop: str = "obey"  # or "ignore"
    child: str = "none"  # or one that it leaves in its "group", or after "setsid"

    def describe(self) -> str:
        spec = self.spec
        kind = "sidecar" if spec.sidecar else "one-shot" if spec.one_shot else "service"
        life = "until it is stopped" if self.life == FOR_EVER else f"for up to {self.life:g} s"
        return (
            f"{spec.name}, a {spec.role} {kind} with {spec.restart.attempts} attempts, which runs "
            f"{life} and will {self.on_stop} its kill_signal"
        )


class DrawnJob(NamedTuple):
    name: str
    allocations: int
    tasks: dict[str, DrawnTask]


def draw_job(name: str, draw: random.Random, has_cgroups: bool) -> DrawnJob:
    batch = draw.random() < 0.4
    roles = [("main", Role.MAIN, False), *draw.sample(_COMPANIONS, draw.choice((0, 0, 1, 2)))]
    tasks = {}
    for task, role, sidecar in roles:
        spec = TaskSpec(
            task,
            role,
            sidecar,
            batch=batch,
            restart=RestartPolicy(draw.choice((0, 1, 3, 8)), HOUR / SECOND, draw.choice((0, 0.03))),
            kill_signal=KILL_SIGNAL,
            kill_timeout=draw.choice((0.05, 0.2)),
            shutdown_delay=draw.choice((0, 0, 0.05)),
        )
        is_awaited = role is not Role.MAIN and not sidecar
        tasks[task] = DrawnTask(
            spec,
            life=0.05 if is_awaited else draw.choice((0.02, 0.3, 1.5, FOR_EVER, FOR_EVER)),
            success=0.8 if is_awaited else 0.3,
            on_stop=draw.choice(("obey", "obey", "ignore")),
            child=draw.choice(("none", "none", "group", "setsid" if has_cgroups else "group")),
        )
    return DrawnJob(name, draw.choice((1, 1, 2, 3)), tasks)


def job_json(job: DrawnJob, driver: str) -> dict[str, Any]:
    batch = job.tasks["main"].spec.batch
    group = {
        "Name": "group",
        "Count": job.allocations,
        "Tasks": [_task_json(task, driver) for task in job.tasks.values()],
        "ReschedulePolicy": {"Attempts": 0, "Unlimited": False},
        "Update": None if batch else {"MaxParallel": 0},
    }
    return {"ID": job.name, "Type": "batch" if batch else "service", "TaskGroups": [group]}


def _task_json(task: DrawnTask, driver: str) -> dict[str, Any]:
    config = {"command": PROGRAM[0], "args": [*PROGRAM[1:], *map(str, task[1:])]}
    return task_json(task.spec, driver, config)
