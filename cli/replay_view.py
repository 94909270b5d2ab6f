"""A replay's result in the terminal. Text from the input is never markup, nor a control code."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..formats.phrases import counted, printable
from ..traces.causes.commands import NextCommand
from ..traces.causes.explanation import Explanation, Rank
from ..traces.conformance.findings import Certainty, Cite, UnexplainedStep
from ..traces.readers.times import stamp
from ..traces.reports import wording
from ..traces.reports.result import MAX_SHOWN, ReplayResult, ReplayVerdict
from ..traces.reports.wording import excerpt, rule, subject, what_was_read, where
from ..traces.reports.zones import in_one_zone
from ..traces.signatures.known_bugs import MatchedFinding
from .terminal import put

MAX_BUGS = 3
MAX_LISTED = 8

_COLOURS = {
    ReplayVerdict.HOLDS: "green",
    ReplayVerdict.VIOLATED: "red",
    ReplayVerdict.SUSPECTED: "yellow",
    ReplayVerdict.INCONCLUSIVE: "cyan",
}


def show(result: ReplayResult, console: Console) -> None:
    is_mixed = result.verdict is ReplayVerdict.HOLDS and result.has_trouble
    colour = "yellow" if is_mixed else _COLOURS[result.verdict]
    put(console, Text.assemble((f"{result.verdict.upper()}  ", f"bold {colour}"), result.headline))
    for one in result.explanations[:MAX_SHOWN]:
        _explanation(one, console)
    if more := wording.more_trouble(result, MAX_SHOWN):
        console.print()
        put(console, Text(more))
    for number, group in enumerate(result.groups(), 1):
        _finding(number, group, console)
    _unexplained(result.unexplained, console)
    if advice := wording.further(result, MAX_SHOWN):
        _heading(console, wording.COLLECT)
        _commands(advice, console, 2)
    if result.exposures:
        _heading(console, f"Nomad {result.versions[0]} has bugs that a log need not show")
        for match in result.exposures:
            put(console, Text(f"{match.bug.symptom}. {match.status}"), 2)
            put(console, Text(match.bug.url, "dim"), 6)
    _list(console, "Missing from the evidence", result.damage)
    _list(
        console,
        f"Read {what_was_read(result)}",
        [_reading(*one) for one in result.read if one.observations],
    )
    unused = [
        f"{one.file}: nothing about a lifecycle" for one in result.read if not one.observations
    ]
    _list(console, "Skipped", [f"{one.name}: {one.why}" for one in result.skipped] + unused)
    if result.untested:
        _heading(console, "This evidence could not test")
        put(console, Text(", ".join(result.untested), "dim"), 2)
    if result.incidents:
        line = Text.assemble((f"{wording.TO_REPRODUCE}: ", "bold"), wording.REPRODUCE.line)
        console.print(line, soft_wrap=True)


def _reading(file: str, lines: int, found: int, forms: tuple[str, ...], unknown: int) -> str:
    passed = f"; {unknown:,} of prose or of no known form" if unknown else ""
    size = f"{counted(found, 'observation')} in {counted(lines, 'line')}"
    return f"{file}: {', '.join(forms)} ({size}{passed})"


def _explanation(one: Explanation, console: Console) -> None:
    colour = "red" if one.rank <= Rank.FAILING else "yellow" if one.rank.is_current else "cyan"
    name, state = wording.title(one)
    console.print()
    put(console, Text.assemble((printable(f"{name}: "), "bold"), (state, colour)))
    put(console, Text(printable(one.cause)), 3)
    _cites(one.evidence, colour, console)
    facts = _facts()
    if others := wording.same_cause(one, MAX_SHOWN):
        facts.add_row("Also", Text(printable(others)))
    facts.add_row("Next", Text(one.advice))
    put(console, facts, 3)
    _commands(one.commands, console, 8)


def _commands(commands: list[NextCommand], console: Console, indent: int) -> None:
    """A command is never wrapped, since half of one can be another."""
    for line, purpose in commands:
        console.print(Text(f"{' ' * indent}$ ") + Text(line, "bold"), soft_wrap=True)
        put(console, Text(purpose, "dim"), indent + 4)


def _unexplained(steps: list[UnexplainedStep], console: Console) -> None:
    if steps:
        _heading(console, wording.UNEXPLAINED)
    for one in steps[:MAX_SHOWN]:
        put(
            console,
            Text.assemble(printable(one.sentence), (printable(f"  {subject(one)}"), "dim")),
            3,
        )
        for cite in wording.lines_of(one):
            _cite(cite, "cyan", console)
    if len(steps) > MAX_SHOWN:
        put(console, Text(f"and {len(steps) - MAX_SHOWN:,} more", "dim"), 3)


def _facts() -> Table:
    facts = Table.grid(padding=(0, 1))
    facts.add_column(style="bold", no_wrap=True)
    facts.add_column(overflow="fold")
    return facts


def _cites(cites: list[Cite], colour: str, console: Console) -> None:
    cites, zones = in_one_zone(cites)
    console.print()
    for cite in cites:
        _cite(cite, colour, console)
    if zones:
        put(console, Text(printable(zones), "dim"), 5)
    console.print()


def _finding(number: int, group: list[MatchedFinding], console: Console) -> None:
    first, count = group[0], sum(finding.count for finding in group)
    colour = "red" if first.level is Certainty.VIOLATED else "yellow"
    times = f", {count:,} times" if count > 1 else ""
    console.print()
    title = Text.assemble(
        (f"{number}. {first.invariant} ", "bold"), (f"({first.level}{times})", colour)
    )
    put(console, title + printable(f"  {subject(first)}"))
    put(console, Text(printable(first.sentence)), 3)
    _cites(first.evidence, colour, console)
    facts = _facts()
    facts.add_row("Rule", Text(rule(first.invariant)))
    facts.add_row("Effect", Text(first.consequence))
    if others := wording.also_in(group, MAX_LISTED):
        facts.add_row("Also", Text(printable(others)))
    for at, match in enumerate(first.known_bugs[:MAX_BUGS]):
        text = Text(f"{match.bug.symptom}. {match.status}\n") + Text(match.bug.url, "dim")
        facts.add_row("" if at else "Like", text)
    if (hidden := len(first.known_bugs) - MAX_BUGS) > 0:
        facts.add_row("", Text(f"and {hidden} more, in --json and --html", "dim"))
    put(console, facts, 3)


def _cite(cite: Cite, colour: str, console: Console) -> None:
    style = colour if cite.guilty else ""
    place = printable(where(cite))
    if len(place) > console.width - 5:  # The time goes on a line of its own, not half of it.
        line = printable(f"{cite.file}:{cite.line}")
        place = f"{line}\n{stamp(cite.time, cite.clock)}".rstrip()
    head = Table.grid()
    head.add_column(width=2, style=f"bold {colour}")
    head.add_column(overflow="fold", style=style or "dim")
    head.add_row(">" if cite.guilty else "", Text(place))
    put(console, head, 3)
    put(console, Text(printable(excerpt(cite)), style), 7)


def _heading(console: Console, text: str) -> None:
    console.print()
    put(console, Text(printable(text), "bold"))


def _list(console: Console, heading: str, items: list[str]) -> None:
    if items:
        _heading(console, heading)
        for item in items[:MAX_LISTED]:
            put(console, Text(printable(item)), 2)
        if len(items) > MAX_LISTED:
            put(console, Text(f"and {len(items) - MAX_LISTED:,} more", "dim"), 2)
