"""A replay's result as one HTML page that needs no script and fetches nothing."""

from collections.abc import Iterable
from importlib.resources import files

from ...formats.phrases import counted
from ..causes.commands import NextCommand
from ..causes.explanation import Explanation, Rank
from ..conformance.findings import Cite, UnexplainedStep
from ..histories.timeline import grouped
from ..readers.times import stamp
from ..signatures.known_bugs import Bug, Match, MatchedFinding
from . import wording
from .page_links import Links, escaped, note
from .page_timeline import timeline
from .result import MAX_UNEXPLAINED, ReplayResult, ReplayVerdict
from .wording import excerpt, rule, subject, what_was_read
from .zones import in_one_zone

MAX_PER_KIND = 20
MAX_LISTED = 200

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def render_page(result: ReplayResult) -> str:
    links = Links(result)
    is_mixed = result.verdict is ReplayVerdict.HOLDS and result.has_trouble
    more = wording.more_trouble(result, len(result.explanations))
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    lanes = sorted(result.lanes, key=lambda lane: not links.is_cited(lane))
    by_alloc = grouped(lanes, lambda lane: lane.alloc)
    body = [
        f'<header class="{"waiting" if is_mixed else result.verdict}"><h1>{result.verdict}</h1>'
        f"<p>{escaped(result.headline)}</p></header>",
        *(_explanation(links, one) for one in result.explanations),
        f"<p>{more}</p>" * bool(more),
        *(_findings(links, group) for group in result.groups()),
        _section(wording.UNEXPLAINED, _unexplained(links, result.unexplained)),
        _section(wording.COLLECT, [_commands(wording.further(result, len(result.explanations)))]),
        _section(wording.TO_REPRODUCE, [_commands([wording.REPRODUCE] * bool(result.incidents))]),
        _section("Timelines", (timeline(links, *pair) for pair in by_alloc.items())),
        _section("Bugs of this release that a log need not show", [_bugs(result.exposures)]),
        _section("Missing from the evidence", [_items(result.damage)]),
        _section("The input", _input(result)),
        "".join(links.lines),
    ]
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>allocward replay: {result.verdict}</title><style>{style}</style></head>"
        f"<body><main>{''.join(body)}</main></body></html>\n"
    )


def _section(title: str, parts: Iterable[str]) -> str:
    body = "".join(parts)
    return f"<section><h2>{title}</h2>{body}</section>" if body else ""


def _items(items: list[str]) -> str:
    more = [f"and {len(items) - MAX_LISTED:,} more"] * (len(items) > MAX_LISTED)
    rows = "".join(f"<li>{escaped(item)}</li>" for item in items[:MAX_LISTED] + more)
    return f"<ul>{rows}</ul>" if rows else ""


def _link(bug: Bug) -> str:
    if not bug.is_reported:
        return f"<code>{escaped(bug.url)}</code>"
    return f'<a href="{escaped(bug.url)}">#{bug.url.rpartition("/")[2]}</a>'


def _bugs(matches: Iterable[Match]) -> str:
    rows = "".join(
        f"<li>{_link(m.bug)} {escaped(m.bug.symptom)}. "
        f'<span class="quiet">{escaped(m.status)}</span></li>'
        for m in matches
    )
    return f"<ul>{rows}</ul>" if rows else ""


def _commands(commands: list[NextCommand]) -> str:
    rows = "".join(
        f'<li><code>{escaped(line)}</code> <span class="quiet">{escaped(why)}</span></li>'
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
    return [f"<p>{escaped(what_was_read(result))}.</p>", _items(read + skipped), untested]


def _explanation(links: Links, one: Explanation) -> str:
    name, state = wording.title(one)
    tone = "failing" if one.rank <= Rank.FAILING else "waiting" if one.rank.is_current else "past"
    others = wording.same_cause(one, MAX_PER_KIND)
    also = f"<dt>Also</dt><dd>{escaped(others)}</dd>" * bool(others)
    return (
        f'<article class="{tone}"><h2>{escaped(name)} <span class="level">{state}</span></h2>'
        f"<p>{escaped(one.cause)}</p>{_table(links, one.evidence)}<dl>{also}"
        f"<dt>Next</dt><dd>{escaped(one.advice)}{_commands(one.commands)}</dd></dl></article>"
    )


def _unexplained(links: Links, steps: list[UnexplainedStep]) -> list[str]:
    stories = [_story(links, one, wording.lines_of(one)) for one in steps[:MAX_UNEXPLAINED]]
    if rest := stories[MAX_PER_KIND:]:
        summary = f"<summary>{len(rest)} of {len(steps) - MAX_PER_KIND:,} more</summary>"
        stories[MAX_PER_KIND:] = [f"<details>{summary}{''.join(rest)}</details>"]
    return [f'<article class="past">{"".join(stories)}</article>'] * bool(stories)


def _findings(links: Links, group: list[MatchedFinding]) -> str:
    first, count = group[0], sum(finding.count for finding in group)
    times = f", {count:,} times" * (count > 1)
    others = "".join(_story(links, one, one.evidence) for one in group[1:MAX_PER_KIND])
    if others:
        shown = min(len(group), MAX_PER_KIND) - 1
        others = f"<details><summary>{shown} of {len(group) - 1:,} more</summary>{others}</details>"
    bugs = f"<dt>Like</dt><dd>{_bugs(first.known_bugs)}</dd>" * bool(first.known_bugs)
    return (
        f'<article class="{first.level}"><h2>{first.invariant} '
        f'<span class="level">{first.level}{times}</span></h2>'
        f"{_story(links, first, first.evidence)}{others}"
        f"<dl><dt>Rule</dt><dd>{escaped(rule(first.invariant))}</dd>"
        f"<dt>Effect</dt><dd>{escaped(first.consequence)}</dd>{bugs}</dl></article>"
    )


def _story(links: Links, one: MatchedFinding | UnexplainedStep, cites: list[Cite]) -> str:
    about = f'<span class="quiet">{escaped(subject(one))}</span>'
    return f"<p>{escaped(one.sentence)} {about}</p>{_table(links, cites)}"


def _table(links: Links, cites: list[Cite]) -> str:
    cites, zones = in_one_zone(cites)
    rows = "".join(
        f'<tr class="{"guilty" * cite.guilty}"><td>{stamp(cite.time, cite.clock)}</td>'
        f'<td><a href="{links.link(cite)}">'
        f"{escaped(cite.file.rpartition('/')[2])}:{cite.line}</a></td>"
        f"<td>{escaped(excerpt(cite))}</td></tr>"
        for cite in cites
    )
    return f'<div class="scroll"><table class="story">{rows}</table></div>{note(zones)}'
