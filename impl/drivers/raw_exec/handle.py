"""The agent's hold on one process: a pidfd, which never follows its number to another."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator

from ....model.events import Identity
from ....model.identity import is_same_process
from ...keeper import processes

POLL_SECONDS = 1.0


class Handle:
    """One that cannot keep its pidfd opens another for each use, and proves the identity again."""

    def __init__(self, pidfd: int, process: Identity) -> None:
        self.pidfd: int | None = pidfd
        self.process = process
        self._poll: asyncio.TimerHandle | None = None

    @classmethod
    def on(cls, boot: str, pid: int) -> "Handle | None":
        """On whoever has the PID."""
        opened = processes.open_process(boot, pid)
        return cls(opened[0], Identity(*opened[1])) if opened else None

    @contextlib.contextmanager
    def opened(self) -> Iterator[int | None]:
        """None if it has no pidfd, and the process has gone."""
        if self.pidfd is not None:
            yield self.pidfd
        elif now := Handle.on(self.process.boot, self.process.pid):
            with contextlib.closing(now):
                yield now.pidfd if is_same_process(self.process, now.process) else None
        else:
            yield None

    def lives(self) -> bool:
        with self.opened() as pidfd:
            return pidfd is not None and not processes.has_exited(pidfd)

    def wait_status(self) -> int | None:
        with self.opened() as pidfd:
            return None if pidfd is None else processes.wait_status(pidfd, self.process)

    def watch(self, ended: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def notice() -> None:
            self._unwatch()
            ended()

        def poll() -> None:
            self._poll = loop.call_later(POLL_SECONDS, poll)
            with contextlib.suppress(OSError):
                if not self.lives():
                    notice()

        if self.pidfd is None:
            self._poll = loop.call_later(POLL_SECONDS, poll)
        else:
            loop.add_reader(self.pidfd, notice)

    def close(self) -> None:
        self._unwatch()
        pidfd, self.pidfd = self.pidfd, None
        if pidfd is not None:
            close_quietly(pidfd)

    def _unwatch(self) -> None:
        if self._poll:
            self._poll.cancel()
        if self.pidfd is not None:
            asyncio.get_running_loop().remove_reader(self.pidfd)


def close_quietly(descriptor: int) -> None:
    with contextlib.suppress(OSError):  # Linux frees the number whatever it answers.
        os.close(descriptor)
