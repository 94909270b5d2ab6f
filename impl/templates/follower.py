"""Keeps one run's templates up with their data. What a change does to it is the machine's call."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Callable, Coroutine, Iterable
from pathlib import Path
from typing import Any, TypeVar

from ...formats.assignment import Assignment, NodeInfo
from ...formats.group_spec import change_rule, role_of
from ...formats.job import TaskBlock
from ...formats.templates.queries import DataQuery
from ...model.cluster import waits_when_refused
from ...model.events import Event, EventType, Notice, On
from ..prepare.errors import HOOK_FAILED, PrepareError
from ..retries import LONGEST_PAUSE, log_failure, pause_after
from ..threads import in_thread
from .data import DataAnswer, TaskReader, TemplateData
from .files import Replaced, TemplateDraft, TemplateFiles

PATIENCE = 3.0
"""How long an answer may take before it counts as missing."""
FIRST_LOOK = 1.0
"""A program that has only just started may have no handler for its change_signal yet."""
BETWEEN_LOOKS = 0.05
NAMED_QUERIES = 3

T = TypeVar("T")


class DataMissing(Exception):
    """Its text is for the task's event."""


class TemplateFollower:
    def __init__(
        self,
        context: tuple[Assignment, TaskBlock, NodeInfo, Path],
        data: TemplateData,
        post: Callable[[Event], None],
        threads: asyncio.Semaphore,
    ) -> None:
        self._context, self._data, self._post, self._threads = context, data, post, threads
        assignment, self._task, self._node, _ = context
        self._stirred = asyncio.Event()
        self._reader = TaskReader(assignment, self._task.name, self._stirred.set)
        self._queries: set[DataQuery] = set()
        self._answers: dict[DataQuery, DataAnswer] | None = None  # that the drafts were made from
        self._drafts: list[TemplateDraft] = []
        self._job: asyncio.Task[None] | None = None
        self._in_thread: asyncio.Future[Any] | None = None
        self._is_watching = self._owes_pending = False
        self._missed = ""
        self._complaints: set[str] = set()
        # By position, the serial number of the change that was last told, and last answered.
        # 0 stands for any that an earlier agent told of: its splay may end before the first look.
        self._serials = itertools.count(1)
        self._told = dict.fromkeys(range(len(self._task.templates)), 0)
        self._answered: dict[int, int] = {}

    async def prepare(self) -> None:
        """Raises DataMissing or PrepareError. A file from an earlier run need not wait for data."""
        self._files, self._answers = await self._blocking(self._load), None
        await self._look()
        await self._blocking(lambda: self._files.place(self._drafts))
        if missed := self._missing(self._unplaced()):
            if self._is_refused_for_good():
                raise PrepareError(missed, True, HOOK_FAILED)
            self._missed = missed
            raise DataMissing(missed)
        if not self._files.followed:
            self._follow(set())

    def await_data(self) -> None:
        self._start(self._await_data())

    def watch(self) -> None:
        self._owes_pending = True
        self._stirred.set()
        if not self._is_watching:
            self._is_watching = True
            self._start(self._watch())

    def unwatch(self) -> None:
        """A write that is under way has read its data already. `stop` still waits for it."""
        if self._is_watching:
            self._is_watching = False
            self.close()

    def when_sent(self, signal: str) -> Callable[[], None]:
        """What to call once it has been sent. It does not answer a change that comes later."""
        templates = self._task.templates
        answered = {
            position: serial
            for position, serial in self._told.items()
            if change_rule(templates[position]).signal == signal
        }

        def sent() -> None:
            self._answered |= answered
            self._stirred.set()

        return sent

    def close(self) -> None:
        if self._job:
            self._job.cancel()
        self._follow(set())

    async def stop(self) -> None:
        """Returns once it writes no more."""
        self.close()
        if going := [each for each in (self._job, self._in_thread) if each]:
            await asyncio.wait(going)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        if self._job:
            self._job.cancel()
        self._job = asyncio.create_task(work)

    async def _await_data(self) -> None:
        """It also ends if something else is missing now, so that the task says what."""
        try:
            while self._missing(self._unplaced()) == self._missed:
                await self._next_stir()
                await self._look()
        except Exception as error:  # The preparation will meet it too, and say so.
            log_failure(f"{self._subject()}: cannot render its templates", error)
            await asyncio.sleep(LONGEST_PAUSE)
        self._post(Event(On.DATA_ARRIVED, self._task.name))

    async def _watch(self) -> None:
        await asyncio.sleep(FIRST_LOOK)
        failures, is_loaded = 0, False
        while True:
            try:
                if not is_loaded:
                    self._files, self._answers = await self._blocking(self._load), None
                    is_loaded = True
                failures = 0 if await self._keep_up() else failures + 1
            except Exception as error:
                log_failure(f"{self._subject()}: cannot render its templates yet", error)
                failures += 1
            await (asyncio.sleep(pause_after(failures)) if failures else self._next_stir())

    async def _keep_up(self) -> bool:
        """False if a file has yet to be written."""
        self._stirred.clear()
        if settled := [n for n, serial in self._answered.items() if self._told.get(n) == serial]:
            await self._blocking(lambda: self._files.settle(settled))
            self._told = {n: serial for n, serial in self._told.items() if n not in settled}
        await self._look()
        changed, failures = Replaced([], {})
        if any(self._files.is_news(draft) for draft in self._drafts):
            changed, failures = await self._blocking(lambda: self._files.replace(self._drafts))
        if self._owes_pending:
            changed, self._owes_pending = sorted({*changed, *self._files.pending}), False
        if changed:
            self._told |= dict.fromkeys(changed, next(self._serials))
            rules = {change_rule(self._task.templates[position]) for position in changed}
            self._post(Event(On.TEMPLATE_CHANGED, self._task.name, changes=tuple(sorted(rules))))
        self._complain({draft.position: self._trouble(draft) for draft in self._drafts} | failures)
        if self._answered.items() & self._told.items():  # A look may have cleared the stir.
            self._stirred.set()
        return not failures

    async def _look(self) -> None:
        """Make drafts from the data as it is. An answer may lead to further queries."""
        deadline = asyncio.get_running_loop().time() + PATIENCE
        while True:
            self._stirred.clear()
            answers = {query: self._data.answer(self._reader, query) for query in self._queries}
            if answers != self._answers:
                known = {query: a.rows for query, a in answers.items() if a.rows is not None}
                self._drafts = await self._blocking(functools.partial(self._files.drafts, known))
                self._answers = answers
            asked = {query for draft in self._drafts for query in draft.asked}
            # A draft with a fault does not say what it read.
            self._follow(asked | self._queries if any(d.fault for d in self._drafts) else asked)
            if not asked <= answers.keys():
                continue
            if all(answers[query] != DataAnswer() for query in asked):
                return
            try:
                async with asyncio.timeout_at(deadline):
                    await self._stirred.wait()
            except TimeoutError:
                return

    def _follow(self, queries: set[DataQuery]) -> None:
        self._queries = queries
        self._data.follow(self._reader, queries)

    async def _next_stir(self) -> None:
        """A fault may be mended with no word of it, as when a file is restored."""
        has_fault = any(answer.fault for answer in (self._answers or {}).values())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_PAUSE if has_fault else None):
                await self._stirred.wait()
        await asyncio.sleep(BETWEEN_LOOKS)

    def _load(self) -> TemplateFiles:
        return TemplateFiles(*self._context)

    async def _blocking(self, work: Callable[[], T]) -> T:
        async with self._threads:
            self._in_thread = started = in_thread(work)
            return await asyncio.shield(started)

    def _unplaced(self) -> list[TemplateDraft]:
        return [draft for draft in self._drafts if not self._files.is_placed(draft.position)]

    def _is_refused_for_good(self) -> bool:
        answers = self._answers or {}
        is_refused = any(answers[q].fault for draft in self._unplaced() for q in draft.missing)
        return is_refused and not waits_when_refused(role_of(self._task))

    def _missing(self, drafts: Iterable[TemplateDraft]) -> str:
        names = {self._named(query, draft) for draft in drafts for query in draft.missing}
        shown, more = sorted(names)[:NAMED_QUERIES], len(names) - NAMED_QUERIES
        if more > 0:
            shown.append(f"and {more} more")
        return f"Missing: {', '.join(shown)}" if shown else ""

    def _named(self, query: DataQuery, draft: TemplateDraft) -> str:
        if query in draft.unnamed:
            kind = query.kind.removesuffix("s")
            return f"a {kind} whose name is left out, since it may show a variable's value"
        name = query.as_in_nomad(self._reader.assignment.job.namespace, self._node.region)[:300]
        answer = (self._answers or {})[query]
        why = answer.fault or ("no answer yet" if answer.rows is None else "")
        return f"{name} ({why})" if why else name

    def _trouble(self, draft: TemplateDraft) -> str:
        """An answer that is only slow to come is none: the log says when servers are lost."""
        answers = self._answers or {}
        if faulty := [query for query in draft.asked if answers[query].fault]:
            return f"cannot read {self._named(faulty[0], draft)}"
        is_answered = all(answers[query].rows is not None for query in draft.missing)
        return draft.fault or (self._missing([draft]) if is_answered else "")

    def _complain(self, troubles: dict[int, str]) -> None:
        """Once for as long as each lasts."""
        complaints = {
            f'template "{self._task.templates[position].destination}" keeps its old file: {trouble}'
            for position, trouble in troubles.items()
            if trouble
        }
        for message in sorted(complaints - self._complaints):
            notice = Notice(EventType.HOOK_MESSAGE, message)
            self._post(Event(On.NOTICE, self._task.name, notice=notice))
        self._complaints = complaints

    def _subject(self) -> str:
        return f"task {self._task.name!r} of allocation {self._reader.assignment.id[:8]}"
