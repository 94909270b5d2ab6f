"""The allocation machine: it starts and stops its tasks in their order."""

from . import allocation_rules as r
from .events import Event, On
from .invariants import Invariant
from .states import Allocation, Stage
from .table import OTHERWISE, STAY, Table, ignore, move, refuse, section

(QUEUED, MIGRATING, SETTING_UP, PRESTART, MAIN, UP, PAUSING, RESTARTING, DRAINING, STOP_LEADER,
 STOP_MAIN, STOP_SIDECARS, POSTSTOP, TEARING_DOWN, FINISHED) = Stage  # fmt: skip

SERVING = (PRESTART, MAIN, UP)
ACTIVE = (*SERVING, PAUSING, RESTARTING)
STOPPING = (DRAINING, STOP_LEADER, STOP_MAIN, STOP_SIDECARS, POSTSTOP)
WANTED = (QUEUED, MIGRATING, SETTING_UP, *ACTIVE)
UNFINISHED = (*WANTED, *STOPPING)

BEGIN_STOP = (r.deregister_group, r.end_tasks, r.count_group_delay)
BEGIN_TEARDOWN = (r.cancel_disconnect, r.tear_down)

# fmt: off
START = section(
    "start",
    move(QUEUED, On.RECEIVE, STAY, do=[r.tell_every_task, r.await_previous],
         why="It waits for the allocation that it replaces, which may hold its ports."),
    move(QUEUED, On.CLEARED, PRESTART, unless=[r.is_sticky, r.has_network],
         do=[r.register_group, r.start_prestart], why="Prestart tasks go first."),
    move(PRESTART, On.REVIEW, MAIN, when=[r.prestart_ready], unless=[r.must_end], do=[r.start_main],
         why="Main tasks wait for prestart sidecars to run, and for other prestart tasks to end."),
    move(MAIN, On.REVIEW, UP, when=[r.mains_started], unless=[r.must_end], do=[r.start_poststart],
         why="Poststart tasks wait until no main task is pending."),
)

STOP = section(
    "stop",
    move(QUEUED, (On.STOP, On.DISCONNECT_TIMEOUT), FINISHED, unless=[r.is_sticky],
         do=[r.end_every_task, r.cancel_disconnect],
         why="It never began, so not even a poststop task runs."),
    move(ACTIVE, (On.STOP, On.DISCONNECT_TIMEOUT), DRAINING, do=BEGIN_STOP,
         why="The servers ask for a stop, or have been away for stop_after_client_disconnect."),
    move(ACTIVE, On.REVIEW, DRAINING, when=[r.a_task_failed],
         do=[r.notify_sibling_failed, *BEGIN_STOP],
         why="One failed task ends the group."),
    move(ACTIVE, On.REVIEW, DRAINING, when=[r.leader_died], unless=[r.a_task_failed],
         do=[r.notify_leader_dead, *BEGIN_STOP],
         why="The group ends with its leader."),
    move(ACTIVE, On.REVIEW, DRAINING, when=[r.workers_dead],
         unless=[r.a_task_failed, r.leader_died], do=[r.notify_main_dead, *BEGIN_STOP],
         why="Sidecars do not keep a group alive."),
    move(DRAINING, On.DELAY_OVER, STOP_LEADER, do=[r.cancel_group_delay, r.kill_leader],
         why="The group's shutdown_delay has passed. The leader stops first."),
    move(DRAINING, On.REVIEW, STOP_LEADER, unless=[r.owes_delay],
         do=[r.cancel_group_delay, r.kill_leader],
         why="There is no delay, or nothing left to wait for."),
    move(STOP_LEADER, On.REVIEW, STOP_MAIN, when=[r.leader_gone], do=[r.kill_workers],
         why="After the leader, all tasks but the sidecars stop side by side."),
    move(STOP_MAIN, On.REVIEW, STOP_SIDECARS, when=[r.workers_dead], do=[r.kill_sidecars],
         why="Sidecars outlive the tasks that they serve."),
    move(STOP_SIDECARS, On.REVIEW, POSTSTOP, when=[r.sidecars_dead], do=[r.start_poststop],
         why="Poststop tasks run however the others ended, and no stop touches them."),
    move(POSTSTOP, On.REVIEW, FINISHED, when=[r.all_dead], unless=[r.has_network],
         do=[r.cancel_disconnect], why="Every task is dead."),
    ignore(OTHERWISE, (On.STOP, On.DISCONNECT_TIMEOUT), why="It is already ending."),
    ignore(OTHERWISE,
           (On.REVIEW, On.RECEIVE, On.CLEARED, On.DELAY_OVER, On.UNHEALTHY, On.NOTICE,
            On.KEEPER_LOST, On.MIGRATED, On.MIGRATION_FAILED),
           why="Nothing is owed, or the news comes after what it was about."),
)

NETWORK = section(
    "its own network",
    move(QUEUED, On.CLEARED, SETTING_UP, when=[r.has_network], unless=[r.is_sticky], do=[r.set_up],
         why="Its network is made before its first task, and within a deadline."),
    move(SETTING_UP, On.SET_UP, PRESTART,
         do=[r.cancel_setup_timeout, r.register_group, r.start_prestart],
         why="Its services have an address now, and prestart tasks go first."),
    move(SETTING_UP, On.SETUP_FAILED, TEARING_DOWN,
         do=[r.cancel_setup_timeout, r.tell_every_task, *BEGIN_TEARDOWN],
         why="As in Nomad, it fails at once. A part of the network may have been made."),
    move(SETTING_UP, On.PREPARE_TIMEOUT, TEARING_DOWN, do=[r.fail_for_timeout, *BEGIN_TEARDOWN],
         why="A plugin or the pull of the pause image may never answer."),
    move(SETTING_UP, (On.STOP, On.DISCONNECT_TIMEOUT), TEARING_DOWN,
         do=[r.cancel_setup_timeout, r.end_every_task, *BEGIN_TEARDOWN],
         why="A stop cuts the setup short. It never began, so not even a poststop task runs."),
    move(POSTSTOP, On.REVIEW, TEARING_DOWN, when=[r.all_dead, r.has_network], do=BEGIN_TEARDOWN,
         why="Poststop tasks use the network too."),
    move(TEARING_DOWN, On.TEARDOWN_FAILED, STAY, do=[r.tear_down],
         why="It may still hold its ports, so its replacement must go on waiting."),
    move(TEARING_DOWN, On.TORN_DOWN, FINISHED, why="Nothing of it is left."),
    move(SETTING_UP, On.RESTORE, STAY, do=[r.set_up],
         why="The setup may have been cut short."),
    move(TEARING_DOWN, On.RESTORE, STAY, do=[r.deregister_group, r.tear_down],
         why="The teardown may have been cut short."),
    ignore(OTHERWISE,
           (On.SET_UP, On.SETUP_FAILED, On.PREPARE_TIMEOUT, On.TORN_DOWN, On.TEARDOWN_FAILED),
           why="A late answer about a setup that was cut short."),
)

REQUESTS = section(
    "requests",
    move(SERVING, On.RESTART, PAUSING, when=[r.any_serving],
         do=[r.deregister_group, r.count_group_delay],
         why="A restart of the running tasks waits for the group's shutdown_delay."),
    move(SERVING, On.RESTART_ALL, PAUSING,
         do=[r.remember_all_tasks, r.deregister_group, r.count_group_delay],
         why="A restart of all tasks waits for the group's shutdown_delay."),
    move(PAUSING, On.DELAY_OVER, RESTARTING, do=[r.cancel_group_delay, r.restart_tasks],
         why="The group's shutdown_delay has passed."),
    move(PAUSING, On.REVIEW, RESTARTING, unless=[r.owes_delay, r.must_end], do=[r.restart_tasks],
         why="There is no delay."),
    move(SERVING, On.UNHEALTHY, RESTARTING, do=[r.deregister_group, r.tell_serving_tasks],
         why="A failing group check restarts every running task, without delay."),
    move(RESTARTING, On.REVIEW, PRESTART, when=[r.all_went_down], unless=[r.must_end],
         do=[r.register_group, r.start_prestart],
         why="Once the old processes are gone, waiting tasks start in lifecycle order."),
    move(UNFINISHED, On.SIGNAL, STAY, when=[r.any_running], do=[r.tell_running_tasks],
         why="A signal without a task name goes to every running task."),
    move(UNFINISHED, On.NOTICE, STAY, do=[r.tell_live_tasks],
         why="News of the allocation is recorded on the tasks that are not dead."),
    refuse(OTHERWISE, (On.RESTART, On.RESTART_ALL), Invariant.NO_RESURRECTION,
           why="The allocation has no running task, or is already restarting or stopping."),
    refuse(OTHERWISE, On.SIGNAL, Invariant.NO_FOREIGN_KILL,
           why="No task is running, so there is no process to signal."),
)

SERVERS = section(
    "servers",
    move(WANTED, On.COPY, STAY, do=[r.take_new_timings],
         why="An update in place takes effect at the next stop."),
    move(WANTED, On.SERVERS_LOST, STAY, when=[r.stops_when_cut_off],
         unless=[r.is_cut_off], do=[r.count_disconnect],
         why="Only a job that asks for it is stopped because the servers are away."),
    move(UNFINISHED, On.SERVERS_BACK, STAY, when=[r.is_cut_off], do=[r.cancel_disconnect],
         why="They are back in time."),
    ignore(OTHERWISE, (On.COPY, On.SERVERS_LOST, On.SERVERS_BACK),
           why="Tasks run on without servers, and a stop keeps the timings that it began with."),
)

RECOVERY = section(
    "recovery",
    move(QUEUED, On.RESTORE, STAY, do=[r.await_previous],
         why="The wait is taken up again."),
    move(SERVING, On.RESTORE, STAY, do=[r.register_group, r.tell_every_task],
         why="Checks died with the agent. Each task finds out what became of it."),
    move((PAUSING, DRAINING), On.RESTORE, STAY,
         do=[r.deregister_group, r.count_group_delay, r.tell_every_task],
         why="The delay goes on, and its deadline stands."),
    move((RESTARTING, *STOPPING[1:]), On.RESTORE, STAY, do=[r.deregister_group, r.tell_every_task],
         why="The crash may have come before the services were withdrawn."),
    move(FINISHED, On.RESTORE, STAY, do=[r.deregister_group],
         why="It may have finished in one step, and crashed before withdrawing its services."),
    move(UNFINISHED, On.KEEPER_LOST, STAY, do=[r.tell_every_task],
         why="Every task's parent is gone."),
)

DATA = section(
    "sticky data",
    move(QUEUED, On.CLEARED, MIGRATING, when=[r.is_sticky], do=[r.cancel_setup_timeout, r.migrate],
         why="The data is moved once nothing writes to it, and before anything reads it."),
    move(MIGRATING, On.MIGRATED, PRESTART, unless=[r.all_dead, r.has_network],
         do=[r.notify_tasks, r.register_group, r.start_prestart],
         why="If the data was not on this node, the tasks say so, and start without it."),
    move(MIGRATING, On.MIGRATED, SETTING_UP, when=[r.has_network], unless=[r.all_dead],
         do=[r.notify_tasks, r.set_up], why="Its network comes next."),
    move(MIGRATING, On.MIGRATION_FAILED, STAY, unless=[r.all_dead], do=[r.notify_tasks, r.migrate],
         why="A task that started on a part of its data could spoil the rest."),
    move(QUEUED, (On.STOP, On.DISCONNECT_TIMEOUT), STAY, when=[r.is_sticky],
         do=[r.count_handover, r.end_every_task, r.await_previous_here],
         why="No task will run, but it still takes the data: its own replacement looks only here."),
    move(QUEUED, On.PREPARE_TIMEOUT, FINISHED, do=[r.cancel_disconnect],
         why="The allocation with the data is still running, and this one's stop must end."),
    move(MIGRATING, (On.STOP, On.DISCONNECT_TIMEOUT), STAY, do=[r.end_every_task],
         why="The move is brief, and is finished first."),
    move(MIGRATING, (On.MIGRATED, On.MIGRATION_FAILED), FINISHED, when=[r.all_dead],
         do=[r.cancel_disconnect], why="It was stopped meanwhile, and a stop must end."),
    move(MIGRATING, On.RESTORE, STAY, do=[r.migrate], why="The move may have been cut short."),
)
# fmt: on

ALLOCATION: Table[Allocation, Event] = Table(
    "allocation", Stage, [FINISHED], START + STOP + NETWORK + REQUESTS + SERVERS + RECOVERY + DATA
)
