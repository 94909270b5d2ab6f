"""Downloads and templates, each in a thread of its own, and only so many at once."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from typing import NamedTuple

from ..threads import in_thread

Work = Callable[[threading.Event], None]
"""It gives up soon after the event is set."""


class _Preparation(NamedTuple):
    job: asyncio.Task[None]
    began: threading.Event
    cancelled: threading.Event


class Preparations:
    def __init__(self, at_once: int) -> None:
        self.going: dict[Hashable, _Preparation] = {}
        self._limit = asyncio.Semaphore(at_once)

    def start(self, key: Hashable, work: Work, done: Callable[[Exception | None], None]) -> None:
        began, cancelled = threading.Event(), threading.Event()

        async def prepare() -> None:
            failure = None
            async with self._limit:
                began.set()
                try:
                    await in_thread(lambda: work(cancelled))
                except Exception as error:
                    failure = error
            if self.going.pop(key, None):
                done(failure)

        self.going[key] = _Preparation(asyncio.create_task(prepare()), began, cancelled)

    async def cancel(self, key: Hashable) -> None:
        """Returns once it writes no more."""
        if preparation := self.going.pop(key, None):
            preparation.cancelled.set()
            if not preparation.began.is_set():  # It waits for its turn, behind long downloads.
                preparation.job.cancel()
            await asyncio.wait([preparation.job])

    def close(self) -> None:
        for preparation in self.going.values():
            preparation.cancelled.set()
            preparation.job.cancel()
