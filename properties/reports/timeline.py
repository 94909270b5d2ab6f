"""A run as an SVG picture: time runs down, and belief stands beside the truth."""

import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from typing import NamedTuple

from .story import NOT_POSSIBLE, Paragraph

LINE, PAD, MARGIN, GAP = 17, 6, 12, 4
TEXT_WIDTH, TEXT_COLUMNS = 500, 70
INK, DIM, RED, RULE, RED_BAND = "#1f2328", "#656d76", "#cf222e", "#e4e7eb", "#ffebe9"
GREEN, YELLOW, GREY, BLUE = "#b7e4c0", "#ffeaa7", "#d5d9de", "#cfe0f7"

SHOWN = {"pending": YELLOW, "running": GREEN}
_LEGEND = (("shown as pending", YELLOW), ("shown as running", GREEN), ("ended", GREY))


class Cell(NamedTuple):
    group: str
    heading: str
    width: int
    text: str  # empty: nothing is there
    fill: str


class _Line(NamedTuple):
    text: str
    colour: str
    indent: int = 0
    bold: bool = False


def timeline(
    title: str, notes: Sequence[str], story: Sequence[Paragraph], grid: Sequence[Sequence[Cell]]
) -> str:
    """`grid` has a row for each paragraph, with a cell for each lane."""
    text_x = MARGIN + sum(cell.width + GAP for cell in grid[0]) + 30
    width = text_x + TEXT_WIDTH
    head = _wrapped(title, INK, width // 8, bold=True)
    head += (line for note in notes for line in _wrapped(note, DIM, width // 7))
    tops = [MARGIN + LINE * (len(head) + 2) + 2 * PAD]
    body = [*_lines(head, MARGIN, MARGIN), *_headings(grid[0], tops[0] - PAD)]
    for told in story:
        lines = _story(told)
        body += _band(told, lines, tops[-1], text_x, width)
        tops.append(tops[-1] + LINE * len(lines) + 2 * PAD)
    x = MARGIN
    for lane in zip(*grid, strict=True):
        body += _lane(lane, x, tops)
        x += lane[0].width + GAP
    height = tops[-1] + LINE + 2 * MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="Helvetica,Arial,sans-serif" '
            'font-size="13" role="img">',
            f"<title>{escape(title)}</title>",
            _rect(0, 0, width, height, "#fff"),
            *body,
            *_legend(tops[-1] + MARGIN),
            "</svg>\n",
        ]
    )


def _headings(cells: Sequence[Cell], y: int) -> Iterator[str]:
    x = MARGIN
    for group, members in groupby(cells, lambda cell: cell.group):
        left = x
        for cell in members:
            yield _label(x + cell.width // 2, y, cell.heading, DIM)
            x += cell.width + GAP
        if group:
            short = group if len(group) <= (x - left) // 6 else f"{group[: (x - left) // 6 - 1]}…"
            yield _label((left + x - GAP) // 2, y - LINE, short, INK)
            yield _rect(left, y - LINE + 4, x - left - GAP, 1, DIM)


def _story(told: Paragraph) -> list[_Line]:
    if not told.result.taken:
        return _wrapped(f"{told.sentence} {NOT_POSSIBLE}", DIM, TEXT_COLUMNS)
    lines = _wrapped(told.sentence, INK, TEXT_COLUMNS)
    for consequence in told.consequences:
        lines += _wrapped(consequence, DIM, TEXT_COLUMNS, indent=14)
    for violation in told.violations:
        text = f"{violation.invariant}: {violation.message}"
        lines += _wrapped(text, RED, TEXT_COLUMNS - 4, indent=14, bold=True)
    return lines


def _band(told: Paragraph, lines: list[_Line], top: int, text_x: int, width: int) -> Iterator[str]:
    if told.violations:
        yield _rect(0, top, width, LINE * len(lines) + 2 * PAD, RED_BAND)
    yield _rect(0, top, width, 1, RULE)
    yield _label(text_x - 16, top + PAD + 13, str(told.number or "…"), DIM)
    yield from _lines(lines, text_x, top + PAD)


def _lane(cells: Sequence[Cell], x: int, tops: Sequence[int]) -> Iterator[str]:
    at = 0
    for cell, same in groupby(cells):
        top, at = tops[at], at + len(list(same))
        if cell.text:
            yield _rect(x, top + 2, cell.width, tops[at] - top - 3, cell.fill, radius=4)
            yield _label(x + cell.width // 2, top + PAD + 13, cell.text, INK)


def _legend(y: int) -> Iterator[str]:
    x = MARGIN
    for text, fill in (*_LEGEND, ("what is really so", BLUE)):
        width = 6 * len(text) + 16
        yield _rect(x, y, width, LINE, fill, radius=4)
        yield _label(x + width // 2, y + 12, text, INK)
        x += width + GAP
    yield _label(x + 120, y + 12, "Steps that show nothing are left out.", DIM)


def _wrapped(
    text: str, colour: str, columns: int, *, indent: int = 0, bold: bool = False
) -> list[_Line]:
    lines = textwrap.wrap(text, columns, break_on_hyphens=False)
    return [_Line(line, colour, indent + 8 * (at > 0), bold) for at, line in enumerate(lines)]


def _lines(lines: Sequence[_Line], x: int, top: int) -> Iterator[str]:
    for at, line in enumerate(lines):
        weight = ' font-weight="bold"' if line.bold else ""
        place = f'x="{x + line.indent}" y="{top + LINE * at + 13}"'
        yield f'<text {place} fill="{line.colour}"{weight}>{escape(line.text, False)}</text>'


def _label(x: int, y: int, text: str, colour: str) -> str:
    style = f'fill="{colour}" font-size="11" text-anchor="middle"'
    return f'<text x="{x}" y="{y}" {style}>{escape(text, False)}</text>'


def _rect(x: int, y: int, width: int, height: int, fill: str, radius: int = 0) -> str:
    return f'<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="{radius}" fill="{fill}"/>'
