"""The `config` of an `exec` task: what is refused, what is invalid, and what needs allowing."""

from collections.abc import Callable, Iterable, Iterator

from .command_line import command_line, work_dir
from .job import TaskBlock
from .node_offers import DEFAULT_CAPABILITIES, ExecOptions, capability

KEYS = ("command", "args", "pid_mode", "ipc_mode", "cap_add", "cap_drop", "work_dir")

CAPABILITIES = (
    "chown", "dac_override", "dac_read_search", "fowner", "fsetid", "kill", "setgid", "setuid",
    "setpcap", "linux_immutable", "net_bind_service", "net_broadcast", "net_admin", "net_raw",
    "ipc_lock", "ipc_owner", "sys_module", "sys_rawio", "sys_chroot", "sys_ptrace", "sys_pacct",
    "sys_admin", "sys_boot", "sys_nice", "sys_resource", "sys_time", "sys_tty_config", "mknod",
    "lease", "audit_write", "audit_control", "setfcap", "mac_override", "mac_admin", "syslog",
    "wake_alarm", "block_suspend", "audit_read", "perfmon", "bpf", "checkpoint_restore",
)  # fmt: skip
"""In the order of the kernel's numbers."""

Findings = Iterator[tuple[tuple[str, ...], str]]  # a place within the task, and what is found there
Fill = Callable[[str], str]


def refused(task: TaskBlock) -> Findings:
    """Each names a feature, to follow "allocward does not support"."""
    for key in task.config:
        if key not in KEYS:
            yield ("Config", key), f'exec option "{key}"'


def faults(task: TaskBlock) -> Findings:
    """A value that is filled in on the node is judged there."""
    readers: dict[str, Callable[[], object]] = {
        "command": lambda: command_line(task),
        "work_dir": lambda: work_dir(task, _unless_late("/", str.startswith)),
        "pid_mode": lambda: is_private(task, "pid_mode", _unless_late("")),
        "ipc_mode": lambda: is_private(task, "ipc_mode", _unless_late("")),
        "cap_add": lambda: _listed(task, "cap_add", _unless_late("")),
        "cap_drop": lambda: _listed(task, "cap_drop", _unless_late("")),
    }
    for key, read in readers.items():
        try:
            read()
        except ValueError as error:
            yield ("Config",) if key == "command" else ("Config", key), str(error)


def not_allowed(task: TaskBlock, options: ExecOptions) -> Findings:
    """What an agent with these options would have to allow. Silent about what is invalid."""
    try:
        added = _listed(task, "cap_add", _unless_late(""))
    except ValueError:
        return
    if missing := added - _named(options.allow_caps):
        yield ("Config", "cap_add"), _needs_allowing(missing)


def is_private(task: TaskBlock, key: str, fill: Fill) -> bool:
    """Reads `pid_mode` or `ipc_mode`. Raises ValueError."""
    given = task.config.get(key)
    mode = fill(given) if isinstance(given, str) else given
    if mode not in (None, "", "private", "host"):
        raise ValueError(f'"{key}" must be "private" or "host"')
    return mode != "host"


def capabilities(task: TaskBlock, options: ExecOptions, fill: Fill) -> frozenset[str]:
    """The defaults that the agent allows, less `cap_drop`, plus `cap_add`. Raises ValueError."""
    allowed, added = _named(options.allow_caps), _listed(task, "cap_add", fill)
    if missing := added - allowed:
        raise ValueError(_needs_allowing(missing))
    return ((DEFAULT_CAPABILITIES & allowed) - _listed(task, "cap_drop", fill)) | added


def _needs_allowing(missing: frozenset[str]) -> str:
    return f"the agent's allow_caps for exec would have to include {', '.join(sorted(missing))}"


def _listed(task: TaskBlock, key: str, fill: Fill) -> frozenset[str]:
    given = task.config.get(key)
    if given is None:
        return frozenset()
    if not isinstance(given, list) or not all(isinstance(name, str) for name in given):
        raise ValueError(f'"{key}" must be a list of names, such as ["net_raw"]')
    names = _named(map(fill, given))
    if unknown := sorted(names.difference(CAPABILITIES)):
        raise ValueError(f'"{key}" names a capability that Linux lacks: {", ".join(unknown)}')
    return names


def _named(given: Iterable[str]) -> frozenset[str]:
    names = frozenset(map(capability, given)) - {""}
    return (names - {"all"}).union(CAPABILITIES) if "all" in names else names


def _unless_late(stand_in: str, has: Callable[[str, str], bool] = str.__contains__) -> Fill:
    return lambda text: stand_in if has(text, "${") else text
