"""The `config` of a docker task, with Nomad's meanings and defaults."""

import ipaddress
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from .exec_config import CAPABILITIES
from .go_text import duration
from .job_parts import MINUTE
from .node_offers import DockerOptions, capability

PULL_TIMEOUT = 5 * MINUTE

ByKey = Iterator[tuple[str, str]]  # a key of `config`, and what there is to say about it
T = TypeVar("T")

_IMAGE = re.compile(r"[A-Za-z0-9\[][\w.:@/\[\]+-]*", re.ASCII)
_SECURITY_OPTION = (
    r"no-new-privileges([:=](true|false))?|(apparmor|label)[:=].+|seccomp[:=]unconfined"
)
_SECURITY_FORMS = '"no-new-privileges", "apparmor=...", "label=..." or "seccomp=unconfined"'
_EXPECTED = {
    "bool": "true or false",
    "dict": "a block",
    "int": "a whole number",
    "model": "one block",
    "string": "a string",
    "tuple": "a list",
}


def _text(value: Any) -> Any:
    """Nomad converts numbers and booleans."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).lower() if isinstance(value, int | float) else value


def _merged(value: Any) -> Any:
    """A block arrives as a list of objects, and `NAME = {...}` as an object."""
    if isinstance(value, list) and all(isinstance(each, dict) for each in value):
        return {key: item for each in value for key, item in each.items()}
    return value


def _matching(pattern: str, form: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f'expected {form}, not "{text}"')
        return text

    return AfterValidator(check)


def _image(name: str) -> str:
    name = name.removeprefix("https://")
    if not _IMAGE.fullmatch(name) or ".." in name or re.search(r"//|@(?!\w+:\w+$)", name):
        raise ValueError('expected a name such as "redis:7"')  # It may hold a password.
    return name


def _timeout(value: Any) -> int:
    if (nanoseconds := duration(str(value))) <= 0:
        raise ValueError("it must be longer than 0s")
    return nanoseconds


def _known_capability(given: str) -> str:
    if (name := capability(given)) not in ("all", *CAPABILITIES):
        raise ValueError(f'Linux has no capability "{given}"')
    return name


Word = Annotated[str, BeforeValidator(_text)]
Words = tuple[Word, ...]
Count = Annotated[int, Field(ge=0)]
Named = Annotated[dict[str, T], BeforeValidator(_merged)]
Blocks = Annotated[tuple[T, ...], BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)]
Capabilities = tuple[Annotated[Word, AfterValidator(_known_capability)], ...]
Address = Annotated[Word, AfterValidator(lambda text: str(ipaddress.ip_address(text)))]


class _Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _stated(cls, data: Any) -> Any:
        if isinstance(data, list) and len(data) <= 1:
            data = _merged(data)
        if isinstance(data, dict):
            return {key: value for key, value in data.items() if value not in (None, "")}
        return data


class RegistryAuth(_Options):
    username: Word = ""
    password: Word = Field(default="", repr=False)
    email: Word = ""
    server_address: Word = ""


class DockerDevice(_Options):
    host_path: Word
    container_path: Word = ""
    cgroup_permissions: Annotated[Word, _matching("[rwm]+", "the letters r, w and m")] = "rwm"


class _BindOptions(_Options):
    propagation: Word = ""


class _TmpfsOptions(_Options):
    size: Count = 0
    mode: Count = 0


class _VolumeDriver(_Options):
    name: Word = ""
    options: Named[Word] = Field(default_factory=dict)


class _VolumeOptions(_Options):
    no_copy: bool = False
    labels: Named[Word] = Field(default_factory=dict)
    driver_config: _VolumeDriver = Field(default_factory=_VolumeDriver)


class DockerMount(_Options):
    type: Literal["bind", "volume", "tmpfs"] = "volume"
    target: Word
    source: Word = ""
    readonly: bool = False
    bind_options: _BindOptions = Field(default_factory=_BindOptions)
    tmpfs_options: _TmpfsOptions = Field(default_factory=_TmpfsOptions)
    volume_options: _VolumeOptions = Field(default_factory=_VolumeOptions)

    @model_validator(mode="after")
    def _tmpfs_has_no_source(self) -> Self:
        if self.type == "tmpfs" and self.source:
            raise ValueError("a tmpfs has no source")
        return self


class DockerConfig(_Options):
    image: Annotated[Word, AfterValidator(_image)] = ""
    image_pull_timeout: Annotated[int, BeforeValidator(_timeout)] = PULL_TIMEOUT
    force_pull: bool = False
    load: Word = ""
    auth: RegistryAuth = Field(default_factory=RegistryAuth)
    auth_soft_fail: bool = False  # It excuses the agent's credential helpers, and there are none.

    entrypoint: Words | None = None
    command: Annotated[Word, _matching(r"\S+", 'one word, with the others in "args"')] = ""
    args: Words = ()
    work_dir: Word = ""
    init: bool = False
    interactive: bool = False
    tty: bool = False
    labels: Named[Word] = Field(default_factory=dict)

    network_mode: Word = ""
    hostname: Word = ""
    ports: Words = ()
    port_map: Named[Annotated[int, Field(ge=0, le=65535)]] = Field(default_factory=dict)
    dns_servers: tuple[Address, ...] = ()
    dns_search_domains: Words = ()
    dns_options: Words = ()
    extra_hosts: tuple[Annotated[Word, _matching(r"[^:\s]+:\S+", '"NAME:ADDRESS"')], ...] = ()

    volumes: tuple[Annotated[Word, _matching("[^:]+:[^:]+(:[^:]*)?", '"SOURCE:TARGET"')], ...] = ()
    mount: Blocks[DockerMount] = ()
    mounts: Blocks[DockerMount] = ()
    readonly_rootfs: bool = False

    privileged: bool = False
    cap_add: Capabilities = ()
    cap_drop: Capabilities = ()
    devices: Blocks[DockerDevice] = ()
    group_add: Words = ()
    runtime: Word = ""
    security_opt: tuple[Annotated[Word, _matching(_SECURITY_OPTION, _SECURITY_FORMS)], ...] = ()

    memory_hard_limit: Count = 0
    pids_limit: Count = 0
    shm_size: Count = 0
    sysctl: Named[Word] = Field(default_factory=dict)
    ulimit: Named[Annotated[Word, _matching(r"-?\d+(:-?\d+)?", '"SOFT:HARD"')]] = Field(
        default_factory=dict
    )


class _Reading(NamedTuple):
    sound: DockerConfig  # without the keys that have an error
    errors: list[Any]


def read(config: Mapping[str, Any], fill: Callable[[str], str]) -> DockerConfig:
    """With `${...}` filled in, as on the node. Raises ValueError."""
    auth = {"auth": _filled(config.get("auth"), _without_quoting(fill))}
    sound, errors = _reading(_filled({**config, "auth": None}, fill) | auth)
    if errors:
        raise ValueError("; ".join(map(_described, errors)))
    if not sound.image:
        raise ValueError('docker needs an "image" in its config')
    return sound


def refused(config: Mapping[str, Any]) -> ByKey:
    """The options that allocward does not have, named as `job_support` names features."""
    for error in _reading(config).errors:
        if error["type"] == "extra_forbidden":
            yield error["loc"][0], f'docker option "{_option(error)}"'


def invalid(config: Mapping[str, Any]) -> ByKey:
    """What the node fills in is judged when the task starts."""
    if config.get("image") in (None, ""):
        yield "image", 'docker needs an "image" in its config'
    for error in _reading(config).errors:
        is_filled_later = isinstance(error["input"], str) and "${" in error["input"]
        # The deadline is set before the node has a task's variables.
        if error["loc"] == ("image_pull_timeout",) or not (
            is_filled_later or error["type"] == "extra_forbidden"
        ):
            yield error["loc"][0], _described(error)


def needed(config: Mapping[str, Any], options: DockerOptions) -> ByKey:
    """What an agent with these options would have to allow, as far as a job file shows."""

    def is_inside(source: str) -> bool:
        path = posixpath.normpath(posixpath.join("task", source))
        return path.split("/")[0] not in ("", ".", "..")

    found = not_allowed(_reading(config).sound, options, is_inside)
    # The node may fill in a runtime that is allowed.
    return ((key, message) for key, message in found if key != "runtime" or "${" not in message)


def not_allowed(
    config: DockerConfig, options: DockerOptions, is_inside: Callable[[str], bool]
) -> ByKey:
    """`is_inside` says whether a mount's source is in the allocation's directory."""

    def needs(what: str, setting: str) -> str:
        return f'{what} needs an agent with {setting} in its plugin "docker"'

    if config.privileged and not options.allow_privileged:
        yield "privileged", needs("a privileged container", "allow_privileged = true")
    for option in () if options.allow_privileged else config.security_opt:
        if not option.startswith("no-new-privileges"):  # The others can lift the confinement.
            yield "security_opt", needs(f'the security_opt "{option}"', "allow_privileged = true")
    if config.devices and not options.allow_devices:
        yield "devices", needs("a device", "allow_devices = true")
    if config.runtime and config.runtime not in options.allow_runtimes:
        yield "runtime", needs(f'the runtime "{config.runtime}"', "it among the allow_runtimes")
    allowed = set(map(capability, options.allow_caps))
    for name in config.cap_add:
        if allowed.isdisjoint((name, "all")):
            yield "cap_add", needs(f'the capability "{name}"', "it among the allow_caps")
    if not options.allow_host_paths:
        sources = [("volumes", "bind", volume.split(":")[0]) for volume in config.volumes]
        sources += [("mount", each.type, each.source) for each in config.mount]
        sources += [("mounts", each.type, each.source) for each in config.mounts]
        for key, kind, source in sources:
            if kind == "volume" or (kind == "bind" and not is_inside(source)):
                what = "Docker volume" if kind == "volume" else "host path"
                yield key, needs(f'the {what} "{source}"', "volumes { enabled = true }")


def pull_timeout(config: Mapping[str, Any]) -> int:
    """Nanoseconds. One that is invalid fails the task when it starts."""
    return _reading({"image_pull_timeout": config.get("image_pull_timeout")})[0].image_pull_timeout


def _reading(config: Mapping[str, Any]) -> _Reading:
    try:
        return _Reading(DockerConfig.model_validate(dict(config)), [])
    except ValidationError as error:
        errors = error.errors()
    faulty = {each["loc"][0] for each in errors}
    rest = {key: value for key, value in config.items() if key not in faulty}
    return _Reading(DockerConfig.model_validate(rest), errors)


def _filled(value: Any, fill: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {fill(key): _filled(item, fill) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(item, fill) for item in value]
    return fill(value) if isinstance(value, str) else value


def _without_quoting(fill: Callable[[str], str]) -> Callable[[str], str]:
    def discreet(text: str) -> str:
        try:
            return fill(text)
        except Exception:  # Its message would quote a part of the password.
            message = 'docker option "auth" refers to a variable that is not set; write $${ for ${'
            raise ValueError(message) from None

    return discreet


def _option(error: Any) -> str:
    return ".".join(part for part in error["loc"] if isinstance(part, str))


def _described(error: Any) -> str:
    """Never with the input, which may be a password."""
    option = f'docker option "{_option(error)}"'
    if error["type"] == "missing":
        return f"{option} is missing"
    if error["type"] == "extra_forbidden":
        return f"allocward does not support {option}"
    if expected := _EXPECTED.get(error["type"].partition("_")[0]):
        return f"{option} must be {expected}"
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return f"{option} is invalid: {cause}"
