"""One allocation's changes in one turn, which count for nothing until they are committed."""

from ..formats.assignment import Assignment
from ..formats.history import TaskEvent, TaskHistory
from ..model import effects as fx
from ..model.states import Entry
from .ports import Deadline, Held, StoreChange, TimerKey


class Draft:
    def __init__(self, held: Held, now: int) -> None:
        self.before = held
        self.entry = held.entry
        self.assignment = held.assignment
        self.deadlines = dict(held.deadlines)
        self.events: list[TaskEvent] = []
        self.buried = False
        self._effects: list[fx.Effect] = []
        self._now = now

    def take(
        self, entry: Entry, effects: tuple[fx.Effect, ...], offered: Assignment | None
    ) -> None:
        """Apply the records of one step, and keep its acts for after the commit."""
        self.entry = entry
        self._effects += effects
        for effect in effects:
            if type(effect) is fx.Note:
                happened = effect.exit.at if effect.exit else None
                self.events.append(TaskEvent(happened or self._now, effect))
            elif type(effect) is fx.Arm:
                self.deadlines[effect.task, effect.timer] = after(self._now, effect.duration)
            elif type(effect) is fx.Disarm:
                self.cancel((effect.task, effect.timer))
            elif type(effect) is fx.Accept:
                self.assignment, self.buried = offered, False
            elif type(effect) is fx.Bury:
                self.assignment, self.deadlines, self.buried = None, {}, True

    def cancel(self, key: TimerKey) -> None:
        self.deadlines.pop(key, None)

    def acts(self) -> list[fx.Act]:
        return [effect for effect in fx.combined(self._effects) if isinstance(effect, fx.Act)]

    def leaves_no_trace(self) -> bool:
        """Whether a power cut that undid this draft would be like one just before it.

        It would if nobody is told anything, and all that follows is a preparation, which can be
        repeated, or a child at its gate, which the power cut takes too. That child is released only
        after a synced commit, and a sync covers every commit before it.
        """
        acts = {type(act) for act in self.acts()}
        only_a_start = bool(acts) and acts <= {fx.Prepare, fx.Spawn}
        return only_a_start and not self.events and self.assignment is self.before.assignment

    def change(self) -> StoreChange | None:
        """What to store, if anything."""
        held = self.before
        if (
            not self.events
            and self.entry == held.entry
            and self.assignment is held.assignment
            and self.deadlines == held.deadlines
        ):
            return None
        histories = dict(held.histories)
        events = []
        for time, note in self.events:
            history = histories.get(note.task or "", TaskHistory())
            # An exit has its true time, unless that would put the history out of order.
            event = TaskEvent(max(time, history.events[-1].time if history.events else 0), note)
            histories[note.task or ""] = history.adding(event)
            events.append(event)
        changed = Held(held.id, self.entry, self.assignment, histories, self.deadlines, self._now)
        return StoreChange(changed, tuple(events), self.buried)


def after(now: int, duration: float) -> Deadline:
    return Deadline(now + round(duration * 1e9), duration)
