"""Which allocations `job restart` goes through, and which of their tasks it waits for."""

from typing import Any

from ...formats.errors import InputError
from ...formats.group_spec import role_of
from ...formats.job import TaskBlock
from ...model.specs import Role
from ..embedded.records import JobKey, SlotKey
from ..embedded.registry import Registry


def targets(
    registry: Registry, key: JobKey, groups: list[str], tasks: list[str]
) -> list[dict[str, Any]]:
    """Empty lists choose all. Only a poststop task is not waited for, unless it is named."""
    job = registry.jobs[key].job
    _check_names(f"job {key} has no group", groups, [group.name for group in job.groups])
    chosen = [group for group in job.groups if group.name in groups or not groups]
    owner = "those groups have" if groups else f"job {key} has"
    _check_names(f"{owner} no task", tasks, [task.name for g in chosen for task in g.tasks])
    found = []
    for slot, occupant in sorted(registry.slots_of(key).items()):
        placed = occupant.assignment
        names = [
            task.name
            for task in placed.group.tasks
            if (task.name in tasks if tasks else not _is_poststop(task))
        ]
        is_chosen = slot.group in groups or not groups
        if is_chosen and names and occupant.wanted and not occupant.ended:
            found.append({"ID": placed.id, "Name": placed.name, "Tasks": names, "Slot": slot})
    if not found:
        raise InputError(f"job {key} has no running allocation to restart")
    return found


def newest_in(registry: Registry, slot: SlotKey) -> str:
    """The ID of the allocation that is in a slot now."""
    occupant = registry.slots_of(slot.job).get(slot)
    if occupant is None:
        raise InputError("its job was stopped or scaled down meanwhile")
    return occupant.assignment.id


def _is_poststop(task: TaskBlock) -> bool:
    return role_of(task) is Role.POSTSTOP


def _check_names(lead: str, given: list[str], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"{lead} {name!r}, only {', '.join(dict.fromkeys(known))}")
