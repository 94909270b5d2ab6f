"""Check results, as `nomad alloc checks` shows them."""

import hashlib

from ...formats.assignment import Assignment
from ..health import results_of
from ..plane import HostView
from .wire import Message


def check_results(host: HostView, assignment: Assignment) -> dict[str, Message]:
    shown = {}
    for position, (result, ignored) in enumerate(results_of(host, assignment)):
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
