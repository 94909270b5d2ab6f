"""A line on standard error that shows how a long job is getting on."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

PIPED_EVERY = 15.0


@contextmanager
def progress(start: str) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal. Elsewhere a plain line now and then."""
    console = Console(stderr=True, highlight=False)
    if console.is_terminal:
        with console.status(Text(start)) as status:
            yield lambda text: status.update(Text(text))
        return
    yield now_and_then(lambda text: console.print(Text(text), soft_wrap=True))


def now_and_then(show: Callable[[str], None]) -> Callable[[str], None]:
    last = time.monotonic()

    def say(text: str) -> None:
        nonlocal last
        if time.monotonic() - last >= PIPED_EVERY:
            last = time.monotonic()
            show(text)

    return say
