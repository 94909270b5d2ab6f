"""The parts of `status` that say how tasks are doing: checks, processes and causes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..formats.phrases import counted, printable
from .plain import ago, check_answer, columns

View = dict[str, Any]

_OUTPUT_SHOWN = 80


def attach_usage(allocations: list[View], usage: list[View]) -> None:
    by_task = {(each["alloc"], each["task"]): each for each in usage}
    for allocation in allocations:
        for each in allocation.get("Processes", ()):
            each |= by_task.get((allocation["ID"], each["Task"]), {})


def failing_checks(allocations: list[View]) -> Counter[tuple[str | None, str]]:
    """By the namespace and the ID of a job."""
    return Counter(
        (allocation["Namespace"], allocation["JobID"])
        for allocation in allocations
        for check in allocation.get("Checks", ())
        if check["Status"] == "failure"
    )


def list_columns(allocations: list[View]) -> dict[str, list[str]]:
    """By heading, a cell for each allocation. A column that would be empty is left out."""
    processes = [allocation.get("Processes", []) for allocation in allocations]
    cells = {
        "Checks": [_verdict(allocation.get("Checks", [])) for allocation in allocations],
        "CPU": list(map(_cpu, processes)),
        "Memory": list(map(_memory, processes)),
    }
    return {head: [cell or "-" for cell in column] for head, column in cells.items() if any(column)}


def _verdict(results: list[View]) -> str:
    statuses = [check["Status"] for check in results]
    for status, word in (("failure", "failing"), ("pending", "pending"), ("success", "passing")):
        if count := statuses.count(status):
            return word if count == len(statuses) else f"{count}/{len(statuses)} {word}"
    return ""


def _cpu(processes: list[View]) -> str:
    known = [each["cpu_percent"] for each in processes if "cpu_percent" in each]
    return f"{sum(known):.1f}%" if known else ""


def _memory(processes: list[View]) -> str:
    known = [each["memory_bytes"] for each in processes if "memory_bytes" in each]
    return f"{sum(known) / 2**20:,.1f} MiB" if known else ""


def process(allocation: View, task: str) -> View:
    """The fields to show of a task that runs."""
    for each in allocation.get("Processes", ()):
        if each["Task"] == task:
            names = {"PID": each["PID"] or "", "Container": (each["ContainerID"] or "")[:12]}
            return names | {"CPU": _cpu([each]), "Memory": _memory([each])}
    return {}


def checks(allocation: View) -> Iterator[str]:
    rows = [
        (
            check["Service"],
            check["Task"] or "(group)",
            check["Check"],
            check["Status"],
            ago(check["Timestamp"] * 10**9) if check["Timestamp"] else "-",
            check_answer(check["StatusCode"], check["Output"], _OUTPUT_SHOWN),
        )
        for check in allocation.get("Checks", ())
    ]
    if rows:
        yield "Checks\n" + columns([("Service", "Task", "Name", "Status", "Run", "Output"), *rows])


def reasons(causes: list[View]) -> Iterator[str]:
    """Of one allocation, with advice."""
    for one in causes:
        lines = [f"Trouble: {_subject(one)}", *_wrapped(one["cause"]), *_wrapped(one["advice"])]
        yield "\n".join(map(printable, [*lines, *(f"  $ {line}" for line in one["commands"])]))


def troubles(causes: list[View], allocations: list[View], unexplained: int) -> Iterator[str]:
    """Of a list. Those with the very same cause are told together."""
    names = {allocation["ID"]: allocation["Name"] for allocation in allocations}
    subjects: dict[str, list[str]] = {}
    for one in causes:
        where = f"{one['alloc'][:8]} {names[one['alloc']]}"
        subjects.setdefault(one["cause"], []).append(f"{where}: {_subject(one)}")
    lines = [line for cause, heads in subjects.items() for line in (*heads, *_wrapped(cause))]
    if unexplained:
        more = counted(unexplained, "more allocation")
        lines.append(f"{more} may be in trouble: `status ALLOC` explains each.")
    if lines:
        yield "\n".join(map(printable, ["Trouble", *lines]))


def _wrapped(text: str) -> list[str]:
    import textwrap

    indents: View = {"initial_indent": "  ", "subsequent_indent": "  "}
    return textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False, **indents)


def _subject(one: View) -> str:
    what = f'task "{one["task"]}"' if one["task"] else "the allocation"
    return f"{what} ({one['state']})"
