"""Preparations that take time. What blocks gets a thread of its own, and only so many at once."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Hashable
from typing import NamedTuple

from ..threads import in_thread

Work = Callable[[threading.Event], None]
"""It gives up soon after the event is set."""

InThread = Callable[[Work], Awaitable[None]]


class _Preparation(NamedTuple):
    job: asyncio.Task[None]
    in_thread: threading.Event
    cancelled: threading.Event


class Preparations:
    def __init__(self, at_once: int) -> None:
        self.going: dict[Hashable, _Preparation] = {}
        self._limit = asyncio.Semaphore(at_once)

    def start(
        self,
        key: Hashable,
        steps: Callable[[InThread], Awaitable[None]],
        done: Callable[[Exception | None], None],
    ) -> None:
        working, cancelled = threading.Event(), threading.Event()

        async def block(work: Work) -> None:
            async with self._limit:
                working.set()
                await in_thread(lambda: work(cancelled))
                working.clear()
            if cancelled.is_set():
                raise asyncio.CancelledError

        async def prepare() -> None:
            failure = None
            try:
                await steps(block)
            except Exception as error:
                failure = error
            if self.going.pop(key, None):
                done(failure)

        self.going[key] = _Preparation(asyncio.create_task(prepare()), working, cancelled)

    async def cancel(self, key: Hashable) -> None:
        """Returns once it writes no more."""
        if preparation := self.going.pop(key, None):
            preparation.cancelled.set()
            if not preparation.in_thread.is_set():  # A thread cannot be cut short from outside.
                preparation.job.cancel()
            await asyncio.wait([preparation.job])

    def close(self) -> None:
        for preparation in self.going.values():
            preparation.cancelled.set()
            preparation.job.cancel()
