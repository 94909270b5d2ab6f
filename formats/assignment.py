"""One allocation as it was placed, and the node that it was placed on."""

import json
from collections.abc import Mapping, MutableMapping
from dataclasses import asdict, dataclass, field
from typing import Self

from .job import Group, Job
from .node_offers import NodeOffers


@dataclass(frozen=True, slots=True)
class Port:
    label: str
    ip: str
    port: int
    to: int = 0
    task: str | None = None  # set for a port under a task's resources: two tasks may share a label

    @property
    def inside(self) -> int:
        """Its number in the allocation's or the container's own network."""
        return self.to if self.to > 0 else self.port


@dataclass(frozen=True, slots=True)
class Assignment:
    id: str
    name: str  # job.group[index]
    index: int
    job: Job
    group_name: str
    ports: tuple[Port, ...] = ()
    previous_id: str | None = None
    deployment_id: str | None = None
    create_time: int = 0  # Unix nanoseconds
    cores: Mapping[str, list[int]] = field(default_factory=dict)  # reserved, by task

    @property
    def group(self) -> Group:
        return self.job.group(self.group_name)

    def ports_of(self, task: str | None) -> dict[str, Port]:
        """By label, the ports that a task sees (None: the group). Its own hide the group's."""
        shared = {port.label: port for port in self.ports if port.task is None}
        return shared | {port.label: port for port in self.ports if port.task == task}

    def to_json(self) -> str:
        """Everything but the job, which many allocations share."""
        fields = {name: getattr(self, name) for name in self.__slots__ if name != "job"}
        return json.dumps(fields | {"ports": [asdict(port) for port in self.ports]})

    @classmethod
    def from_json(cls, text: str | bytes, job: Job) -> Self:
        fields = json.loads(text)
        fields["ports"] = tuple(Port(**port) for port in fields["ports"])
        return cls(job=job, **fields)


@dataclass(frozen=True, slots=True)
class NodeInfo:
    id: str
    name: str
    datacenter: str = "dc1"
    region: str = "global"
    node_class: str = ""
    meta: Mapping[str, str] = field(default_factory=dict)
    attributes: MutableMapping[str, str] = field(default_factory=dict)  # Docker's come and go.
    is_joined: bool = False  # to a cluster, whose servers allocate its resources
    pool: str = "default"
    network_interface: str = ""  # empty: that of the default route
    offers: NodeOffers = field(default_factory=NodeOffers)
    cores: tuple[int, ...] = ()  # that tasks can reserve

    def variable(self, name: str) -> str | None:
        """The value of `${node.*}`, `${attr.*}` or `${meta.*}`, if the node has it."""
        scope, _, key = name.partition(".")
        if scope == "attr":
            return self.attributes.get(key)
        if scope == "meta":
            return self.meta.get(key)
        if scope != "node":
            return None
        return {
            "unique.id": self.id,
            "unique.name": self.name,
            "datacenter": self.datacenter,
            "region": self.region,
            "class": self.node_class,
            "pool": self.pool,
        }.get(key)
