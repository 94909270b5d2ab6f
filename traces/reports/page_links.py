"""Text of the input on the page, and the panels that show its lines."""

import html

from ...formats.phrases import printable
from ..conformance.findings import Cite
from .lanes import Lane
from .result import MAX_UNEXPLAINED, ReplayResult


def escaped(text: str) -> str:
    return html.escape(printable(text))


def note(text: str) -> str:
    return f'<p class="quiet">{escaped(text)}</p>' if text else ""


class Links:
    """Keeps a panel for each source line that something links to."""

    def __init__(self, result: ReplayResult) -> None:
        self.lines: list[str] = []
        decisive = [cite for one in result.explanations for cite in one.evidence[:1]]
        decisive += [one.step for one in result.unexplained[:MAX_UNEXPLAINED]]
        self._decisive = {(cite.file, cite.line, cite.label) for cite in decisive}
        self._ids: dict[tuple[str, int, str], str] = {}

    def link(self, cite: Cite) -> str:
        key = cite.file, cite.line, cite.quote or cite.label
        if key not in self._ids:
            name = self._ids[key] = f"line-{len(self._ids)}"
            self.lines.append(
                f'<aside id="{name}"><a class="close" href="#none">close</a>'
                f"<b>{escaped(cite.file)}:{cite.line}</b><pre>{escaped(key[2])}</pre></aside>"
            )
        return f"#{self._ids[key]}"

    def is_cited(self, lane: Lane) -> bool:
        return any(mark.guilty or self.is_decisive(mark) for mark in lane.marks)

    def is_decisive(self, mark: Cite) -> bool:
        return (mark.file, mark.line, mark.label) in self._decisive
