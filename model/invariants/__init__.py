"""The invariants. Each has a line here, and a file of the same name that says all about it."""

from enum import StrEnum
from importlib import import_module

from .definition import Definition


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
    def definition(self) -> Definition:
        """Imported only now, since the agent needs the names alone."""
        definition: Definition = import_module(f".{self.name.lower()}", __name__).invariant
        return definition

    @property
    def sentence(self) -> str:
        return self.definition.sentence

    @property
    def is_liveness(self) -> bool:
        return bool(self.definition.obligations)
