"""The lines that the agent logs when a task, an allocation or a check fails."""

import logging
from collections.abc import Iterable

from ..formats.history import TaskEvent
from ..impl.embedded.plane import EmbeddedPlane
from ..impl.embedded.records import Occupant
from ..impl.ports import Held, Store, StoreChange
from ..impl.supervisor import NodeSupervisor
from ..model.effects import Note
from ..model.events import ClientStatus, EventType
from ..model.status import client_status
from .observed_store import ObservedStore
from .plain import check_answer, one_line, timestamp

MAX_QUOTED = 300

log = logging.getLogger("allocward")


class FailureLog:
    _supervisor: NodeSupervisor

    def __init__(self) -> None:
        self._failing: dict[str, set[tuple[str | None, str, str]]] = {}  # checks, by allocation

    def observing(self, store: Store) -> Store:
        return ObservedStore(store, self._see)

    def begin(self, supervisor: NodeSupervisor) -> None:
        """Before the agent's first turn."""
        self._supervisor = supervisor
        supervisor.host.check_listeners.append(self._see_checks)
        if isinstance(supervisor.plane, EmbeddedPlane):
            supervisor.plane.on_change = _see_slots

    def _see(self, change: StoreChange) -> None:
        held = change.held
        for event in change.events:
            note = event.note
            # A restart that was asked for gives no reason.
            if note.task and (note.fails or (note.type is EventType.RESTARTING and note.subject)):
                story = _story(held.histories[note.task].events, event)
                log.warning('task "%s" of %s has failed: %s', note.task, _named(held), story)
        before = self._supervisor.agent.held.get(held.id)  # It has yet to take the change.
        if _has_failed(held) and before and not _has_failed(before):
            names = ", ".join(f'"{name}"' for name, each in held.histories.items() if each.failed)
            log.error("%s has failed, because of task %s", _named(held), names)

    def _see_checks(self, alloc_id: str) -> None:
        held, before = self._supervisor.agent.held.get(alloc_id), self._failing.pop(alloc_id, set())
        if held is None:
            return
        for result in self._supervisor.host.check_results(alloc_id):
            key = result.task, result.service, result.name
            what = f'check "{result.name}" of service "{result.service}" in {_named(held)}'
            if result.status == "failure":
                self._failing.setdefault(alloc_id, set()).add(key)
                if key not in before:
                    log.warning(
                        "%s is failing: %s",
                        what,
                        check_answer(result.status_code, result.output, MAX_QUOTED),
                    )
            elif result.status == "success" and key in before:
                log.info("%s passes again", what)


def _see_slots(changed: Iterable[Occupant]) -> None:
    for occupant in changed:
        placed = occupant.assignment
        if occupant.ended is ClientStatus.FAILED:
            what = f"allocation {placed.id[:8]} ({placed.name})"
            if occupant.due:
                log.info("%s will be replaced at %s", what, timestamp(occupant.due))
            else:
                log.error(
                    "%s will not be replaced: its reschedule policy has no attempt left", what
                )


def _story(events: tuple[TaskEvent, ...], decision: TaskEvent) -> str:
    """What ended the run, and then what was decided."""
    earlier = (
        [event.note for event in events[: events.index(decision)]] if decision in events else []
    )
    note = decision.note
    if note.type not in (EventType.RESTARTING, EventType.NOT_RESTARTING):
        return _quoted(note)
    then = f"it is not restarted ({note.message})" if note.fails else note.message.lower()
    # An exit that a failing check has caused says less than the check.
    by_check = [each for each in earlier[-3:] if each.type is EventType.RESTART_SIGNALED]
    causes = [each for each in by_check if each.message.startswith("healthcheck")] or earlier[-1:]
    return "; ".join([*map(_quoted, causes[-1:]), then])


def _quoted(note: Note) -> str:
    return one_line(f"{note.type}: {note.message}", MAX_QUOTED)


def _has_failed(held: Held) -> bool:
    return client_status(held.entry) is ClientStatus.FAILED


def _named(held: Held) -> str:
    return f"allocation {held.id[:8]}" + (f" ({held.assignment.name})" if held.assignment else "")
