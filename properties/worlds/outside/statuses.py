"""Turns the statuses that a subject gives of one allocation into facts."""

from collections.abc import Iterator, Sequence

from ....formats.job_parts import SECOND
from ....model.events import ClientStatus, EventType, Exit
from ....model.invariants import facts as f
from ....model.specs import GroupSpec
from ....model.status import TaskState
from ...subject import SubjectEvent, SubjectStatus

EVENTS_KEPT = 10
"""By Nomad. A shorter history may lose none."""

_Key = tuple[int, str]


class SubjectStatuses:
    def __init__(self, group: GroupSpec) -> None:
        self.tasks = [task.name for task in group.tasks]
        self._histories: dict[str, list[_Key]] = {task: [] for task in self.tasks}
        self._known: set[tuple[str, _Key]] = set()

    def new_events(self, status: SubjectStatus) -> Iterator[tuple[float | None, f.Fact]]:
        """Each with its time in seconds, if it has one."""
        for task, state in (status["TaskStates"] or {}).items():
            events = state.get("Events") or ()
            keys = [(event["Time"], event["Type"]) for event in events]
            if _has_lost_some(self._histories[task], keys):
                yield None, f.Rewritten(task)
            self._histories[task] = keys
            for key, event in zip(keys, events, strict=True):
                if (task, key) not in self._known and event["Type"] in list(EventType):
                    self._known.add((task, key))
                    yield event["Time"] / SECOND, _recorded(task, event)

    def report(self, status: SubjectStatus, remains: tuple[str, ...]) -> f.Reported:
        """It counts as finished only once every task is dead, as the invariants have it."""
        shown = status["TaskStates"] or {}
        words = (shown[task]["State"] if task in shown else "pending" for task in self.tasks)
        states = tuple(map(TaskState, words))
        overall = ClientStatus(status["ClientStatus"])
        if overall.is_terminal and set(states) != {TaskState.DEAD}:
            overall = ClientStatus.RUNNING
        return f.Reported(overall, states, remains)


def _has_lost_some(before: Sequence[_Key], now: Sequence[_Key]) -> bool:
    kept = [key for key in before if key in now]
    are_the_oldest = kept == list(before[len(before) - len(kept) :])
    return len(kept) < len(before) and not (are_the_oldest and len(now) >= EVENTS_KEPT)


def _recorded(task: str, event: SubjectEvent) -> f.Recorded:
    kind, message = EventType(event["Type"]), event.get("DisplayMessage", "")
    if kind is not EventType.TERMINATED:
        return f.Recorded(task, kind, message)
    # A code that comes with a message, other than of an OOM kill, is not one that was seen.
    oom = (event.get("Details") or {}).get("oom_killed") == "true"
    code = None if event.get("Message") and not oom else event.get("ExitCode")
    return f.Recorded(task, kind, message, Exit(code, event.get("Signal", 0), oom))
