"""The configurations that `allocward check` searches, by scope."""

from dataclasses import replace

from ...model.specs import GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from ..steps import Do, Placement
from .space import Configuration

NO_RESTARTS = RestartPolicy(attempts=0, interval=1, delay=1)
ONE_RESTART = RestartPolicy(attempts=1, interval=2, delay=1)
ENDLESS = ONE_RESTART._replace(mode=Mode.DELAY)

PLAIN = TaskSpec("web", restart=NO_RESTARTS, kill_timeout=1)
SERVICE = PLAIN._replace(restart=ONE_RESTART, shutdown_delay=1)
BATCH = PLAIN._replace(name="main", batch=True)
ROLES = {
    "prestart": BATCH._replace(name="init", role=Role.PRESTART),
    "prestart-sidecar": BATCH._replace(name="proxy", role=Role.PRESTART, sidecar=True),
    "poststart": BATCH._replace(name="warmup", role=Role.POSTSTART),
    "poststart-sidecar": BATCH._replace(name="logs", role=Role.POSTSTART, sidecar=True),
    "poststop": BATCH._replace(name="cleanup", role=Role.POSTSTOP),
    "leader": BATCH._replace(name="boss", leader=True),
}


def _alone(*tasks: TaskSpec, delay: int = 0, cut_off: int | None = None) -> tuple[Placement, ...]:
    return (Placement("a", GroupSpec(tasks, delay, cut_off), ((tasks[0].name, 0),)),)


def _pair(previous: str | None = None) -> tuple[Placement, ...]:
    (first,) = _alone(PLAIN)
    return first, first._replace(id="b", previous=previous)


def _roles(faults: int, requests: int = 0) -> tuple[Configuration, ...]:
    return tuple(
        Configuration(
            name, f"a {name} task beside a main task", _alone(BATCH, task), faults, requests
        )
        for name, task in ROLES.items()
    )


ONE_SERVICE = Configuration(
    "service", "one service task with a restart and a shutdown delay", _alone(SERVICE), 3, 1
)
ONE_BATCH = Configuration(
    "batch",
    "one batch task in mode delay, in a group with a shutdown delay and a disconnect timeout",
    _alone(BATCH._replace(restart=ENDLESS), delay=1, cut_off=1),
    3,
    1,
)
ALL_ROLES = Configuration(
    "all-roles", "a main task and every role, without restarts", _alone(BATCH, *ROLES.values()), 0
)
NEIGHBOURS = Configuration(
    "neighbours",
    "two one-task allocations that share PIDs and a port",
    _pair(),
    2,
    share_pids=True,
    left_alone=("b",),
)
SUCCESSOR = Configuration("successor", "an allocation and its replacement", _pair("a"), 1)
REUSE = Configuration(
    "reuse",
    "one task without restarts",
    _alone(PLAIN),
    3,
    fault_kinds=(Do.REBOOT, Do.REUSE_PID, Do.REUSE_ADDRESS, Do.STALE_READ),
)
GROUP_CHECK = Configuration(
    "group-check",
    "two main tasks without restarts",
    _alone(PLAIN, PLAIN._replace(name="worker")),
    1,
    fault_kinds=(Do.FAIL_CHECK,),
)

SCOPES = {
    "small": (replace(ONE_SERVICE, faults=1, requests=0), REUSE, GROUP_CHECK),
    "default": (ONE_SERVICE, ONE_BATCH, *_roles(2), ALL_ROLES, NEIGHBOURS, SUCCESSOR),
    "large": (),
}
