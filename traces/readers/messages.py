"""The facts inside the message of a task event."""

import re
from functools import lru_cache

from ...model.events import EventType as T
from .observations import Observation
from .patterns import lazy
from .times import duration

LEAKED = "Resources may have been leaked"

_EXIT = lazy(r"Exit Code: (-?\d{1,12})(?:, Signal: (\d{1,3}))?")
_EXIT_MESSAGE = lazy(r'Exit Message: "?(.*?)"?$', re.DOTALL)
_WAIT = lazy(r"(?:restarting in|Waiting|shutdown_delay of) (\d\S*)")
_LOST = "error waiting on process"


def exit_code(event: Observation) -> int | None:
    found = _EXIT.match(event.text)
    return int(found[1]) if found else None


def by_sigkill(event: Observation) -> bool:
    return exit_signal(event) == 9


def exit_signal(event: Observation) -> int:
    """The signal that ended the task. Docker shows one only in the exit code."""
    found = _EXIT.match(event.text)
    if not found:
        return 0
    return int(found[2] or 0) or (int(found[1]) - 128 if 128 < int(found[1]) < 160 else 0)


def exit_message(event: Observation) -> str:
    """What the driver says of an exit besides its code, such as `OOM Killed`."""
    found = _EXIT_MESSAGE.search(event.text)
    return found[1].replace('\\"', '"') if found else ""


def wait(event: Observation) -> float | None:
    """The delay or timeout that the event announces."""
    return _wait_in(event.text)


@lru_cache(maxsize=256)  # Several checks ask of each event.
def _wait_in(text: str) -> float | None:
    found = _WAIT.search(text)
    return duration(found[1]) if found else None


def lost_executor(event: Observation) -> bool:
    """A Terminated that reports the loss of the task's parent, and not the end of the task."""
    return _LOST in event.text and event.what == T.TERMINATED


def hung_up(event: Observation) -> bool:
    """The client itself closed the connection to the executor."""
    return "code = Canceled" in event.text


def met_stranger(event: Observation) -> bool:
    """Something took the connection at the executor's address, and did not speak its protocol."""
    return "preface" in event.text


def gave_up(failed_kill: Observation) -> bool:
    return LEAKED in failed_kill.text


def says_not_running(event: Observation) -> bool:
    return event.what == T.ALLOC_UNHEALTHY and event.text.startswith("Task not running by")


def by_check(event: Observation) -> bool:
    return event.text.startswith("healthcheck")


def beyond_policy(event: Observation) -> bool:
    return event.text.startswith("Exceeded allowed attempts")


def for_all_tasks(event: Observation) -> bool:
    return "all tasks" in event.text


def contradict(one: Observation, other: Observation) -> bool:
    """Whether two messages state different facts. Mere wording differs from source to source."""
    if one.text == other.text or not (one.text and other.text):
        return False
    if len({exit_code(one), exit_code(other)} - {None}) > 1:
        return True
    waits = [seconds for seconds in (wait(one), wait(other)) if seconds is not None]
    if waits and min(waits) < 0.6 * max(waits):  # The web page rounds a delay.
        return True
    return any(fact(one) != fact(other) for fact in (by_check, beyond_policy, for_all_tasks))


def is_forced(collection: Observation) -> bool:
    """Asked for by ID, which is also how a client drops what the servers no longer list."""
    return collection.text in ("forced collection", "")
