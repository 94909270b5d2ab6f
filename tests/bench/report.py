"""Medians, spread and ratios, then each target. Figures are keyed by (subject, work, name)."""

import operator
import statistics
from typing import NamedTuple

US = "allocward"

_OF_TASKS = (
    ("start", "submit to all running", "ms", 1000),
    ("memory", "memory", "MiB", 1),
    ("idle", "idle CPU, of one core", "%", 1),
    ("replace", "kill -9 to replacement", "ms", 1000),
    ("stop", "stop all", "ms", 1000),
    ("readopt", "restart to all re-adopted", "ms", 1000),
    ("status", "status, whole process", "ms", 1000),
)
_LOG_SIZES = ("short", "long", "short dense", "long dense")
_OF_LOGS = (("time", "replay", "s", 1), ("peak", "peak memory", "MB", 1))
ROWS = (  # work, name, title, unit, factor
    *((work, *row) for work in ("few", "many") for row in _OF_TASKS),
    ("containers", "start", "submit to all running", "ms", 1000),
    ("containers", "memory", "memory", "MiB", 1),
    ("containers", "engine", "memory of the engine", "MiB", 1),
    *(
        (f"{size} {form}", *row)
        for size in _LOG_SIZES
        for form in ("text", "JSON")
        for row in _OF_LOGS
    ),
    ("pasted", "time", "whole process", "ms", 1000),
    ("two-phase", "time", "whole search", "s", 1),
    ("two-phase", "rate", "search alone", "edges/s", 1),
    ("machine", "rate", "search with monitors", "edges/s", 1),
    ("several", "rate", "search with monitors", "edges/s", 1),
    ("rules", "rate", "rule executions", "/s", 1),
    ("soak", "rate", "rule executions", "/s", 1),
)

_HOLDS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, "==": operator.eq}


class Target(NamedTuple):
    """Our figure, divided by the `peer`'s if there is one, must stand in `relation` to `bound`."""

    work: str
    name: str
    relation: str
    bound: float
    peer: str | None = None
    peer_work: str | None = None  # if it is not the same work


def targets(options):
    yield Target("few", "start", "<=", 1 / 10, "Nomad")
    yield Target("few", "start", "<=", 1, "supervisord")
    yield Target("many", "start", "<=", 0.8, "supervisord")
    yield Target("many", "start", "<=", 1.2, "s6")
    yield Target("few", "memory", "<=", 1 / 40, "Nomad")
    yield Target("many", "memory", "<", 1, "s6")
    yield Target("many", "idle", "<", 1, "supervisord")
    yield Target("few", "replace", "<=", 1 / 5, "Nomad")
    yield Target("many", "replace", "<=", 1 / 5, "Nomad", "few")
    yield Target("few", "replace", "<=", 2, "s6")
    yield Target("many", "replace", "<=", 2, "s6")
    yield Target("few", "stop", "<=", 1 / 2, "Nomad")
    yield Target("few", "readopt", "<=", 1 / 2, "Nomad")
    yield Target("few", "status", "<=", 1.5, "supervisord")
    yield Target("many", "status", "<=", 1.5, "supervisord")
    for form in ("text", "JSON"):
        yield Target(f"long {form}", "time", "<", 1, "jq", "long JSON")
        yield Target(f"long {form}", "peak", "<", 300)
        yield Target(f"long dense {form}", "time", "<=", 1 / 2, "jq", "long dense JSON")
    yield Target("pasted", "time", "<=", 12, "Python")
    yield Target("two-phase", "states", "==", 1, "spin")
    yield Target("two-phase", "time", "<=", 5, "spin")
    yield Target("machine", "rate", ">=", 1 / 20, "spin", "two-phase")
    yield Target("several", "rate", ">=", 1 / 20, "spin", "two-phase")
    yield Target("rules", "rate", ">=", 1 / 3, "Hypothesis")
    yield Target("soak", "rate", ">=", 2, "Hypothesis", "rules")
    # Cost may grow no faster than the work.
    few, many = options.tasks
    for name in ("start", "memory", "stop", "readopt", "status"):
        yield Target("many", name, "<=", many / few, US, "few")
    short, long = options.megabytes
    for form in ("text", "JSON"):
        for name in ("time", "peak"):
            yield Target(f"long {form}", name, "<=", long / short, US, f"short {form}")
    growth = 1.1 * options.dense[1] / options.dense[0]
    for form in ("text", "JSON"):
        yield Target(f"long dense {form}", "time", "<=", growth, US, f"short dense {form}")


def work_titles(options):
    sizes = [f"{mb:,g} MB" for mb in options.megabytes]
    sizes += [f"{mb:,g} MB dense" for mb in options.dense]
    logs = zip(_LOG_SIZES, sizes, strict=True)
    return {
        "few": f"{options.tasks[0]:,} tasks",
        "many": f"{options.tasks[1]:,} tasks",
        "containers": f"{options.containers:,} containers",
        **{f"{size} {form}": f"{mb} {form}" for size, mb in logs for form in ("text", "JSON")},
        "pasted": "pasted status",
        "two-phase": f"2PC of {options.managers}",
        "machine": f"`{options.configuration}`",
        "several": f"`{options.several}`",
        "rules": "simulator",
        "soak": "soak",
    }


def figure_lines(figures, titles):
    yield f"{'':14}{'median':>12}{'least':>12}{'most':>12}{'runs':>6}{'ours/theirs':>13}"
    for work, name, title, unit, factor in ROWS:
        row = {key[0]: runs for key, runs in figures.items() if key[1:] == (work, name)}
        if row:
            yield f"{titles[work]}: {title} ({unit})"
        for subject, runs in row.items():
            spread = (statistics.median(runs), min(runs), max(runs))
            cells = "".join(f"{_shown(value * factor):>12}" for value in spread)
            ratio = _shown(_ratio(row[US], runs)) if US in row and subject != US else ""
            yield f"  {subject:12}{cells}{len(runs):>6}{ratio:>13}".rstrip()


def target_lines(figures, titles, chosen):
    for target in chosen:
        ours = figures.get((US, target.work, target.name))
        if ours is None:
            continue
        peer_work = target.peer_work or target.work
        theirs = figures.get((target.peer, peer_work, target.name)) if target.peer else [1]
        against = f" / {target.peer}" if target.peer not in (None, US) else " /" * bool(target.peer)
        against += f" {titles[peer_work]}" if peer_work != target.work else ""
        value = _ratio(ours, theirs) if theirs else None
        if value is None:
            verdict, shown = "skipped", "?"
        else:
            verdict = "met" if _HOLDS[target.relation](value, target.bound) else "MISSED"
            shown = _shown(value)
        wanted = f"wanted {target.relation} {target.bound:.3g}"
        yield f"{verdict:8}{titles[target.work]} {target.name}{against}: {shown}, {wanted}"


def _ratio(ours, theirs):
    above, below = statistics.median(ours), statistics.median(theirs)
    return above / below if below else float("inf") if above else 1


def _shown(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
