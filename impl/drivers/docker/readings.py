"""Reads what the engine says of a container."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ....formats.job_parts import SECOND
from ....model.containers import ContainerState, Inspection
from .errors import NoEngineAnswer

# Docker's states, and then Podman's.
_RUNS = ("running", "paused", "restarting", "stopping")
_RESTS = ("created", "exited", "dead", "removing", "configured", "initialized", "stopped")
_NEVER = "0001-"


class Consumption(NamedTuple):
    at: int  # Unix nanoseconds
    cpu: int  # nanoseconds, since it started
    memory_bytes: int


def inspection(shown: Mapping[str, Any] | None) -> Inspection | None:
    if shown is None:
        return None
    state = shown["State"]
    started, finished = state["StartedAt"], state["FinishedAt"]
    if state["Running"] or state["Status"] in _RUNS:
        return Inspection(ContainerState.RUNNING, started)
    if state["Status"] not in _RESTS:
        raise NoEngineAnswer(f'the Docker engine calls the container "{state["Status"]}"')
    if started.startswith(_NEVER):
        return Inspection(ContainerState.CREATED)
    at = None if finished.startswith(_NEVER) else nanoseconds(finished)
    return Inspection(ContainerState.EXITED, started, state["ExitCode"], state["OOMKilled"], at)


def address(shown: Mapping[str, Any]) -> str:
    """Empty if it shares the host's network, or another container's."""
    networks = shown["NetworkSettings"].get("Networks") or {}
    return next(filter(None, (each.get("IPAddress") for each in networks.values())), "")


def consumption(stats: Mapping[str, Any]) -> Consumption:
    memory = stats["memory_stats"]
    counters = memory.get("stats") or {}
    # The names are cgroup v1's and v2's. Podman gives only the total.
    names = ("total_rss", "total_mapped_file", "anon", "file_mapped")
    resident = sum(counters.get(name, 0) for name in names) or memory.get("usage", 0)
    cpu = stats["cpu_stats"]["cpu_usage"]["total_usage"]
    return Consumption(nanoseconds(stats["read"]), cpu, resident)


def nanoseconds(timestamp: str) -> int:
    """From RFC 3339, of whose fraction `datetime` keeps only six digits."""
    fraction = re.search(r"\.(\d{1,9})", timestamp)
    seconds = int(datetime.fromisoformat(timestamp).replace(microsecond=0).timestamp())
    return seconds * SECOND + (int(fraction[1].ljust(9, "0")) if fraction else 0)
