"""Process listings held against each other: a process that had an executor, and has none."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ...model.invariants import Invariant
from ..conformance.findings import AllocFindings, Finding
from ..conformance.kinds import Signature
from ..readers.observations import InputSource, Sighting, Thing
from .host import INIT


def check(sightings: list[Sighting], tested: set[Invariant]) -> Iterator[Finding]:
    listings: dict[InputSource, dict[int, Sighting]] = defaultdict(dict)
    for sighting in sightings:
        if sighting.pid is not None:
            listings[sighting.source][sighting.pid] = sighting
    supervised: dict[tuple[str, int, str], Sighting] = {}
    for source, rows in listings.items():
        watched = {pid: above for pid, row in rows.items() if (above := _executor_above(row, rows))}
        copies = {rows[pid].command: rows[pid] for pid in watched}
        for pid, row in rows.items():
            executor = supervised.pop((source.file, pid, row.command), None)
            twin = copies.get(row.command)
            if row.parent != INIT:
                continue
            if executor and executor.pid not in rows:
                yield from _orphan(row, executor, twin, tested)
            elif row.alloc and twin and twin.parent == watched[twin.pid or 0].pid:
                # It runs the task's very command, from the task's own directory.
                yield from _orphan(row, None, twin, tested)
        supervised |= {(source.file, pid, rows[pid].command): up for pid, up in watched.items()}


def _executor_above(row: Sighting, rows: dict[int, Sighting]) -> Sighting | None:
    if _is_nomad(row):
        return None
    for _ in range(16):
        if row.parent not in rows or row.parent == INIT:
            return None
        row = rows[row.parent]
        if _is_nomad(row):
            return row
    return None


def _is_nomad(row: Sighting) -> bool:
    program = row.command.replace("\\", "/").lower().partition(" {")[0].rpartition("/")[2]
    return row.thing is Thing.EXECUTOR or program.startswith("nomad")


def _orphan(
    row: Sighting, executor: Sighting | None, twin: Sighting | None, tested: set[Invariant]
) -> Iterable[Finding]:
    named = executor if executor and not row.alloc else row
    findings, task = AllocFindings(named.alloc, tested), named.task
    sentence = f"lost its executor, and its process {row.pid} runs on without one."
    findings.add(Signature.PROCESS_LEFT, task, sentence, row, [executor])
    if twin:
        sentence = f"runs as process {twin.pid}, beside its old process {row.pid}."
        findings.add(Signature.TWO_COPIES, task, sentence, twin, [row])
    return findings.by_kind.values()
