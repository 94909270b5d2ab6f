"""The configurations that `allocward check` searches, by scope."""

from dataclasses import replace

from ...model.specs import ChangeMode, ChangeRule, GroupSpec, Mode, RestartPolicy, Role, TaskSpec
from ..steps import FAULTS, Do, Placement
from .configuration import Configuration

NO_RESTARTS = RestartPolicy(attempts=0, interval=1, delay=1)
ONE_RESTART = RestartPolicy(attempts=1, interval=2, delay=1)
ENDLESS = ONE_RESTART._replace(mode=Mode.DELAY)

PLAIN = TaskSpec("web", restart=NO_RESTARTS, kill_timeout=1)
SERVICE = PLAIN._replace(restart=ONE_RESTART, shutdown_delay=1)
BATCH = PLAIN._replace(name="main", batch=True)
CONTAINER = PLAIN._replace(in_container=True, prepare_timeout=1)
SIGNALS = ChangeRule(ChangeMode.SIGNAL, "SIGUSR1", splay=1)
RESTARTS = ChangeRule(ChangeMode.RESTART, splay=1)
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


def _networked(*tasks: TaskSpec, cut_off: int | None = None) -> tuple[Placement, ...]:
    (placement,) = _alone(*tasks, cut_off=cut_off)
    return (placement._replace(group=placement.group._replace(has_network=True, setup_timeout=1)),)


def _pair(previous: str | None = None) -> tuple[Placement, ...]:
    (first,) = _alone(PLAIN)
    return first, first._replace(id="b", previous=previous)


def _with_sticky_replacement(second: Placement) -> tuple[Placement, ...]:
    sticky = second.group._replace(is_sticky=True, setup_timeout=1)
    return *_alone(PLAIN), second._replace(id="b", group=sticky, previous="a")


def roles(faults: int, requests: int = 0) -> tuple[Configuration, ...]:
    return tuple(
        Configuration(
            name, f"a {name} task beside a main task", _alone(BATCH, task), faults, requests
        )
        for name, task in ROLES.items()
    )


SERVICE_TASK = Configuration(
    "service", "one service task with a restart and a shutdown delay", _alone(SERVICE), faults=3
)
BATCH_TASK = Configuration(
    "batch",
    "one batch task in mode delay, in a group with a shutdown delay and a disconnect timeout",
    _alone(BATCH._replace(restart=ENDLESS), delay=1, cut_off=1),
    faults=3,
)
ALL_ROLES = Configuration(
    "all-roles",
    "a leader and a task of every lifecycle role, without restarts",
    _alone(*ROLES.values()),
    faults=0,
)
NEIGHBOURS = Configuration(
    "neighbours",
    "two one-task allocations that share PIDs and a port",
    _pair(),
    faults=2,
    left_alone=("b",),
    share_pids=True,
)
SUCCESSOR = Configuration(
    "successor", "an allocation and its replacement", _pair("a"), faults=1, left_alone=("b",)
)
REUSE = Configuration(
    "reuse",
    "one task without restarts",
    _alone(PLAIN),
    faults=3,
    fault_kinds=(Do.REBOOT, Do.REUSE_PID, Do.REUSE_ADDRESS, Do.STALE_READ),
)
OLD_KERNEL = replace(
    REUSE,
    name="old-kernel",
    fault_kinds=(Do.CRASH_AGENT, Do.CRASH_KEEPER, Do.REBOOT, Do.REUSE_PID),
    old_kernels=True,
)
GROUP_CHECK = Configuration(
    "group-check",
    "two main tasks without restarts",
    _alone(PLAIN, PLAIN._replace(name="worker")),
    faults=1,
    fault_kinds=(Do.FAIL_CHECK,),
)
RESTART = Configuration(
    "restart",
    "one task with a shutdown delay",
    _alone(PLAIN._replace(shutdown_delay=1)),
    faults=0,
    requests=1,
    request_kinds=(Do.RESTART,),
)
REATTACH = replace(
    REUSE,
    name="reattach",
    faults=2,
    fault_kinds=(Do.CRASH_AGENT, Do.CRASH_KEEPER),
    left_alone=("a",),
)
LAST_WORDS = Configuration(
    "last-words",
    "a main task, a sidecar and a poststop task, in a group with a shutdown delay",
    _alone(BATCH, ROLES["poststart-sidecar"], ROLES["poststop"], delay=1),
    faults=0,
)
QUEUE = Configuration(
    "queue",
    "an allocation and its replacement, which has a disconnect timeout",
    (SUCCESSOR.placements[0], Placement("b", GroupSpec((PLAIN,), 0, 1), previous="a")),
    faults=1,
    fault_kinds=(Do.SERVERS_AWAY,),
)
LONG_DELAY = Configuration(
    "long-delay",
    "one task, in a group whose shutdown delay and disconnect timeout outlast a crash",
    _alone(PLAIN, delay=2, cut_off=2),
    faults=2,
    requests=1,
    fault_kinds=(Do.CRASH_AGENT, Do.SERVERS_AWAY),
    request_kinds=(Do.RESTART,),
)
STOP_ORDER = Configuration(
    "stop-order",
    "a leader, a main task and a sidecar, in a group with a shutdown delay",
    _alone(ROLES["leader"], BATCH, ROLES["poststart-sidecar"], delay=1),
    faults=0,
)
FAILED_SWEEP = Configuration(
    "failed-sweep",
    "a main task and a poststop task",
    _alone(BATCH._replace(restart=ONE_RESTART), ROLES["poststop"]),
    faults=4,
    requests=1,
    fault_kinds=(Do.FAIL_SWEEP, Do.LEAVE_CHILD, Do.CRASH_AGENT),
    request_kinds=(Do.RESTART, Do.RESTART_ALL),
)
FAILED_REMOVAL = Configuration(
    "failed-removal",
    "one task without restarts",
    _alone(PLAIN),
    faults=3,
    requests=1,
    fault_kinds=(Do.FAIL_REMOVAL, Do.CRASH_AGENT, Do.STALE_READ),
    request_kinds=(Do.PURGE,),
)
ENGINE = Configuration(
    "engine",
    "one task in a container, without restarts",
    _alone(CONTAINER),
    faults=1,
    fault_kinds=(Do.ENGINE_AWAY, Do.LOSE_ANSWER, Do.HANG_PREPARATION),
)
CONTAINER_TASK = Configuration(
    "container",
    "one task in a container, with a restart and a shutdown delay",
    _alone(CONTAINER._replace(restart=ONE_RESTART, shutdown_delay=1)),
    faults=2,
)
ENGINE_FAULTS = Configuration(
    "engine-faults",
    "one batch task in a container, without restarts",
    _alone(CONTAINER._replace(batch=True)),
    faults=4,
    fault_kinds=(
        Do.ENGINE_AWAY, Do.RESTART_ENGINE, Do.LOSE_ANSWER, Do.REFUSE_KILL, Do.IGNORE_SIGNALS,
        Do.CRASH_AGENT,
    ),
)  # fmt: skip
NETWORK = Configuration(
    "network",
    "one task with a restart, in a network of its own",
    _networked(PLAIN._replace(restart=ONE_RESTART)),
    faults=2,
)
PAUSE = Configuration(
    "pause",
    "a container and a poststop process, in a network that a pause container holds",
    _networked(CONTAINER._replace(batch=True), ROLES["poststop"]),
    faults=2,
)
NETWORK_FAULTS = Configuration(
    "network-faults",
    "a prestart task and a main task, in a network of their own, with a disconnect timeout",
    _networked(BATCH, ROLES["prestart"], cut_off=2),
    faults=2,
    fault_kinds=(Do.FAIL_PREPARATION, Do.FAIL_TEARDOWN, Do.CRASH_AGENT, Do.SERVERS_AWAY),
)
NETWORK_SUCCESSOR = replace(
    SUCCESSOR,
    name="network-successor",
    summary="an allocation with a network of its own, and its replacement",
    placements=(*_networked(PLAIN), SUCCESSOR.placements[1]),
    fault_kinds=(Do.FAIL_TEARDOWN, Do.FAIL_PREPARATION, Do.CRASH_AGENT),
)
TEMPLATE = Configuration(
    "template",
    "one task with a restart, and a template that signals it",
    _alone(PLAIN._replace(restart=ONE_RESTART, templates=(SIGNALS,))),
    faults=1,
    fault_kinds=(Do.CHANGE_DATA, Do.REMOVE_DATA),
)
TEMPLATES = Configuration(
    "templates",
    "one service task, with a template of each change_mode",
    _alone(SERVICE._replace(templates=(SIGNALS, RESTARTS, ChangeRule(ChangeMode.NOOP)))),
    faults=3,
    fault_kinds=(Do.CHANGE_DATA, Do.REMOVE_DATA, Do.CRASH_AGENT),
)
CONTAINER_TEMPLATES = Configuration(
    "container-templates",
    "one batch task in a container, with a template that signals it and one that restarts it",
    _alone(CONTAINER._replace(batch=True, templates=(SIGNALS, RESTARTS))),
    faults=2,
)
POSTSTOP_TEMPLATE = Configuration(
    "poststop-template",
    "a main task, and a poststop task with a template and a deadline for its data",
    _alone(BATCH, ROLES["poststop"]._replace(prepare_timeout=1, templates=(RESTARTS,))),
    faults=2,
    fault_kinds=(Do.REMOVE_DATA, Do.CHANGE_DATA, Do.CRASH_AGENT),
)
ENDING_TEMPLATES = Configuration(
    "ending-templates",
    "one task with a template that signals it and one that restarts it, in a group with a delay",
    _alone(PLAIN._replace(templates=(SIGNALS, RESTARTS)), delay=2),
    faults=2,
    fault_kinds=(Do.CHANGE_DATA, Do.CRASH_AGENT),
)
STICKY = Configuration(
    "sticky",
    "an allocation, and a replacement with a prestart task that takes over its data",
    _with_sticky_replacement(*_alone(BATCH, ROLES["prestart"])),
    faults=2,
    fault_kinds=(Do.FAIL_MIGRATION, Do.CRASH_AGENT),
)
STICKY_NETWORK = Configuration(
    "sticky-network",
    "an allocation, and a sticky replacement with a network of its own and a disconnect timeout",
    _with_sticky_replacement(*_networked(PLAIN, cut_off=1)),
    faults=1,
    fault_kinds=(Do.FAIL_MIGRATION, Do.CRASH_AGENT, Do.SERVERS_AWAY),
)

# The five faults that the reports are about, and the crashes.
WITHOUT_BOUND = (
    Do.REBOOT, Do.REUSE_PID, Do.REUSE_ADDRESS, Do.TAKE_PORT, Do.STALE_READ, Do.OOM_KILL,
    Do.OOM_AT_GATE, Do.CRASH_AGENT, Do.CRASH_KEEPER,
)  # fmt: skip


def unbounded(base: Configuration) -> Configuration:
    return replace(base, faults=None, fault_kinds=WITHOUT_BOUND, old_kernels=True)


def _operated(base: Configuration, faults: int, requests: int) -> Configuration:
    return replace(base, name=f"{base.name}-requests", faults=faults, requests=requests)


# The largest come first, so that side by side they end at about the same time.
SCOPES = {
    "small": (
        replace(SERVICE_TASK, faults=1),
        REUSE,
        GROUP_CHECK,
        ENGINE,
        TEMPLATE,
        RESTART,
        REATTACH,
    ),
    "default": (
        NEIGHBOURS,
        *roles(faults=2),
        ALL_ROLES,
        SERVICE_TASK,
        BATCH_TASK,
        _operated(SERVICE_TASK, faults=1, requests=1),
        _operated(BATCH_TASK, faults=1, requests=1),
        CONTAINER_TASK,
        _operated(CONTAINER_TASK, faults=1, requests=1),
        TEMPLATES,
        _operated(TEMPLATES, faults=1, requests=1),
        CONTAINER_TEMPLATES,
        ENDING_TEMPLATES,
        POSTSTOP_TEMPLATE,
        STICKY,
        STICKY_NETWORK,
        PAUSE,
        NETWORK,
        NETWORK_FAULTS,
        ENGINE_FAULTS,
        NETWORK_SUCCESSOR,
        FAILED_SWEEP,
        FAILED_REMOVAL,
        OLD_KERNEL,
        SUCCESSOR,
        LONG_DELAY,
        STOP_ORDER,
        LAST_WORDS,
        QUEUE,
        GROUP_CHECK,
    ),
    "large": (
        replace(NEIGHBOURS, left_alone=()),
        replace(
            ALL_ROLES,
            summary="a main task, a leader and a task of every lifecycle role, without restarts",
            placements=_alone(BATCH, *ROLES.values()),
        ),
        *roles(faults=2, requests=1)[::-1],
        _operated(BATCH_TASK, faults=3, requests=1),
        _operated(SERVICE_TASK, faults=3, requests=1),
        replace(BATCH_TASK, faults=1, requests=2),
        replace(SERVICE_TASK, faults=4),
        replace(SUCCESSOR, faults=2),
        _operated(CONTAINER_TASK, faults=2, requests=1),
        replace(CONTAINER_TASK, faults=3),
        _operated(PAUSE, faults=2, requests=1),
        replace(TEMPLATES, fault_kinds=tuple(FAULTS)),
    ),
    "unbounded": (unbounded(BATCH_TASK), unbounded(SERVICE_TASK)),
}
