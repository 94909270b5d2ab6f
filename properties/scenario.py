"""Scenarios, and the one file format in which the checker and the simulator save them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ..formats.errors import InputError
from ..model.specs import ChangeMode, ChangeRule, GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from .steps import NODE_WIDE, SETTINGS, Do, Placement, Step

FORMAT_VERSION = 2
"""A scenario that needs nothing new is still saved as version 1, which older releases read."""
MAX_BYTES = 1 << 20
MAX_NAME, MAX_ATTEMPTS, MAX_SECONDS = 40, 100, 3600

_KillSignal = Literal["SIGINT", "SIGQUIT", "SIGKILL", "SIGTERM"]
_ChangeSignal = Literal["SIGUSR1", "SIGUSR2"]  # No stop and no operator sends these.
KILL_SIGNALS, CHANGE_SIGNALS = get_args(_KillSignal), get_args(_ChangeSignal)

_SINCE_VERSION_2 = frozenset(
    (
        *SETTINGS, Do.OOM_AT_GATE, Do.FAIL_SWEEP, Do.FAIL_REMOVAL, Do.HANG_PREPARATION,
        Do.FAIL_TEARDOWN, Do.ENGINE_AWAY, Do.ENGINE_BACK, Do.RESTART_ENGINE, Do.LOSE_ANSWER,
        Do.REFUSE_KILL, Do.OOM_KILL_CHILD, Do.START_CONTAINER, Do.REMOVE_CONTAINER,
        Do.FAIL_MIGRATION, Do.CHANGE_DATA, Do.REMOVE_DATA, Do.DATA_BACK,
        "in_container", "prepare_timeout", "has_network", "setup_timeout", "templates", "is_sticky",
    )
)  # fmt: skip

_PLAINLY = {
    "extra_forbidden": "there is no such key",
    "missing": "it is missing",
    "model_type": "it must be a JSON object",
    "string_pattern_mismatch": "a name is up to 40 letters, digits, - and _",
}


class Scenario(NamedTuple):
    placements: tuple[Placement, ...]
    steps: tuple[Step, ...]
    loop_from: int | None = None  # the steps from here on repeat for ever

    def to_json(self) -> str:
        """One allocation or step a line, without defaults, so that it reads and diffs well."""
        allocations = [placement_json(placement) for placement in self.placements]
        blocks = [*allocations, *(task for each in allocations for task in each["tasks"])]
        used = {key for block in blocks for key in block} | {step.do for step in self.steps}
        version = 2 if used & _SINCE_VERSION_2 else 1
        parts = [f'"version": {version}', _lines("allocations", allocations)]
        parts.append(_lines("steps", [step_json(step) for step in self.steps]))
        if self.loop_from is not None:
            parts.append(f'"loop_from": {self.loop_from}')
        return "{\n  " + ",\n  ".join(parts) + "\n}\n"


def step_json(step: Step) -> dict[str, Any]:
    return {key: value for key, value in step._asdict().items() if value is not None}


def load_scenario(path: str | Path) -> Scenario:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a scenario")
    return parse_scenario(data, str(path))


def parse_scenario(data: bytes, name: str) -> Scenario:
    try:
        raw = json.loads(data)  # From bytes, it takes UTF-16 and a byte order mark too.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not a scenario: it is not JSON ({error})") from error
    version = raw.get("version") if isinstance(raw, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{name} has scenario format {version}: it needs a newer allocward")
    try:
        return _File.model_validate(raw).scenario()
    except ValidationError as error:
        raise InputError(f"{name} is not a scenario: {_cause(error.errors()[0])}") from error


def _cause(error: Mapping[str, Any]) -> str:
    """Such as `step 2, do: ...`. Steps, allocations and tasks are counted from 1."""
    place: list[str] = []
    for key in error["loc"]:
        place.append(f"{place.pop().removesuffix('s')} {key + 1}" if type(key) is int else key)
    wrong = _PLAINLY.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return f"{', '.join(place)}: {wrong}" if place else wrong


def _lines(key: str, items: list[dict[str, Any]]) -> str:
    return f'"{key}": [' + ",".join(f"\n    {json.dumps(item)}" for item in items) + "\n  ]"


def placement_json(placement: Placement) -> dict[str, Any]:
    group, ports = placement.group, dict(placement.ports)
    tasks = [
        task._asdict()
        | {"restart": task.restart._asdict(), "port": ports.get(task.name)}
        | {"templates": [rule._asdict() for rule in task.templates]}
        for task in group.tasks
    ]
    fields = group._asdict() | {"id": placement.id, "previous": placement.previous, "tasks": tasks}
    return _Allocation.model_validate(fields).model_dump(mode="json", exclude_defaults=True)


_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
_Seconds = Annotated[int, Field(ge=0, le=MAX_SECONDS)]
_Positive = Annotated[int, Field(ge=1, le=MAX_SECONDS)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Restart(_Part):
    attempts: Annotated[int, Field(ge=0, le=MAX_ATTEMPTS)] = 2
    interval: _Positive = 1800
    delay: _Seconds = 15
    mode: Mode = Mode.FAIL


class _Template(_Part):
    mode: ChangeMode
    signal: Literal[""] | _ChangeSignal = ""
    splay: _Seconds = 5

    @model_validator(mode="after")
    def _signal_fits_mode(self) -> Self:
        if bool(self.signal) != (self.mode is ChangeMode.SIGNAL):
            raise ValueError("a template has a signal if its mode is signal, and only then")
        return self


class _Task(_Part):
    name: _Name
    role: Role = Role.MAIN
    sidecar: bool = False
    leader: bool = False
    batch: bool = False
    restart: _Restart = _Restart()
    kill_signal: _KillSignal = "SIGINT"
    kill_timeout: _Positive = 5
    shutdown_delay: _Seconds = 0
    has_artifacts: bool = False
    in_container: bool = False
    prepare_timeout: _Seconds = 0
    templates: Annotated[list[_Template], Field(max_length=16)] = []
    port: Annotated[int, Field(ge=0, le=99)] | None = None

    def spec(self) -> TaskSpec:
        fields = self.model_dump(exclude={"port"})
        fields["restart"] = RestartPolicy(**fields["restart"])
        fields["templates"] = tuple(ChangeRule(**rule) for rule in fields["templates"])
        return TaskSpec(**fields)


class _Allocation(_Part):
    id: _Name
    previous: _Name | None = None
    shutdown_delay: _Seconds = 0
    stop_after_disconnect: _Positive | None = None
    has_network: bool = False
    setup_timeout: _Positive = 300
    is_sticky: bool = False
    tasks: Annotated[list[_Task], Field(min_length=1, max_length=16)]

    def placement(self) -> Placement:
        specs = tuple(task.spec() for task in self.tasks)
        group = GroupSpec(specs, **self.model_dump(exclude={"id", "previous", "tasks"}))
        ports = tuple((task.name, task.port) for task in self.tasks if task.port is not None)
        return Placement(self.id, group, ports, self.previous)


class _Step(_Part):
    do: Do
    alloc: _Name | None = None
    task: _Name | None = None
    value: _Seconds | None = None
    crash_after: Annotated[int, Field(ge=0)] | None = None
    pid: Annotated[int, Field(ge=0)] | None = None


class _File(_Part):
    version: Literal[1, 2]
    allocations: Annotated[list[_Allocation], Field(min_length=1, max_length=16)]
    steps: Annotated[list[_Step], Field(max_length=10_000)]
    loop_from: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        tasks: dict[str | None, list[str]] = {}
        for allocation in self.allocations:
            names = [task.name for task in allocation.tasks]
            if allocation.id in tasks or len(set(names)) < len(names):
                raise ValueError(f"allocation {allocation.id}, or a task of it, is named twice")
            if allocation.previous and allocation.previous not in tasks:
                raise ValueError(f"{allocation.previous} must be listed before {allocation.id}")
            if sum(task.leader for task in allocation.tasks) > 1:
                raise ValueError(f"allocation {allocation.id} has more than one leader")
            tasks[allocation.id] = names
        for number, step in enumerate(self.steps, 1):
            if step.alloc is None and step.do not in NODE_WIDE:
                raise ValueError(f"step {number} ({step.do}) needs an allocation")
            if step.alloc and step.alloc not in tasks:
                raise ValueError(f"step {number} names an unknown allocation, {step.alloc}")
            if step.task and step.task not in tasks.get(step.alloc, ()):
                raise ValueError(f"step {number} names an unknown task, {step.task}")
        if self.loop_from is not None and self.loop_from >= len(self.steps):
            raise ValueError("loop_from is past the last step")
        return self

    def scenario(self) -> Scenario:
        placements = tuple(allocation.placement() for allocation in self.allocations)
        steps = tuple(Step(**step.model_dump()) for step in self.steps)
        return Scenario(placements, steps, self.loop_from)
