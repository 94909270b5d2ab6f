"""A lone node's services. Nothing is stored: after a restart the machine registers them again."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...formats.assignment import Assignment, NodeInfo
from ...formats.templates.queries import DataRow
from ...model import effects as fx
from ..ports import Held
from ..prepare.errors import PrepareError
from ..prepare.layout import alloc_dir
from ..prepare.registrations import registrations

log = logging.getLogger("allocward")


@dataclass(slots=True)
class _Scope:
    assignment: Assignment
    in_doubt: bool
    rows: list[DataRow] | None = None  # worked out only once a template asks


class Catalogue:
    def __init__(self, data_dir: Path, node: NodeInfo) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._data_dir, self._node = data_dir, node
        self._scopes: dict[tuple[str, str | None], _Scope] = {}

    def follow(self, held: Held, act: fx.Act) -> None:
        """It is shown every act of the host."""
        scope = self._scopes.get((held.id, act.task))
        match act:
            case fx.Register() if held.assignment:
                self._put(held.assignment, act.task, in_doubt=False)
            case fx.Deregister() if scope:
                self._remove(held.id, act.task)
            case fx.Probe() if held.assignment and not scope:
                # The agent before this one may have had it registered.
                self._put(held.assignment, act.task, in_doubt=True)
            case fx.Adopt() | fx.Sweep() if scope and scope.in_doubt:
                # The probe is answered. If it still serves, it is registered in this same turn.
                self._remove(held.id, act.task)

    def updated(self, held: Held) -> None:
        for task in (None, *held.histories):
            if held.assignment and (scope := self._scopes.get((held.id, task))):
                self._put(held.assignment, task, in_doubt=scope.in_doubt)

    def rows(self, namespace: str, name: str) -> list[DataRow] | None:
        """Of one service, or with no name of all. None while any is in doubt. Raises OSError."""
        found: list[DataRow] = []
        for (_, task), scope in self._scopes.items():
            if scope.assignment.job.namespace == namespace:
                own = [row for row in self._rows(scope, task) if name in ("", row["ServiceName"])]
                if own and scope.in_doubt:
                    return None
                found += own
        return sorted(found, key=lambda row: row["ID"])

    def _put(self, assignment: Assignment, task: str | None, *, in_doubt: bool) -> None:
        """One with no service is kept too, since an update in place may give it some."""
        group = assignment.group
        owners = [each for each in group.tasks if each.name == task] if task else [group]
        has_any = any(each.provider == "nomad" for owner in owners for each in owner.services)
        self._remove(assignment.id, task)
        self._scopes[assignment.id, task] = _Scope(assignment, in_doubt, None if has_any else [])
        if has_any:
            self.on_change()

    def _remove(self, alloc_id: str, task: str | None) -> None:
        if (scope := self._scopes.pop((alloc_id, task), None)) and scope.rows != []:
            self.on_change()

    def _rows(self, scope: _Scope, task: str | None) -> list[DataRow]:
        if scope.rows is None:
            directory = alloc_dir(self._data_dir, scope.assignment.id)
            try:
                scope.rows = [*registrations(scope.assignment, task, self._node, directory)]
            except PrepareError as error:  # One job's fault must not hide the others' services.
                log.warning("allocation %s has no services: %s", scope.assignment.id[:8], error)
                scope.rows = []
        return scope.rows
