"""The files of one task's templates that read data, and their record. For use in a thread."""

import contextlib
import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...formats.assignment import Assignment, NodeInfo
from ...formats.job import TaskBlock
from ...formats.templates.queries import DataQuery, DataRow
from ..prepare.environment import environment_of
from ..prepare.errors import StepFailed, reason
from ..prepare.records import load_record, save_record
from ..prepare.registrations import registrations
from ..prepare.task import files_of, template_step
from ..prepare.templates import render_text, variables_of, write_template

KnownRows = Mapping[DataQuery, Sequence[DataRow]]


class TemplateDraft(NamedTuple):
    position: int  # among the task's templates
    text: str | None = None  # None: it has a fault, or data is missing
    asked: tuple[DataQuery, ...] = ()
    missing: tuple[DataQuery, ...] = ()
    unnamed: tuple[DataQuery, ...] = ()  # Those asked whose names may come from a variable's value.
    inputs: str = ""
    fault: str = ""


class Replaced(NamedTuple):
    changed: list[int]
    failures: dict[int, str]  # of those whose files could not be written


class TemplateFiles:
    def __init__(
        self, assignment: Assignment, task: TaskBlock, node: NodeInfo, alloc_dir: Path
    ) -> None:
        self._assignment, self._task, self._node = assignment, task, node
        self._files = files = files_of(task, alloc_dir)
        self._environment = environment_of(assignment, task, node, files.alloc_dir, files.owner)
        self._record = load_record(files.alloc_dir, task.name)
        self._states = self._record.template_states

    @property
    def pending(self) -> list[int]:
        return [position for position, state in enumerate(self._states) if state.is_pending]

    @property
    def followed(self) -> list[int]:
        pairs = enumerate(zip(self._task.templates, self._states, strict=False))
        return [
            n for n, (t, state) in pairs if state.reads_data and not (t.once and state.is_placed)
        ]

    def is_placed(self, position: int) -> bool:
        return self._states[position].is_placed

    def is_news(self, draft: TemplateDraft) -> bool:
        """The same data is no change, even if the text shows the time."""
        return draft.text is not None and draft.inputs != self._states[draft.position].inputs

    def drafts(self, known: KnownRows) -> list[TemplateDraft]:
        return [self._draft(position, known) for position in self.followed]

    def place(self, drafts: Sequence[TemplateDraft]) -> None:
        """For a new run. A template that fails keeps the file that it has. Raises PrepareError."""
        for draft in drafts:
            with template_step(self._task.templates[draft.position]):
                if draft.fault and not self.is_placed(draft.position):
                    raise StepFailed(draft.fault)
                if not self._would_restart_again(draft):
                    self._write(draft, is_change=False)
        self.settle(self.pending)

    def replace(self, drafts: Sequence[TemplateDraft]) -> Replaced:
        """Under a task that runs."""
        replaced = Replaced([], {})
        for draft in drafts:
            try:
                if self._write(draft, is_change=True):
                    replaced.changed.append(draft.position)
            except (OSError, StepFailed) as error:
                replaced.failures[draft.position] = reason(error)
        return replaced

    def settle(self, positions: Collection[int]) -> None:
        """The task has had its answer to these changes."""
        for position in set(positions).intersection(self.pending):
            self._states[position].is_pending = False
        if positions:
            self._save()

    def _draft(self, position: int, known: KnownRows) -> TemplateDraft:
        template = self._task.templates[position]
        source = self._states[position].source or template.data
        try:
            text, asked, missing = render_text(template, source, self._environment, known)
            variables_of(template, text or "")
        except StepFailed as error:
            return TemplateDraft(position, fault=str(error))
        unnamed = {query for query in asked if not all(part in source for part in query[1:])}
        if unnamed and any(query.kind == "variable" and known.get(query) for query in asked):
            public = {query: rows for query, rows in known.items() if query.kind != "variable"}
            with contextlib.suppress(StepFailed):
                unnamed -= set(render_text(template, source, self._environment, public).asked)
        else:
            unnamed.clear()
        inputs = _digest(json.dumps([(query, known.get(query)) for query in asked], sort_keys=True))
        return TemplateDraft(position, text, asked, missing, tuple(unnamed), inputs)

    def _write(self, draft: TemplateDraft, *, is_change: bool) -> bool:
        """Whether the text is new."""
        template, before = self._task.templates[draft.position], self._states[draft.position]
        if draft.text is None or not self.is_news(draft):
            return False
        digest = _digest(draft.text)
        if digest == before.digest:
            self._states[draft.position] = replace(before, inputs=draft.inputs)
            self._save()
            return False
        # Until the last step the record claims no content, so after a crash it is written again.
        is_pending = before.is_pending or (is_change and template.change_mode != "noop")
        unsure = replace(before, inputs="", digest="", is_pending=is_pending)
        try:
            self._states[draft.position] = unsure
            if before.is_placed:
                self._save()
            running = self._task if is_change else None
            write_template(template, draft.text, self._environment, self._files, running)
        except (OSError, StepFailed):
            self._states[draft.position] = before
            self._save()
            raise
        variables = variables_of(template, draft.text)
        self._states[draft.position] = replace(
            unsure, is_placed=True, inputs=draft.inputs, digest=digest, env=variables
        )
        try:
            self._save()
        except OSError:
            self._states[draft.position] = unsure
            raise
        return True

    def _would_restart_again(self, draft: TemplateDraft) -> bool:
        """A task's own services leave while it restarts. That must not be its next change."""
        template = self._task.templates[draft.position]
        if not self._states[draft.position].is_pending or template.change_mode == "signal":
            return False
        own = registrations(self._assignment, self._task.name, self._node, self._files.alloc_dir)
        queries = {("service", row["ServiceName"]) for row in own} | {("services", "") for _ in own}
        return any((query.kind, query.name) in queries for query in draft.asked)

    def _save(self) -> None:
        self._record.merge_template_env(self._states)
        save_record(self._files.alloc_dir, self._task.name, self._record)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
