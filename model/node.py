"""The node machine: which views of the servers to believe, and when to forget an allocation.

It runs once for each allocation ID. There is no node-wide index, since a healthy leader's index
can fall: every copy and list is judged against the index stored with that one allocation.
"""

from . import node_rules as r
from .events import Event, On
from .invariants import Invariant
from .states import Entry, Standing
from .table import OTHERWISE, STAY, Table, ignore, move, refuse, section

UNKNOWN, LIVE, DROPPED, FINISHED, COLLECTING, BURIED = Standing

UNFINISHED = (LIVE, DROPPED)
ENDED = (FINISHED, COLLECTING, BURIED)

# fmt: off
VIEWS = section(
    "servers",
    move(UNKNOWN, On.COPY, LIVE, when=[r.wanted], unless=[r.shown_finished],
         do=[r.accept_copy, r.keep_highest_index, r.admit],
         why="Only an allocation of which the node has no record can be started."),
    move(UNKNOWN, On.COPY, BURIED, when=[r.shown_finished], do=[r.bury_unstarted],
         why="It ended before we heard of it. The tombstone stops an older copy from starting it."),
    move(UNKNOWN, On.COPY, BURIED, unless=[r.wanted, r.shown_finished],
         do=[r.bury_unstarted, r.report],
         why="It was stopped before we heard of it, so it is complete."),
    move(LIVE, On.COPY, STAY, unless=[r.wanted],
         do=[r.pass_on_if_newer, r.keep_highest_index, r.stop],
         why="A stop is obeyed at any index: servers never take one back."),
    move(LIVE, On.COPY, STAY, when=[r.wanted, r.copy_is_newer],
         do=[r.accept_copy, r.keep_highest_index, r.pass_on, r.notify_if_reconnected, r.report],
         why="A newer copy updates it in place."),
    move(LIVE, On.COPY, STAY, when=[r.wanted], unless=[r.copy_is_newer], do=[r.report],
         why="An older copy changes nothing, but its sender is told how things stand."),
    move((*ENDED, DROPPED), On.COPY, STAY, unless=[r.shown_as_it_ended], do=[r.report],
         why="Servers that show another status are told the true one. It never runs again."),
    move(LIVE, On.ABSENT, DROPPED, when=[r.list_is_newer], do=[r.stop],
         why="The servers have let it go. It is stopped in good order before it is collected."),
    move(FINISHED, On.ABSENT, COLLECTING, when=[r.list_is_newer], do=[r.remove],
         why="The servers have let it go."),
    refuse(OTHERWISE, On.ABSENT, Invariant.NO_STALE_VIEW,
           why="The list may be from before the allocation was placed, or it is going anyway."),
    ignore(OTHERWISE, On.COPY, why="It is ending or has ended, and the copy adds nothing."),
)

LIFE = section(
    "life",
    move(UNFINISHED, On.INWARD, STAY, do=[r.pass_on],
         why="Every other event is for the allocation or one of its tasks."),
    move(LIVE, On.REVIEW, FINISHED, when=[r.all_tasks_dead], do=[r.retire],
         why="Its logs and history stay until it is collected."),
    refuse(OTHERWISE, On.INWARD, Invariant.NO_GHOST_EVENTS,
           why="The allocation has finished, or is not on this node."),
    ignore(OTHERWISE, (On.REVIEW, On.RESTORE), why="Nothing is owed."),
)

COLLECTION = section(
    "collection",
    move(FINISHED, On.COLLECT, COLLECTING, do=[r.remove],
         why="Collection deletes files. It has no event, signal or delay."),
    move(DROPPED, On.REVIEW, COLLECTING, when=[r.all_tasks_dead], do=[r.retire, r.remove],
         why="Nobody will ask for it again."),
    move(COLLECTING, On.REMOVED, BURIED, do=[r.bury],
         why="A tombstone with its final status outlives it."),
    move(COLLECTING, On.REMOVAL_FAILED, FINISHED,
         why="Some of its files are left, so it stays on the node and can be collected again."),
    refuse(UNFINISHED, On.COLLECT, Invariant.GC_ONLY_TERMINAL,
           why="The allocation has tasks that are not dead."),
    ignore(OTHERWISE, (On.COLLECT, On.REMOVED, On.REMOVAL_FAILED),
           why="There is nothing more to collect."),
)

RECOVERY = section(
    "recovery",
    move(UNFINISHED, On.RESTORE, STAY, do=[r.pass_on, r.report],
         why="The last report may never have left."),
    move(FINISHED, On.RESTORE, STAY, do=[r.pass_on, r.retire, r.report],
         why="It stays finished. No saved PID is looked at."),
    move(COLLECTING, On.RESTORE, STAY, do=[r.pass_on, r.retire, r.remove, r.report],
         why="The removal may have been cut short, and so may the last report."),
)
# fmt: on

NODE: Table[Entry, Event] = Table("node", Standing, [BURIED], VIEWS + LIFE + COLLECTION + RECOVERY)
