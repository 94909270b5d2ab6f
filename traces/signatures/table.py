"""The signatures that are one message in its context. Each row is a heuristic.

A message that a faulty job or host can cause as well has no row, or needs what tells them apart.
"""

from typing import NamedTuple

from ...model.events import EventType as T
from ...model.invariants import Invariant
from ...model.specs import Role
from ..conformance.kinds import Signature as S
from ..readers.event_types import RESTORE_FAILED
from ..readers.observations import LogSign, ProblemKind

RECORD = ProblemKind.LOGGED
"""A warning or an error in the agent's log."""


class Line(NamedTuple):
    """An event, a sign or a log record of one of these kinds, whose message has the pattern."""

    kinds: tuple[str, ...]
    pattern: str = ""


class SignatureRow(NamedTuple):
    name: str
    signature: S  # which gives the invariant
    line: Line
    sentence: str
    after: Line | None = None  # must come shortly before
    then: Line | None = None  # must come shortly after
    unless: Line | None = None  # must not come after, before `then` does
    within: int = 12  # steps of the task
    drivers: frozenset[str] = frozenset()
    releases: str = ".."
    role: Role | None = None
    repeats: int = 1  # of a log record
    explained_by: Invariant | None = None  # a finding of this one says more


_DOCKER = frozenset({"docker"})
_EXIT, _SETUP = (T.TERMINATED,), (T.SETUP_FAILURE, RECORD)
_HOOK, _DRIVER = (T.HOOK_FAILED,), (T.DRIVER_FAILURE,)
_GAVE_UP = (T.NOT_RESTARTING, LogSign.NOT_RESTARTED)
_STARTED = Line((T.STARTED,))
_HAD_RUN = Line((T.STARTED, T.TERMINATED, T.RESTART_SIGNALED, RESTORE_FAILED))
_WAS_RESTORED = Line((T.STARTED, RESTORE_FAILED, LogSign.AGENT_STARTED))
_SET_UP = Line((T.TASK_SETUP, T.STARTED, LogSign.STARTING))

_EXIT_0 = r"^Exit Code: 0, "
_NO_ENGINE = r"(?:unexpected )?EOF\W*$|(?i:cannot connect to (?:the )?Docker)|(?:docker|unix)\.sock"
_NO_STATUS = (
    r"error waiting on process|get (?:the )?exit code|rpc error|plugin is shut down"
    r"|connection (?:reset|refused)|broken pipe|context (?:canceled|deadline)"
    r"|(?i:no such container)|task not found"
)

ROWS = (
    SignatureRow(
        "exit code 0 with an error of the driver",
        S.FALSE_EXIT,
        Line(_EXIT, rf"{_EXIT_0}.*(?:{_NO_STATUS}|{_NO_ENGINE})"),
        "is shown with exit code 0, but Nomad never learned how it ended.",
    ),
    SignatureRow(
        "the agent hangs up on an executor",
        S.FALSE_EXIT,
        Line(_EXIT, r"^Exit Code: -1, .*code = Canceled"),
        "has no exit status, because the agent closed its connection to the executor before "
        "that had answered.",
    ),
    SignatureRow(
        "a container that has exited is killed again and again",
        S.PHANTOM,
        Line((RECORD,), r"failed to kill task.*Cannot kill container.*is not running"),
        "stayed running for Nomad, which kept trying to kill a container that had exited.",
        repeats=2,
    ),
    # A restart finds the container by its name, so only a task that ends here can leave it.
    SignatureRow(
        "Docker goes away",
        S.ENGINE_LOST,
        Line(_EXIT, rf"{_EXIT_0}(?!.*(?:executor|rpc error)).*(?:{_NO_ENGINE})"),
        "was reported dead when Nomad lost its connection to Docker, "
        "which does not end a container.",
        then=Line((*_GAVE_UP, T.KILLED)),
        unless=_STARTED,
        drivers=_DOCKER,
        explained_by=Invariant.NO_LEAK,
    ),
    SignatureRow(
        "a container exits before its cpuset is set",
        S.FALSE_EXIT,
        Line(_DRIVER, r"set the cpuset cgroup for container.*no such process"),
        "is shown as a driver failure, but its container had run and exited.",
        drivers=_DOCKER,
        releases="1.1.0..1.1.1",
    ),
    SignatureRow(
        "a template signals a task between runs",
        S.KILLED_BY_TEMPLATE,
        Line((T.KILLING,), r"failed to send signal.*not running"),
        "was killed because a signal for it came while it was not running.",
    ),
    SignatureRow(
        "the log collector is gone",
        S.START_BLOCKED,
        Line(_HOOK, r"logmon.*Reattachment process not found"),
        "could not start, because Nomad kept to a log collector that was gone.",
        then=Line((T.RESTARTING, *_GAVE_UP)),
        within=3,
    ),
    SignatureRow(
        "the log collector fails a restart",
        S.KILLED_BY_LOGMON,
        Line(_HOOK, r"logmon(?!.*Reattachment process not found)"),
        "was asked to restart, and was failed for an error in Nomad's log collector.",
        after=Line((T.RESTART_SIGNALED,)),
        then=Line(_GAVE_UP, "unrecoverable"),
        unless=Line((T.RESTARTING,)),
        within=5,
    ),
    SignatureRow(
        "the log collector's pipe is still open",
        S.START_BLOCKED,
        Line(_HOOK, r"logmon.*create fifo.*pipe.*Access is denied"),
        "could not restart, because Nomad's log collector could not make its pipe again.",
        after=Line((*_HAD_RUN.kinds, T.RESTARTING)),
        releases="0.9.0..0.9.4",
        explained_by=Invariant.JUSTIFIED_STOP,
    ),
    SignatureRow(
        "the nomad program was replaced",
        S.START_BLOCKED,
        Line(_HOOK, r"logmon.*fork/exec \S+(?:;[0-9a-f]+| \(deleted\)): no such file"),
        "could not start, because the agent looked for its own program under the name "
        "of a replaced file.",
    ),
    SignatureRow(
        "the allocation's own address is taken",
        S.START_BLOCKED,
        Line(_SETUP, r'pre-run hook "network".*duplicate allocation is not allowed'),
        "was failed because Nomad set up its network again, and found the address still "
        "reserved from the first time.",
        explained_by=Invariant.NO_LEAK,
    ),
    SignatureRow(
        "the network namespace exists already",
        S.FAILED_AT_RESTORE,
        Line(_SETUP, r'pre-run hook "network".*open \S*netns/\S+: operation not permitted'),
        "was failed after an agent restart, because Nomad tried to make its network "
        "namespace again.",
        after=_STARTED,
        releases="..1.0.2",
        explained_by=Invariant.NO_LEAK,
    ),
    SignatureRow(
        "the network's status was not saved",
        S.FAILED_AT_RESTORE,
        Line(_SETUP, r'pre-run hook "network".*network already configured but not found in state'),
        "was failed because the last agent had set up its network, and had not saved that.",
    ),
    SignatureRow(
        "the task's cgroup is in use",
        S.START_BLOCKED,
        Line(_DRIVER, r"failed to create container.*container's cgroup is not empty"),
        "could not start, because a process that Nomad had lost track of was still in its cgroup.",
    ),
    SignatureRow(
        "a hook runs before a server is found",
        S.FAILED_AT_RESTORE,
        Line(_SETUP, r'pre-run hook "group_services".*: no servers'),
        "was failed because the restarted agent had not yet found a server.",
        after=_WAS_RESTORED,
        releases="..1.4.3",
        explained_by=Invariant.NO_LEAK,
    ),
    SignatureRow(
        "a volume is claimed before its plugin is back",
        S.START_BLOCKED,
        Line(_SETUP, r'"csi_hook".*(?:csi-node not found|no storage node plugins|: no servers)'),
        "was failed because the restarted agent claimed its CSI volume before the plugin or "
        "a server could be reached.",
        after=_WAS_RESTORED,
        releases="..1.6.0",
        explained_by=Invariant.NO_LEAK,
    ),
    SignatureRow(
        "the pause container has stopped",
        S.START_BLOCKED,
        Line(_DRIVER, r"cannot join network (?:namespace )?of a non running container"),
        "could not restart, because its pause container had stopped and Nomad did not "
        "start it again.",
        after=_HAD_RUN,
        drivers=_DOCKER,
        releases="..1.5.0",
    ),
    SignatureRow(
        "the pause container was removed",
        S.START_BLOCKED,
        Line(_DRIVER, r"Failed to start container (\w+): .*No such container: (?!\1)[0-9a-f]{64}"),
        "could not restart, because the pause container that holds its network was gone.",
        after=_HAD_RUN,
        drivers=_DOCKER,
        releases="1.3.10..1.5.1",
    ),
    SignatureRow(
        "Envoy's version is not filled in",
        S.START_BLOCKED,
        Line(_DRIVER, r"envoy:v\$\{NOMAD_envoy_version\}"),
        "could not start, because Nomad did not put Envoy's version into the name of its image.",
        releases="..1.5.4",
    ),
    # Any task gets this refusal if its allocation is stopped while it waits for a token.
    SignatureRow(
        "a poststop task is refused by Vault",
        S.START_BLOCKED,
        Line((T.KILLING, *_HOOK), r"request Vault token for terminal allocation"),
        "is a poststop task, and was refused a Vault token because its allocation had ended.",
        role=Role.POSTSTOP,
    ),
    SignatureRow(
        "the Consul token cannot be written again",
        S.START_BLOCKED,
        Line(_HOOK, r"secrets/consul_token\S*: permission denied"),
        "could not restart, because the agent may not overwrite the Consul token that it "
        "wrote itself.",
        after=_HAD_RUN,
        releases="1.7.0..1.9.4",
    ),
    SignatureRow(
        "a preempted allocation is looked up without an ID",
        S.START_BLOCKED,
        Line((RECORD,), r"error querying previous alloc.*UUID must be 36 characters"),
        "waits for a preempted allocation, which Nomad asks for under an empty ID.",
        unless=_SET_UP,
        releases="..1.3.0",
    ),
    SignatureRow(
        "the previous allocation may not be read",
        S.START_BLOCKED,
        Line((RECORD,), r"error querying previous alloc.*(?:Permission denied|Unknown alloc)"),
        "waits for the previous allocation, although the servers refuse for good to show it.",
        unless=_SET_UP,
        releases="..2.0.5",
        repeats=3,
    ),
    SignatureRow(
        "the network namespace is busy",
        S.NETWORK_LEFT,
        Line((RECORD,), r"postrun failed.*failed to unmount NS.*busy"),
        "has ended, but Nomad could not remove its network namespace.",
    ),
)
