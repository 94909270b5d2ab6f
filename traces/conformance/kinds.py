"""The ways in which evidence can break an invariant, gravest first, and what each costs.

Where the sound machine refuses the event in question, the invariant is the one that its row names.
"""

from enum import Enum
from typing import Any

from ...model.allocation import ALLOCATION
from ...model.events import On
from ...model.invariants import Invariant as I
from ...model.node import NODE
from ...model.states import Stage, Standing
from ...model.table import OTHERWISE, Table


def _refusal(table: Table[Any, Any], state: str, event: On) -> I:
    return next(
        row.invariant
        for row in table.rows
        if row.invariant
        and event in row.events
        and (state in row.sources or row.sources == OTHERWISE)
    )


_RUNS_AGAIN = _refusal(ALLOCATION, Stage.FINISHED, On.RESTART_ALL)
_TOUCHED_AFTER_THE_END = _refusal(NODE, Standing.FINISHED, On.INWARD)
_COLLECTED_ALIVE = _refusal(NODE, Standing.LIVE, On.COLLECT)
_DROPPED_BY_OLD_LIST = _refusal(NODE, Standing.LIVE, On.ABSENT)


class Signature(Enum):
    # fmt: off
    STRANGER_KILLED = I.NO_FOREIGN_KILL, (
        "A program that has nothing to do with Nomad may have been killed. Look on that host "
        "for one that ended at this time.")
    RAN_AGAIN = _RUNS_AGAIN, (
        "Work that had ended ran a second time, with all of its side effects, and perhaps "
        "beside its replacement.")
    STATUS_REVERTED = _RUNS_AGAIN, (
        "The scheduler counts a finished allocation as live, and will not replace it.")
    LOST_RAN_AGAIN = _RUNS_AGAIN, (
        "It runs beside its replacement, although the servers had given it up.")
    TWO_COPIES = I.SINGLE_INSTANCE, (
        "Two instances of the task compete for the same ports, files and work.")
    EXECUTOR_LOST = I.NO_LEAK, (
        "The task's process may still run, unsupervised and holding its ports. Look for it "
        "on that host.")
    ENGINE_LOST = I.NO_LEAK, (
        "The task's container may still run, unsupervised and holding its ports. Look for it "
        "with docker ps on that host.")
    PROCESS_LEFT = I.NO_LEAK, (
        "It runs unsupervised, and holds ports and memory that the scheduler takes for free.")
    EXECUTOR_LEFT = I.NO_LEAK, (
        "Executors pile up until the host runs out of memory or processes.")
    CGROUP_LEFT = I.NO_LEAK, (
        "Cgroups pile up until the kernel refuses to make more.")
    NETWORK_LEFT = I.NO_LEAK, (
        "Network namespaces pile up on the host, and can keep their addresses and port rules.")
    COLLECTED_ALIVE = _COLLECTED_ALIVE, (
        "A live task was killed, or lost its files and logs.")
    KILLED_UNASKED = I.JUSTIFIED_STOP, (
        "Wanted work ended, and a complete allocation is not replaced.")
    KILLED_BY_TEMPLATE = I.JUSTIFIED_STOP, (
        "The task failed although it had restarts left.")
    KILLED_BY_LOGMON = I.JUSTIFIED_STOP, (
        "A routine restart failed the whole allocation.")
    FAILED_AT_RESTORE = I.JUSTIFIED_STOP, (
        "An agent restart failed a healthy allocation, and its process may still run.")
    PHANTOM = I.NO_PHANTOM, (
        "Nothing does the task's work, and nothing will restart it.")
    STOP_STUCK = I.STOP_COMPLETES, (
        "Old work runs on, and deployments and drains wait for it.")
    STOP_LATE = I.STOP_COMPLETES, (
        "Old work ran on, and deployments and drains waited for it.")
    KILL_GIVEN_UP = I.STOP_COMPLETES, (
        "The task may still run, and hold its ports and memory. Look for it on that host.")
    DRAINED_EARLY = I.STOP_COMPLETES, (
        "A host that is shut down on that word cuts the task off.")
    START_BLOCKED = I.START_COMPLETES, (
        "The task does not run, for a reason that lies in Nomad and not in its job.")
    START_STUCK = I.START_COMPLETES, (
        "The work does not run, and nothing will fail or replace it.")
    RESTART_STUCK = I.START_COMPLETES, (
        "The work does not run, though its allocation counts as live.")
    OLD_VIEW = _DROPPED_BY_OLD_LIST, (
        "A client that believes an old view can kill wanted work, or run finished work again.")
    TOO_MANY_RESTARTS = I.RESTART_POLICY, (
        "A failing task is not failed, held or moved when it should be.")
    RESTARTED_EARLY = I.RESTART_POLICY, (
        "A failing task burns its attempts, and hammers what it depends on.")
    SUCCESS_RESTARTED = I.RESTART_POLICY, (
        "Finished work runs again, and the allocation can fail for it.")
    DELAY_SKIPPED = I.KILL_GRACE, (
        "Traffic was still being sent to the task when it was stopped.")
    RESTART_DELAY_SKIPPED = I.KILL_GRACE, (
        "Traffic was still being sent to the task when it restarted.")
    KILLED_EARLY = I.KILL_GRACE, (
        "The task lost time that it was promised for a clean shutdown.")
    CAP_IGNORED = I.KILL_GRACE, (
        "One job can hold up a drain for longer than the operator allows.")
    STARTED_OUT_OF_TURN = I.LIFECYCLE_ORDER, (
        "It ran before what it depends on was done.")
    STOPPED_OUT_OF_TURN = I.LIFECYCLE_ORDER, (
        "The other task lost its help while it was shutting down.")
    SIDECAR_OUTLIVES = I.LIFECYCLE_ORDER, (
        "The allocation never finishes, and keeps its resources.")
    FALSE_EXIT = I.TRUE_EXIT_STATUS, (
        "The real exit status is lost, and a failure can pass for success.")
    FALSE_OOM = I.TRUE_EXIT_STATUS, (
        "More memory will not help. The task ignores its kill_signal, or needs a longer "
        "kill_timeout.")
    EVENTS_LOST = I.HISTORY_APPEND_ONLY, (
        "The allocation's history no longer shows what it did.")
    GHOST = _TOUCHED_AFTER_THE_END, (
        "No signal reaches a process, but the history shows a kill that never was, and a "
        "shutdown_delay here holds up new allocations.")
    GHOST_RESTART = _TOUCHED_AFTER_THE_END, (
        "Checks or services of a finished allocation are still active.")
    # fmt: on

    def __init__(self, invariant: I, consequence: str) -> None:
        self.invariant = invariant
        self.consequence = consequence

    @property
    def slug(self) -> str:
        return self.name.lower().replace("_", "-")
