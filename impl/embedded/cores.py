"""Which cores a lone node reserves for whom. No I/O.

A job is admitted only if the cores of all open slots fit. So a new allocation always finds cores
that are free, or whose holders are on the way out, and it waits for those as for a port.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from ...formats.assignment import Assignment
from ...formats.errors import InputError
from ...formats.job import Group


def cores_needed(group: Group) -> int:
    return sum(task.resources.cores for task in group.tasks)


def cores_of(assignment: Assignment) -> list[int]:
    return [core for cores in assignment.cores.values() for core in cores]


def choose_cores(
    group: Group, reservable: Sequence[int], kept: Iterable[Assignment], held: Iterable[Assignment]
) -> dict[str, list[int]]:
    """`held` are all unfinished allocations, and `kept` those among them that are to go on."""
    taken = {core for assignment in kept for core in cores_of(assignment)}
    holders = Counter(core for assignment in held for core in cores_of(assignment))
    free = sorted((core for core in reservable if core not in taken), key=holders.__getitem__)
    if len(free) < cores_needed(group):  # The agent has come back with fewer.
        raise InputError(f'too few cores are free for group "{group.name}"')
    return {
        task.name: sorted(free.pop(0) for _ in range(task.resources.cores))
        for task in group.tasks
        if task.resources.cores
    }
