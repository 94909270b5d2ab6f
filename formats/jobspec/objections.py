"""What Nomad refuses in a job that can run here all the same. Each gets a note, not a fault."""

import re
from collections.abc import Iterator

from ..job import DEFAULT_KILL_TIMEOUT, Group, Job
from ..job_parts import Service, Update, stated
from ..job_support import Found, Where
from ..names import hostname_fault
from .findings import EVERY_RELEASE, LATER_RELEASES, Findings
from .schema import Located, blocks

_Objections = Iterator[tuple[str, str]]  # a key of the block, and the note

_MAX_PRIORITY = 100
_TARGET = re.compile(
    r"\$\{((attr|meta|device)\..*|node\.(unique\.(id|name)|datacenter|class|pool))\}", re.DOTALL
)
_ADDRESS_MODES = ("auto", "host", "driver", "alloc", "alloc_ipv6")


def add_objections(api: Located, job: Job, findings: Findings) -> None:
    """`api` is free of faults, and `job` was built from it."""
    for name, block, _ in blocks(api):
        for key, message in _in_block(name, block, job.type, is_inspected=bool(api["CreateIndex"])):
            findings.note(block.places.get(key, block.at), message)
    for index, group in enumerate(job.groups):
        for where, what in _in_group(api, index, group, job.type):
            findings.note(api.place_of(where), f"{EVERY_RELEASE} {what}")


def _in_block(name: str, block: Located, kind: str, *, is_inspected: bool) -> _Objections:
    if name in ("reschedule", "update") and _is_filler(block, is_inspected=is_inspected):
        return
    if who := _who_refuses(name, kind):
        yield "", f"{who} the {name} block in a {kind} job"
    if name == "job":
        if (block["Priority"] or 0) < 0:
            yield "Priority", f"{EVERY_RELEASE} a negative priority"
        if (block["Priority"] or 0) > _MAX_PRIORITY:
            what = f"a priority above {_MAX_PRIORITY}, unless its servers raise job_max_priority"
            yield "Priority", f"{EVERY_RELEASE} {what}"
        for key, setting in (("VaultToken", "vault_token"), ("ConsulToken", "consul_token")):
            if block[key]:
                yield key, f"{LATER_RELEASES} {setting}"
    if name == "service" and block["Provider"] == "nomad":
        for check in block["Checks"] or ():
            if check["Expose"]:
                yield "Checks", f"{EVERY_RELEASE} expose in the check of a Nomad service"
    if name == "constraint":
        target = block["LTarget"]
        if target.startswith("${") and not _TARGET.fullmatch(target):
            yield "LTarget", f'{LATER_RELEASES} a constraint on "{target}"'


def _is_filler(block: Located, *, is_inspected: bool) -> bool:
    """Servers show a block of zeros in some jobs that stated none."""
    return not any(block.values()) and (is_inspected or None not in block.values())


def _who_refuses(name: str, kind: str) -> str | None:
    match name, kind:
        case "reschedule", "sysbatch":
            return LATER_RELEASES
        case (
            ("reschedule" | "spread" | "affinity", "system")
            | ("update", "batch" | "sysbatch")
            | ("migrate", "batch" | "sysbatch" | "system")
        ):
            return EVERY_RELEASE
    return None


def _in_group(api: Located, index: int, group: Group, kind: str) -> Found:
    here: Where = ("TaskGroups", index)
    given = api["TaskGroups"][index]
    update = Update.model_validate(stated(api["Update"]) | stated(given["Update"]))
    if given["Update"] or (api["Update"] and any(api["Update"].values())):
        where = (*here, "Update") if given["Update"] else ("Update",)
        yield from ((where, f"{what} in update") for what in _in_update(update))
    for number, network in enumerate(group.networks):
        if fault := hostname_fault(network.hostname):
            yield (*here, "Networks", number, "Hostname"), f"a hostname that {fault}"
    yield from _in_services(here, group.services, "a group", "driver")
    for number, task in enumerate(group.tasks):
        where = (*here, "Tasks", number)
        timeout = given["Tasks"][number]["KillTimeout"] or DEFAULT_KILL_TIMEOUT  # before our cap
        if kind == "service" and 0 < update.progress_deadline < timeout:
            yield (*where, "KillTimeout"), "a kill_timeout above update's progress_deadline"
        if task.logs.max_files * task.logs.max_file_size_mb >= group.ephemeral_disk.size_mb:
            yield (*where, "LogConfig"), "logs that would fill ephemeral_disk, even if disabled"
        for position, rule in enumerate(task.constraints):
            if rule.operator in ("distinct_hosts", "distinct_property"):
                yield (*where, "Constraints", position), f"{rule.operator} in a task"
        yield from _in_services(where, task.services, "a task", "alloc")


def _in_update(update: Update) -> Iterator[str]:
    if update.auto_promote and not update.canary:
        yield "auto_promote without canary"
    if update.health_check not in ("checks", "task_states", "manual"):
        yield f'health_check = "{update.health_check}"'
    if min(update.max_parallel, update.canary, update.min_healthy_time) < 0:
        yield "a negative max_parallel, canary or min_healthy_time"
    if update.min_healthy_time >= update.healthy_deadline:
        yield "a min_healthy_time that is not below healthy_deadline"
    if update.progress_deadline and update.healthy_deadline >= update.progress_deadline:
        yield "a healthy_deadline that is not below progress_deadline"


def _in_services(within: Where, services: tuple[Service, ...], owner: str, barred: str) -> Found:
    for index, service in enumerate(services):
        where, mode = (*within, "Services", index), service.address_mode
        if mode == barred or mode not in _ADDRESS_MODES:
            yield (*where, "AddressMode"), f'address_mode = "{mode}" in the service of {owner}'
        elif mode != "auto" and service.address:
            yield (*where, "AddressMode"), f'address_mode = "{mode}" together with an address'
        for number, check in enumerate(service.checks if service.provider == "nomad" else ()):
            for_consul = {
                "tls_server_name": check.tls_server_name,
                "ignore_warnings": check.check_restart and check.check_restart.ignore_warnings,
                'on_update = "ignore_warnings"': check.on_update == "ignore_warnings",
                'address_mode = "driver"': check.address_mode == "driver",
                "success_before_passing": check.success_before_passing,
                "failures_before_critical": check.failures_before_critical,
            }
            for setting in filter(for_consul.get, for_consul):
                yield (*where, "Checks", number), f"{setting} in the check of a Nomad service"
