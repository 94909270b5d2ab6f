"""What the host shows, held against what Nomad says."""

from itertools import pairwise

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ..conformance.findings import AllocFindings, Citable, shown_name
from ..conformance.follow import DEATHS
from ..conformance.kinds import Signature
from ..conformance.tolerances import GRACE, RACE, UNKNOWN_TIMEOUT
from ..histories.history import ENDED, History, Timeline
from ..readers import messages
from ..readers.observations import (
    Action,
    Command,
    InputSource,
    LogSign,
    Observation,
    Sighting,
    Snapshot,
    Thing,
)
from ..readers.status import GONE
from ..readers.times import span

INIT = 1

_INTERPRETERS = ("sh", "python", "python3", "java", "cmd.exe")
_FINAL = (T.SETUP_FAILURE, T.NOT_RESTARTING, T.KILLED)
_LEFT = {Thing.EXECUTOR: Signature.EXECUTOR_LEFT, Thing.CGROUP: Signature.CGROUP_LEFT}


def check(history: History, findings: AllocFindings) -> None:
    of_tasks = [sighting for sighting in history.sightings if not is_pause_container(sighting)]
    sightings = [(sighting, sighting.task) for sighting in of_tasks]
    sightings += [(s, t.name) for s in history.loose for t in history.tasks if _is_of(s, t)]
    for sighting, name in sightings:
        task = next((task for task in history.tasks if task.name == name), None)
        if len(history.tasks) == 1 and not (name and shown_name(history.tasks[0].name)):
            task = history.tasks[0]
        snapshot = _beside(sighting, history.snapshots, history.commands)
        findings.tested(Invariant.NO_LEAK, Invariant.NO_PHANTOM, Invariant.SINGLE_INSTANCE)
        if sighting.alive:
            _left_behind(history, task, sighting, snapshot, findings)
            _forgotten_alive(history, sighting, snapshot, findings)
        elif snapshot and not any(s.alive and s.task in ("", name) for s in of_tasks):
            _phantom(task, sighting, snapshot, findings)
    for sighting in filter(is_pause_container, history.sightings):
        _pause_container_left(history, sighting, findings)
    _two_executors(history, findings)
    for task in history.tasks:
        _signalled_again(task, findings)
        _died_unnoticed(task, findings)


def is_pause_container(sighting: Sighting) -> bool:
    """It belongs to an allocation and to no task. A search in vain has its word as a command."""
    return sighting.thing is Thing.CONTAINER and not sighting.task and not sighting.command


def _is_of(sighting: Sighting, task: Timeline) -> bool:
    """Without an ID: an orphan that runs the task's very command, or a search for it in vain."""
    command = task.known.facts.command or ""
    if not sighting.alive:
        return sighting.command == task.name or (
            len(sighting.command) > 3 and sighting.command in command
        )
    seen, wanted = (text.replace("\\", "/").lower() for text in (sighting.command, command))
    is_specific = " " in wanted or not wanted.endswith(_INTERPRETERS)
    return bool(wanted) and is_specific and sighting.parent == INIT and seen.endswith(wanted)


def _beside(
    sighting: Sighting, snapshots: list[Snapshot], commands: list[Command]
) -> Snapshot | None:
    """The snapshot of the same moment: the nearest in its file, with no stop in between."""
    file, line = sighting.source.file, sighting.line
    stops = [c.line for c in commands if c.file == file and c.action is not Action.DATE]
    here = (snapshot for snapshot in snapshots if snapshot.source.file == file)
    near = [s for s in here if not any(min(s.line, line) < at < max(s.line, line) for at in stops)]
    if near:
        return min(near, key=lambda s: (s.line > line, abs(s.line - line)))
    elsewhere = [s for s in snapshots if s.source.file != file]
    has_ended = {s.client in (*ENDED, GONE) for s in elsewhere}
    return elsewhere[-1] if len(has_ended) == 1 else None


def _state(task: Timeline | None, snapshot: Snapshot) -> str:
    states = [record.state for record in snapshot.tasks if task and record.name == task.name]
    if states and states[0]:
        return states[0]
    return "dead" if snapshot.client in (*ENDED, GONE) else snapshot.client


def _may_be_earlier(sighting: Sighting, snapshot: Snapshot) -> bool:
    """A listing from just before the end is often pasted above the status."""
    above = snapshot.source.file == sighting.source.file and sighting.line < snapshot.line
    return above and snapshot.modified_ago is not None and snapshot.modified_ago < GRACE


def _logged_end(
    history: History, sighting: Sighting, deaths: list[Observation]
) -> Observation | None:
    """A log's word of the end, unless the listing was pasted above it."""
    marks = [s for s in history.signs if s.what in (LogSign.MARKED, LogSign.COLLECTING)][-1:]
    file, line = sighting.source.file, sighting.line
    return next((s for s in marks + deaths if s.source.file != file or s.line < line), None)


def _final_event(task: Timeline, sighting: Sighting) -> Observation | None:
    """Where nothing gives the task's state, its last event can show that it has ended."""
    last = next(reversed(task.all(T.STARTED, T.RESTARTING, *_FINAL)), None)
    # A table with no name may be a sibling's, and only a Setup Failure ends them all at once.
    final = _FINAL if shown_name(task.name) else (T.SETUP_FAILURE,)
    if not last or last.what not in final:
        return None
    is_above = last.seen.source.file == sighting.source.file and last.seen.line < sighting.line
    return last.seen if is_above else None


def _left_behind(
    history: History,
    task: Timeline | None,
    sighting: Sighting,
    snapshot: Snapshot | None,
    findings: AllocFindings,
) -> None:
    deaths = task.all(*DEATHS)[-1:] if task else []
    proof: Citable | None = None
    if snapshot:
        if _state(task, snapshot) == "dead" and not _may_be_earlier(sighting, snapshot):
            proof = snapshot
        elif task and not _state(task, snapshot):
            proof = _final_event(task, sighting)
    elif not history.snapshots:
        is_dead = task and task.steps and task.steps[-1].after.is_dead
        proof = _logged_end(history, sighting, [step.seen for step in deaths if is_dead])
        proof = proof or (_final_event(task, sighting) if task else None)
    if proof:
        age = snapshot.modified_ago if snapshot else None
        sentence = (
            f"is reported dead{f' since {span(age)}' if age else ''}, "
            f"but its {sighting.thing} is still there."
        )
        context = [*deaths, proof]
        signature = _LEFT.get(sighting.thing, Signature.PROCESS_LEFT)
        findings.add(signature, task.name if task else sighting.task, sentence, sighting, context)


def _pause_container_left(history: History, sighting: Sighting, findings: AllocFindings) -> None:
    """It rightly outlives any one task, and a failed allocation's poststop tasks still need it."""
    findings.tested(Invariant.NO_LEAK)
    snapshot = _beside(sighting, history.snapshots, history.commands)
    age = snapshot.modified_ago if snapshot else None
    proof: Citable | None = None
    if not history.snapshots:
        proof = _logged_end(history, sighting, [])
    # The network is taken down only after the end has been reported.
    elif snapshot and snapshot.client in (*ENDED, GONE) and (age is None or age >= GRACE):
        proof = None if any(t.state in ("running", "pending") for t in snapshot.tasks) else snapshot
    if proof and sighting.alive:
        ended = f"ended {span(age)} ago" if age else "has ended"
        sentence = f"The allocation {ended}, but its pause container is still up."
        findings.add(Signature.NETWORK_LEFT, "", sentence, sighting, [proof])


def _forgotten_alive(
    history: History, sighting: Sighting, gone: Snapshot | None, findings: AllocFindings
) -> None:
    """Shown as running, then collected by hand, then unknown to the servers, and alive still."""
    if not gone or gone.client != GONE or any(s.client in ENDED for s in history.snapshots):
        return
    file = gone.source.file
    running = [s for s in history.snapshots if s.client == "running" and s.source.file == file]
    lines = [c.line for c in history.commands if c.file == file and c.action is Action.COLLECT]
    if running and any(running[0].line < line < gone.line for line in lines):
        sentence = "was still running when its allocation was collected."
        findings.add(
            Signature.COLLECTED_ALIVE, sighting.task, sentence, gone, [running[0], sighting]
        )


def _phantom(
    task: Timeline | None, sighting: Sighting, snapshot: Snapshot, findings: AllocFindings
) -> None:
    gone_for = sighting.gone_for
    if _state(task, snapshot) == "running" and (gone_for is None or gone_for >= GRACE):
        how = f"exited {span(gone_for)} ago" if gone_for else "is not on the host"
        sentence = f"is shown as running, but its {sighting.thing} {how}."
        started = task.all(T.STARTED)[-1:] if task else []
        name = task.name if task else sighting.task
        findings.add(Signature.PHANTOM, name, sentence, sighting, [*started, snapshot])


def _two_executors(history: History, findings: AllocFindings) -> None:
    seen: dict[tuple[InputSource, str], Sighting] = {}
    for sighting in history.sightings:
        if sighting.thing is Thing.EXECUTOR:
            first = seen.setdefault((sighting.source, sighting.task), sighting)
            # `ps` with threads lists one executor many times, but not as its own child.
            busy = sighting.parent != first.pid and sighting.pid != first.pid
            if busy and first.parent is not None and not findings.has(Invariant.NO_LEAK):
                sentence = "has two executors at once."
                findings.add(Signature.EXECUTOR_LEFT, sighting.task, sentence, sighting, [first])


def _signalled_again(task: Timeline, findings: AllocFindings) -> None:
    announced = (messages.wait(step.seen) for step in task.all(T.KILLING))
    timeout = next(filter(None, announced), None) or task.known.facts.kill_timeout or 0
    cap = task.known.facts.max_kill_timeout or UNKNOWN_TIMEOUT
    for first, second in pairwise(task.all(LogSign.CONTAINER_SIGNALLED)):
        waited = second.time - first.time
        early = RACE < waited < timeout * 0.9 and abs(waited - cap) > RACE
        if early and first.seen.text in ("2", "15") and not findings.has(Invariant.KILL_GRACE):
            sentence = (
                f"was promised {span(timeout)} to stop, but was signalled again "
                f"after {span(waited)}."
            )
            findings.add(Signature.KILLED_EARLY, task.name, sentence, second, [first])


def _died_unnoticed(task: Timeline, findings: AllocFindings) -> None:
    for died in task.all(LogSign.CONTAINER_DIED)[-1:]:
        if any(step.time > died.time - 1 for step in task.all(T.STARTED, T.TERMINATED)):
            return
        for snapshot, record in task.shown:
            taken = record.events[-1].time + (snapshot.modified_ago or 0) if record.events else 0
            if record.state == "running" and taken - died.time > GRACE:
                since = span(taken - died.time)
                sentence = f"is shown as running {since} after its container died."
                findings.add(Signature.PHANTOM, task.name, sentence, snapshot, [died])
