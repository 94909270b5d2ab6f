"""What the simulated servers hold of one allocation, and the views that they give of it."""

from typing import NamedTuple

from ....model.events import ClientStatus, Copy, Event, On
from ....model.specs import GroupSpec
from ...steps import UPDATED_SIGNAL, Do, View


class ServerRecord(NamedTuple):
    views: tuple[int, ...] = (View.UNPLACED,)  # all that there have been, the present one last
    marked: ClientStatus | None = None  # over what the client last reported
    unseen: bool = False  # the agent has yet to get the present view
    rolled_back: bool = False  # that view has an index that the agent has seen before


_VIEW_AFTER = {
    Do.PLACE: View.PLACED,
    Do.PLACE_FINISHED: View.PLACED,
    Do.UPDATE: View.UPDATED,
    Do.MARK_UNKNOWN: View.UNKNOWN,
    Do.STOP: View.STOPPED,
    Do.STOP_ROLLED_BACK: View.STOPPED,
    Do.MARK_LOST: View.STOPPED,
    Do.PURGE: View.PURGED,
}
_MARKS = {
    Do.PLACE_FINISHED: ClientStatus.COMPLETE,
    Do.MARK_UNKNOWN: ClientStatus.UNKNOWN,
    Do.MARK_LOST: ClientStatus.LOST,
}
CHANGES = tuple(_VIEW_AFTER)


def allows(record: ServerRecord, change: Do) -> bool:
    present, after = record.views[-1], _VIEW_AFTER[change]
    return (present == View.UNPLACED) == (after == View.PLACED) and present < after


def changed(record: ServerRecord, change: Do) -> ServerRecord:
    views = (*record.views, _VIEW_AFTER[change])
    return ServerRecord(views, _MARKS.get(change), True, change is Do.STOP_ROLLED_BACK)


def present_view(record: ServerRecord, group: GroupSpec, finished: bool) -> Event:
    reported = ClientStatus.COMPLETE if finished else ClientStatus.PENDING
    if record.rolled_back:
        return Event(On.COPY, copy=Copy(group, View.PLACED, False, reported))
    return view(record, record.views[-1], group, record.marked or reported)


def view(
    record: ServerRecord, index: int, group: GroupSpec, shown: ClientStatus = ClientStatus.PENDING
) -> Event:
    if index in (View.UNPLACED, View.PURGED):
        return Event(On.ABSENT, list_index=index)
    if index >= View.UPDATED and View.UPDATED in record.views:
        tasks = tuple(task._replace(kill_signal=UPDATED_SIGNAL) for task in group.tasks)
        group = group._replace(tasks=tasks)
    return Event(On.COPY, copy=Copy(group, index, index != View.STOPPED, shown))
