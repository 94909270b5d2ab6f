"""What a hunt has covered and found, from its file of outcomes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from allocward.model.machine import SOUND
from hunt.trials import Outcome


def summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    yield "| Driver | Runs | Minutes | Rows tried | Rows tried by a race | Runs with a finding |"
    yield "|---|---|---|---|---|---|"
    drivers = dict.fromkeys(each.driver for each in outcomes)
    for driver in (*drivers, "all"):
        theirs = [each for each in outcomes if driver in ("all", each.driver)]
        tried, raced = _rows(theirs)
        minutes = round(sum(each.seconds for each in theirs) / 60)
        found = sum(bool(each.findings) for each in theirs)
        yield f"| {driver} | {len(theirs)} | {minutes} | {len(tried)} | {len(raced)} | {found} |"
    rows = {table.label(row): row for table in SOUND.tables for row in table.rows}
    untried = [label for label in rows if label not in set().union(*_rows(outcomes))]
    yield from ("", f"Not tried, of {len(rows)} rows:")
    yield from (
        f"  {label} ({', '.join(rows[label].events)}): {rows[label].why}" for label in untried
    )
    yield from ("", "Findings, each with its shortest run:")
    for finding, theirs in by_finding(outcomes).items():
        counts = ", ".join(f"{d} {n}" for d, n in Counter(each.driver for each in theirs).items())
        yield f"  {finding} ({counts})\n    {theirs[0].name}: {' '.join(theirs[0].steps)}"
    yield from ("", f"Runs that were given up: {sum(bool(each.cut_short) for each in outcomes)}")


def by_finding(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    """The shortest first."""
    found = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda each: len(each.steps)):
        for finding in outcome.findings:
            found[finding].append(outcome)
    return dict(sorted(found.items()))


def _rows(outcomes: Sequence[Outcome]) -> tuple[set[str], set[str]]:
    tried = {row for each in outcomes for row in each.rows}
    return tried, {row for each in outcomes for row in each.raced_rows} - tried
