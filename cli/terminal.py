"""The console that commands print their results on."""

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text


class Terminal(Console):
    def on_broken_pipe(self) -> None:
        """Leave it to `main`. Rich would exit with status 1, which here means a violation."""
        raise BrokenPipeError


def put(console: Console, renderable: RenderableType, indent: int = 0, style: str = "") -> None:
    """Print line by line, so that no line ends in the spaces that pad it."""
    for segments in console.render_lines(Padding(renderable, (0, 0, 0, indent)), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, style=style, soft_wrap=True)
