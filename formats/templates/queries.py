"""What a template can ask about Nomad's services and variables."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

DataRow = Mapping[str, Any]


class DataQuery(NamedTuple):
    """An empty namespace or region is the task's own. The rows that answer it have Nomad's keys.

    service: each registration of `name`, with ID, ServiceName, Namespace, NodeID, Datacenter,
        JobID, AllocID, Tags, Address and Port.
    services: one or more rows for each service, with ServiceName and Tags.
    variables: each variable whose path starts with `name`, with Namespace, Path, CreateIndex,
        ModifyIndex, CreateTime and ModifyTime. The namespace may be "*".
    variable: the one at the path `name`, if it exists, with those keys and Items.
    """

    kind: Literal["service", "services", "variables", "variable"]
    name: str = ""
    namespace: str = ""
    region: str = ""


class NomadData(Protocol):
    def answer(self, query: DataQuery) -> Sequence[DataRow] | None:
        """The rows, in any order, or None if they are not known yet. It does not block."""
