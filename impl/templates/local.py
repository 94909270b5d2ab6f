"""What templates read on a lone node: its own services and variables."""

from collections.abc import Collection

from ...formats.errors import InputError
from ...formats.templates.queries import DataQuery
from ..prepare.errors import reason
from .catalogue import Catalogue
from .data import DataAnswer, TaskReader
from .variables import VariableStore


class LocalData:
    def __init__(self, catalogue: Catalogue, variables: VariableStore, region: str) -> None:
        self._catalogue, self._variables, self._region = catalogue, variables, region
        catalogue.on_change = variables.on_change = self._changed
        self._readers: dict[tuple[str, str], TaskReader] = {}
        self._answers: dict[DataQuery, DataAnswer] = {}  # until the next change

    def follow(self, reader: TaskReader, queries: Collection[DataQuery]) -> None:
        if queries:
            self._readers[reader.key] = reader
        else:
            self._readers.pop(reader.key, None)

    def answer(self, reader: TaskReader, query: DataQuery) -> DataAnswer:
        if query.region not in ("", self._region):
            return DataAnswer(fault=f'a lone node knows only its own region, "{self._region}"')
        query = query._replace(namespace=query.namespace or reader.assignment.job.namespace)
        try:
            if query not in self._answers:
                self._answers[query] = self._look_up(query)
        except (InputError, OSError) as error:
            return DataAnswer(fault=reason(error))
        return self._answers[query]

    def _look_up(self, query: DataQuery) -> DataAnswer:
        if query.kind == "variable":
            row = self._variables.get(query.namespace, query.name)
            return DataAnswer([row] if row else [])
        if query.kind == "variables":
            return DataAnswer(self._variables.listed(query.namespace, query.name))
        return DataAnswer(self._catalogue.rows(query.namespace, query.name))

    def _changed(self) -> None:
        self._answers.clear()
        for reader in self._readers.values():
            reader.wake()
