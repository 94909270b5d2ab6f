"""What the machines need to know of a job. Durations are in seconds; defaults are Nomad's."""

from enum import StrEnum
from typing import NamedTuple


class Role(StrEnum):
    PRESTART = "prestart"
    MAIN = "main"
    POSTSTART = "poststart"
    POSTSTOP = "poststop"


class Mode(StrEnum):
    FAIL = "fail"
    DELAY = "delay"


class RestartPolicy(NamedTuple):
    attempts: int = 2
    interval: float = 1800
    delay: float = 15
    mode: Mode = Mode.FAIL


class ChangeMode(StrEnum):
    NOOP = "noop"
    RESTART = "restart"
    SIGNAL = "signal"


class ChangeRule(NamedTuple):
    """What a template calls for when it is rendered anew."""

    mode: ChangeMode = ChangeMode.RESTART
    signal: str = ""
    splay: float = 5


class TaskSpec(NamedTuple):
    name: str
    role: Role = Role.MAIN
    sidecar: bool = False
    leader: bool = False
    batch: bool = False  # of a batch or sysbatch job
    restart: RestartPolicy = RestartPolicy()
    kill_signal: str = "SIGINT"
    kill_timeout: float = 5
    shutdown_delay: float = 0
    has_artifacts: bool = False
    in_container: bool = False  # An engine runs it, and any request to that can fail.
    prepare_timeout: float = 0  # 0: its preparation waits for nobody
    templates: tuple[ChangeRule, ...] = ()  # only those that follow data

    @property
    def one_shot(self) -> bool:
        """Whether exit code 0 finishes the task. For all others it is one more failure."""
        if self.role is Role.MAIN:
            return self.batch
        return self.role is Role.POSTSTOP or not self.sidecar


class GroupSpec(NamedTuple):
    tasks: tuple[TaskSpec, ...]
    shutdown_delay: float = 0
    stop_after_disconnect: float | None = None
    has_network: bool = False  # of its own, as in bridge mode
    setup_timeout: float = 300  # for that network; and once stopped, to wait for sticky data
    is_sticky: bool = False  # It takes over the data of the allocation that it replaces.
