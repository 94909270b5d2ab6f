"""Go on after a fault, so that one reading of a file finds them all."""

from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InputError
from ..source import Position
from .evaluate import AlreadyReported, OutOfWork

Report = Callable[[InputError, Position], None]


@dataclass(slots=True)
class Attempt:
    """A `with` block that reports its fault instead of raising it, and then has `failed`."""

    report: Report
    near: Position
    failed: bool = False

    def __enter__(self) -> "Attempt":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, InputError) and not isinstance(error, OutOfWork):
            self.report(error, self.near)
            self.failed = True
        elif isinstance(error, AlreadyReported):
            self.failed = True
        return self.failed
