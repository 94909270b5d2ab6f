"""What is wrong with a job file, and what is only worth a note."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError
from ..phrases import counted
from ..source import Position

MAX_FAULTS_SHOWN = 20
MAX_FAULTS = 1000
EVERY_RELEASE, LATER_RELEASES = "Nomad would refuse", "Nomad 1.11 would refuse"


class Findings:
    def __init__(self) -> None:
        self.faults: dict[str, int] = {}  # each line of the report, and where it is sorted in
        self.noted: dict[str, Position] = {}

    def fault(self, at: Position, message: str) -> None:
        self.error(InputError(f"{at}: {message}"), at)

    def error(self, error: InputError, near: Position | None = None) -> None:
        """A fault whose message has its own place, which may be outside the job file."""
        self.faults.setdefault(str(error), near.offset if near else -1)
        if near and len(self.faults) > MAX_FAULTS:
            raise InputError(f"{near}: reading stopped after {counted(MAX_FAULTS, 'fault')}")

    def note(self, at: Position, message: str) -> None:
        """Said once, at the first place that calls for it."""
        self.noted.setdefault(message, at)

    def notes(self) -> tuple[str, ...]:
        in_order = sorted(self.noted.items(), key=lambda note: note[1].offset)
        return tuple(f"{at}: {message}" for message, at in in_order)

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """After an error nothing more can be read, but the faults before it still count."""
        try:
            yield
        except InputError as error:
            self.error(error)
            self.raise_faults()

    def raise_faults(self) -> None:
        lines = sorted(self.faults, key=self.faults.__getitem__)[:MAX_FAULTS_SHOWN]
        if len(lines) == 1:
            raise InputError(lines[0])
        if hidden := len(self.faults) - len(lines):
            lines.append(f"and {hidden} more")
        if lines:
            raise InputError("\n".join([f"the job has {len(self.faults)} faults:", *lines]))
