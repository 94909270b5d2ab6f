"""What a replay, a check and a run have in common."""

from abc import ABC, abstractmethod

HOLDS, VIOLATED, INCONCLUSIVE = "holds", "violated", "inconclusive"


class WithVerdict(ABC):
    @property
    @abstractmethod
    def verdict(self) -> str:
        """`holds`, `violated`, `inconclusive` or, of a replay, `suspected`."""

    @property
    @abstractmethod
    def broken(self) -> tuple[str, ...]:
        """The names of the invariants that are violated or suspected, sorted."""

    @abstractmethod
    def __str__(self) -> str:
        """The verdict and its story, as plain text."""

    def assert_holds(self) -> None:
        """Raise AssertionError with the whole story, unless the verdict is `holds`."""
        __tracebackhide__ = True  # for pytest
        if not self:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        """So that a bare `assert` cannot pass by accident."""
        return self.verdict == HOLDS

    def __repr__(self) -> str:
        broken = f": {', '.join(self.broken)}" if self.broken else ""
        return f"<{type(self).__name__} {self.verdict}{broken}>"
