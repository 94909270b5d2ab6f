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

    def as_in_nomad(self, namespace: str, region: str) -> str:
        """How Nomad's events name it, for a task of this namespace and region."""
        if self.kind in ("service", "services"):
            inside = self.name + (self.region and f"@{self.region}")
            return f"nomad.{self.kind}({inside})" if inside else f"nomad.{self.kind}"
        place = f"{self.name}@{self.namespace or namespace}.{self.region or region}"
        return f"nomad.var.{'block' if self.kind == 'variable' else 'list'}({place})"


class NomadData(Protocol):
    def get(self, query: DataQuery, /) -> Sequence[DataRow] | None:
        """The rows, in any order, or None if they are not known yet. It does not block."""
