"""The steps of a run on the lone node, each with its sentence."""

from enum import StrEnum
from typing import NamedTuple

from ....impl.embedded.records import JobKey
from .jobs import SmallJob


class SlotName(NamedTuple):
    job: JobKey
    number: int

    def __str__(self) -> str:
        return f"slot {self.number} of job {self.job}"


class NodeAction(StrEnum):
    RUN_JOB = "The operator runs the {on}."
    STOP_JOB = "The operator stops job {on}."
    PURGE_JOB = "The operator stops and purges job {on}."
    REVERT_JOB = "The operator reverts job {on} by {value} versions."
    FORCE_LAUNCH = "The operator forces a launch of job {on}."
    STOP_ALLOC = "The operator stops the allocation in {on}."
    GC = "The operator collects garbage."
    EXIT = "The task in {on} exits with code {value}."
    IGNORE_SIGNALS = "The task in {on} begins to ignore its kill_signal."
    FLIP_CHECK = "The task in {on} begins to fail its check, or to pass it again."
    FAIL_START = "The next task to be started cannot be executed."
    DELIVER = "Of the events and timers that are ready, only number {value} is handled."
    SETTLE = "All that is ready is handled."
    WAIT = "{value}s pass, and all that falls due is handled."
    STALL = "{value}s pass, and nothing is handled."
    FILL_DISK = "The disk will be full after {value} more writes."
    FREE_DISK = "The disk has room again."
    KILL = "The agent is killed."
    KILL_LATER = "The agent will be killed after {value} more writes and acts."
    REBOOT = "The machine loses power, and with it the last {value} commits, unless synced."
    START_AGENT = "The agent starts."


class NodeStep(NamedTuple):
    do: NodeAction
    on: SmallJob | JobKey | SlotName | None = None
    value: int = 0

    def __str__(self) -> str:
        return self.do.format(on=self.on, value=self.value)
