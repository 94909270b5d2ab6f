"""Evidence sorted by allocation and task, one allocation at a time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ...model.events import ClientStatus
from ..readers.observations import (
    DATED_CLOCKS,
    ClockKind,
    Command,
    Evidence,
    LogSign,
    Observation,
    Problem,
    Sighting,
    Snapshot,
    TaskRecord,
)
from ..readers.times import MAX_ZONE, QUARTER_HOUR
from .containers import name_problems, name_tables
from .identity import full_ids, identify
from .nodes import LogEnds, NodeLog, NodeLogs
from .settings import KnownSettings, SettingsIndex
from .timeline import TaskStep, grouped, in_order, merge

MAX_OTHER_KILLS = 200
MAX_LOOSE = 2000
_CLOCK_SLACK = 2
ENDED = (ClientStatus.COMPLETE, ClientStatus.FAILED)


@dataclass(eq=False)
class Timeline:
    name: str
    known: KnownSettings
    steps: list[TaskStep]
    shown: list[tuple[Snapshot, TaskRecord]]
    logged: list[Observation]  # as read

    @property
    def is_logged(self) -> bool:
        """An agent's log covers it, so an agent start would show."""
        return bool(self.logged)

    def all(self, *whats: str) -> list[TaskStep]:
        return [step for step in self.steps if step.what in whats]

    @property
    def events(self) -> list[TaskStep]:
        return [step for step in self.steps if step.is_event]


@dataclass(eq=False)
class History:
    """All that is known of one allocation, by one clock."""

    alloc: str
    node: NodeLog
    signs: list[Observation]  # about the allocation as a whole, in order of time
    snapshots: list[Snapshot]
    commands: list[Command]  # these and the next name no allocation, so every history has them
    other_kills: list[Observation]  # processes that the host saw Nomad end
    log_ends: LogEnds
    tasks: list[Timeline] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # of its tasks too, in the order read
    loose: list[Sighting] = field(default_factory=list)  # unnamed, where this is the only one
    collection: Observation | None = None  # the first, by whichever clock

    def all(self, what: str) -> list[Observation]:
        return [sign for sign in self.signs if sign.what == what]


def zone_offset(local: float, zoned: float) -> int | None:
    """The zone in which two times would be the same moment, if there is one."""
    offset = round((local - zoned) / QUARTER_HOUR) * QUARTER_HOUR
    fits = abs(local - zoned - offset) <= _CLOCK_SLACK and abs(offset) <= MAX_ZONE
    return offset if fits else None


def histories(evidence: Evidence) -> Iterator[History]:
    """They are made one by one, so that a large log is in memory only once."""
    name_problems(evidence)
    logs = grouped(evidence.log, lambda seen: seen.alloc)
    logs.pop("", None)
    shown_ids = [x.alloc for x in evidence.snapshots] + [x.alloc for x in evidence.sightings]
    ids = full_ids([*logs, *shown_ids, *(x.alloc for x in evidence.problems)])
    for short in [alloc for alloc in logs if ids.get(alloc, alloc) != alloc]:
        logs[ids[short]] += logs.pop(short)
    renamed = [replace(s, alloc=ids[s.alloc]) if s.alloc in ids else s for s in evidence.snapshots]
    named = name_tables(identify(renamed, logs), evidence, ids)
    snapshots = grouped(named, lambda snapshot: snapshot.alloc)
    sightings = grouped(evidence.sightings, lambda seen: ids.get(seen.alloc, seen.alloc))
    problems = grouped(evidence.problems, lambda seen: ids.get(seen.alloc, seen.alloc))
    nodes, log_ends = NodeLogs(evidence, logs), LogEnds(evidence)
    settings = SettingsIndex(evidence.settings, ids, _task_names(evidence))
    kills = [sign for sign in evidence.log if sign.what == LogSign.OTHER_KILLED][:MAX_OTHER_KILLS]
    is_one = len({snapshot.alloc[:8] for snapshot in evidence.snapshots}) == 1
    loose = sightings[""][:MAX_LOOSE] if is_one else []
    for alloc in sorted({*logs, *snapshots, *sightings, *problems} - {""}):
        whole_log = logs.pop(alloc, [])
        collection = next((seen for seen in whole_log if seen.what == LogSign.COLLECTING), None)
        for number, (log, shown) in enumerate(_by_clock(whole_log, snapshots[alloc])):
            node = nodes.of(log[0]) if log else NodeLog()
            signs = in_order([seen for seen in log if not seen.task])
            history = History(alloc, node, signs, shown, evidence.commands, kills, log_ends)
            history.tasks = list(_timelines(alloc, log, shown, settings))
            history.sightings = [] if number else sightings[alloc]
            history.problems = [] if number else problems[alloc]
            history.loose, history.collection = loose, collection
            yield history


def _task_names(evidence: Evidence) -> set[str]:
    if not evidence.settings:
        return set()
    shown = {task.name for snapshot in evidence.snapshots for task in snapshot.tasks}
    return shown | {seen.task for seen in evidence.log}


def _timelines(
    alloc: str, log: list[Observation], snapshots: list[Snapshot], settings: SettingsIndex
) -> Iterator[Timeline]:
    by_task = grouped(log, lambda seen: seen.task)
    by_task.pop("", None)
    records = ((snapshot, record) for snapshot in snapshots for record in snapshot.tasks)
    shown = grouped(records, lambda pair: pair[1].name)
    for name in sorted({*by_task, *shown}):
        steps = merge(by_task[name], (record for _, record in shown[name]))
        known = settings.of(alloc, name, snapshots)
        yield Timeline(name, known, steps, shown[name], by_task[name])


def _events(snapshot: Snapshot) -> list[Observation]:
    return [event for task in snapshot.tasks for event in task.events]


def _by_clock(
    log: list[Observation], snapshots: list[Snapshot]
) -> list[tuple[list[Observation], list[Snapshot]]]:
    """Times that cannot be put on one clock are kept apart."""
    everything = log + [event for snapshot in snapshots for event in _events(snapshot)]
    clocks = {seen.source.clock for seen in everything}
    if len(clocks) < 2:
        return [(log, snapshots)]
    if (offset := _likeliest_offset(everything)) is not None:
        log = [_zoned(seen, offset) for seen in log]
        snapshots = [_zoned_snapshot(snapshot, offset) for snapshot in snapshots]
    # Syslog often holds each line twice, once without its time.
    dated = {seen.source.file for seen in log if seen.source.clock in DATED_CLOCKS}
    log = [
        seen for seen in log if seen.source.clock in DATED_CLOCKS or seen.source.file not in dated
    ]
    best = min(clocks, key=list(ClockKind).index)
    logs = grouped(log, lambda seen: seen.source.clock)
    shown = grouped(snapshots, lambda s: next((e.source.clock for e in _events(s)), best))
    return [(logs[clock], shown[clock]) for clock in ClockKind if logs[clock] or shown[clock]]


def _likeliest_offset(everything: list[Observation]) -> int | None:
    local, zoned = (
        [s for s in everything if s.source.clock is clock and s.what != LogSign.COLLECTING][:40]
        for clock in (ClockKind.LOCAL, ClockKind.ZONED)
    )
    votes: Counter[int] = Counter()
    for one in local:
        for other in zoned:
            if (offset := zone_offset(one.time, other.time)) is not None:
                votes[offset] += 10 if one.what == other.what else 1
    return votes.most_common(1)[0][0] if votes else None


def _zoned(seen: Observation, offset: int) -> Observation:
    if seen.source.clock is not ClockKind.LOCAL:
        return seen
    source = seen.source._replace(clock=ClockKind.ZONED)
    return replace(seen, time=seen.time - offset, source=source)


def _zoned_snapshot(snapshot: Snapshot, offset: int) -> Snapshot:
    tasks = [replace(t, events=[_zoned(e, offset) for e in t.events]) for t in snapshot.tasks]
    return replace(snapshot, tasks=tasks)
