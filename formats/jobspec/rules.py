"""What makes a job invalid: Nomad's rules, and the limits of what allocward runs."""

import re
from collections import Counter
from collections.abc import Iterable

from ..constraints import constraint_fault
from ..job import Group, Job, TaskBlock
from ..job_parts import SECOND, Constraint, RescheduleBlock, Restart, Service, ServiceCheck
from ..job_support import Faults, Found, Where, in_group, in_task
from ..names import hostname_fault, name_fault
from .task_rules import task_faults
from .volume_rules import mount_faults, volume_faults

MAX_COUNT = 10_000

_PORT_LABELS = tuple(
    f"{owner}Networks.{ports}.Label"
    for owner in ("", "Resources.")
    for ports in ("DynamicPorts", "ReservedPorts")
)
_SERVICE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", re.IGNORECASE)


def faults(job: Job) -> Faults:
    if fault := name_fault(job.id) or ("holds a space" if " " in job.id else None):
        yield ("ID",), f"the job's name {fault}"
    if not job.groups:
        yield (), "the job has no group", "TaskGroups", "Tasks"
    yield from _launch_faults(job)
    yield from _constraint_faults(job.constraints)
    yield from _repeated("TaskGroups", "group", [group.name for group in job.groups])
    for index, group in enumerate(job.groups):
        yield from _within(("TaskGroups", index), _group_faults(job, group))


def _within(where: Where, found: Faults) -> Faults:
    for inner, message, *needs in found:
        yield (*where, *inner), message, *needs


def _repeated(key: str, what: str, names: list[str]) -> Faults:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            yield (key, index), f'there are two {what}s named "{name}"', "Name"
        seen.add(name)


def _launch_faults(job: Job) -> Faults:
    for key, name in (("Periodic", "periodic"), ("ParameterizedJob", "parameterized")):
        if getattr(job, name) and job.type not in ("batch", "sysbatch"):
            yield (key,), f'a {name} job needs type = "batch" or "sysbatch"', "Type"
    if job.parameterized:
        for key in sorted({*job.parameterized.meta_required} & {*job.parameterized.meta_optional}):
            yield ("ParameterizedJob",), f'meta "{key}" is both required and optional'
    if job.periodic and job.periodic.enabled:  # Nomad does not look at a disabled schedule.
        from .schedule_rules import schedule_faults

        if bool(job.periodic.spec) == bool(job.periodic.specs):
            needs = ("Periodic.Spec", "Periodic.Specs", "Periodic.Enabled")
            yield ("Periodic",), "periodic takes either cron or crons", *needs
        yield from schedule_faults(job.periodic)


def _constraint_faults(constraints: Iterable[Constraint]) -> Faults:
    for index, constraint in enumerate(constraints):
        if fault := constraint_fault(constraint):
            yield ("Constraints", index), f"the constraint {fault}", "*"


def _group_faults(job: Job, group: Group) -> Faults:
    if fault := name_fault(group.name):
        yield (), f"the group's name {fault}"
    if not 0 <= group.count <= MAX_COUNT:
        yield ("Count",), f"count must be from 0 to {MAX_COUNT}"
    elif job.type in ("system", "sysbatch") and group.count > 1:
        yield ("Count",), f"count cannot be above 1 in a {job.type} job"
    if not group.tasks and not _has_connect(group):
        yield (), f'group "{group.name}" has no task', "Tasks", "Name"
    if group.shutdown_delay < 0:
        yield ("ShutdownDelay",), "shutdown_delay cannot be negative"
    if None not in (group.stop_after_client_disconnect, group.max_client_disconnect):
        yield (), "stop_after_client_disconnect and max_client_disconnect exclude each other"
    for index in [index for index, task in enumerate(group.tasks) if task.leader][1:]:
        yield ("Tasks", index, "Leader"), "a group can have only one leader"
    yield from _repeated("Tasks", "task", [task.name for task in group.tasks])
    yield from _refusals(in_group(group))
    yield from _constraint_faults(group.constraints)
    yield from _within(("RestartPolicy",), _restart_faults(group.restart))
    yield from _within(("ReschedulePolicy",), _reschedule_faults(group.reschedule))
    yield from _port_faults(group)
    yield from volume_faults(job, group)
    for index, network in enumerate(group.networks):
        if network.mode == "bridge" and (fault := hostname_fault(network.hostname)):
            yield ("Networks", index, "Hostname"), f"the hostname {fault}"
    yield from _services_faults(group, None)
    for index, task in enumerate(group.tasks):
        yield from _within(("Tasks", index), _faults_in_task(group, task))


def _has_connect(group: Group) -> bool:
    """Nomad's servers add a task and a port for that, so the file need not have them."""
    return any(service.connect is not None for service in group.services)


def _faults_in_task(group: Group, task: TaskBlock) -> Faults:
    yield from task_faults(group, task)
    yield from mount_faults(group, task)
    yield from _refusals(in_task(task))
    yield from _constraint_faults(task.constraints)
    yield from _services_faults(group, task)
    inherited = set(_restart_faults(group.restart))
    own = (fault for fault in _restart_faults(task.restart) if fault not in inherited)
    yield from _within(("RestartPolicy",), own)


def _refusals(found: Found) -> Faults:
    return ((where, f"not supported: {feature}") for where, feature in found)


def _restart_faults(restart: Restart) -> Faults:
    if restart.attempts < 0 or restart.delay < 0:
        yield (), "restart attempts and delay cannot be negative"
    if restart.interval < 5 * SECOND:
        yield ("Interval",), "the restart interval must be at least 5s"
    elif restart.attempts * restart.delay > restart.interval:
        delay, interval = restart.delay / SECOND, restart.interval / SECOND
        tries = f"{restart.attempts} restart attempts with a delay of {delay:g}s"
        needs = ("Type", "RestartPolicy.Attempts", "RestartPolicy.Delay", "RestartPolicy.Interval")
        yield (), f"{tries} do not fit in an interval of {interval:g}s", *needs
    if restart.attempts == 0 and restart.mode != "fail":
        yield ("Mode",), 'restart attempts = 0 needs mode = "fail"', "RestartPolicy.Attempts"


def _reschedule_faults(policy: RescheduleBlock) -> Faults:
    needs = ("Type", "Reschedule", "ReschedulePolicy")  # each gives defaults to the next
    if policy.attempts < 0:
        yield ("Attempts",), "reschedule attempts cannot be negative"
    if policy.attempts > 0 and policy.unlimited:
        yield ("Attempts",), "reschedule attempts need unlimited = false", *needs
    elif policy.attempts > 0 and policy.interval <= 0:
        yield ("Attempts",), "reschedule attempts need an interval", *needs
    if policy.attempts > 0 or policy.unlimited:
        if policy.delay <= 0:
            yield ("Delay",), "the reschedule delay must be above 0", *needs
        if policy.delay_function != "constant" and policy.max_delay < policy.delay:
            yield ("MaxDelay",), "the reschedule max_delay cannot be below its delay", *needs


def _port_faults(group: Group) -> Faults:
    requests = group.port_requests()
    owners = {task.name: ("Tasks", n, "Resources") for n, task in enumerate(group.tasks)}
    labels = Counter((owner, port.label) for owner, port in requests)
    taken: set[tuple[str, int]] = set()
    for owner, port in requests:
        where: Where = (*owners.get(owner or "", ()), "Networks")
        if not (0 <= port.static <= 65535 and -1 <= port.to <= 65535):
            yield where, f'port "{port.label}" must be from 1 to 65535'
        if labels[owner, port.label] > 1 or (owner and labels[None, port.label]):
            yield where, f'there are two ports named "{port.label}"', *_PORT_LABELS
        # As in Nomad, the later port needs the setting, and a task's ports cannot have it.
        asked = port.host_network, port.static
        if port.static and asked in taken and (owner or not port.ignore_collision):
            needs = "Networks.ReservedPorts.IgnoreCollision", "Networks.ReservedPorts.HostNetwork"
            yield where, f"the static port {port.static} is asked for twice", *needs
        taken.add(asked)


def _services_faults(group: Group, task: TaskBlock | None) -> Faults:
    owners = (None, task.name if task else None)
    labels = {port.label for owner, port in group.port_requests() if owner in owners}
    for index, service in enumerate(task.services if task else group.services):
        yield from _within(("Services", index), _service_faults(service, group, labels))


def _service_faults(service: Service, group: Group, labels: set[str]) -> Faults:
    if service.name and not _SERVICE_NAME.fullmatch(re.sub(r"\$\{[^}]*\}", "x", service.name)):
        yield ("Name",), "a service's name takes up to 63 letters, digits and inner dashes"
    yield from _reference_faults(service, group, labels)
    inherited = set(_reference_faults(service, group, labels))
    for index, check in enumerate(service.checks):
        yield from _within(("Checks", index), _check_faults(check))
        own = (fault for fault in _reference_faults(check, group, labels) if fault not in inherited)
        yield from _within(("Checks", index), own)


def _reference_faults(part: Service | ServiceCheck, group: Group, labels: set[str]) -> Faults:
    port = part.port_label
    is_number = port.isdecimal() and len(port) <= 5 and 0 < int(port) <= 65535
    is_known = port in labels or (port.startswith("connect-") and _has_connect(group))
    if port and not is_known and not is_number and "${" not in port:
        yield ("PortLabel",), f'no network block declares the port "{port}"', *_PORT_LABELS
    if part.task_name and part.task_name not in (task.name for task in group.tasks):
        yield ("TaskName",), f'the group has no task "{part.task_name}"', "Tasks", "Name"


def _check_faults(check: ServiceCheck) -> Faults:
    if check.type in ("http", "tcp") and not check.port_label:
        needs = ("Services.PortLabel", "Services.Checks.PortLabel")
        yield (), "the check needs a port, on itself or on its service", *needs
    if check.type == "http" and (not check.path or re.match(r"\w+://", check.path)):
        yield ("Path",), 'an http check needs a path, such as "/health"'
    if check.protocol not in ("http", "https") and check.type == "http":
        yield ("Protocol",), 'the protocol must be "http" or "https"'
    for key, value in (("Interval", check.interval), ("Timeout", check.timeout)):
        if value < SECOND // 100:
            yield (key,), f'the check needs {key.lower()} = "2s" or the like, with a unit'
    if check.check_restart and min(check.check_restart.limit, check.check_restart.grace) < 0:
        yield ("CheckRestart",), "check_restart limit and grace cannot be negative"
