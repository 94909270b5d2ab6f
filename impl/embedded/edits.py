"""The rule for what an edit of a job means for a group's allocations. No I/O.

It follows `tasksUpdated` in Nomad's scheduler, but compares what a task is given, not how the file
spells it. Every field of a job, a group and a task stands in one of the tables.
"""

import contextlib
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from ...formats.command_line import command_line
from ...formats.job import Group, Job, TaskBlock
from ...formats.job_parts import Artifact


class TakesEffect(Enum):
    """When a changed setting takes effect. All but REPLACEMENT are changed in place."""

    AT_ONCE = auto()  # or never, since it has no meaning on a single node
    NEXT_START = auto()  # of the task: its process cannot follow
    NEXT_ALLOCATION = auto()  # the allocation's machine keeps what it began with
    REPLACEMENT = auto()
    ELSEWHERE = auto()  # it is compared as part of another setting, or only says which slots exist


AT_ONCE, NEXT_START, NEXT_ALLOCATION, REPLACEMENT, ELSEWHERE = TakesEffect


def _all(takes: TakesEffect, names: str) -> dict[str, TakesEffect]:
    return dict.fromkeys(names.split(), takes)


# A name with a dot is a part of a field that takes effect otherwise than the rest of it.
JOB_FIELDS = {
    **_all(ELSEWHERE, "id namespace version groups meta"),
    **_all(AT_ONCE, "type region datacenters constraints"),
    **_all(NEXT_START, "name"),
    **_all(REPLACEMENT, "type.batch periodic parameterized parent_id dispatched payload"),
}
GROUP_FIELDS = {
    **_all(ELSEWHERE, "name count meta restart"),
    **_all(AT_ONCE, "constraints services reschedule update migrate shutdown_delay"),
    **_all(AT_ONCE, "disconnect stop_after_client_disconnect max_client_disconnect"),
    **_all(REPLACEMENT, "tasks networks ephemeral_disk volumes"),
}
TASK_FIELDS = {
    **_all(ELSEWHERE, "name identities"),
    **_all(AT_ONCE, "constraints services kill_signal kill_timeout shutdown_delay"),
    **_all(NEXT_START, "logs resources.memory dispatch_payload"),
    **_all(NEXT_ALLOCATION, "restart lifecycle leader"),
    **_all(REPLACEMENT, "driver config user env meta resources templates artifacts"),
    **_all(REPLACEMENT, "logs.disabled restart.render_templates"),
    **_all(REPLACEMENT, "vault identity volume_mounts csi_plugin"),
}


class Edit(NamedTuple):
    setting: str  # as a message names it
    takes: TakesEffect


def edits_of(old: Job, new: Job, group_name: str) -> list[Edit]:
    """What differs for a group that both versions have."""
    before, after = _settings(old, group_name), _settings(_as_kept_with(old, new), group_name)
    return [edit for edit, value in after.items() if edit in before and before[edit] != value]


def is_same_job(old: Job, new: Job) -> bool:
    return old == _as_kept_with(old, new).model_copy(update={"version": old.version})


def _as_kept_with(old: Job, new: Job) -> Job:
    """`new` without what the release that stored `old` did not keep, and so cannot differ in."""
    kept = (t.change_mode for group in old.groups for task in group.tasks for t in task.templates)
    if all(kept):
        return new
    later = {"templates": {"__all__": {"change_mode", "change_signal", "splay", "once"}}}
    without = {"groups": {"__all__": {"tasks": {"__all__": later}}}}
    return Job.from_json(new.model_dump_json(by_alias=True, exclude=without))


def notes_on(edits: list[Edit]) -> list[str]:
    """Sentences about the settings that running tasks do not follow."""
    later = {
        NEXT_ALLOCATION: "holds only for new allocations; `alloc stop` replaces one",
        NEXT_START: "holds from when a task next starts; `alloc restart` starts it again",
    }
    return [f"the change to {name} {later[takes]}" for name, takes in edits if takes in later]


def _settings(job: Job, group_name: str) -> dict[Edit, Any]:
    group, where = job.group(group_name), f'group "{group_name}"'
    of_job = dict(job) | {"type.batch": job.type in ("batch", "sysbatch")}
    settings = _classed(JOB_FIELDS, of_job, "the job")
    settings |= _classed(GROUP_FIELDS, _of_group(group), where)
    for task in group.tasks:
        values = _of_task(task, job.meta | group.meta)
        settings |= _classed(TASK_FIELDS, values, f'task "{task.name}" in {where}')
    return settings


def _classed(
    table: Mapping[str, TakesEffect], values: Mapping[str, Any], owner: str
) -> dict[Edit, Any]:
    # A field that is in no table replaces: that may cost a restart, but never hides an edit.
    edits = {name: Edit(f"{name} of {owner}", table.get(name, REPLACEMENT)) for name in values}
    return {edit: values[name] for name, edit in edits.items() if edit.takes is not ELSEWHERE}


def _of_group(group: Group) -> dict[str, Any]:
    networks = [*group.networks, *(net for task in group.tasks for net in task.resources.networks)]
    # A `raw_exec` task is given neither, and a store may be from before they were kept.
    is_isolated = any(task.driver != "raw_exec" for task in group.tasks)
    names = [(net.dns, net.hostname) for net in networks if net.dns or net.hostname]
    modes = {net.mode for net in networks} - {"host"}
    return dict(group) | {
        "tasks": {task.name for task in group.tasks},
        "networks": (set(group.port_requests()), modes, is_isolated and names),
        "volumes": {label: dict(each) | {"name": label} for label, each in group.volumes.items()},
    }


def _of_task(task: TaskBlock, inherited_meta: dict[str, str]) -> dict[str, Any]:
    resources, config = task.resources, task.config
    with contextlib.suppress(ValueError):
        config = config | {"command": command_line(task), "args": None}
    return dict(task) | {
        "config": config,
        "meta": inherited_meta | task.meta,
        "identity": [i for i in (task.identity, *task.identities) if i and i.reaches_task],
        "artifacts": [_with_destination(artifact) for artifact in task.artifacts],
        "resources": dict(resources) | {"stated_memory_mb": resources.memory_mb, "networks": ()},
        # To state the default is no change to Nomad, but only a stated limit is enforced.
        "resources.memory": resources.memory_limit_mb,
        "logs.disabled": task.logs.disabled,
        "restart": dict(task.restart) | {"render_templates": None},
        "restart.render_templates": task.restart.render_templates and bool(task.templates),
    }


def _with_destination(artifact: Artifact) -> Artifact:
    if artifact.mode == "file":
        return artifact
    return artifact.model_copy(update={"destination": artifact.destination.rstrip("/") or "local"})
