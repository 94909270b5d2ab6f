"""Running several searches side by side, where processes can be forked."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, MutableSequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Protocol, TypeVar, cast

from .explore import INTERRUPTED

Progress = Callable[[int, int, int], None]
"""Told how many searches are done, and the states and edges of all so far."""

POLL_SECONDS = 0.5
WORKER_DIED = "its process was killed, most likely for lack of memory"


class _Result(Protocol):
    cut_short: str | None


R = TypeVar("R", bound=_Result)
Work = Callable[[int, Callable[[int, int], None]], R]

_inherited: tuple[Work[Any], MutableSequence[int]]


def run_all(
    work: Work[R], count: int, jobs: int, on_progress: Progress | None
) -> tuple[list[R | None], str]:
    """The result of `work(n, report)` for each n, and why those that are None are missing."""
    results: list[R | None] = [None] * count
    forks = jobs > 1 and count > 1 and sys.platform == "linux"
    shared = multiprocessing.RawArray("q", 2 * count) if forks else [0] * (2 * count)
    counts = cast(MutableSequence[int], shared)

    def show() -> None:
        if on_progress:
            on_progress(count - results.count(None), sum(counts[::2]), sum(counts[1::2]))

    try:
        if forks:
            _in_processes(work, results, counts, jobs, show)
        else:
            _in_turn(work, results, counts, show)
    except BrokenProcessPool:
        return results, WORKER_DIED
    except KeyboardInterrupt:
        pass
    return results, INTERRUPTED


def _in_turn(
    work: Work[R], results: list[R | None], counts: MutableSequence[int], show: Callable[[], None]
) -> None:
    for at in range(len(results)):
        results[at] = result = _counted(work, at, counts, show)
        if result.cut_short == INTERRUPTED:
            return


def _in_processes(
    work: Work[R],
    results: list[R | None],
    counts: MutableSequence[int],
    jobs: int,
    show: Callable[[], None],
) -> None:
    """A machine holds closures, which cannot be pickled, so the workers inherit it by the fork."""
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _inherit, (work, counts))
    others = set(multiprocessing.active_children())
    running: dict[Future[R], int] = {pool.submit(_in_worker, at): at for at in range(len(results))}
    try:
        while running:
            for done in wait(running, POLL_SECONDS).done:
                results[running.pop(done)] = done.result()
            show()
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown(cancel_futures=True)


def _inherit(work: Work[Any], counts: MutableSequence[int]) -> None:
    global _inherited
    _inherited = work, counts
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.


def _in_worker(at: int) -> Any:
    work, counts = _inherited
    parent = multiprocessing.parent_process()

    def leave_if_orphaned() -> None:
        if parent and parent.pid != os.getppid():
            os._exit(1)

    return _counted(work, at, counts, leave_if_orphaned)


def _counted(work: Work[R], at: int, counts: MutableSequence[int], then: Callable[[], None]) -> R:
    def report(states: int, edges: int) -> None:
        counts[2 * at], counts[2 * at + 1] = states, edges
        then()

    return work(at, report)
