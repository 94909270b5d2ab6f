"""Naming what gives no ID, through the containers and paths that it mentions or stands beside."""

from collections.abc import Iterator
from dataclasses import replace

from ...model.events import EventType as T
from ..readers.context import UUID
from ..readers.observations import Evidence, Observation, Sighting, Snapshot, Thing
from ..readers.patterns import lazy
from .identity import UNNAMED
from .timeline import grouped

MAX_TABLES = 1000

_TASK = r"(?P<task>[\w.-]{1,128})"
_OWN_NAMES = [
    lazy(rf"alloc[/\\]+(?P<alloc>{UUID})[/\\]+(?!alloc\b){_TASK}[/\\]"),
    lazy(rf"container name \W{{0,3}}{_TASK}-(?P<alloc>{UUID})"),
    lazy(rf"(?:nomad_init_|/netns/)(?P<alloc>{UUID})(?P<task>)"),
    lazy(rf"allocated to (?P<alloc>{UUID}), duplicate(?P<task>)"),
]
_CONTAINER_ID = lazy(r"[Cc]ontainer \W?([0-9a-f]{12})")

_Names = tuple[str, str]  # of an allocation and a task


def name_problems(evidence: Evidence) -> None:
    """Name each problem that gives only a container, if a listing or log says whose that is."""
    for problem in evidence.problems:
        if not problem.alloc and problem.container in evidence.containers:
            problem.alloc, problem.task = evidence.containers[problem.container]


def name_tables(
    snapshots: list[Snapshot], evidence: Evidence, ids: dict[str, str]
) -> list[Snapshot]:
    """Name the tables that `identify` could not. Those of one stand-in keep one name."""
    tables = grouped(filter(_lacks_name, snapshots), lambda s: (s.alloc, s.tasks[0].name))
    if not tables or len(tables) > MAX_TABLES:
        return snapshots
    running = [s for s in evidence.sightings if s.thing is Thing.CONTAINER and s.alive and s.task]
    taken = {(s.alloc, task.name) for s in snapshots for task in s.tasks}
    renamed: dict[Snapshot, Snapshot] = {}
    for given, group in tables.items():
        events = max((snapshot.tasks[0].events for snapshot in group), key=len)
        names = _completed(given, set(_mentioned(events, evidence)), ids)
        if len(tables) == 1 and _may_still_run(events):
            names = _completed(names, _beside(group[0], running, names, evidence), ids)
        if names not in taken:
            taken.add(names)
            renamed |= {snapshot: _renamed(snapshot, names) for snapshot in group}
    return [renamed.get(snapshot, snapshot) for snapshot in snapshots]


def _lacks_name(snapshot: Snapshot) -> bool:
    names = [task.name for task in snapshot.tasks]
    return len(names) == 1 and UNNAMED in (snapshot.alloc[:1], names[0][:1])


def _mentioned(events: list[Observation], evidence: Evidence) -> Iterator[_Names]:
    for event in events:
        for found in filter(None, (pattern.search(event.text) for pattern in _OWN_NAMES)):
            yield found["alloc"], found["task"]
        if (container := _CONTAINER_ID.search(event.text)) and container[1] in evidence.containers:
            yield evidence.containers[container[1]]


def _may_still_run(events: list[Observation]) -> bool:
    """If its run has ended, a container beside it is more likely a sibling's or a successor's."""
    runs = [event.what for event in events if event.what in (T.STARTED, T.TERMINATED, T.KILLED)]
    return runs[-1:] == [T.STARTED]


def _beside(
    table: Snapshot, running: list[Sighting], names: _Names, evidence: Evidence
) -> set[_Names]:
    """The containers in the table's file. With no ID to go by, there must be no other evidence."""
    others = (s.alloc for s in evidence.snapshots if s.alloc)
    if names[0].startswith(UNNAMED) and (evidence.log or any(others)):
        return set()
    return {(s.alloc, s.task) for s in running if s.source.file == table.source.file}


def _completed(given: _Names, candidates: set[_Names], ids: dict[str, str]) -> _Names:
    """Fill in each missing name on which all the candidates that fit agree."""
    alloc, task = given
    fitting = [
        (ids.get(its_alloc, its_alloc), its_task)
        for its_alloc, its_task in candidates
        if (alloc.startswith(UNNAMED) or its_alloc.startswith(alloc))
        and (task.startswith(UNNAMED) or its_task in ("", task))
    ]
    allocs, tasks = {one for one, _ in fitting}, {one for _, one in fitting if one}
    if len(allocs) != 1:
        return given
    return allocs.pop(), tasks.pop() if len(tasks) == 1 else task


def _renamed(snapshot: Snapshot, names: _Names) -> Snapshot:
    return replace(snapshot, alloc=names[0], tasks=[replace(snapshot.tasks[0], name=names[1])])
