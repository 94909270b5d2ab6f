"""The little of a job that the machines decide by."""

from ..model.specs import ChangeMode, ChangeRule, GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from .docker_config import pull_timeout
from .job import Group, Job, TaskBlock
from .job_parts import SECOND, Template

DOWNLOAD_SECONDS = 30 * 60
POSTSTOP_DATA_SECONDS = 60
"""A poststop task holds up its allocation's end, so it waits only so long for its data."""


def group_spec(job: Job, group: Group) -> GroupSpec:
    disconnect = group.stop_after_disconnect
    return GroupSpec(
        tasks=tuple(_task_spec(job, task) for task in group.tasks),
        shutdown_delay=group.shutdown_delay / SECOND,
        stop_after_disconnect=None if disconnect is None else disconnect / SECOND,
        has_network=group.has_network,
        is_sticky=group.ephemeral_disk.keeps_data,
    )


def role_of(task: TaskBlock) -> Role:
    return Role(task.lifecycle.hook) if task.lifecycle else Role.MAIN


def _task_spec(job: Job, task: TaskBlock) -> TaskSpec:
    restart, lifecycle, role = task.restart, task.lifecycle, role_of(task)
    return TaskSpec(
        name=task.name,
        role=role,
        # Nothing is left for a poststop task to run beside.
        sidecar=lifecycle is not None and lifecycle.sidecar and role is not Role.POSTSTOP,
        leader=task.leader,
        batch=job.type in ("batch", "sysbatch"),
        restart=RestartPolicy(
            restart.attempts, restart.interval / SECOND, restart.delay / SECOND, Mode(restart.mode)
        ),
        kill_signal=task.kill_signal or "SIGTERM",
        kill_timeout=task.kill_timeout / SECOND,
        shutdown_delay=task.shutdown_delay / SECOND,
        has_artifacts=bool(task.artifacts),
        in_container=task.driver == "docker",
        prepare_timeout=_prepare_timeout(task),
        templates=tuple(change_rule(t) for t in task.templates if t.may_read_data and not t.once),
    )


def change_rule(template: Template) -> ChangeRule:
    """A template with a script is refused if it proves to read data."""
    mode = ChangeMode(
        {"": "restart", "script": "noop"}.get(template.change_mode, template.change_mode)
    )
    signal = template.change_signal if mode is ChangeMode.SIGNAL else ""
    return ChangeRule(mode, signal, template.splay / SECOND)


def _prepare_timeout(task: TaskBlock) -> float:
    pull = pull_timeout(task.config) / SECOND if task.driver == "docker" else 0
    is_poststop = role_of(task) is Role.POSTSTOP
    awaits_data = is_poststop and any(template.may_read_data for template in task.templates)
    return pull + DOWNLOAD_SECONDS * len(task.artifacts) + POSTSTOP_DATA_SECONDS * awaits_data
