"""What templates need of whoever has the services and the variables."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

from ...formats.assignment import Assignment
from ...formats.templates.queries import DataQuery, DataRow


class DataAnswer(NamedTuple):
    rows: Sequence[DataRow] | None = None  # None: not known, which is never taken for "none"
    fault: str = ""  # why the rows are not known, or may be out of date


class TaskReader(NamedTuple):
    assignment: Assignment
    task: str
    wake: Callable[[], None]
    """Called whenever one of its answers may have changed."""

    @property
    def key(self) -> tuple[str, str]:
        return self.assignment.id, self.task


class TemplateData(Protocol):
    """Neither method blocks, and rows that were given out never change."""

    def follow(self, reader: TaskReader, queries: Collection[DataQuery]) -> None:
        """These replace the queries that it followed before."""

    def answer(self, reader: TaskReader, query: DataQuery) -> DataAnswer:
        """To a query that it follows."""
