"""What a job may say that has no effect on a single node, or not the one it has in Nomad."""

from ..job import MAX_KILL_TIMEOUT
from ..job_parts import HOUR, SECOND
from .findings import Findings
from .schema import Located, blocks

_ABOUT_A_CLUSTER = (
    *("datacenters", "region", "node_pool", "priority", "all_at_once", "affinity", "spread"),
    *("migrate", "scaling", "stop_after_client_disconnect", "max_client_disconnect"),
)
_NOTES = {
    **{name: f"{name} has no effect on a single node" for name in _ABOUT_A_CLUSTER},
    "update": "update has no effect: changed tasks are all stopped, then replaced",
    "sticky": "sticky has no effect: a replacement gets new directories",
    "dns": "dns has no effect on raw_exec tasks",
    "hostname": "hostname has no effect on raw_exec tasks",
    "change_script": "change_script never runs: nothing makes a template change",
    "consul_token": "consul_token has no effect, and is not stored",
    "vault_token": "vault_token has no effect, and is not stored",
}
_CHANGE_MODES = ("noop", "restart", "signal", "script")
# Floors that protect a cluster's servers. One node can do without them.
_NOMAD_FLOORS = {
    "check": {"Interval": 1, "Timeout": 1},
    "reschedule": {"Delay": 5, "Interval": 15},
}


def add_notes(job: Located, findings: Findings) -> None:
    for name, block, fields in blocks(job):
        for field in fields:
            if field.name in _NOTES and field.key in block.places and block.get(field.key):
                findings.note(block.places[field.key], _NOTES[field.name])
        _note_settings(name, block, findings)


def _note_settings(name: str, block: Located, findings: Findings) -> None:
    if name == "service" and block["Provider"] != "nomad":
        findings.note(block.at, "nothing is registered in Consul; checks run locally")
    if name == "task" and (block["KillTimeout"] or 0) > MAX_KILL_TIMEOUT:
        cap = f"{MAX_KILL_TIMEOUT // HOUR}h"
        findings.note(block.places["KillTimeout"], f"kill_timeout is capped at {cap}")
    if name == "template" and block["ChangeMode"] not in (*_CHANGE_MODES, ""):
        message = f"change_mode must be one of {', '.join(_CHANGE_MODES)}"
        findings.fault(block.places["ChangeMode"], message)
    if name == "job" and block["Multiregion"]:
        findings.fault(block.places["Multiregion"], "not supported: multiregion")
    for key, seconds in _NOMAD_FLOORS.get(name, {}).items():
        if 0 < (block[key] or 0) < seconds * SECOND:
            message = f"Nomad would refuse a {name} {key.lower()} under {seconds}s"
            findings.note(block.places[key], message)
