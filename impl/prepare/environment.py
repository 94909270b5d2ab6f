"""A task's environment, and `${...}` in the parts of a job that are filled in on the node."""

import functools
import graphlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ...formats.assignment import Assignment, NodeInfo, Port
from ...formats.job import TaskBlock
from ...formats.names import SHARED_DIR
from .accounts import Account
from .errors import FAILED_VALIDATION, PrepareError
from .isolation import has_image, is_isolated

MAX_VALUE_LENGTH = 128 * 1024  # what Linux allows one argument or variable

# The agent's credentials, the values of job variables, and its line to systemd.
_WITHHELD = re.compile(
    r"(CONSUL|CONSUL_HTTP|VAULT|NOMAD)_TOKEN|NOMAD_LICENSE|NOMAD_VAR_.*|NOTIFY_SOCKET"
    r"|NOMAD_CLIENT_INTRO_TOKEN"
    r"|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)|GOOGLE_APPLICATION_CREDENTIALS"
)
_REFERENCE = re.compile(r"\$\{([\w.-]+)\}", re.ASCII)
_CONFIG_REFERENCE = re.compile(
    r'\$\$\{|%%\{|\$\{\s*(?P<name>[A-Za-z_][\w.-]*)(?:\["(?P<key>[^"]*)"\])?\s*\}', re.ASCII
)
_CONFIG_ALIAS = re.compile(r"^(env\.|node\.(?=attr\.|meta\.))")
_CLEANED_PREFIXES = ("NOMAD_ADDR_", "NOMAD_IP_", "NOMAD_PORT_", "NOMAD_HOST_PORT_", "NOMAD_META_")
_DIRECTORIES_INSIDE = {"ALLOC_DIR": "/alloc", "TASK_DIR": "/local", "SECRETS_DIR": "/secrets"}
_NOT_IN_NAMES = re.compile(r"[^\w.]", re.ASCII)


class Environment(NamedTuple):
    variables: dict[str, str]
    node: NodeInfo
    on_host: "Environment | None" = None  # of an isolated task: with the host's directories

    def lookup(self, name: str) -> str | None:
        if (value := self.node.variable(name)) is not None:
            return value
        if name.startswith("NOMAD_") and name not in self.variables:
            name = _clean(name)  # the port "my-port" is also known as NOMAD_PORT_my-port
        return self.variables.get(name)

    def fill(self, text: str) -> str:
        """Replace each known `${name}`. An unknown one stays as written."""
        return _substitute(_REFERENCE, text, self._known_or_kept) if "${" in text else text

    def fill_path(self, text: str) -> str:
        """For a path that the agent itself is to read or write."""
        return (self.on_host or self).fill(text)

    def fill_config(self, text: str) -> str:
        """As in Nomad's `config`, `$${` stands for `${`, and an unknown name is an error."""
        return _substitute(_CONFIG_REFERENCE, text, self._known) if "{" in text else text

    def _known_or_kept(self, match: re.Match[str]) -> str:
        value = self.lookup(match[1])
        return match[0] if value is None else value

    def _known(self, match: re.Match[str]) -> str:
        if match["name"] is None:
            return match[0][1:]
        name = match["name"] if match["key"] is None else f"{match['name']}.{match['key']}"
        value = self.lookup(_CONFIG_ALIAS.sub("", name))
        if value is None:
            message = (
                f"config refers to {match[0]}, which is not set; "
                f"to leave it to a shell, write ${name} or $${match[0]}"
            )
            raise PrepareError(message, False, FAILED_VALIDATION)
        return value


def _substitute(
    pattern: re.Pattern[str], text: str, value_of: Callable[[re.Match[str]], str]
) -> str:
    length = len(text)

    def counted(match: re.Match[str]) -> str:
        nonlocal length
        value = value_of(match)
        length += len(value) - len(match[0])
        if length > MAX_VALUE_LENGTH:
            message = f"filling in {match[0]} gives more than {MAX_VALUE_LENGTH} characters"
            raise PrepareError(message, False, FAILED_VALIDATION)
        return value

    return pattern.sub(counted, text)


def environment_of(
    assignment: Assignment,
    task: TaskBlock | None,
    node: NodeInfo,
    alloc_dir: Path,
    user: Account | None = None,
) -> Environment:
    """Rising precedence: the agent's own variables, `NOMAD_*`, then `env`. No task: the group's."""
    on_host = _environment(assignment, task, node, user, _directories(alloc_dir, task))
    if task is None or not is_isolated(task):
        return on_host
    return _environment(assignment, task, node, user, _DIRECTORIES_INSIDE)._replace(on_host=on_host)


def _environment(
    assignment: Assignment,
    task: TaskBlock | None,
    node: NodeInfo,
    user: Account | None,
    directories: dict[str, str],
) -> Environment:
    inherits = not (task and has_image(task))
    variables = dict(inherited_variables()) if inherits else {}
    if user:
        variables |= {"USER": user.name, "LOGNAME": user.name, "HOME": user.home}
    own = _identity(assignment, node) | directories | _ports(assignment, task)
    if task:
        own |= _of_task(assignment, task, node)
    own = {f"NOMAD_{name}": value for name, value in own.items() if value}
    variables |= own
    environment = Environment(variables, node)
    for key, value in _meta(assignment, task).items():
        name, filled = _clean(environment.fill(key)), environment.fill(value)
        variables[f"NOMAD_META_{name.upper()}"] = variables[f"NOMAD_META_{name}"] = filled
    for name in sorted(_inherited_with_references() - own.keys()) if inherits else ():
        variables[name] = environment.fill(variables[name])
    if task:
        for name in _in_order_of_need(task.env):
            spelled = _clean(name) if name.startswith(_CLEANED_PREFIXES) else name
            variables[spelled] = environment.fill(task.env[name])
    return environment


@functools.cache
def inherited_variables() -> Mapping[str, str]:
    """Read once: decoding and filtering them was a tenth of the agent's work for each start."""
    return {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}


def _inherited_with_references() -> set[str]:
    return {name for name, value in inherited_variables().items() if "${" in value}


def _directories(alloc_dir: Path, task: TaskBlock | None) -> dict[str, str]:
    directories = {"ALLOC_DIR": f"{alloc_dir}/{SHARED_DIR}"}
    if task:
        directories["TASK_DIR"] = f"{alloc_dir}/{task.name}/local"
        directories["SECRETS_DIR"] = f"{alloc_dir}/{task.name}/secrets"
    return directories


def _identity(assignment: Assignment, node: NodeInfo) -> dict[str, str]:
    job = assignment.job
    return {
        "ALLOC_ID": assignment.id,
        "SHORT_ALLOC_ID": assignment.id[:8],
        "ALLOC_NAME": assignment.name,
        "ALLOC_INDEX": str(assignment.index),
        "GROUP_NAME": assignment.group_name,
        "JOB_ID": job.id,
        "JOB_NAME": job.name,
        "JOB_PARENT_ID": job.parent_id,
        "NAMESPACE": job.namespace,
        "REGION": node.region,
        "DC": node.datacenter,
    }


def _of_task(assignment: Assignment, task: TaskBlock, node: NodeInfo) -> dict[str, str]:
    # Only servers can turn memory oversubscription on. While it is off, they allocate no maximum.
    memory_max = task.resources.memory_max_mb if node.is_joined else 0
    return {
        "TASK_NAME": task.name,
        "CPU_CORES": core_ranges(assignment.cores.get(task.name, ())),
        "CPU_LIMIT": str(cpu_mhz(task, node)),
        "MEMORY_LIMIT": str(task.resources.memory_mb),
        "MEMORY_MAX_LIMIT": str(memory_max or ""),
    }


def cpu_mhz(task: TaskBlock, node: NodeInfo) -> int:
    """For a task with cores of its own, servers work this out, and a lone node does it here."""
    return task.resources.cpu or task.resources.cores * int(node.attributes.get("cpu.frequency", 0))


def core_ranges(cores: Iterable[int]) -> str:
    """As a cpuset is written: 0-2,5."""
    ranges = []
    for _, run in itertools.groupby(enumerate(sorted(set(cores))), lambda pair: pair[1] - pair[0]):
        first, *rest = (core for _, core in run)
        ranges.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ",".join(ranges)


def _ports(assignment: Assignment, task: TaskBlock | None) -> dict[str, str]:
    variables: dict[str, str] = {}
    for port in assignment.ports:
        if port.task is not None and (task is None or port.task != task.name):
            variables |= _reaching(_clean(f"{port.task}_{port.label}"), port)
    for label, port in assignment.ports_of(task.name if task else None).items():
        name = _clean(label)
        variables |= _reaching(name, port)
        variables[f"HOST_PORT_{name}"] = str(port.port)
        if port.task is None:
            inside = str(port.to if port.to > 0 else port.port)
            variables[f"PORT_{name}"] = variables[f"ALLOC_PORT_{label}"] = inside
            variables[f"HOST_IP_{label}"] = port.ip
            variables[f"HOST_ADDR_{label}"] = variables[f"ADDR_{name}"]
    return variables


def _reaching(name: str, port: Port) -> dict[str, str]:
    address = f"[{port.ip}]:{port.port}" if ":" in port.ip else f"{port.ip}:{port.port}"
    return {f"IP_{name}": port.ip, f"PORT_{name}": str(port.port), f"ADDR_{name}": address}


def _meta(assignment: Assignment, task: TaskBlock | None) -> dict[str, str]:
    job = assignment.job
    optional = job.parameterized.meta_optional if job.parameterized and job.dispatched else ()
    return (
        dict.fromkeys(optional, "") | job.meta | assignment.group.meta | (task.meta if task else {})
    )


def _clean(name: str) -> str:
    return _NOT_IN_NAMES.sub("_", name)


def _in_order_of_need(env: Mapping[str, str]) -> list[str]:
    """Entries may refer to each other. One that names itself means the inherited value."""
    if not any("${" in value for value in env.values()):
        return list(env)
    needs = {
        name: [other for other in _REFERENCE.findall(value) if other in env and other != name]
        for name, value in env.items()
    }
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError:
        return sorted(env)
