"""Every block and attribute of a job: its name in HCL, its key in the API's JSON, and its type."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from .. import go_text
from ..hcl.values import to_bool, to_object, to_plain, to_text, to_texts, to_whole
from ..source import Position

Conversion = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Field:
    name: str  # in HCL; empty if only the JSON has it
    key: str  # in JSON
    _: KW_ONLY
    later: bool = False  # Nomad has added it since 1.6, so its key is there only if stated.


@dataclass(frozen=True, slots=True)
class AttributeField(Field):
    convert: Conversion
    unset: Any = None  # what `nomad job run -output` shows when it is not stated


@dataclass(frozen=True, slots=True)
class Pairs(Field):
    """A block whose attributes may have any name, such as `env`."""

    convert: Conversion  # for each value


@dataclass(frozen=True, slots=True)
class Child(Field):
    fields: tuple[Field, ...] | None  # None: the content is not read
    many: bool = False
    label: str = ""  # the key that takes the block's label
    by_label: bool = False  # the JSON has an object of these blocks, not a list


class Located(dict[str, Any]):
    """An object of the API's JSON that knows where it, and each key that was stated, stands."""

    def __init__(self, at: Position, fields: tuple[Field, ...] | None = None) -> None:
        shown = (field for field in fields or () if field.key and not field.later)
        super().__init__({field.key: getattr(field, "unset", None) for field in shown})
        self.at = at
        self.places: dict[str, Position] = {}
        self.unread: set[str] = set()  # the keys whose value a reported fault has cost

    def state(self, key: str, value: Any, at: Position) -> None:
        self[key] = value
        self.places[key] = at

    def place_of(self, where: tuple[str | int, ...]) -> Position:
        """The place of the deepest thing on this path that the file states."""
        at = self.at
        item: Any = self
        for step in where:
            at = item.places.get(str(step), at) if isinstance(item, Located) else at
            try:
                item = item[step]
            except (LookupError, TypeError):
                break
            at = item.at if isinstance(item, Located) else at
        return at


def _int64(value: Any) -> int:
    number = to_whole(value)
    if abs(number) >= 2**63:
        raise ValueError("the value is too large")
    return number


def _duration(value: Any) -> int:
    return _int64(go_text.duration(value) if isinstance(value, str) else value)


def _group(convert: Conversion, unset: Any = None) -> Callable[[str], tuple[AttributeField, ...]]:
    """Declare attributes of one type: `hcl_name:Key`, or `hcl_name` if the key follows from it."""

    def declare(words: str) -> tuple[AttributeField, ...]:
        pairs = (word.partition(":") for word in words.split())
        return tuple(
            AttributeField(name, key or _key(name), convert, unset) for name, _, key in pairs
        )

    return declare


def _later(*fields: Field) -> tuple[Field, ...]:
    return tuple(replace(field, later=True) for field in fields)


def _key(name: str) -> str:
    return name.title().replace("_", "")


# Nomad shows an attribute that is not stated as null, or for some as its type's zero.
_text, _text_or_empty = _group(to_text), _group(to_text, "")
_whole, _whole_or_zero = _group(_int64), _group(_int64, 0)
_flag, _flag_or_false = _group(to_bool), _group(to_bool, False)
_time, _time_or_zero = _group(_duration), _group(_duration, 0)
_texts = _group(to_texts)

_META = Pairs("meta", "Meta", to_text)
_RULE = _text_or_empty("attribute:LTarget value:RTarget operator:Operand")
# `regexp = "x"` stands for that operator with that value.
SHORTHANDS = (
    *_text("version:version semver:semver regexp:regexp set_contains:set_contains"),
    *_text("set_contains_all:set_contains_all set_contains_any:set_contains_any"),
    *_text("distinct_hosts:distinct_hosts distinct_property:distinct_property"),
)
_CONSTRAINTS = Child("constraint", "Constraints", (*_RULE, *SHORTHANDS), many=True)
_AFFINITIES = Child("affinity", "Affinities", (*_RULE, *SHORTHANDS, *_whole("weight")), many=True)
_SPREAD = (
    *_text_or_empty("attribute"),
    *_whole("weight"),
    Child("target", "SpreadTarget", _whole_or_zero("percent"), many=True, label="Value"),
)
_SPREADS = Child("spread", "Spreads", _SPREAD, many=True)
_MIGRATE = (
    *_whole("max_parallel"),
    *_text("health_check"),
    *_time("min_healthy_time healthy_deadline"),
)
_UPDATE = (
    *_MIGRATE,
    *_time("stagger progress_deadline"),
    *_whole("canary"),
    *_flag("auto_revert auto_promote"),
)
_RESTART = (
    *_time("interval delay"),
    *_whole("attempts"),
    *_text("mode"),
    *_flag("render_templates"),
)
_RESCHEDULE = (
    *_whole("attempts"),
    *_time("interval delay max_delay"),
    *_text("delay_function"),
    *_flag("unlimited"),
)
_DISCONNECT = (*_time("lost_after stop_on_client_after"), *_flag("replace"), *_text("reconcile"))
_CONSUL = (*_text_or_empty("namespace"), *_later(*_text("cluster partition")))
_TOKEN = (
    *_text("name change_mode change_signal filepath service_name"),
    *_texts("aud:Audience"),
    *_time("ttl:TTL"),
)
_SERVICE_IDENTITY = (*_flag_or_false("env file"), *_later(*_TOKEN))
TASK_IDENTITY = (*_flag_or_false("env file"), *_later(*_TOKEN))
_PORT = (
    *_whole_or_zero("static:Value to"),
    *_text_or_empty("host_network"),
    *_later(*_flag("ignore_collision")),
)
_NETWORK = (
    *_text_or_empty("mode device cidr:CIDR ip:IP hostname"),
    Child("dns", "DNS", _texts("servers searches options")),
    Child("reserved_ports", "ReservedPorts", _PORT, many=True, label="Label"),
    Child("port", "DynamicPorts", _PORT, many=True, label="Label"),
    *_whole("mbits:MBits"),
)
_NETWORKS = Child("network", "Networks", _NETWORK, many=True)
_CHECK_RESTART = Child(
    "check_restart",
    "CheckRestart",
    (*_whole_or_zero("limit"), *_time("grace"), *_flag_or_false("ignore_warnings")),
)
_CHECK = (
    *_text_or_empty("name type command path protocol port:PortLabel address_mode advertise"),
    *_text_or_empty("initial_status tls_server_name:TLSServerName method body on_update"),
    *_text_or_empty("grpc_service:GRPCService task:TaskName"),
    *_texts("args"),
    *_flag_or_false("expose tls_skip_verify:TLSSkipVerify grpc_use_tls:GRPCUseTLS"),
    *_time_or_zero("interval timeout"),
    *_whole_or_zero("success_before_passing failures_before_critical"),
    Pairs("header", "Header", to_texts),
    _CHECK_RESTART,
    *_later(*_whole("failures_before_warning"), *_text("notes")),
)
_SERVICE = (
    *_text_or_empty("name port:PortLabel address_mode address task:TaskName on_update provider"),
    *_texts("tags canary_tags"),
    *_flag_or_false("enable_tag_override"),
    Child("check", "Checks", _CHECK, many=True),
    _CHECK_RESTART,
    Child("connect", "Connect", None),
    _META,
    Pairs("canary_meta", "CanaryMeta", to_text),
    Pairs("tagged_addresses", "TaggedAddresses", to_text),
    *_later(
        *_text("cluster kind :Namespace"),
        Child("weights", "Weights", _whole_or_zero("passing warning")),
        Child("identity", "Identity", _SERVICE_IDENTITY),
    ),
)
_SERVICES = Child("service", "Services", _SERVICE, many=True)
_RESOURCES = (
    *_whole("cpu:CPU cores memory:MemoryMB memory_max:MemoryMaxMB disk:DiskMB iops:IOPS"),
    _NETWORKS,
    Child("device", "Devices", None, many=True),
    *_later(
        *_whole("secrets:SecretsMB"),
        Child("numa", "NUMA", (*_text_or_empty("affinity"), *_texts("devices"))),
    ),
)
_ARTIFACT = (
    *_text("source:GetterSource mode:GetterMode destination:RelativeDest"),
    Pairs("options", "GetterOptions", to_text),
    Pairs("headers", "GetterHeaders", to_text),
    *_later(*_flag("insecure:GetterInsecure chown")),
)
_CHANGE_SCRIPT = (
    *_text("command"),
    *_group(to_texts, [])("args"),
    *_group(_duration, 5 * 10**9)("timeout"),
    *_flag_or_false("fail_on_error"),
)
_TEMPLATE = (
    *_text("source:SourcePath destination:DestPath data:EmbeddedTmpl change_signal"),
    *_text("left_delimiter:LeftDelim right_delimiter:RightDelim"),
    *_group(to_text, "restart")("change_mode"),
    *_group(to_text, "0644")("perms"),
    *_group(_duration, 5 * 10**9)("splay"),
    *_whole("uid gid"),
    *_flag("env:Envvars"),
    *_flag_or_false("error_on_missing_key:ErrMissingKey"),
    *_time("vault_grace"),
    Child("change_script", "ChangeScript", _CHANGE_SCRIPT),
    Child("wait", "Wait", _time("min max")),
    *_later(*_flag("once")),
)
_VAULT = (
    *_texts("policies"),
    *_text("namespace change_signal"),
    *_group(to_bool, True)("env"),
    *_flag_or_false("disable_file"),
    *_group(to_text, "restart")("change_mode"),
    *_later(*_text("role cluster"), *_flag("allow_token_expiration")),
)
_ACTION = (*_text_or_empty("command"), *_texts("args"))
_LOGS = (*_whole("max_files max_file_size:MaxFileSizeMB"), *_flag("enabled disabled"))
_VOLUME_MOUNT = (
    *_text("volume destination propagation_mode"),
    *_flag("read_only"),
    *_later(*_text("selinux_label:SELinuxLabel")),
)
_VOLUME = (
    *_text_or_empty("type source access_mode attachment_mode"),
    *_flag_or_false("read_only per_alloc"),
    Child("mount_options", "MountOptions", None),
    *_later(*_flag("sticky")),
)
_TASK = (
    *_text_or_empty("driver user kill_signal kind"),
    Pairs("config", "Config", to_plain),
    Pairs("env", "Env", to_text),
    _META,
    Child("lifecycle", "Lifecycle", (*_text_or_empty("hook"), *_flag_or_false("sidecar"))),
    *_flag_or_false("leader"),
    *_time("kill_timeout"),
    *_time_or_zero("shutdown_delay"),
    _CONSTRAINTS,
    _AFFINITIES,
    _SERVICES,
    Child("resources", "Resources", _RESOURCES),
    Child("restart", "RestartPolicy", _RESTART),
    Child("logs", "LogConfig", _LOGS),
    Child("artifact", "Artifacts", _ARTIFACT, many=True),
    Child("template", "Templates", _TEMPLATE, many=True),
    Child("dispatch_payload", "DispatchPayload", _text_or_empty("file")),
    Child("vault", "Vault", _VAULT),
    Child("", "Identity", TASK_IDENTITY),  # in HCL, the one without a name
    Child("identity", "Identities", TASK_IDENTITY, many=True),
    Child("volume_mount", "VolumeMounts", _VOLUME_MOUNT, many=True),
    Child("csi_plugin", "CSIPluginConfig", None),
    Child("scaling", "ScalingPolicies", None, many=True),
    *_later(
        Child("action", "Actions", _ACTION, many=True, label="Name"),
        Child("consul", "Consul", _CONSUL),
    ),
)
_TASKS = Child("task", "Tasks", _TASK, many=True, label="Name")
_SCALING = (
    *_whole("min max"),
    *_flag("enabled"),
    *_group(to_text, "horizontal")("type"),
    Pairs("policy", "Policy", to_plain),
    *_group(to_object)(":Target"),
    *_text_or_empty(":ID :Namespace"),
    *_whole_or_zero(":CreateIndex :ModifyIndex"),
)
_GROUP = (
    *_whole("count"),
    _TASKS,
    _META,
    _CONSTRAINTS,
    _AFFINITIES,
    _SPREADS,
    _NETWORKS,
    _SERVICES,
    Child("restart", "RestartPolicy", _RESTART),
    Child("reschedule", "ReschedulePolicy", _RESCHEDULE),
    Child("ephemeral_disk", "EphemeralDisk", (*_flag("sticky migrate"), *_whole("size:SizeMB"))),
    Child("update", "Update", _UPDATE),
    Child("migrate", "Migrate", _MIGRATE),
    *_time("shutdown_delay stop_after_client_disconnect max_client_disconnect"),
    Child("scaling", "Scaling", _SCALING),
    Child("consul", "Consul", _CONSUL),
    Child("volume", "Volumes", _VOLUME, label="Name", by_label=True),
    Child("vault", "Vault", _VAULT),  # handed down to the tasks
    *_later(Child("disconnect", "Disconnect", _DISCONNECT), *_flag("prevent_reschedule_on_lost")),
)
_PERIODIC = (
    *_flag("enabled prohibit_overlap"),
    *_text("cron:Spec :SpecType time_zone"),
    *_texts("crons:Specs"),
)
_PARAMETERIZED = (*_text_or_empty("payload"), *_texts("meta_required meta_optional"))
_UI = (
    *_text_or_empty("description"),
    Child("link", "Links", _text_or_empty("label url:URL"), many=True),
)
GROUPS = Child("group", "TaskGroups", _GROUP, many=True, label="Name")
JOB = (
    *_text("region namespace id:ID name type node_pool"),
    *_whole("priority"),
    *_flag("all_at_once"),
    *_texts("datacenters"),
    GROUPS,
    _META,
    _CONSTRAINTS,
    _AFFINITIES,
    _SPREADS,
    Child("update", "Update", _UPDATE),
    Child("migrate", "Migrate", _MIGRATE),
    Child("reschedule", "Reschedule", _RESCHEDULE),
    Child("periodic", "Periodic", _PERIODIC),
    Child("parameterized", "ParameterizedJob", _PARAMETERIZED),
    Child("multiregion", "Multiregion", None),
    _TASKS,  # each becomes a group of its own
    Child("vault", "Vault", _VAULT),
    *_text("consul_token vault_token :ParentID :DispatchIdempotencyToken :Payload :Status"),
    *_text(":ConsulNamespace :VaultNamespace :NomadTokenID :StatusDescription"),
    *_flag(":Stop :Stable"),
    *_flag_or_false(":Dispatched"),
    *_whole(":Version :SubmitTime :CreateIndex :ModifyIndex :JobModifyIndex"),
    *_later(Child("ui", "UI", _UI), *_group(to_object)(":VersionTag")),
)

# A task's keys that Nomad 1.6 leaves out unless they are stated.
ONLY_IF_STATED = ("CSIPluginConfig", "Identities")


def blocks(
    block: Located, name: str = "job", fields: tuple[Field, ...] = JOB
) -> Iterator[tuple[str, Located, tuple[Field, ...]]]:
    """A job and every block within it, each with its name in HCL and its fields."""
    yield name, block, fields
    for field in fields:
        if isinstance(field, Child) and field.fields and block.get(field.key):
            held = block[field.key]
            for child in held.values() if field.by_label else held if field.many else [held]:
                yield from blocks(child, field.name, field.fields)
