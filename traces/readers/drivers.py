"""What an agent's log shows of a task's driver and container."""

from .context import ReadContext
from .log_records import LogRecord, container_of, names_of
from .observations import InputSource, TaskSettings
from .patterns import lazy

START_GAP = 1.0
"""A driver's line of a started container names no task. The Started event follows within this."""

CONTAINER_STARTED = "started container"
DRIVER_NAME = lazy(r"[\w-]{1,40}")
_CONTAINER_ID = lazy(r"(?<![\w:])[0-9a-f]{64}\b")


class DriverReader:
    def __init__(self, context: ReadContext) -> None:
        self.context = context
        self._known: set[tuple[str, str]] = set()
        self._starting: dict[int, tuple[float, LogRecord | None]] = {}  # by stream
        self._nameless: LogRecord | None = None  # the last that gave only a container

    def take(self, record: LogRecord, time: float, source: InputSource) -> None:
        """A record with the key `driver`."""
        alloc, task = names_of(record)
        if alloc and task:
            self._note(record, source, alloc, task)
            return
        if container_of(record):
            self._nameless = record
        if record.message == CONTAINER_STARTED:
            earlier = self._starting.get(source.stream)
            is_alone = not earlier or abs(time - earlier[0]) > START_GAP
            self._starting[source.stream] = time, record if is_alone else None

    def started(self, time: float, source: InputSource, alloc: str, task: str) -> None:
        since, record = self._starting.get(source.stream, (0, None))
        if record and 0 <= time - since <= START_GAP:
            del self._starting[source.stream]
            self._note(record, source, alloc, task)

    def message(self, text: str, source: InputSource, alloc: str, task: str) -> None:
        """The message of a task's event can name its container."""
        if len(text) > 64 and "in use" not in text and (found := _CONTAINER_ID.search(text)):
            self.context.container(found[0], alloc, task)
            if self._nameless and container_of(self._nameless) == found[0][:12]:
                self._note(self._nameless, source, alloc, task)

    def _note(self, record: LogRecord, source: InputSource, alloc: str, task: str) -> None:
        context, driver = self.context, str(record.keys.get("driver"))
        if container := container_of(record):
            context.container(container, alloc, task)
        if (alloc, task) not in self._known and DRIVER_NAME.fullmatch(driver):
            self._known.add((alloc, task))
            settings = TaskSettings(source, context.line, alloc, task=task, driver=driver)
            settings.quote = context.quote()
            context.evidence.settings.append(settings)
