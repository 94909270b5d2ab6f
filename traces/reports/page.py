"""A replay's result as one HTML page that needs no script and fetches nothing."""

import html
from collections.abc import Iterable
from importlib.resources import files

from ...formats.phrases import counted, printable
from ...model.events import EventType as T
from ..conformance.findings import Cite, shown_name
from ..histories.timeline import grouped
from ..readers.observations import ClockKind
from ..readers.times import span, stamp
from ..signatures.known_bugs import Match, MatchedFinding
from .lanes import Lane
from .result import ADVICE, ReplayResult, ReplayVerdict
from .wording import excerpt, rule, subject, what_was_read

MAX_PER_KIND = 20
MAX_LISTED = 200
LONG_PAUSE = 60

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TONES: dict[str, str] = {
    **dict.fromkeys((T.STARTED, T.RESTARTING, T.RESTART_SIGNALED), "start"),
    **dict.fromkeys((T.TERMINATED, T.KILLED, T.NOT_RESTARTING, T.DRIVER_FAILURE), "end"),
    **dict.fromkeys((T.KILLING, T.SHUTDOWN_DELAY), "stop"),
}


def render_page(result: ReplayResult) -> str:
    page = _Page()
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    lanes = sorted(result.lanes, key=lambda lane: not any(m.guilty for m in lane.marks))
    by_alloc = grouped(lanes, lambda lane: lane.alloc)
    body = [
        f'<header class="{result.verdict}"><h1>{result.verdict}</h1>'
        f"<p>{_text(result.headline)}</p></header>",
        *(page.findings(group) for group in result.groups()),
        _advice() if result.verdict is ReplayVerdict.INCONCLUSIVE else "",
        _section("Timelines", (page.timeline(*pair) for pair in by_alloc.items())),
        _section("Bugs of this release that a log need not show", [_bugs(result.exposures)]),
        _section("Missing from the evidence", [_items(result.damage)]),
        _section("The input", _input(result)),
        "".join(page.lines),
    ]
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>allocward replay: {result.verdict}</title><style>{style}</style></head>"
        f"<body><main>{''.join(body)}</main></body></html>\n"
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _section(title: str, parts: Iterable[str]) -> str:
    body = "".join(parts)
    return f"<section><h2>{title}</h2>{body}</section>" if body else ""


def _items(items: list[str]) -> str:
    more = [f"and {len(items) - MAX_LISTED:,} more"] * (len(items) > MAX_LISTED)
    rows = "".join(f"<li>{_text(item)}</li>" for item in items[:MAX_LISTED] + more)
    return f"<ul>{rows}</ul>" if rows else ""


def _bugs(matches: Iterable[Match]) -> str:
    rows = "".join(
        f'<li><a href="{_text(m.bug.url)}">#{m.bug.url.rpartition("/")[2]}</a> '
        f'{_text(m.bug.symptom)}. <span class="quiet">{_text(m.status)}</span></li>'
        for m in matches
    )
    return f"<ul>{rows}</ul>" if rows else ""


def _advice() -> str:
    rows = "".join(
        f"<li><code>{_text(command)}</code> {_text(why)}</li>" for command, why in ADVICE
    )
    return _section("Collect better evidence", [f"<ul>{rows}</ul>"])


def _input(result: ReplayResult) -> list[str]:
    read = [
        f"{one.file}: {counted(one.observations, 'observation')} in {counted(one.lines, 'line')}"
        + f" ({', '.join(one.forms)})" * bool(one.forms)
        for one in sorted(result.read, key=lambda one: not one.observations)
    ]
    skipped = [f"{one.name}: skipped, {one.why}" for one in result.skipped]
    untested = f"<p>It could not test {', '.join(result.untested)}.</p>" * bool(result.untested)
    return [f"<p>{_text(what_was_read(result))}.</p>", _items(read + skipped), untested]


class _Page:
    """Keeps a panel for each source line that something links to."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._ids: dict[tuple[str, int, str], str] = {}

    def link(self, cite: Cite) -> str:
        key = cite.file, cite.line, cite.quote or cite.label
        if key not in self._ids:
            name = self._ids[key] = f"line-{len(self._ids)}"
            self.lines.append(
                f'<aside id="{name}"><a class="close" href="#none">close</a>'
                f"<b>{_text(cite.file)}:{cite.line}</b><pre>{_text(key[2])}</pre></aside>"
            )
        return f"#{self._ids[key]}"

    def findings(self, group: list[MatchedFinding]) -> str:
        first, count = group[0], sum(finding.count for finding in group)
        times = f", {count:,} times" * (count > 1)
        others = "".join(self._story(finding) for finding in group[1:MAX_PER_KIND])
        if others:
            shown = min(len(group), MAX_PER_KIND) - 1
            others = (
                f"<details><summary>{shown} of {len(group) - 1:,} more</summary>{others}</details>"
            )
        bugs = f"<dt>Like</dt><dd>{_bugs(first.known_bugs)}</dd>" * bool(first.known_bugs)
        return (
            f'<article class="{first.level}"><h2>{first.invariant} '
            f'<span class="level">{first.level}{times}</span></h2>{self._story(first)}{others}'
            f"<dl><dt>Rule</dt><dd>{_text(rule(first.invariant))}</dd>"
            f"<dt>Effect</dt><dd>{_text(first.consequence)}</dd>{bugs}</dl></article>"
        )

    def _story(self, finding: MatchedFinding) -> str:
        rows = "".join(
            f'<tr class="{"guilty" * cite.guilty}"><td>{stamp(cite.time, cite.clock)}</td>'
            f'<td><a href="{self.link(cite)}">'
            f"{_text(cite.file.rpartition('/')[2])}:{cite.line}</a></td>"
            f"<td>{_text(excerpt(cite))}</td></tr>"
            for cite in finding.evidence
        )
        return (
            f'<p>{_text(finding.sentence)} <span class="quiet">{_text(subject(finding))}</span></p>'
            f'<div class="scroll"><table class="story">{rows}</table></div>'
        )

    def timeline(self, alloc: str, lanes: list[Lane]) -> str:
        """A column for each task and a row for each step, however far apart the steps are."""
        lanes = sorted(lanes, key=lambda lane: (not lane.task, lane.task))
        head = "".join(f"<th>{_text(lane.task) or '<i>allocation</i>'}</th>" for lane in lanes)
        left_out = sum(lane.left_out for lane in lanes)
        note = f'<p class="quiet">{counted(left_out, "observation")} not drawn.</p>' * bool(
            left_out
        )
        is_open = " open" * (len(self._ids) < 50 or any(m.guilty for x in lanes for m in x.marks))
        return (
            f'<details class="timeline"{is_open}>'
            f"<summary>{_text(shown_name(alloc) or 'Unnamed allocation')}</summary>"
            f'<div class="scroll"><table class="lanes"><tr><td></td>{head}</tr>{self._rows(lanes)}'
            f"</table></div>{note}</details>"
        )

    def _rows(self, lanes: list[Lane]) -> str:
        marks = []
        for column, lane in enumerate(lanes):
            time = float("-inf")
            for mark in lane.marks:
                time = max(time, mark.time or 0)
                marks.append((time, column, mark))
        rows, last = [], None
        for time, column, mark in sorted(marks, key=lambda entry: entry[0]):
            if last is not None and time - last >= LONG_PAUSE and mark.clock is not ClockKind.NONE:
                pause = f'<td colspan="{len(lanes)}">{span(time - last)} later</td>'
                rows.append(f'<tr class="pause"><td></td>{pause}</tr>')
            when = stamp(time, mark.clock) if last is None or int(time) != int(last) else ""
            cells = ["<td></td>"] * len(lanes)
            cells[column] = f"<td>{self._mark(mark)}</td>"
            rows.append(f"<tr><td>{when}</td>{''.join(cells)}</tr>")
            last = time
        return "".join(rows)

    def _mark(self, mark: Cite) -> str:
        what, _, detail = mark.label.partition(": ")
        tone = "guilty" if mark.guilty else _TONES.get(what, "")
        shown = f" <small>{_text(detail[:60])}</small>" if _TONES.get(what) == "end" else ""
        return (
            f'<a class="mark {tone}" href="{self.link(mark)}" title="{_text(detail)}">'
            f"{_text(what)}{shown}</a>"
        )
