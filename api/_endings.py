"""The ways in which a run can end."""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from ..properties.reports import story
from ..properties.search.endings import FoundEndings

R = TypeVar("R")


class Endings(Generic[R]):
    """A witness for each way in which a run can end, the shortest first. It acts as their list."""

    def __init__(self, found: FoundEndings, runs: Sequence[R], stories: Sequence[str]) -> None:
        self._found, self._runs, self._stories = found, runs, stories

    @property
    def summaries(self) -> list[str]:
        """What sets each ending apart, in words."""
        return [ending.summary for ending in self._found.endings]

    @property
    def complete(self) -> bool:
        """Whether the search came to its end. If not, there may be more endings."""
        return self._found.cut_short is None

    def __len__(self) -> int:
        return len(self._runs)

    def __getitem__(self, number: int) -> R:
        return self._runs[number]

    def __iter__(self) -> Iterator[R]:
        return iter(self._runs)

    def __repr__(self) -> str:
        found = self._found
        headline = story.describe_endings(len(self), found.states, found.cut_short)
        return "\n\n".join([headline, *self._stories])
