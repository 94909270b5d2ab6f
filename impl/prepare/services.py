"""Services and their checks, with `${...}` filled in and port labels turned into addresses."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...formats.assignment import Assignment, NodeInfo, Port
from ...formats.job import TaskBlock
from ...formats.job_parts import Service, ServiceCheck
from ..network.records import container_address, network_of
from .environment import Environment, environment_of
from .records import rendered_variables

_LOOPBACK = "127.0.0.1"


class ResolvedCheck(NamedTuple):
    check: ServiceCheck
    address: str
    port: int
    fault: str = ""  # why it has no address to ask, and so fails


class ResolvedService(NamedTuple):
    name: str
    provider: str
    tags: tuple[str, ...]
    canary_tags: tuple[str, ...]
    address: str
    port: int  # 0 if it has none
    checks: tuple[ResolvedCheck, ...]


def resolve_services(
    assignment: Assignment, task: TaskBlock | None, node: NodeInfo, alloc_dir: Path
) -> tuple[ResolvedService, ...]:
    """The task's services, or with no task the group's, in the job's order."""
    services = task.services if task else assignment.group.services
    if not services:
        return ()
    environment = environment_of(assignment, task, node, alloc_dir.absolute())
    environment.variables.update(rendered_variables(alloc_dir, task))
    ports = assignment.ports_of(task.name if task else None)
    if task and task.driver == "docker" and task.config.get("port_map"):
        ports |= _by_port_map(task, environment, ports)
    inner = _inner_addresses(assignment, task, alloc_dir)
    return tuple(_service(each, assignment, task, environment, ports, inner) for each in services)


def _by_port_map(
    task: TaskBlock, environment: Environment, ports: dict[str, Port]
) -> dict[str, Port]:
    from ...formats.docker_config import read  # It takes a while to import.

    config = read({key: task.config[key] for key in ("image", "port_map")}, environment.fill)
    own = {label: port for label, port in ports.items() if port.task}
    return {label: replace(port, to=config.port_map.get(label, 0)) for label, port in own.items()}


def _inner_addresses(
    assignment: Assignment, task: TaskBlock | None, alloc_dir: Path
) -> dict[str, str]:
    """By `address_mode`, those that it has beside the host's."""
    inner = {"alloc": network_of(alloc_dir).address} if assignment.group.has_network else {}
    if task and task.driver == "docker":
        inner["driver"] = container_address(alloc_dir, task.name) or inner.get("alloc", "")
    return inner


def _service(
    service: Service,
    assignment: Assignment,
    task: TaskBlock | None,
    environment: Environment,
    ports: dict[str, Port],
    inner: dict[str, str],
) -> ResolvedService:
    fill = environment.fill

    def endpoint(label: str, mode: str, default: str) -> tuple[str, int]:
        """`default` is the address of a port that is given by its number."""
        label, address = fill(label), fill(service.address)
        port, number = ports.get(label), int(label) if label.isdecimal() else 0
        if inner.get(mode):
            return inner[mode], port.inside if port else number
        return (address or port.ip, port.port) if port else (address or default, number)

    own = environment.lookup("attr.unique.network.ip-address") or _LOOPBACK
    address, port = endpoint(service.port_label, service.address_mode, own)
    name = fill(_full_name(service.name, assignment, task))
    checks = tuple(
        ResolvedCheck(
            _filled(check, _full_name(check.name, assignment, task), environment),
            *endpoint(check.port_label, check.address_mode, _LOOPBACK),
            _address_fault(service, check, inner),
        )
        for check in service.checks
    )
    tags, canary_tags = (tuple(map(fill, tags)) for tags in (service.tags, service.canary_tags))
    return ResolvedService(name, service.provider, tags, canary_tags, address, port, checks)


def _full_name(name: str, assignment: Assignment, task: TaskBlock | None) -> str:
    """Servers do this for their own jobs; a job from a file still has the shorthands."""
    job, group = assignment.job.name, assignment.group_name
    # A launched or dispatched job's services keep the name of the job that the file gave.
    job = job.rpartition("/")[0] or job if assignment.job.parent_id else job
    base = f"{job}-{group}-{task.name}" if task else f"{job}-{group}"
    shorthands = {"JOB": job, "TASKGROUP": group, "TASK": task.name if task else "", "BASE": base}
    for shorthand, value in shorthands.items():
        name = name.replace(f"${{{shorthand}}}", value)
    return name or base


def _address_fault(service: Service, check: ServiceCheck, inner: dict[str, str]) -> str:
    if service.provider != "nomad":
        return ""
    mode = f'address_mode = "{check.address_mode}"'
    if check.address_mode in ("alloc", "alloc_ipv6") and check.address_mode not in inner:
        lacks = "IPv6 address" if "alloc" in inner else "network of its own"
        return f"{mode} cannot be used: the allocation has no {lacks}"
    if check.address_mode in ("host", "alloc") and service.address:
        return f"{mode} cannot be used with the service's own address"
    return ""


def _filled(check: ServiceCheck, name: str, environment: Environment) -> ServiceCheck:
    fill = environment.fill
    texts = {field: fill(getattr(check, field)) for field in ("path", "protocol", "method")}
    header = {fill(key): tuple(map(fill, values)) for key, values in check.header.items()}
    return check.model_copy(update=texts | {"name": fill(name), "header": header})
