"""A state in words: what the agent has stored, beside what is really so."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...model import effects as fx
from ...model.events import Answer, Identity, RunIdentity
from ...model.specs import TaskSpec
from ...model.states import Standing, Task, Wish
from ...model.status import EXECUTING, client_status
from ...model.turn import Pending
from ..search.pure_world import Situation
from ..steps import Placement, View
from ..worlds.simulated.kernel import SIGNAL_NUMBERS, HostTask, Life
from ..worlds.simulated.servers import ServerRecord
from ..worlds.simulated.state import Node

_SIGNAL_NAMES = {number: name for name, number in SIGNAL_NUMBERS.items()}
_SERVERS = {
    View.UNPLACED: "not placed",
    View.STOPPED: "the servers want it stopped",
    View.PURGED: "the servers have forgotten it",
}
_ADDRESS = {
    Answer.KEEPER: "",
    Answer.NOBODY: "nobody listens on the keeper's saved address",
    Answer.STRANGER: "a stranger listens on the keeper's saved address",
}


class Comparison(NamedTuple):
    """The first phrase of each side is its summary."""

    subject: str
    belief: tuple[str, ...]
    truth: tuple[str, ...]
    differs: bool = False
    marks: tuple[tuple[str, str], ...] = ()  # a table, and the state that the subject has in it


def compare(placements: Sequence[Placement], situation: Situation) -> Iterator[Comparison]:
    yield _of_node(situation.node)
    places = iter(situation.places)
    stored = situation.store.allocations
    for placement, pending, record in zip(placements, stored, situation.records, strict=True):
        yield _of_allocation(placement.id, pending, record, next(places))
        allocation = pending.entry.allocation
        for at, spec in enumerate(placement.group.tasks):
            task = allocation.tasks[at] if allocation else None
            yield _of_task(placement.id, spec, task, pending, next(places))


def describe_act(alloc: str, act: fx.Act) -> str:
    name = f" {act.name}" if isinstance(act, fx.Signal) else ""
    return f"{type(act).__name__}{name} {alloc}{f'/{act.task}' if act.task else ''}"


def _of_node(node: Node) -> Comparison:
    truth = _phrases(
        "the agent is up" if node.agent_up else "the agent is down",
        f"boot {node.boot}",
        _ADDRESS[node.answer],
        *sorted(f"a stranger has {_identity(each)}" for each in node.strangers),
        "a stranger has a task's port" * bool(node.taken_ports),
        "the disk is full" * node.disk_full,
        "the servers cannot be reached" * node.servers_away,
        "the container engine is away" * node.engine_away,
        "the templates' data is missing" * node.data_missing,
    )
    return Comparison("node", (), truth)


def _of_allocation(
    alloc: str, pending: Pending, record: ServerRecord, place: HostTask
) -> Comparison:
    entry, view = pending.entry, record.views[-1]
    marks = [("node", str(entry.phase))]
    if entry.allocation:
        marks.append(("allocation", str(entry.allocation.phase)))
    is_known = entry.phase is not Standing.UNKNOWN
    belief = _phrases(
        ", ".join(dict.fromkeys(state for _, state in marks)),
        f"reports {client_status(entry)}" * is_known,
        f"has index {entry.modify_index}" * is_known,
        *_timers(pending, None),
    )
    truth = _phrases(
        _SERVERS.get(view, "the servers want it running"),
        f"index {view}",
        f"they have marked it {record.marked}" * bool(record.marked),
        "the agent has not heard" * record.unseen,
        f"its network: {place.network}" * bool(place.network),
        "its directory's next removal fails" * place.cleanup_fails,
        "its network's next removal fails" * place.teardown_fails,
        _on_the_way(place),
    )
    return Comparison(alloc, belief, truth, record.unseen, tuple(marks))


def _of_task(
    alloc: str, spec: TaskSpec, task: Task | None, pending: Pending, place: HostTask
) -> Comparison:
    subject, truth = f"{alloc}/{spec.name}", _truth_of_task(place)
    runs = place.life is Life.RUNNING or bool(place.forgotten)
    if task is None:
        return Comparison(subject, ("not on this node",), truth, runs)
    belief = _phrases(
        str(task.phase),
        f"was {task.resume}" * bool(task.resume),
        f"wanted: {task.wish}" * (task.wish is not Wish.RUN),
        _identity(task.process),
        f"the run's outcome: {task.outcome}" * bool(task.outcome),
        f"{task.attempts} of {spec.restart.attempts} attempts used" * bool(task.attempts),
        "failed" * task.failed,
        *_timers(pending, spec.name),
    )
    differs = ((task.resume or task.phase) in EXECUTING) != runs or bool(place.forgotten)
    return Comparison(subject, belief, truth, differs, (("task", str(task.phase)),))


def _truth_of_task(place: HostTask) -> tuple[str, ...]:
    thing = "container" if place.engine else "process"
    lives = {
        Life.GONE: f"no {thing} runs",
        Life.GATED: f"its {thing} waits at the gate",
        Life.RUNNING: f"its {thing} runs",
    }
    engine, rendering = place.engine, place.rendering
    return _phrases(
        lives[place.life],
        _identity(place.child) * (place.life is not Life.GONE and not engine),
        f"it will die of {_SIGNAL_NAMES.get(place.dying_of)}" * bool(place.dying_of),
        "it ignores its kill_signal" * place.stubborn,
        "its keeper is dead" * place.orphan,
        "a child of it runs" * place.descendants,
        f"earlier copies that still run: {place.forgotten}" * bool(place.forgotten),
        "its program is missing" * place.unlaunchable,
        "its next sweep fails" * place.cleanup_fails,
        "it waits on an engine, a download or data" * place.stalled,
        "the engine's next answer is lost" * bool(engine and engine.loses_answer),
        "the engine refuses the next signal" * bool(engine and engine.refuses_kill),
        "a template's data has changed" * bool(rendering and rendering.stale),
        "it has not been told of a changed template" * bool(rendering and rendering.pending),
        _on_the_way(place),
    )


def _identity(process: RunIdentity | None) -> str:
    if isinstance(process, Identity):
        number = f"start {process.start}" if process.inode is None else f"inode {process.inode}"
        return f"PID {process.pid} (boot {process.boot}, {number})"
    return "a container" if process else ""


def _timers(pending: Pending, task: str | None) -> Iterable[str]:
    return (
        f"{timer} in {left:g}\N{NO-BREAK SPACE}s" if left else f"{timer} is due"
        for (owner, timer), left in pending.timers
        if owner == task
    )


def _on_the_way(place: HostTask) -> str:
    events = ", ".join(event.kind for event in place.inbox)
    return events and f"on the way to the agent: {events}"


def _phrases(*phrases: str) -> tuple[str, ...]:
    return tuple(filter(None, phrases))
