"""A follower for each run whose templates may read data, from its preparation until its sweep."""

import asyncio
from collections.abc import Callable

from ...model.events import Event
from ..drivers.protocol import TaskContext, TaskRun
from ..templates.data import TemplateData
from ..templates.follower import TemplateFollower

RENDERING_AT_ONCE = 4


class Followers:
    def __init__(self, data: Callable[[], TemplateData]) -> None:
        self._data, self._threads = data, asyncio.Semaphore(RENDERING_AT_ONCE)
        self._of_runs: dict[TaskRun, TemplateFollower] = {}

    def of(self, run: TaskRun, context: TaskContext) -> TemplateFollower:
        def post(event: Event) -> None:
            run.post(event.kind, notice=event.notice, changes=event.changes)

        if run not in self._of_runs:
            self._of_runs[run] = TemplateFollower(context, self._data(), post, self._threads)
        return self._of_runs[run]

    def unwatch(self, run: TaskRun) -> None:
        if follower := self._of_runs.get(run):
            follower.unwatch()

    async def stop(self, run: TaskRun) -> None:
        if follower := self._of_runs.pop(run, None):
            await follower.stop()

    def close(self) -> None:
        for follower in self._of_runs.values():
            follower.close()
