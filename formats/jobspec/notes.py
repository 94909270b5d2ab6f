"""What a job may say that has no effect on a single node, or not the one it has in Nomad."""

from ..job import MAX_KILL_TIMEOUT, Group, Job
from ..job_needs import unmet_needs
from ..job_parts import HOUR, SECOND
from ..job_support import Found, without_address
from ..node_offers import NodeOffers
from .findings import Findings
from .schema import Field, Located, blocks

_ABOUT_A_CLUSTER = (
    *("datacenters", "region", "node_pool", "priority", "all_at_once", "affinity", "spread"),
    *("migrate", "scaling", "stop_after_client_disconnect", "max_client_disconnect"),
    *("disconnect", "prevent_reschedule_on_lost"),
)
_NOT_PLACED = "servers never place this group on an allocward node"
_NOTES = {
    **{name: f"{name} has no effect on a single node" for name in _ABOUT_A_CLUSTER},
    "canary": "canary has no effect on a single node: the first batch tries a new version",
    "access_mode": "access_mode has no effect here: allocations share a host volume freely",
    "attachment_mode": "attachment_mode has no effect here",
    "change_script": "change_script has no effect: allocward does not run it",
    "wait": "wait has no effect: a template is rendered as soon as its data changes",
    "action": "action has no effect: allocward does not run actions",
    "ignore_collision": "ignore_collision holds only within one allocation on a single node",
    "partition": f"partition has no effect here, and {_NOT_PLACED}: they ask for Consul",
    "consul_token": "consul_token has no effect, and is not stored",
    "vault_token": "vault_token has no effect, and is not stored",
}
# Later settings that need no note: they ask for what happens anyway, are obeyed, or are refused.
_WITHOUT_NOTE = ("chown", "once", "insecure", "numa", "sticky")
_FILLED_IN = ("default", ["nomadproject.io"])  # by servers, as `nomad job inspect` shows
_CHANGE_MODES = ("noop", "restart", "signal", "script")
# Floors that protect a cluster's servers. One node can do without them.
_NOMAD_FLOORS = {
    "check": {"Interval": 1, "Timeout": 1},
    "reschedule": {"Delay": 5, "Interval": 15},
}


def add_notes(job: Located, findings: Findings) -> None:
    for name, block, fields in blocks(job):
        for field in fields:
            if (name, field.name) == ("ephemeral_disk", "migrate"):  # not the group's block
                continue
            if field.key in block.places and (note := _note_on(field, block.get(field.key))):
                findings.note(block.places[field.key], note)
        _note_settings(name, block, findings, is_system=job["Type"] == "system")
        # The script is not stored, so a job that `job inspect` has printed has none.
        needs_script = name == "template" and block["ChangeMode"] == "script"
        if needs_script and not (block["ChangeScript"] or job["SubmitTime"]):
            message = 'change_mode = "script" needs a change_script'
            findings.fault(block.places["ChangeMode"], message)


def add_group_notes(api: Located, job: Job, findings: Findings, *, with_needs: bool) -> None:
    """`api` is free of faults, and `job` was built from it."""
    for index, group in enumerate(job.groups):
        needs = unmet_needs(group, max(group.count, 1), NodeOffers(), str) if with_needs else ()
        for where, message in (*needs, *_without_effect(group)):
            findings.note(api.place_of(("TaskGroups", index, *where)), message)


def _without_effect(group: Group) -> Found:
    for name, volume in group.volumes.items():
        if volume.type != "host":
            yield ("Volumes", name), 'a volume without type = "host" has no effect, as in Nomad'
    for where, service in without_address(group):
        mode = f'address_mode = "{service.address_mode}"'
        yield where, f"{mode} has no effect on a single node, and a joined node refuses it"
    for index, task in enumerate(group.tasks):
        if any(network.mode == "bridge" for network in task.resources.networks):
            message = 'as in Nomad, mode = "bridge" has an effect only in the network of a group'
            yield ("Tasks", index, "Resources", "Networks"), message
    drivers = {task.driver for task in group.tasks}
    for index, network in enumerate(group.networks):
        if network.dns and "raw_exec" in drivers:
            yield ("Networks", index, "DNS"), "dns has no effect on raw_exec tasks"
        if network.hostname and not (network.mode == "bridge" and drivers == {"docker"}):
            message = "hostname has an effect only on docker tasks in bridge mode"
            yield ("Networks", index, "Hostname"), message


def _note_on(field: Field, value: object) -> str | None:
    if not value or field.name in ("", *_WITHOUT_NOTE):
        return None
    if field.later and field.name not in _NOTES and value not in _FILLED_IN:
        return f"{field.name} has no effect here"
    return _NOTES.get(field.name)


def _note_settings(name: str, block: Located, findings: Findings, *, is_system: bool) -> None:
    if name == "service" and block["Provider"] != "nomad":
        findings.note(block.at, "nothing is registered in Consul; checks run locally")
    is_named = name == "identity" and (block.get("Name") or "default") != "default"
    if is_named or (name == "service" and block.get("Identity")):
        message = f"{_NOT_PLACED}: for its identity, they ask for a client of Nomad 1.7 or later"
        findings.note(block.places.get("Identity", block.at), message)
    if name == "task" and (block["KillTimeout"] or 0) > MAX_KILL_TIMEOUT:
        cap = f"{MAX_KILL_TIMEOUT // HOUR}h"
        findings.note(block.places["KillTimeout"], f"kill_timeout is capped at {cap}")
    if name == "template" and block["ChangeMode"] not in (*_CHANGE_MODES, ""):
        message = f"change_mode must be one of {', '.join(_CHANGE_MODES)}"
        findings.fault(block.places["ChangeMode"], message)
    if name == "template" and (block["ChangeMode"], block["ChangeSignal"]) == ("signal", ""):
        findings.fault(
            block.places["ChangeSignal"], "change_signal is empty; the default is SIGHUP"
        )
    if name == "update" and block["HealthCheck"] == "manual":
        message = 'on a single node, health_check = "manual" is taken for "checks"'
        findings.note(block.places["HealthCheck"], message)
    if name == "update" and is_system and any(block.values()):
        findings.note(block.at, "update has no effect on a system job on a single node")
    if name == "job" and block["Multiregion"]:
        findings.fault(block.places["Multiregion"], "not supported: multiregion")
    if name == "artifact" and block.get("GetterInsecure"):
        findings.fault(block.places["GetterInsecure"], "insecure is not supported")
    if name == "numa" and (block["Affinity"] not in ("", "none") or block["Devices"]):
        findings.fault(block.at, "numa is not supported")
    for key, seconds in _NOMAD_FLOORS.get(name, {}).items():
        if 0 < (block[key] or 0) < seconds * SECOND:
            message = f"Nomad would refuse a {name} {key.lower()} under {seconds}s"
            findings.note(block.places[key], message)
