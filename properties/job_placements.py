"""A real job as the allocations of a scenario: its shape, with its times cut down to seconds."""

import os
import re
from itertools import chain, count

from pydantic import ValidationError

from ..formats.errors import InputError
from ..formats.group_spec import group_spec
from ..formats.job import Job
from ..model.specs import ChangeRule, GroupSpec, RestartPolicy, TaskSpec
from .scenario import CHANGE_SIGNALS, KILL_SIGNALS, MAX_ATTEMPTS, MAX_NAME, placement_json
from .steps import Placement


def placements_of_file(path: str) -> list[Placement]:
    """Its variables come from `NOMAD_VAR_*`."""
    from ..formats.jobfile import load_job

    placements = placements_of(load_job(path, environ=os.environ).job)
    try:
        for placement in placements:
            placement_json(placement)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is too large to simulate: {where}: {first['msg']}") from None
    return placements


def placements_of(job: Job) -> list[Placement]:
    """One for each group, whatever its count. A sticky group gets a replacement too."""
    placements = []
    taken: set[str] = set()
    for group in job.groups:
        first = Placement(_unused(group.name, taken), shortened_group(group_spec(job, group)))
        placements.append(first)
        if first.group.is_sticky:
            placements.append(first._replace(id=_unused(first.id, taken), previous=first.id))
    return placements


def scenario_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", name).lstrip("-_")[:MAX_NAME] or "unnamed"


def _unused(name: str, taken: set[str]) -> str:
    """Names that differ in a job can be alike once a scenario's letters are all that is left."""
    plain = scenario_name(name)
    numbered = (f"{plain[: MAX_NAME - len(str(n)) - 1]}-{n}" for n in count(2))
    chosen = next(each for each in chain([plain], numbered) if each not in taken)
    taken.add(chosen)
    return chosen


def shortened_group(group: GroupSpec) -> GroupSpec:
    """The shortest time becomes 1 s, the next 2 s, and so on. Their order is all that is kept."""
    times = {0, group.shutdown_delay, group.stop_after_disconnect or 0}
    has_setup = group.has_network or group.is_sticky
    times.add(group.setup_timeout * has_setup)
    for task in group.tasks:
        times |= {task.kill_timeout, task.shutdown_delay, task.prepare_timeout, task.restart.delay}
        times |= {rule.splay for rule in task.templates}
    seconds = {time: rank for rank, time in enumerate(sorted(times))}
    cut_off, taken = group.stop_after_disconnect, set[str]()
    tasks = (task._replace(name=_unused(task.name, taken)) for task in group.tasks)
    return group._replace(
        tasks=tuple(_shortened_task(task, seconds) for task in tasks),
        shutdown_delay=seconds[group.shutdown_delay],
        stop_after_disconnect=None if cut_off is None else max(1, seconds[cut_off]),
        setup_timeout=seconds[group.setup_timeout] if has_setup else group.setup_timeout,
    )


def smallest_group(group: GroupSpec) -> GroupSpec:
    """Every time that is set becomes 1 s, and a task that may restart does so once in 2 s."""

    def smallest(task: TaskSpec) -> TaskSpec:
        policy = task.restart
        return task._replace(
            restart=RestartPolicy(min(policy.attempts, 1), 2, min(policy.delay, 1), policy.mode),
            kill_timeout=1,
            shutdown_delay=min(task.shutdown_delay, 1),
            prepare_timeout=min(task.prepare_timeout, 1),
            templates=tuple(
                dict.fromkeys(rule._replace(splay=min(rule.splay, 1)) for rule in task.templates)
            ),
        )

    return group._replace(
        tasks=tuple(map(smallest, group.tasks)),
        shutdown_delay=min(group.shutdown_delay, 1),
        stop_after_disconnect=group.stop_after_disconnect and 1,
        setup_timeout=1 if group.has_network or group.is_sticky else group.setup_timeout,
    )


def _shortened_task(task: TaskSpec, seconds: dict[float, int]) -> TaskSpec:
    return task._replace(
        restart=_shortened_policy(task.restart, seconds[task.restart.delay]),
        kill_signal=task.kill_signal if task.kill_signal in KILL_SIGNALS else "SIGTERM",
        kill_timeout=max(1, seconds[task.kill_timeout]),
        shutdown_delay=seconds[task.shutdown_delay],
        prepare_timeout=seconds[task.prepare_timeout],
        templates=_shortened_templates(task, seconds),
    )


def _shortened_policy(policy: RestartPolicy, delay: int) -> RestartPolicy:
    """The interval has room for every attempt if, and only if, the real one has."""
    attempts = min(policy.attempts, MAX_ATTEMPTS)
    has_room = policy.interval > attempts * policy.delay
    interval = (attempts + 1) * (delay + 1) if has_room else max(1, delay)
    return RestartPolicy(attempts, interval, delay, policy.mode)


def _shortened_templates(task: TaskSpec, seconds: dict[float, int]) -> tuple[ChangeRule, ...]:
    signals = sorted({rule.signal for rule in task.templates} - {""})
    if len(signals) > len(CHANGE_SIGNALS):
        raise InputError(
            f'the templates of task "{task.name}" send {len(signals)} different signals, '
            f"and a scenario has {len(CHANGE_SIGNALS)} to stand for them"
        )
    standing_for = {"": ""} | dict(zip(signals, CHANGE_SIGNALS, strict=False))
    rules = (ChangeRule(r.mode, standing_for[r.signal], seconds[r.splay]) for r in task.templates)
    return tuple(dict.fromkeys(rules))
