"""A job, with Nomad's defaults filled in and what groups and tasks inherit merged down.

`Job.model_validate` reads the API's JSON, `Job.from_servers` what Nomad's servers send over RPC,
and `Job.from_json` what `to_json` wrote. None of them judges whether the job can run here:
that is `formats.jobfile` for a file, and `formats.job_support` for one task.
"""

import base64
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_serializer, field_validator

from .go_structs import with_zeros
from .job_parts import (
    DEFAULT_MEMORY_MB,
    HOUR,
    SECOND,
    Artifact,
    Constraint,
    Disconnect,
    DispatchPayload,
    EphemeralDisk,
    IdentityBlock,
    Lifecycle,
    LogConfig,
    Migrate,
    Network,
    Parameterized,
    Part,
    Periodic,
    PortRequest,
    RescheduleBlock,
    Resources,
    Restart,
    Service,
    Template,
    Update,
    Volume,
    VolumeMount,
    listed,
    stated,
)

DEFAULT_KILL_TIMEOUT = 5 * SECOND
MAX_KILL_TIMEOUT = HOUR

_BATCH_RESTART = {"Attempts": 3, "Interval": 24 * HOUR}
_DEFAULT_RESTART = {"batch": _BATCH_RESTART, "sysbatch": _BATCH_RESTART}
_DEFAULT_RESCHEDULE: dict[str, dict[str, Any]] = {
    "service": {
        "Delay": 30 * SECOND,
        "DelayFunction": "exponential",
        "MaxDelay": HOUR,
        "Unlimited": True,
    },
    "batch": {"Attempts": 1, "Interval": 24 * HOUR, "Delay": 5 * SECOND},
}


class TaskBlock(Part):
    name: str = ""
    driver: str = ""
    config: dict[str, Any] = Field(default_factory=dict)
    user: str = ""
    env: dict[str, str] = Field(default_factory=dict)
    meta: dict[str, str] = Field(default_factory=dict)
    lifecycle: Lifecycle | None = None
    leader: bool = False
    kill_signal: str = "SIGINT"  # empty: the image's, of a docker task that names none
    kill_timeout: int = DEFAULT_KILL_TIMEOUT  # never above MAX_KILL_TIMEOUT
    shutdown_delay: int = 0
    restart: Restart = Field(default_factory=Restart, alias="RestartPolicy")
    resources: Resources = Field(default_factory=Resources)
    logs: LogConfig = Field(default_factory=LogConfig, alias="LogConfig")
    services: tuple[Service, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    templates: tuple[Template, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    dispatch_payload: DispatchPayload | None = None
    volume_mounts: tuple[VolumeMount, ...] = ()
    # Kept only so that they can be refused by name.
    vault: Any = None
    identity: IdentityBlock | None = None
    identities: tuple[IdentityBlock, ...] = ()  # those that have a name
    csi_plugin: Any = Field(None, alias="CSIPluginConfig")

    @classmethod
    def _inherit(cls, data: dict[str, Any]) -> dict[str, Any]:
        if data.get("Driver") == "docker":
            data.setdefault("KillSignal", "")
        if "Services" in data:
            own = {"TaskName": data.get("Name")}
            data["Services"] = [own | stated(service) for service in listed(data["Services"])]
        return data

    @field_validator("kill_timeout")
    @classmethod
    def _capped(cls, timeout: int) -> int:
        return min(timeout or DEFAULT_KILL_TIMEOUT, MAX_KILL_TIMEOUT)

    @field_validator("identity")
    @classmethod
    def _only_if_handed_over(cls, identity: IdentityBlock | None) -> IdentityBlock | None:
        """Later servers give every task one."""
        return identity if identity and identity.reaches_task else None

    @field_validator("kill_signal")
    @classmethod
    def _upper_case(cls, name: str) -> str:
        return name.upper()


class Group(Part):
    name: str = ""
    count: int = 1
    tasks: tuple[TaskBlock, ...] = ()
    meta: dict[str, str] = Field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    networks: tuple[Network, ...] = ()
    services: tuple[Service, ...] = ()
    restart: Restart = Field(default_factory=Restart, alias="RestartPolicy")
    reschedule: RescheduleBlock = Field(default_factory=RescheduleBlock, alias="ReschedulePolicy")
    update: Update | None = None  # None: no block is stated
    migrate: Migrate | None = None
    ephemeral_disk: EphemeralDisk = Field(default_factory=EphemeralDisk)
    shutdown_delay: int = 0
    disconnect: Disconnect | None = None
    stop_after_client_disconnect: int | None = None
    max_client_disconnect: int | None = None
    volumes: dict[str, Volume] = Field(default_factory=dict)

    @classmethod
    def _inherit(cls, data: dict[str, Any]) -> dict[str, Any]:
        if "Min" in (scaling := stated(data.get("Scaling"))):
            data.setdefault("Count", scaling["Min"])
        restart = stated(data.get("RestartPolicy"))
        if "Tasks" in data:
            data["Tasks"] = [
                task | {"RestartPolicy": restart | stated(task.get("RestartPolicy"))}
                for task in map(stated, listed(data["Tasks"]))
            ]
        return data

    @property
    def stop_after_disconnect(self) -> int | None:
        """From the `disconnect` block, or else from the setting that it replaced."""
        if self.disconnect and self.disconnect.stop_on_client_after is not None:
            return self.disconnect.stop_on_client_after
        return self.stop_after_client_disconnect

    @property
    def has_network(self) -> bool:
        """Whether its allocations get a network namespace of their own."""
        return any(network.mode == "bridge" for network in self.networks)

    def task(self, name: str) -> TaskBlock:
        for task in self.tasks:
            if task.name == name:
                return task
        raise KeyError(name)

    def port_requests(self) -> list[tuple[str | None, PortRequest]]:
        """Every port that an allocation needs, with the task that asks (None: the group)."""
        owners: list[tuple[str | None, tuple[Network, ...]]] = [(None, self.networks)]
        owners += [(task.name, task.resources.networks) for task in self.tasks]
        return [(owner, port) for owner, nets in owners for net in nets for port in net.ports]


class Job(Part):
    id: str = Field(alias="ID")
    name: str = ""
    type: Literal["service", "batch", "system", "sysbatch"] = "service"
    namespace: str = "default"
    region: str = "global"
    datacenters: tuple[str, ...] = ("*",)
    meta: dict[str, str] = Field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    groups: tuple[Group, ...] = Field((), alias="TaskGroups")
    periodic: Periodic | None = None
    parameterized: Parameterized | None = Field(None, alias="ParameterizedJob")
    parent_id: str = Field("", alias="ParentID")
    dispatched: bool = False
    payload: bytes = b""
    version: int = 0

    @classmethod
    def _inherit(cls, data: dict[str, Any]) -> dict[str, Any]:
        if "Name" in data and "id" not in data:
            data.setdefault("ID", data["Name"])
        if "ID" in data:
            data.setdefault("Name", data["ID"])
        if "TaskGroups" in data:
            data["TaskGroups"] = [_group_of(data, stated(g)) for g in listed(data["TaskGroups"])]
        return data

    @field_validator("payload", mode="before")
    @classmethod
    def _from_base64(cls, payload: Any) -> Any:
        return base64.b64decode(payload, validate=True) if isinstance(payload, str) else payload

    @field_serializer("payload")
    def _to_base64(self, payload: bytes) -> str:
        return base64.b64encode(payload).decode()

    def group(self, name: str) -> Group:
        for group in self.groups:
            if group.name == name:
                return group
        raise KeyError(name)

    def rolling_updates(self) -> dict[str, Update]:
        """By group, the rules of those that a lone node updates a few allocations at a time."""
        groups = self.groups if self.type == "service" else ()
        return {g.name: g.update for g in groups if g.update and g.update.max_parallel > 0}

    def with_resources(self, group_name: str, resources: Mapping[str, Resources]) -> Self:
        """A copy in which these tasks of one group have other resources."""
        old = self.group(group_name)
        tasks = tuple(
            task.model_copy(update={"resources": resources.get(task.name, task.resources)})
            for task in old.tasks
        )
        new = old.model_copy(update={"tasks": tasks})
        groups = tuple(new if group is old else group for group in self.groups)
        return self if new == old else self.model_copy(update={"groups": groups})

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.model_validate_json(text)

    @classmethod
    def from_servers(cls, sent: dict[str, Any]) -> Self:
        """Read the `Job` of an allocation, unpacked from msgpack with `surrogateescape`."""
        job = with_zeros(cls, sent) | {"Update": None}  # Servers have copied it into the groups.
        if job.get("Payload"):
            job["Payload"] = _unpacked(job["Payload"])
        for group in job.get("TaskGroups") or ():
            for task in group.get("Tasks") or ():
                # Servers fill in the default, which nobody asked to have enforced.
                if (task.get("Resources") or {}).get("MemoryMB") == DEFAULT_MEMORY_MB:
                    task["Resources"]["MemoryMB"] = None
        return cls.model_validate(job)


def _group_of(job: dict[str, Any], group: dict[str, Any]) -> dict[str, Any]:
    kind = str(job.get("Type", "service"))
    group["RestartPolicy"] = _DEFAULT_RESTART.get(kind, {}) | stated(group.get("RestartPolicy"))
    group["ReschedulePolicy"] = (
        _DEFAULT_RESCHEDULE.get(kind, {})
        | stated(job.get("Reschedule"))
        | stated(group.get("ReschedulePolicy"))
    )
    if kind == "service":
        group["Migrate"] = stated(job.get("Migrate")) | stated(group.get("Migrate"))
        if "Update" in job or "Update" in group:
            group["Update"] = stated(job.get("Update")) | stated(group.get("Update"))
    return group


def _unpacked(payload: str | bytes) -> bytes:
    """Servers keep a dispatch payload compressed with Snappy."""
    import cramjam

    raw = payload.encode(errors="surrogateescape") if isinstance(payload, str) else payload
    try:
        return bytes(cramjam.snappy.decompress_raw(raw))
    except cramjam.DecompressionError as error:
        raise ValueError(f"the dispatch payload is damaged: {error}") from None
