"""Work that would block the loop. A pool would not do: it keeps work that it failed to start."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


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
