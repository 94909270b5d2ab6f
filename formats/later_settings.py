"""What Nomad has added since 1.6 and allocward refuses."""

from typing import NamedTuple


class LaterSetting(NamedTuple):
    name: str  # in HCL
    within: tuple[str, ...]


# By its key in JSON.
LATER_REFUSED = {
    "CNI": LaterSetting("cni", ("network",)),
    "GetterInsecure": LaterSetting("insecure", ("artifact",)),
    "NUMA": LaterSetting("numa", ("resources",)),
    "Schedule": LaterSetting("schedule", ("task",)),
    "Secrets": LaterSetting("secret", ("job", "group", "task")),
}
