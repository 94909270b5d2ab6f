"""The console that commands print their results on."""

from rich.console import Console


class Terminal(Console):
    def on_broken_pipe(self) -> None:
        """Leave it to `main`. Rich would exit with status 1, which here means a violation."""
        raise BrokenPipeError
