"""A guard or an action that a user has written as a function, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, wraps
from types import MappingProxyType
from typing import Any

from ..formats.errors import InputError
from ..model import effects as fx
from ..model import states
from ..model.events import Event, EventType, On
from ..model.machine import SOUND
from ..model.table import Row, Turn
from ..properties.scenario import KILL_SIGNALS
from ..properties.spec.describe import one_of
from ._views import StoredTask, stored_fields

TIMERS = (
    On.BACKOFF_OVER, On.WINDOW_OVER, On.DELAY_OVER, On.KILL_TIMEOUT, On.DISCONNECT_TIMEOUT,
    On.PREPARE_TIMEOUT, On.SPLAY_OVER,
)  # fmt: skip
_TOLD = (On.START, On.END, On.KILL, On.RESTART, On.RESTART_ALL)


class Transition:
    """One event at one table. A guard reads it, and an action also acts through it."""

    def __init__(self, table: str, turn: Turn[Any, Event], may_act: bool) -> None:
        self._table, self._turn, self._may_act = table, turn, may_act

    @property
    def state(self) -> str:
        """The state that the row leads from."""
        return str(self._turn.state.phase)

    @property
    def event(self) -> str:
        return str(self._turn.event.kind)

    @property
    def exit_code(self) -> int | None:
        """That of an `exited` or a `probed`, if it is known."""
        return self._turn.event.exit.code

    @property
    def task(self) -> StoredTask:
        """The task of a row of the task table."""
        self._require("task", "`task`")
        return StoredTask(**stored_fields(self._turn.state.spec, self._turn.state))

    @property
    def tasks(self) -> Mapping[str, StoredTask]:
        """The allocation's tasks by name. A row of the task table sees only its own."""
        state = self._turn.state
        holder = state.allocation if isinstance(state, states.Entry) else state
        tasks = (state,) if isinstance(state, states.Task) else holder.tasks if holder else ()
        return MappingProxyType(
            {task.spec.name: StoredTask(**stored_fields(task.spec, task)) for task in tasks}
        )

    def holds(self, guard: str) -> bool:
        """Ask one of the table's built-in guards."""
        guards = built_in(self._table)[0]
        return bool(
            guards[one_of(guards, guard, f"guard of the {self._table} machine")](self._turn)
        )

    def do(self, action: str) -> None:
        """Run one of the table's built-in actions."""
        actions = built_in(self._table)[1]
        actions[one_of(actions, action, f"action of the {self._table} machine")](self._acting())

    def change(
        self, *, wish: str | None = None, attempts: int | None = None, failed: bool | None = None
    ) -> None:
        """Change what is stored of the task."""
        self._require("task", "`change`")
        turn = self._acting()
        if wish is not None:
            turn.state = turn.state._replace(wish=states.Wish(one_of(states.Wish, wish, "wish")))
        if attempts is not None:
            turn.state = turn.state._replace(attempts=_whole(attempts, "attempts"))
        if failed is not None:
            turn.state = turn.state._replace(failed=bool(failed))

    def signal(self, name: str) -> None:
        """Send a signal to the task's process."""
        self._require("task", "`signal`")
        name = one_of(KILL_SIGNALS, name, "signal that a simulated task obeys")
        self._acting().emit(fx.Signal(self._name(), name=name))

    def record(self, type: str, message: str = "") -> None:
        """Append an event to the task's history."""
        self._require("task", "`record`")
        kind = EventType(one_of(EventType, type, "type of task event"))
        self._acting().emit(fx.Note(self._name(), type=kind, message=str(message)))

    def set_timer(self, event: str, seconds: int | None) -> None:
        """Have the event come to this task or allocation after so long. None cancels it."""
        if self._table == "node":
            raise InputError("the node table has no timers")
        timer, turn = On(one_of(TIMERS, event, "timer")), self._acting()
        if seconds is None:
            turn.emit(fx.Disarm(self._name(), timer=timer))
        else:
            turn.emit(fx.Arm(self._name(), timer=timer, duration=_whole(seconds, "seconds")))

    def tell(self, task: str, event: str) -> None:
        """Pass an event from the allocation to one of its tasks."""
        self._require("allocation", "`tell`")
        kind = On(one_of(_TOLD, event, "event that an allocation passes to a task"))
        told = Event(kind, one_of(self.tasks, task, "task of this allocation"), for_group=True)
        self._acting().emit(fx.Tell(event=told))

    def _name(self) -> str | None:
        return self._turn.state.spec.name if self._table == "task" else None

    def _require(self, table: str, what: str) -> None:
        if self._table != table:
            raise InputError(f"{what} is for rows of the {table} table")

    def _acting(self) -> Turn[Any, Event]:
        if not self._may_act:
            raise InputError("a guard only asks, and cannot act")
        return self._turn


OwnFunction = Callable[[Transition], bool | None]
_Functions = dict[str, Callable[..., Any]]


def guards_and_actions(rows: Sequence[Row]) -> tuple[_Functions, _Functions]:
    """Each by its name."""
    guards = {guard.__name__: guard for row in rows for guard in row.when + row.unless}
    return guards, {action.__name__: action for row in rows for action in row.do}


@cache
def built_in(table: str) -> tuple[_Functions, _Functions]:
    return guards_and_actions(getattr(SOUND, table).rows)


@cache  # One function stays one guard or action, so that rows with it compare equal.
def for_table(function: OwnFunction, table: str, is_action: bool) -> Callable[..., Any]:
    what = f"the {'action' if is_action else 'guard'} {function.__name__}"
    if function.__name__ in built_in(table)[is_action]:
        raise InputError(f"the {table} machine already has {what}; give yours another name")

    @wraps(function)
    def called(turn: Turn[Any, Event]) -> bool | None:
        try:
            answer = function(Transition(table, turn, is_action))
        except Exception as error:
            raise RuntimeError(f"{what} raised {type(error).__name__}: {error}") from error
        if not is_action and not isinstance(answer, bool):
            raise RuntimeError(f"{what} returned {answer!r}, not True or False")
        return answer

    return called


def _whole(number: int, name: str) -> int:
    if type(number) is not int or number < 0:
        raise InputError(f"`{name}` takes a whole number, 0 or more")
    return number
