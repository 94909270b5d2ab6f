"""Work that would block the loop. A pool would not do: it keeps work that it failed to start."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


class Background:
    """Coroutines that nobody waits for."""

    def __init__(self) -> None:
        self._jobs: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job

    def is_idle(self) -> bool:
        return not self._jobs

    async def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Raises RuntimeError if no thread can be started, as at a limit on processes."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


async def in_thread_or_here(work: Callable[[], T]) -> T:
    """For work that frees what is short, and so must not wait for a thread."""
    started = None
    with contextlib.suppress(RuntimeError):
        started = in_thread(work)
    return await started if started else work()
