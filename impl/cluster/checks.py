"""Check results, as deployments count them and as `nomad alloc checks` shows them."""

import hashlib
from collections.abc import Iterator

from ...formats.assignment import Assignment
from ..plane import HostView
from ..ports import CheckResult
from .wire import Message


def checks_pass(host: HostView, assignment: Assignment) -> bool:
    return all(
        result.status == "success" or ignored for result, ignored in _results(host, assignment)
    )


def check_results(host: HostView, assignment: Assignment) -> dict[str, Message]:
    shown = {}
    for position, (result, ignored) in enumerate(_results(host, assignment)):
        name = f"{assignment.id} {position} {result.task} {result.service} {result.name}"
        key = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]
        shown[key] = {
            "ID": key,
            "Mode": "readiness" if ignored else "healthiness",
            "Status": result.status,
            "StatusCode": result.status_code,
            "Output": result.output,
            "Timestamp": result.at // 1_000_000_000,
            "Group": assignment.name,
            "Task": result.task or "",
            "Service": result.service,
            "Check": result.name,
        }
    return shown


def _results(host: HostView, assignment: Assignment) -> Iterator[tuple[CheckResult, bool]]:
    """Each result, and whether `on_update = "ignore"` keeps it out of deployments."""
    results, group = host.check_results(assignment.id), assignment.group
    for task in dict.fromkeys(result.task for result in results):
        services = group.task(task).services if task else group.services
        ignored = (check.on_update == "ignore" for each in services for check in each.checks)
        for result in (result for result in results if result.task == task):
            yield result, next(ignored, False)
