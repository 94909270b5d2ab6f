"""The checker's jobs, slowed down until a real agent can be caught in each of their waits."""

from collections.abc import Iterator

from allocward.model.specs import TaskSpec
from allocward.properties.search import scopes
from allocward.properties.steps import Placement
from allocward.properties.subject_traits import traits_of
from allocward.properties.worlds.outside.nomad_subject import NOMAD_WITH

SLOWER = 5
"""A second of the checker's takes so many. The restart of a client takes two or three."""

Jobs = tuple[Placement, ...]


def jobs_for(driver: str) -> Iterator[tuple[str, Jobs]]:
    """Each with the name of the first configuration that has it."""
    traits, found = traits_of(NOMAD_WITH[driver]), set()
    for configuration in (*scopes.SCOPES["small"], *scopes.SCOPES["default"]):
        is_batch = any(task.batch for task in configuration.placements[-1].group.tasks)
        jobs = tuple(traits.fitted(_slowed(each, is_batch)) for each in configuration.placements)
        if jobs not in found and not any(traits.misfits(jobs)):
            found.add(jobs)
            yield configuration.name, jobs


def _slowed(placement: Placement, is_batch: bool) -> Placement:
    """A replacement is of the same job, and a job cannot change its type."""
    group = placement.group
    return placement._replace(
        group=group._replace(
            tasks=tuple(_slowed_task(task)._replace(batch=is_batch) for task in group.tasks),
            shutdown_delay=group.shutdown_delay * SLOWER,
            stop_after_disconnect=group.stop_after_disconnect and group.stop_after_disconnect * 10,
            setup_timeout=SLOWER,
        )
    )


def _slowed_task(task: TaskSpec) -> TaskSpec:
    policy = task.restart
    return task._replace(
        restart=policy._replace(interval=policy.interval * 2 * SLOWER, delay=policy.delay * SLOWER),
        kill_timeout=task.kill_timeout * SLOWER,
        shutdown_delay=task.shutdown_delay * SLOWER,
        templates=tuple(rule._replace(splay=1) for rule in task.templates),
        in_container=False,
        prepare_timeout=0,  # Nomad has no such deadline.
    )
