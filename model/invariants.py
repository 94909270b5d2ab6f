"""The sixteen invariants: each one's name and sentence."""

from enum import StrEnum


class Invariant(StrEnum):
    NO_FOREIGN_KILL = "no-foreign-kill"
    NO_LEAK = "no-leak"
    SINGLE_INSTANCE = "single-instance"
    NO_RESURRECTION = "no-resurrection"
    NO_GHOST_EVENTS = "no-ghost-events"
    NO_STALE_VIEW = "no-stale-view"
    HISTORY_APPEND_ONLY = "history-append-only"
    RESTART_POLICY = "restart-policy"
    KILL_GRACE = "kill-grace"
    LIFECYCLE_ORDER = "lifecycle-order"
    GC_ONLY_TERMINAL = "gc-only-terminal"
    JUSTIFIED_STOP = "justified-stop"
    TRUE_EXIT_STATUS = "true-exit-status"
    NO_PHANTOM = "no-phantom"
    STOP_COMPLETES = "stop-completes"
    START_COMPLETES = "start-completes"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]

    @property
    def is_liveness(self) -> bool:
        return self in (Invariant.NO_PHANTOM, Invariant.STOP_COMPLETES, Invariant.START_COMPLETES)


_SENTENCES = {
    Invariant.NO_FOREIGN_KILL: (
        "A signal reaches only a process that was started for the task it is meant for."
    ),
    Invariant.NO_LEAK: (
        "Once a task is reported dead, none of its processes, cgroups or registrations remains."
    ),
    Invariant.SINGLE_INSTANCE: "A task never has two live copies.",
    Invariant.NO_RESURRECTION: (
        "A finished allocation never runs again; a finished task does so only when a restart "
        "of all tasks is asked for."
    ),
    Invariant.NO_GHOST_EVENTS: "A finished allocation gets no further event, signal or delay.",
    Invariant.NO_STALE_VIEW: (
        "No allocation is started or changed by a copy older than the stored one, or dropped "
        "for being absent from a list that is not newer. A stop is obeyed at any index."
    ),
    Invariant.HISTORY_APPEND_ONLY: (
        "A recorded event is never lost or changed, except by the stated cap."
    ),
    Invariant.RESTART_POLICY: (
        "Restarts keep to the policy's attempts, interval, delay and mode, across agent "
        "restarts too."
    ),
    Invariant.KILL_GRACE: (
        "A stop goes: deregister, shutdown_delay, kill_signal, kill_timeout, SIGKILL; never "
        "sooner, and on time while the agent is up."
    ),
    Invariant.LIFECYCLE_ORDER: (
        "Prestart, main, poststart, sidecar, leader and poststop tasks start and stop in "
        "their order."
    ),
    Invariant.GC_ONLY_TERMINAL: "Only a finished allocation is collected.",
    Invariant.JUSTIFIED_STOP: (
        "A task is killed only when its job file, an operator or the servers call for it."
    ),
    Invariant.TRUE_EXIT_STATUS: (
        "A reported exit status or OOM kill is the real one. It is reported as unknown only "
        "if the keeper or the machine died before recording it."
    ),
    Invariant.NO_PHANTOM: "A task whose process is gone stops being reported as running.",
    Invariant.STOP_COMPLETES: "A requested stop ends.",
    Invariant.START_COMPLETES: "Wanted work starts, or fails with a reason.",
}
