"""A turn's decision about one allocation, in the form that is stored."""

from ..formats.assignment import Assignment
from ..formats.history import TaskEvent, TaskHistory
from ..model import effects as fx
from ..model.turn import Decision
from .ports import Deadline, Held, StoreChange


def change_of(
    held: Held, decision: Decision, copy: Assignment | None, now: int
) -> StoreChange | None:
    """None if there is nothing to store. `copy` came with the last event that was accepted."""
    deadlines = {
        key: after(now, left) if key in decision.armed else held.deadlines[key]
        for key, left in decision.timers
    }
    assignment, buried, histories, events = held.assignment, False, dict(held.histories), []
    for record in decision.records:
        if isinstance(record, fx.Note):
            history = histories.get(record.task or "", TaskHistory())
            # An exit has its true time, unless that would put the history out of order.
            time = (record.exit and record.exit.at) or now
            latest = history.events[-1].time if history.events else 0
            events.append(TaskEvent(max(time, latest), record))
            histories[record.task or ""] = history.adding(events[-1])
        else:
            buried = isinstance(record, fx.Bury)
            assignment = None if buried else copy
    is_same = (decision.entry, deadlines) == (held.entry, held.deadlines)
    if is_same and not events and assignment is held.assignment:
        return None
    changed = Held(held.id, decision.entry, assignment, histories, deadlines, now)
    return StoreChange(changed, tuple(events), buried)


def after(now: int, duration: float) -> Deadline:
    return Deadline(now + round(duration * 1e9), duration)
