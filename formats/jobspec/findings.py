"""What is wrong with a job file, and what is only worth a note."""

from ..errors import InputError
from ..phrases import counted
from ..source import Position

MAX_FAULTS_SHOWN = 20
MAX_FAULTS = 1000


class Findings:
    def __init__(self) -> None:
        self._faults: dict[str, int] = {}  # each line of the report, and where it is sorted in
        self._notes: dict[str, Position] = {}

    def fault(self, at: Position, message: str) -> None:
        self.error(InputError(f"{at}: {message}"), at)

    def error(self, error: InputError, near: Position | None = None) -> None:
        """A fault whose message has its own place, which may be outside the job file."""
        self._faults.setdefault(str(error), near.offset if near else -1)
        if near and len(self._faults) > MAX_FAULTS:
            raise InputError(f"{near}: reading stopped after {counted(MAX_FAULTS, 'fault')}")

    def note(self, at: Position, message: str) -> None:
        """Said once, at the first place that calls for it."""
        self._notes.setdefault(message, at)

    def notes(self) -> tuple[str, ...]:
        in_order = sorted(self._notes.items(), key=lambda note: note[1].offset)
        return tuple(f"{at}: {message}" for message, at in in_order)

    def raise_faults(self) -> None:
        lines = sorted(self._faults, key=self._faults.__getitem__)[:MAX_FAULTS_SHOWN]
        if len(lines) == 1:
            raise InputError(lines[0])
        if hidden := len(self._faults) - len(lines):
            lines.append(f"and {hidden} more")
        if lines:
            raise InputError("\n".join([f"{len(self._faults)} faults in the job file:", *lines]))
