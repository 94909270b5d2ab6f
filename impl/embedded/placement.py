"""What of a job fits on this node, and on which ports."""

import errno
import random
import socket
from collections.abc import Callable, Iterator

from ...formats.assignment import NodeInfo, Port
from ...formats.constraints import distinct_limit, misfit
from ...formats.errors import InputError
from ...formats.job import Group, Job
from ...formats.job_needs import unmet_needs, why_no_driver
from ...formats.job_parts import PortRequest
from ...formats.phrases import counted
from .cores import cores_needed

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
    placed = (group for group in job.groups if counts[group.name])
    lacks = [lack for group in placed for lack in _lacks(group, counts[group.name], node)]
    needed = sum(counts[group.name] * cores_needed(group) for group in job.groups)
    if needed > len(node.cores):
        lacks.append(f"it reserves {counted(needed, 'core')}, and this node has {len(node.cores)}")
    if lacks:
        raise InputError(f'job "{job.id}" cannot run here: ' + "; ".join(dict.fromkeys(lacks)))
    _check_own_ports(job, counts, node)
    return counts, notes


def _lacks(group: Group, count: int, node: NodeInfo) -> Iterator[str]:
    yield from filter(None, (why_no_driver(task.driver) for task in group.tasks))
    if group.has_network:
        from ..network.plugins import why_no_bridge

        if reason := why_no_bridge(node.offers.bridge.cni_path):
            yield reason
    needs = unmet_needs(group, count, node.offers, lambda name: _network_name(name, node))
    yield from (need for _, need in needs)


def _network_name(written: str, node: NodeInfo) -> str:
    """As in Nomad, the whole name may be one of the node's variables."""
    is_variable = written.startswith("${") and written.endswith("}")
    return (is_variable and node.variable(written[2:-1])) or written


def _address(request: PortRequest, node: NodeInfo) -> str:
    name, own = _network_name(request.host_network, node), "unique.network.ip-address"
    addresses = {"default": node.attributes.get(own, "127.0.0.1"), **node.offers.host_networks}
    if name not in addresses:  # The agent has come back without it.
        raise InputError(f'the agent has no host network "{name}"')
    return addresses[name]


def _check_own_ports(job: Job, counts: dict[str, int], node: NodeInfo) -> None:
    """A number serves one allocation, which may have it on several addresses."""
    askers: dict[int, str] = {}
    bound = set()
    for group in job.groups:
        for _, request in group.port_requests():
            if not request.static or not counts[group.name]:
                continue
            place = _address(request, node), request.static
            may_repeat = request.ignore_collision or place not in bound
            is_shared = may_repeat and askers.get(request.static) == group.name
            if (request.static in askers and not is_shared) or counts[group.name] > 1:
                raise InputError(
                    f'job "{job.id}" needs static port {request.static} more than once, and one '
                    f'node has it once: lower the count of group "{group.name}", or make the '
                    f'port "{request.label}" dynamic'
                )
            askers[request.static] = group.name
            bound.add(place)


def choose_ports(group: Group, node: NodeInfo, is_taken: Callable[[int], bool]) -> tuple[Port, ...]:
    ports: list[Port] = []
    for task, request in group.port_requests():
        number = request.static or _dynamic_port(
            lambda n: is_taken(n) or any(port.port == n for port in ports)
        )
        to = number if request.to < 0 else request.to
        ports.append(Port(request.label, _address(request, node), number, to, task))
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
