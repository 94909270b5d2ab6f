"""What becomes of the fields that servers send in a job, and that `Job` does not read.

One that is set is refused by name unless it is listed here, so a later release cannot add a setting
that is silently lost.
"""

from collections.abc import Iterator
from typing import Any

from . import job_parts as parts
from .go_structs import inner_blocks, is_zero, keys_of, members
from .job import Group, Job, TaskBlock
from .later_settings import LATER_REFUSED

PASSED_OVER: dict[type[parts.Part], str] = {
    # The servers act on these, or only keep them. They have copied `Update` into the groups.
    Job: """Affinities AllAtOnce Multiregion NodePool Priority Spreads Stop UI Update
        ConsulNamespace ConsulToken VaultNamespace VaultToken NomadTokenID DispatchIdempotencyToken
        Stable Status StatusDescription SubmitTime VersionTag CreateIndex ModifyIndex JobModifyIndex
        """,
    Group: "Affinities Consul PreventRescheduleOnLost Scaling Spreads",
    parts.Disconnect: "Reconcile Replace",
    # An action runs only when it is asked for, and that request is refused.
    TaskBlock: "Actions Affinities Consul Kind ScalingPolicies",
    # `secrets/` is on disk, where it has no limit of its own.
    parts.Resources: "DiskMB IOPS SecretsMB",
    # Nomad's client does nothing with these.
    parts.Network: "CIDR Device IP MBits",
    # For Consul, or for a type of check that is refused.
    parts.Service: """CanaryMeta Cluster EnableTagOverride Identity Kind Namespace TaggedAddresses
        Weights""",
    parts.ServiceCheck: "Args Command Expose FailuresBeforeWarning GRPCService GRPCUseTLS Notes",
    # A script is refused where it could ever run. A change is rendered with no wait.
    parts.Template: "ChangeScript VaultGrace Wait",
    # The servers act on these. A CSI volume is refused.
    parts.Volume: "AccessMode AttachmentMode MountOptions Sticky",
    # The task's user owns every artifact.
    parts.Artifact: "Chown",
    # They describe a token. Handing it to the task is refused.
    parts.IdentityBlock: "Audience ChangeMode ChangeSignal Filepath Name ServiceName TTL",
}


def refused_fields(sent: dict[str, Any], group_name: str) -> list[str]:
    """Name what is set for this group and would be lost. `sent` is a job that could be read."""
    own = [group for group in sent["TaskGroups"] if group.get("Name") == group_name]
    return list(dict.fromkeys(_refused(Job, sent | {"TaskGroups": own}, (), "the job")))


def _refused(
    kind: type[parts.Part], sent: dict[str, Any], path: tuple[str, ...], owner: str
) -> Iterator[str]:
    if kind in (Group, TaskBlock):
        path, owner = (), f'{"group" if kind is Group else "task"} "{sent.get("Name")}"'
    passed_over = PASSED_OVER.get(kind, "").split()
    for key, value in sent.items():
        if is_zero(value) or key in passed_over or _asks_for_nothing(key, value):
            continue
        if part := inner_blocks(kind).get(key):
            for each in members(kind, key, value):
                yield from _refused(part, each, (*path, key), owner)
        elif key not in keys_of(kind):
            field = f"the field {'.'.join((*path, key))} of {owner}"
            yield f"{LATER_REFUSED[key].name} ({field})" if key in LATER_REFUSED else field


def _asks_for_nothing(key: str, value: Any) -> bool:
    return key == "NUMA" and {k: v for k, v in value.items() if v} == {"Affinity": "none"}
