"""The keeper's event loop. With nothing to do it sleeps without a timeout."""

import os
import select
import time
from collections.abc import Callable

Handler = Callable[[], object]


def is_readable(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))


class Poller:
    """A handler may be called when its descriptor has nothing to offer, and must not block."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._handlers: dict[int, Handler] = {}
        self._timers: dict[Handler, float] = {}

    def watch(self, descriptor: int, handler: Handler, events: int = select.EPOLLIN) -> None:
        change = self._epoll.modify if descriptor in self._handlers else self._epoll.register
        change(descriptor, events)
        self._handlers[descriptor] = handler

    def ignore(self, descriptor: int) -> None:
        """Closing alone would not do: a child that was just forked keeps the file open."""
        if self._handlers.pop(descriptor, None):
            self._epoll.unregister(descriptor)

    def close(self, descriptor: int) -> None:
        self.ignore(descriptor)
        os.close(descriptor)

    def later(self, seconds: float, handler: Handler) -> None:
        """If the handler is already due, its time stands."""
        self._timers.setdefault(handler, time.monotonic() + seconds)

    def turn(self) -> None:
        timeout = max(0, min(self._timers.values()) - time.monotonic()) if self._timers else None
        for descriptor, _ in self._epoll.poll(timeout):
            if handler := self._handlers.get(descriptor):
                handler()
        now = time.monotonic()
        for handler in [handler for handler, at in self._timers.items() if at <= now]:
            del self._timers[handler]
            handler()
