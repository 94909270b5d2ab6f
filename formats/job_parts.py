"""The blocks of a job, with Nomad's defaults. Durations are integer nanoseconds, as in Nomad."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_pascal

SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DEFAULT_MEMORY_MB = 300


class Part(BaseModel):
    """Read and written under Nomad's field names. A null or an empty string means the default."""

    model_config = ConfigDict(
        frozen=True, alias_generator=to_pascal, populate_by_name=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, data: Any) -> Any:
        return cls._inherit(stated(data)) if isinstance(data, dict) else data

    @classmethod
    def _inherit(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Fill in the defaults that depend on other fields."""
        return data


def stated(data: Any) -> dict[str, Any]:
    if isinstance(data, Part):
        return data.model_dump(by_alias=True, exclude_none=True)
    if not isinstance(data, dict):
        if data is None:
            return {}
        raise ValueError(f"expected an object, not {type(data).__name__}")
    return {key: value for key, value in data.items() if value is not None and value != ""}


class Constraint(Part):
    attribute: str = Field(default="", alias="LTarget")
    operator: str = Field(default="=", alias="Operand")
    value: str = Field(default="", alias="RTarget")


class Restart(Part):
    attempts: int = 2
    interval: int = 30 * MINUTE
    delay: int = 15 * SECOND
    mode: Literal["fail", "delay"] = "fail"
    render_templates: bool = False


class RescheduleBlock(Part):
    attempts: int = 0
    interval: int = 0
    delay: int = 0
    delay_function: Literal["constant", "exponential", "fibonacci"] = "constant"
    max_delay: int = 0
    unlimited: bool = False


class Migrate(Part):
    max_parallel: int = 1
    health_check: str = "checks"
    min_healthy_time: int = 10 * SECOND
    healthy_deadline: int = 5 * MINUTE


class Update(Migrate):
    stagger: int = 30 * SECOND
    progress_deadline: int = 10 * MINUTE
    auto_revert: bool = False
    auto_promote: bool = False
    canary: int = 0


class Disconnect(Part):
    lost_after: int = 0
    stop_on_client_after: int | None = None


class Periodic(Part):
    enabled: bool = True
    spec: str = ""
    specs: tuple[str, ...] = ()
    spec_type: str = "cron"
    prohibit_overlap: bool = False
    time_zone: str = "UTC"

    @property
    def crons(self) -> tuple[str, ...]:
        return (self.spec,) if self.spec else self.specs


class Parameterized(Part):
    payload: Literal["optional", "required", "forbidden"] = "optional"
    meta_required: tuple[str, ...] = ()
    meta_optional: tuple[str, ...] = ()


class PortRequest(Part):
    label: str
    static: int = Field(default=0, alias="Value")  # 0 asks for a dynamic port
    to: int = 0
    host_network: str = "default"
    ignore_collision: bool = False


class Dns(Part):
    servers: tuple[str, ...] = ()
    searches: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


class Network(Part):
    mode: str = "host"
    hostname: str = ""  # of the containers, in bridge mode
    dns: Dns | None = Field(default=None, alias="DNS")
    reserved_ports: tuple[PortRequest, ...] = ()
    dynamic_ports: tuple[PortRequest, ...] = ()

    @property
    def ports(self) -> tuple[PortRequest, ...]:
        return self.reserved_ports + self.dynamic_ports


class Resources(Part):
    cpu: int = Field(default=100, alias="CPU")
    cores: int = 0
    stated_memory_mb: int | None = Field(default=None, alias="MemoryMB")
    memory_max_mb: int = Field(default=0, alias="MemoryMaxMB")
    networks: tuple[Network, ...] = ()
    devices: tuple[Any, ...] = ()

    @classmethod
    def _inherit(cls, data: dict[str, Any]) -> dict[str, Any]:
        return {"CPU": 0} | data if data.get("Cores") else data

    @property
    def memory_mb(self) -> int:
        return self.stated_memory_mb or DEFAULT_MEMORY_MB

    @property
    def memory_limit_mb(self) -> int | None:
        """The limit to enforce: only one that the job states."""
        if self.memory_max_mb < 0:
            return None
        return self.memory_max_mb or self.stated_memory_mb or None

    def as_allocated(self, cpu: int, memory_mb: int, memory_max_mb: int) -> Self:
        """A job that states either amount of memory is held to what it was allocated."""
        # Not by the allocated amount, which servers raise by `secrets`.
        is_limited = self.stated_memory_mb is not None or self.memory_max_mb > 0
        if 0 < memory_max_mb < memory_mb:  # Servers add `secrets` even to a maximum that is unset.
            memory_max_mb = 0
        memory = {"stated_memory_mb": memory_mb if is_limited else None}
        return self.model_copy(update=memory | {"cpu": cpu, "memory_max_mb": memory_max_mb})


class CheckRestart(Part):
    limit: int = 0  # 0 never restarts
    grace: int = SECOND
    ignore_warnings: bool = False


class ServiceCheck(Part):
    name: str = ""
    type: str = ""
    port_label: str = ""  # or a port number; the service's if the check has none
    path: str = ""
    protocol: str = "http"
    method: str = "GET"
    header: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    body: str = ""
    interval: int = 0
    timeout: int = 0
    initial_status: str = ""
    address_mode: str = ""
    tls_server_name: str = Field(default="", alias="TLSServerName")
    tls_skip_verify: bool = Field(default=False, alias="TLSSkipVerify")
    task_name: str = ""
    success_before_passing: int = 0
    failures_before_critical: int = 0
    on_update: str = "require_healthy"
    check_restart: CheckRestart | None = None  # the service's is merged in


class Service(Part):
    name: str = ""
    provider: Literal["consul", "nomad"] = "consul"
    port_label: str = ""  # or a port number
    address: str = ""
    address_mode: str = "auto"
    tags: tuple[str, ...] = ()
    canary_tags: tuple[str, ...] = ()
    meta: dict[str, str] = Field(default_factory=dict)
    task_name: str = ""
    on_update: str = "require_healthy"
    checks: tuple[ServiceCheck, ...] = ()
    connect: Any = None

    @classmethod
    def _inherit(cls, data: dict[str, Any]) -> dict[str, Any]:
        if "Checks" in data:
            data["Checks"] = [_check_of(data, stated(check)) for check in listed(data["Checks"])]
        return data


def _check_of(service: dict[str, Any], check: dict[str, Any]) -> dict[str, Any]:
    inherited: dict[str, Any] = {
        k: service[k] for k in ("PortLabel", "TaskName", "OnUpdate") if k in service
    }
    inherited["Name"] = f'service: "{service.get("Name", "")}" check'
    # A zero limit cannot be told from an absent one, so it overrides nothing.
    own = {k: v for k, v in stated(check.get("CheckRestart")).items() if v or k == "Grace"}
    restart = stated(service.get("CheckRestart")) | own
    check = inherited | check | {"CheckRestart": restart or None}
    if isinstance(check.get("Type"), str):
        check["Type"] = check["Type"].lower()
    return check


def listed(value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"expected a list, not {type(value).__name__}")
    return list(value)


class IdentityBlock(Part):
    env: bool = False
    file: bool = False

    @property
    def reaches_task(self) -> bool:
        return self.env or self.file


class Lifecycle(Part):
    hook: Literal["prestart", "poststart", "poststop"]
    sidecar: bool = False


class LogConfig(Part):
    max_files: int = 10
    max_file_size_mb: int = Field(default=10, alias="MaxFileSizeMB")
    disabled: bool = False


class EphemeralDisk(Part):
    size_mb: int = Field(default=300, alias="SizeMB")
    sticky: bool = False
    migrate: bool = False

    @property
    def keeps_data(self) -> bool:
        """As in Nomad, `migrate` implies `sticky`."""
        return self.sticky or self.migrate


class Volume(Part):
    name: str = ""
    type: str = ""
    source: str = ""
    read_only: bool = False
    per_alloc: bool = False

    def source_of(self, index: int) -> str:
        """The name of the host volume that the allocation of this index gets."""
        return f"{self.source}[{index}]" if self.per_alloc else self.source


class VolumeMount(Part):
    volume: str = ""
    destination: str = ""
    read_only: bool = False
    propagation_mode: Literal["private", "host-to-task", "bidirectional"] = "private"


class Template(Part):
    source: str = Field(default="", alias="SourcePath")
    destination: str = Field(default="", alias="DestPath")
    data: str = Field(default="", alias="EmbeddedTmpl")
    perms: str = "0644"
    uid: int | None = None
    gid: int | None = None
    left_delimiter: str = Field(default="{{", alias="LeftDelim")
    right_delimiter: str = Field(default="}}", alias="RightDelim")
    env: bool = Field(default=False, alias="Envvars")
    error_on_missing_key: bool = Field(default=False, alias="ErrMissingKey")
    # Empty, with the other three at their defaults: stored by a release that kept none of them.
    change_mode: Literal["", "noop", "restart", "signal", "script"] = ""
    change_signal: str = ""
    splay: int = 5 * SECOND
    once: bool = False

    @classmethod
    def _inherit(cls, data: dict[str, Any]) -> dict[str, Any]:
        if data.get("ChangeMode") == "signal":
            data["ChangeSignal"] = str(data.get("ChangeSignal", "SIGHUP")).upper()
        return data

    @property
    def may_read_data(self) -> bool:
        """Told without parsing it. Only a rendering shows whether it does."""
        return bool(self.source) or "nomadService" in self.data or "nomadVar" in self.data


class Artifact(Part):
    source: str = Field(default="", alias="GetterSource")
    options: dict[str, str] = Field(default_factory=dict, alias="GetterOptions")
    headers: dict[str, str] = Field(default_factory=dict, alias="GetterHeaders")
    mode: Literal["any", "file", "dir"] = Field(default="any", alias="GetterMode")
    destination: str = Field(default="", alias="RelativeDest")  # empty: under local/


class DispatchPayload(Part):
    file: str = ""
