"""Services and their checks, with `${...}` filled in and port labels turned into addresses."""

from pathlib import Path
from typing import NamedTuple

from ...formats.assignment import Assignment, NodeInfo, Port
from ...formats.job import TaskBlock
from ...formats.job_parts import Service, ServiceCheck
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
    return tuple(_service(service, assignment, task, environment, ports) for service in services)


def _service(
    service: Service,
    assignment: Assignment,
    task: TaskBlock | None,
    environment: Environment,
    ports: dict[str, Port],
) -> ResolvedService:
    fill = environment.fill
    own = environment.lookup("attr.unique.network.ip-address") or _LOOPBACK
    address, port = _endpoint(service, service.port_label, environment, ports, own)
    name = fill(_full_name(service.name, assignment, task))
    checks = tuple(
        ResolvedCheck(
            _filled(check, _full_name(check.name, assignment, task), environment),
            *_endpoint(service, check.port_label, environment, ports, _LOOPBACK),
            _address_fault(service, check),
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


def _endpoint(
    service: Service, label: str, environment: Environment, ports: dict[str, Port], default: str
) -> tuple[str, int]:
    """`default` is the address of a port that is given by its number."""
    label, address = environment.fill(label), environment.fill(service.address)
    if label in ports:
        return address or ports[label].ip, ports[label].port
    return address or default, int(label) if label.isdecimal() else 0


def _address_fault(service: Service, check: ServiceCheck) -> str:
    if service.provider != "nomad":
        return ""
    if check.address_mode in ("alloc", "alloc_ipv6"):
        mode = f'address_mode = "{check.address_mode}"'
        return f"{mode} cannot be used: the allocation has no network of its own"
    if check.address_mode == "host" and service.address:
        return 'address_mode = "host" cannot be used with the service\'s own address'
    return ""


def _filled(check: ServiceCheck, name: str, environment: Environment) -> ServiceCheck:
    fill = environment.fill
    texts = {field: fill(getattr(check, field)) for field in ("path", "protocol", "method")}
    header = {fill(key): tuple(map(fill, values)) for key, values in check.header.items()}
    return check.model_copy(update=texts | {"name": fill(name), "header": header})
