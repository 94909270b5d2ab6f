"""What a notebook shows and a terminal prints."""

import re
import shutil
import subprocess
from typing import Any

from ..properties.spec import diagrams

_WITHOUT_DOT = (
    "*Graphviz's `dot` was not found or failed, so this is Mermaid, which JupyterLab 4.1 draws.*"
)


class Figure:
    """A table or a picture. A notebook shows it, and `str` gives it as text."""

    def __init__(self, text: str, *, svg: str | None = None, markdown: str | None = None) -> None:
        self._text, self._svg, self._markdown = text, svg, markdown

    @property
    def svg(self) -> str | None:
        """The picture as an SVG document, or None if there is none."""
        return self._svg

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if self._svg:
            return {"image/svg+xml": self._svg}
        return {"text/markdown": self._markdown or self._text}


def diagram(drawing: diagrams.Drawing) -> Figure:
    source = diagrams.mermaid([drawing])
    fallback = f"```mermaid\n{source}```\n\n{_WITHOUT_DOT}"
    return Figure(source, svg=_by_graphviz(diagrams.dot([drawing])), markdown=fallback)


def _by_graphviz(source: str) -> str | None:
    if not (program := shutil.which("dot")):
        return None
    try:
        done = subprocess.run(
            [program, "-Tsvg"], input=source, capture_output=True, encoding="utf-8", check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    # The prologue names Graphviz's version, and titles would show internal IDs as tooltips.
    svg = re.search(r"<svg.*", done.stdout, re.DOTALL)
    return svg and re.sub(r"(<!--.*?-->|<title>.*?</title>)\n", "", svg[0])
