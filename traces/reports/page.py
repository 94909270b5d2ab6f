"""A replay's result as one HTML page that needs no script and fetches nothing."""

import html
from collections.abc import Iterable
from importlib.resources import files

from ...formats.phrases import counted, printable
from ...model.events import EventType as T
from ..causes.commands import NextCommand
from ..causes.explanation import Explanation, Rank
from ..conformance.findings import Cite, UnexplainedStep, shown_name
from ..histories.timeline import grouped
from ..readers.observations import ClockKind, LogSign
from ..readers.times import span, stamp
from ..signatures.known_bugs import Match, MatchedFinding
from . import wording
from .lanes import Lane
from .result import MAX_UNEXPLAINED, ReplayResult, ReplayVerdict
from .wording import excerpt, rule, subject, what_was_read
from .zones import in_one_zone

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
    page = _Page(result)
    is_mixed = result.verdict is ReplayVerdict.HOLDS and result.has_trouble
    more = wording.more_trouble(result, len(result.explanations))
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    lanes = sorted(result.lanes, key=lambda lane: not page.is_cited(lane))
    by_alloc = grouped(lanes, lambda lane: lane.alloc)
    body = [
        f'<header class="{"waiting" if is_mixed else result.verdict}"><h1>{result.verdict}</h1>'
        f"<p>{_text(result.headline)}</p></header>",
        *map(page.explanation, result.explanations),
        f"<p>{more}</p>" * bool(more),
        *(page.findings(group) for group in result.groups()),
        _section(wording.UNEXPLAINED, page.unexplained(result.unexplained)),
        _section(wording.COLLECT, [_commands(wording.further(result, len(result.explanations)))]),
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


def _note(text: str) -> str:
    return f'<p class="quiet">{_text(text)}</p>' if text else ""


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


def _commands(commands: list[NextCommand]) -> str:
    rows = "".join(
        f'<li><code>{_text(line)}</code> <span class="quiet">{_text(why)}</span></li>'
        for line, why in commands
    )
    return f"<ul>{rows}</ul>" if rows else ""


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
                f"<b>{_text(cite.file)}:{cite.line}</b><pre>{_text(key[2])}</pre></aside>"
            )
        return f"#{self._ids[key]}"

    def is_cited(self, lane: Lane) -> bool:
        return any(m.guilty or (m.file, m.line, m.label) in self._decisive for m in lane.marks)

    def explanation(self, one: Explanation) -> str:
        name, state = wording.title(one)
        tone = (
            "failing" if one.rank <= Rank.FAILING else "waiting" if one.rank.is_current else "past"
        )
        others = wording.same_cause(one, MAX_PER_KIND)
        also = f"<dt>Also</dt><dd>{_text(others)}</dd>" * bool(others)
        return (
            f'<article class="{tone}"><h2>{_text(name)} <span class="level">{state}</span></h2>'
            f"<p>{_text(one.cause)}</p>{self._table(one.evidence)}<dl>{also}"
            f"<dt>Next</dt><dd>{_text(one.advice)}{_commands(one.commands)}</dd></dl></article>"
        )

    def unexplained(self, steps: list[UnexplainedStep]) -> list[str]:
        stories = [self._story(one, wording.lines_of(one)) for one in steps[:MAX_UNEXPLAINED]]
        if rest := stories[MAX_PER_KIND:]:
            summary = f"<summary>{len(rest)} of {len(steps) - MAX_PER_KIND:,} more</summary>"
            stories[MAX_PER_KIND:] = [f"<details>{summary}{''.join(rest)}</details>"]
        return [f'<article class="past">{"".join(stories)}</article>'] * bool(stories)

    def findings(self, group: list[MatchedFinding]) -> str:
        first, count = group[0], sum(finding.count for finding in group)
        times = f", {count:,} times" * (count > 1)
        others = "".join(self._story(one, one.evidence) for one in group[1:MAX_PER_KIND])
        if others:
            shown = min(len(group), MAX_PER_KIND) - 1
            others = (
                f"<details><summary>{shown} of {len(group) - 1:,} more</summary>{others}</details>"
            )
        bugs = f"<dt>Like</dt><dd>{_bugs(first.known_bugs)}</dd>" * bool(first.known_bugs)
        return (
            f'<article class="{first.level}"><h2>{first.invariant} '
            f'<span class="level">{first.level}{times}</span></h2>'
            f"{self._story(first, first.evidence)}{others}"
            f"<dl><dt>Rule</dt><dd>{_text(rule(first.invariant))}</dd>"
            f"<dt>Effect</dt><dd>{_text(first.consequence)}</dd>{bugs}</dl></article>"
        )

    def _story(self, one: MatchedFinding | UnexplainedStep, cites: list[Cite]) -> str:
        about = f'<span class="quiet">{_text(subject(one))}</span>'
        return f"<p>{_text(one.sentence)} {about}</p>{self._table(cites)}"

    def _table(self, cites: list[Cite]) -> str:
        cites, zones = in_one_zone(cites)
        rows = "".join(
            f'<tr class="{"guilty" * cite.guilty}"><td>{stamp(cite.time, cite.clock)}</td>'
            f'<td><a href="{self.link(cite)}">'
            f"{_text(cite.file.rpartition('/')[2])}:{cite.line}</a></td>"
            f"<td>{_text(excerpt(cite))}</td></tr>"
            for cite in cites
        )
        return f'<div class="scroll"><table class="story">{rows}</table></div>{_note(zones)}'

    def timeline(self, alloc: str, lanes: list[Lane]) -> str:
        """A column for each task and a row for each step, however far apart the steps are."""
        lanes = sorted(lanes, key=lambda lane: (not lane.task, lane.task))
        marks, zones = in_one_zone([mark for lane in lanes for mark in lane.marks])
        rest = iter(marks)
        lanes = [lane._replace(marks=[next(rest) for _ in lane.marks]) for lane in lanes]
        head = "".join(f"<th>{_text(lane.task) or '<i>allocation</i>'}</th>" for lane in lanes)
        left_out = sum(lane.left_out for lane in lanes)
        note = _note(zones) + _note(
            f"{counted(left_out, 'observation')} not drawn." * bool(left_out)
        )
        is_open = " open" * (len(self._ids) < 50 or any(map(self.is_cited, lanes)))
        return (
            f'<details class="timeline"{is_open}>'
            f"<summary>{_text(shown_name(alloc) or 'ID not shown')}</summary>"
            f'<div class="scroll"><table class="lanes"><tr><td></td>{head}</tr>{self._rows(lanes)}'
            f"</table></div>{note}</details>"
        )

    def _rows(self, lanes: list[Lane]) -> str:
        marks = []
        for column, lane in enumerate(lanes):
            time = float("-inf")
            for mark in lane.marks if lane.task else sorted(lane.marks, key=lambda m: m.time or 0):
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
        is_decisive = (mark.file, mark.line, mark.label) in self._decisive
        is_told = is_decisive or _TONES.get(what) == "end" or what == LogSign.OTHER_KILLED
        shown = f" <small>{_text(detail[:60])}</small>" if is_told and detail else ""
        tone += " decisive" * is_decisive
        return (
            f'<a class="mark {tone}" href="{self.link(mark)}" title="{_text(detail)}">'
            f"{_text(what[:60])}{shown}</a>"
        )
