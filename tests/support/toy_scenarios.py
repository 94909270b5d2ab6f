"""Scenarios for the toy subjects, whose allocations have one task."""

WEB = {"name": "web", "restart": {"attempts": 0}, "kill_timeout": 1}
_ON_TASK = ("exit", "ignore_signals", "oom_kill", "fail_check")


def scenario(*steps, task=WEB):
    """Allocation a is placed first. A step is a name, or a name and another allocation."""
    pairs = [(step, "a") if isinstance(step, str) else step for step in ("place", *steps)]
    return {
        "version": 1,
        "allocations": [{"id": alloc, "tasks": [task]} for do, alloc in pairs if do == "place"],
        "steps": [
            {"do": do, "alloc": alloc} | ({"task": "web"} if do in _ON_TASK else {})
            for do, alloc in pairs
        ],
    }
