"""What Nomad 1.11 refuses in its newer settings."""

import re
from collections.abc import Callable, Iterator

from ..job_parts import DEFAULT_MEMORY_MB
from .findings import Findings
from .schema import TASK_IDENTITY, Located, blocks

_Found = Iterator[tuple[str, str]]  # a key of the block, and what is wrong

_ON_EVERY_NODE = ("system", "sysbatch")
_RECONCILE = ("best_score", "keep_original", "keep_replacement", "longest_running")
_SERVICE_KINDS = ("api-gateway", "ingress-gateway", "mesh-gateway", "terminating-gateway")
_ONLY_READER = "single-node-reader-only"
_ACCESS_MODES = (
    *(_ONLY_READER, "single-node-writer"),
    *("single-node-single-writer", "single-node-multi-writer"),
)
_ACTION_NAME = re.compile(r"[^\0\s]{1,128}", re.ASCII)
_IDENTITY_NAME = re.compile(r"[\w-]{1,128}", re.ASCII)
_MAX_DESCRIPTION, _MAX_NOTES = 1000, 255


def check_later_settings(job: Located, findings: Findings) -> None:
    for name, block, fields in blocks(job):
        rule = _identity if fields is TASK_IDENTITY else _RULES.get(name)
        for key, message in rule(block) if rule else ():
            findings.fault(block.places.get(key, block.at), message)


def _job(job: Located) -> _Found:
    groups = (job["TaskGroups"] or ()) if job["Type"] in _ON_EVERY_NODE else ()
    if any(group.get("Disconnect", {}).get("StopOnClientAfter") is not None for group in groups):
        yield "Type", f"a {job['Type']} job cannot have stop_on_client_after"


def _disconnect(block: Located) -> _Found:
    lost, stop = block["LostAfter"], block["StopOnClientAfter"]
    if min(lost or 0, stop or 0) < 0:
        yield "", "lost_after and stop_on_client_after cannot be negative"
    if lost and stop is not None:
        yield "", "lost_after and stop_on_client_after exclude each other"
    yield from _one_of(block, "Reconcile", "reconcile", _RECONCILE)


def _ui(block: Located) -> _Found:
    yield from _at_most(block, "Description", _MAX_DESCRIPTION)


def _task(task: Located) -> _Found:
    names = [action["Name"] for action in task.get("Actions", ())]
    if len(set(names)) < len(names):
        yield "Actions", "two actions have the same name"


def _action(action: Located) -> _Found:
    if not _ACTION_NAME.fullmatch(action["Name"] or ""):
        yield "Name", "an action's name takes 1 to 128 characters, and no space"
    if not action["Command"]:
        yield "Command", "an action needs a command"


def _identity(identity: Located) -> _Found:
    name, ttl = identity.get("Name") or "default", identity.get("TTL", 0)
    if not _IDENTITY_NAME.fullmatch(name):
        yield "Name", "an identity's name takes up to 128 letters, digits, dashes and underscores"
    if ttl < 0 or (ttl and name == "default"):
        yield "TTL", "a ttl must be above 0, and its identity needs a name"
    if name != "default" and "" in identity.get("Audience", ()):
        yield "Audience", "aud cannot hold an empty string"
    yield from _one_of(identity, "ChangeMode", "change_mode", ("noop", "restart", "signal"))
    if (identity.get("ChangeMode") == "signal") != bool(identity.get("ChangeSignal")):
        yield "ChangeMode", 'change_mode = "signal" and change_signal need each other'
    if identity.get("Filepath") and not identity["File"]:
        yield "Filepath", "filepath needs file = true"


def _resources(block: Located) -> _Found:
    if not 0 <= block.get("SecretsMB", 0) <= (block["MemoryMB"] or DEFAULT_MEMORY_MB):
        yield "SecretsMB", "secrets must be from 0 to the task's memory"


def _volume(volume: Located) -> _Found:
    if volume["Type"] == "host":
        yield from _one_of(volume, "AccessMode", "access_mode", _ACCESS_MODES)
        if volume["AccessMode"] == _ONLY_READER and not volume["ReadOnly"]:
            yield "AccessMode", f"{_ONLY_READER} needs read_only = true"
        if volume["MountOptions"] is not None:
            yield "MountOptions", "a host volume cannot have mount_options"
    if volume.get("Sticky") and volume["PerAlloc"]:
        yield "Sticky", "per_alloc and sticky exclude each other"


def _volume_mount(mount: Located) -> _Found:
    yield from _one_of(mount, "SELinuxLabel", "selinux_label", ("z", "Z"))


def _service(service: Located) -> _Found:
    identity, is_native = service.get("Identity"), service["Provider"] == "nomad"
    yield from _one_of(service, "Kind", "kind", _SERVICE_KINDS)
    if identity and not identity.get("Audience"):
        yield "Identity", "a service's identity needs aud"
    if identity and is_native and not identity.get("Name"):
        yield "Identity", "the identity of a Nomad service needs a name"
    if is_native and any(check.get("FailuresBeforeWarning") for check in service["Checks"] or ()):
        yield "Checks", "failures_before_warning is only for Consul's checks"


def _check(check: Located) -> _Found:
    yield from _at_most(check, "Notes", _MAX_NOTES)


def _one_of(block: Located, key: str, name: str, allowed: tuple[str, ...]) -> _Found:
    if block.get(key) and block[key] not in allowed:
        yield key, f"{name} must be one of {', '.join(allowed)}"


def _at_most(block: Located, key: str, most: int) -> _Found:
    if len(block.get(key, "").encode()) > most:
        yield key, f"{key.lower()} cannot be longer than {most} bytes"


_RULES: dict[str, Callable[[Located], _Found]] = {
    "job": _job,
    "disconnect": _disconnect,
    "ui": _ui,
    "task": _task,
    "action": _action,
    "resources": _resources,
    "volume": _volume,
    "volume_mount": _volume_mount,
    "service": _service,
    "check": _check,
}
