"""What is wrong with a job file, and what is only worth a note."""

from ..errors import InputError
from ..source import Place

MAX_FAULTS_SHOWN = 20


class Findings:
    def __init__(self) -> None:
        self._faults: dict[tuple[int, str], Place] = {}
        self._notes: dict[str, Place] = {}

    def fault(self, at: Place, message: str) -> None:
        self._faults[at.offset, message] = at

    def note(self, at: Place, message: str) -> None:
        """Said once, at the first place that calls for it."""
        self._notes.setdefault(message, at)

    def notes(self) -> tuple[str, ...]:
        in_order = sorted(self._notes.items(), key=lambda note: note[1].offset)
        return tuple(f"{at}: {message}" for message, at in in_order)

    def raise_faults(self) -> None:
        shown = sorted(self._faults, key=lambda fault: fault[0])[:MAX_FAULTS_SHOWN]
        lines = [f"{self._faults[fault]}: {fault[1]}" for fault in shown]
        if len(lines) == 1:
            raise InputError(lines[0])
        if lines:
            raise InputError("\n".join([f"{len(self._faults)} faults in the job file:", *lines]))
