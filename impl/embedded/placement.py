"""What of a job fits on this node, and on which ports."""

import errno
import random
import socket
from collections.abc import Callable

from ...formats.assignment import NodeInfo, Port
from ...formats.constraints import distinct_limit, misfit
from ...formats.errors import InputError
from ...formats.job import Group, Job

MAX_ALLOCATIONS_PER_JOB = 10_000
DYNAMIC_PORTS = range(20_000, 32_001)


def fit(job: Job, node: NodeInfo) -> tuple[dict[str, int], list[str]]:
    """How many allocations each group gets here, and why if that is not its count."""
    counts: dict[str, int] = {}
    notes = []
    room = distinct_limit(job, Group(name="any"))  # a job's own constraint spans its groups
    for group in job.groups:
        asked = min(group.count, 1) if job.type in ("system", "sysbatch") else group.count
        limits = (asked, distinct_limit(job, group), room)
        count = min(limit for limit in limits if limit is not None)
        if reason := misfit(job, group, node):
            count = 0
            notes.append(f'group "{group.name}" does not fit this node: {reason}')
        elif count < asked:
            notes.append(
                f'group "{group.name}" gets {count} of its {asked} allocations here: '
                "a distinct_hosts or distinct_property constraint allows one node no more"
            )
        counts[group.name] = count
        room = None if room is None else room - count
    if notes and not any(counts.values()):
        raise InputError(f'job "{job.id}" cannot run here: ' + "; ".join(notes))
    if sum(counts.values()) > MAX_ALLOCATIONS_PER_JOB:
        raise InputError(f'job "{job.id}" has more than {MAX_ALLOCATIONS_PER_JOB:,} allocations')
    _check_own_ports(job, counts)
    return counts, notes


def _check_own_ports(job: Job, counts: dict[str, int]) -> None:
    askers: dict[int, str] = {}
    for group in job.groups:
        for _, request in group.port_requests():
            if not request.static or not counts[group.name]:
                continue
            is_shared = request.ignore_collision and askers.get(request.static) == group.name
            if (request.static in askers and not is_shared) or counts[group.name] > 1:
                raise InputError(
                    f'job "{job.id}" needs static port {request.static} more than once, and one '
                    f'node has it once: lower the count of group "{group.name}", or make the '
                    f'port "{request.label}" dynamic'
                )
            askers[request.static] = group.name


def choose_ports(group: Group, ip: str, is_taken: Callable[[int], bool]) -> tuple[Port, ...]:
    ports: list[Port] = []
    for task, request in group.port_requests():
        number = request.static or _dynamic_port(
            lambda n: is_taken(n) or any(port.port == n for port in ports)
        )
        ports.append(Port(request.label, ip, number, request.to, task))
    return tuple(ports)


def _dynamic_port(is_taken: Callable[[int], bool]) -> int:
    start = random.randrange(len(DYNAMIC_PORTS))
    for step in range(len(DYNAMIC_PORTS)):
        port = DYNAMIC_PORTS[(start + step) % len(DYNAMIC_PORTS)]
        if not is_taken(port) and not _is_bound(port):
            return port
    raise InputError(f"no dynamic port is free from {DYNAMIC_PORTS[0]} to {DYNAMIC_PORTS[-1]}")


def _is_bound(port: int) -> bool:
    """Whether any program on the machine has it. Nothing is sent to that program."""
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        try:
            with socket.socket(socket.AF_INET, kind) as probe:
                probe.bind(("", port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False
