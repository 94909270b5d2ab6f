"""For each kind of bug: evidence of it, and healthy evidence that looks much like it."""

import json

import pytest

from allocward.traces.conformance.kinds import Signature
from support.pastes import (
    BORN,
    ID,
    OTHER_ID,
    allocation,
    collector,
    crashed,
    found,
    job,
    line,
    logged,
    of_task,
    precisely,
    rows,
    status,
    stopped,
    task,
    view,
    when,
)

DONE = [*BORN, (9, "Terminated")]
FAILED = [*BORN, (9, "Terminated", "Exit Code: 1"), (9, "Not Restarting")]
RUNNING = status("running", "run", task(BORN, "running"), modified="2h ago")
STOPPED = status("complete", "stop", task(BORN + stopped(50)), modified="10m ago")
DIRECTORY = f"/var/nomad/alloc/{ID}/web"
EXECUTOR = f'/bin/nomad executor {{"LogFile":"{DIRECTORY}/executor.out"}}'
LOST = 'Exit Code: 0, Exit Message: "executor: error waiting on process: rpc error: code = {}"'
RESTART = "==> Starting Nomad agent...\n"
PS = "$ ps -ef\nUID PID PPID C STIME TTY TIME CMD\n"
POLICY = 'restart {{\n attempts = 1\n interval = "{}"\n mode = "fail"\n }}'
LOOP = [*BORN, *crashed(2), (18, "Started"), *crashed(19), (35, "Started"), *crashed(36)]
ENDED_OLD_STYLE = of_task(9, "not restarting task") + collector(9.1, "marking allocation for GC")
LONG_KILL = "Sent interrupt. Waiting 20m0s before force killing"
HOOK = "Task hook failed"
EXECUTOR_LOG = "client.driver_mgr.raw_exec.executor"
OLD_TIME = "%m/%d/%y %H:%M:%S UTC"


def process(pid, parent, command):
    return f"root {pid} {parent} 0 10:00 ? 00:00:01 {command}\n"


def container(state):
    return f'4f1a9c0b22de  shop:1  "/run"  2 hours ago  {state}  web-{ID}\n'


def pause_container(state):
    return f'77c0b1e2a9d3  pause:3.3  "/pause"  2 hours ago  {state}  nomad_init_{ID}\n'


def warned(text):
    return text.replace("[INFO]", "[WARN]")


def restored(*between, restart=RESTART):
    """An agent restart that finds the executor gone, and starts the task again."""
    return (
        logged(BORN)
        + restart
        + warned(of_task(60, "failed to reattach to executor", "client.driver_mgr.raw_exec"))
        + of_task(60.001, "error recovering task; cleaning up")
        + logged([(60.002, "Failed Restoring Task")])
        + line(60.01, "started client", "client")
        + "".join(between)
        + logged([(61, "Started")])
    )


def docker_kill(at, signal):
    return f"{precisely(at)} container kill 4f1a (image=shop, name=web-{ID}, signal={signal})\n"


def old(at, text):
    return f"    {when(at, '%Y/%m/%d %H:%M:%S.%f')} [INFO] {text}\n"


def copies(*allocations):
    return "\n".join(map(json.dumps, allocations))


def states(tasks):
    return f'"TaskStates": {json.dumps(allocation("", "", 0, tasks)["TaskStates"], indent=2)}'


def listed(desired, client, modified):
    return f"{ID[:8]}  0a0b0c0d  g  3  {desired}  {client}  2d ago  {modified} ago\n"


def group(client, desired, main, other, role, modified="5s ago", state="dead"):
    return status(client, desired, task(other, state, "aide", role), task(main), modified=modified)


def tree(*lines):
    return "```\n" + "\n".join(lines) + "\n```\n"


def drain(ends):
    told = f'{when(50)}: Alloc "{ID}" draining\n{when(ends)}: All allocations on node "n" stopped\n'
    return told + status("complete", "stop", task(BORN + stopped(50, 25, LONG_KILL)))


STOPPED_LATER = rows(BORN + stopped(900))
APP = f"{DIRECTORY}/local/app"
NOT_FOUND = f'No allocation(s) with prefix or id "{ID[:8]}" found\n'
COLLECTED_BY_0_8 = old(25, f"client.gc: garbage collecting allocation {ID} due to disk usage of 91")
SUPERVISED = process(40, 1, "/bin/nomad agent") + process(50, 40, EXECUTOR) + process(51, 50, "app")
IN_WINDOWS = tree("(4) C:/nomad.exe", "└── (5) C:/nomad.exe", "    └── (6) C:/app/web.exe")
LOGMON_GONE = warned(of_task(60.1, "failed to reattach to logmon process"))
ASKED_FOR = f"$ nomad alloc status {ID[:8]}\n"
OOM = 'Exit Code: 137, Exit Message: "OOM Killed"'
NO_DOCKER = (9, "Terminated", 'Exit Code: 0, Exit Message: "unexpected EOF"')
NO_SERVERS = 'failed to setup alloc: pre-run hook "group_services" failed: {}'
AT_EOF = LOST.format("Unavailable desc = error reading from server: EOF")
POSTSTOP = [(0, "Received"), (10, "Started")]

RERUN = [(9, "Terminated"), (20, "Failed Restoring Task"), (21, "Started")]
SIGNALLED = "Exit Code: 130, Signal: 2"


def new_agent_in_delay(end, delay="10s", ending=SIGNALLED):
    """The group's delay begins at 20 s, and an agent starts at 22 s."""
    began = line(20, "delay before killing tasks", alloc_id=ID, shutdown_delay=delay)
    again = logged([(22, "Received")]) + line(22, "started client", "client")
    return logged(BORN) + began + again + logged([(end, "Terminated", ending)])


def with_sidecar(end):
    heading = task(BORN, "running", "aide", "prestart sidecar")
    events = logged([*BORN, (22, "Received"), (end, "Terminated", SIGNALLED)], "aide")
    return status("running", "stop", heading, task(BORN, "running")) + events


def cut_off(signalled):
    stop = line(20, "stopping alloc for stop_after_client_disconnect", "client", alloc=ID)
    return logged(BORN) + stop + logged(stopped(signalled))


KINDS = {
    "a new agent runs a batch task again that had succeeded": (
        "ran-again",
        job(kind="batch") + logged(BORN + RERUN),
        job(kind="service") + logged(BORN + RERUN),
    ),
    "but not one that it had yet to see end": (
        "ran-again",
        job(kind="batch") + logged(BORN + RERUN),
        job(kind="batch") + logged(BORN + RERUN[1:]),
    ),
    "a new agent skips the rest of a group's delay": (
        "delay-skipped",
        new_agent_in_delay(23),
        new_agent_in_delay(31),
    ),
    "a task may end by itself in that delay": (
        "delay-skipped",
        new_agent_in_delay(23),
        new_agent_in_delay(23, ending="Exit Code: 1"),
    ),
    "or be killed for memory": (
        "delay-skipped",
        new_agent_in_delay(23, ending="Exit Code: 143"),
        new_agent_in_delay(23, ending='Exit Code: 137, Exit Message: "OOM Killed"'),
    ),
    "a new agent stops a sidecar first": (
        "stopped-out-of-turn",
        new_agent_in_delay(26, "3s") + with_sidecar(24),
        new_agent_in_delay(26, "3s") + with_sidecar(28),
    ),
    "a stop at the disconnect timeout waits": (
        "stop-late",
        job() + cut_off(120),
        job() + cut_off(21),
    ),
    "likewise beside another task": (
        "stop-late",
        cut_off(900) + logged(BORN + stopped(900), "aide"),
        cut_off(900) + logged(BORN + stopped(21), "aide"),
    ),
    "it may wait for a delay that only the log shows": (
        "stop-late",
        cut_off(620),
        cut_off(620) + line(20, "delay before killing tasks", alloc_id=ID, shutdown_delay="10m0s"),
    ),
    "it may wait for the group's delay": (
        "stop-late",
        job() + cut_off(120),
        job(inside_group='shutdown_delay = "100s"') + cut_off(120),
    ),
    "a kill is given up": (
        "kill-given-up",
        logged([*BORN, (9, "Killing")])
        + of_task(400, "failed to kill task. Resources may have been leaked", error="denied"),
        logged([*BORN, (9, "Killing")]) + of_task(14, "failed to kill task", error="denied"),
    ),
    "a start neither happens nor gives a reason": (
        "start-stuck",
        status("pending", "run", task(BORN[:2], "pending"), modified="2h ago"),
        status("pending", "run", task(BORN[:2], "pending"), modified="2m ago"),
    ),
    "an announced restart never comes": (
        "restart-stuck",
        status("pending", "run", task([*BORN, *crashed(9)], "pending"), modified="2h ago"),
        status("pending", "run", task([*BORN, *crashed(9)], "pending"), modified="9s ago"),
    ),
    "a finished batch task starts again": (
        "ran-again",
        rows([*DONE, (60, "Started")]),
        rows([*BORN, (60, "Started")]),
    ),
    "so does one in a log without task events": (
        "ran-again",
        ENDED_OLD_STYLE + RESTART + of_task(70, "opening fifo"),
        of_task(1, "opening fifo") + RESTART + of_task(70, "opening fifo"),
    ),
    "or in a log of 0.8": (
        "ran-again",
        "".join(
            old(at, f'client: task "web" for alloc "{ID}" completed successfully')
            + old(at + 1, f"client.gc: marking allocation {ID} for GC")
            for at in (9, 90)
        ),
        old(9, f'client: task "web" for alloc "{ID}" completed successfully')
        + old(9, f"client.gc: marking allocation {ID} for GC")
        + old(90, f"client.gc: marking allocation {ID} for GC"),
    ),
    "a killed task starts again": (
        "ran-again",
        rows([*BORN, *stopped(20), (90, "Received"), (91, "Started")]),
        rows(
            [
                *BORN,
                (20, "Restart Signaled"),
                (20, "Killing"),
                (21, "Killed"),
                (21, "Restarting", "Task restarting in 0s"),
                (22, "Started"),
            ],
            OLD_TIME,
        ),
    ),
    "a finished task is restarted": (
        "ran-again ghost-restart",
        logged(FAILED)
        + collector(10, "marking allocation for GC")
        + logged([(900, "Restart Signaled"), (900.1, "Restarting", "Task restarting in 0s")]),
        logged(
            [
                *DONE,
                (900, "Restart Signaled", "User requested all tasks to restart"),
                (900.1, "Restarting", "Task restarting in 0s"),
                (901, "Started"),
            ]
        ),
    ),
    "complete turns into running": (
        "status-reverted",
        listed("run", "complete", "1m").replace("2d", "5m") + listed("run", "running", "1s"),
        listed("run", "running", "1m").replace("2d", "5m") + listed("run", "complete", "1s"),
    ),
    "a lost allocation starts afresh": (
        "lost-ran-again",
        status("lost", "stop", task(BORN, "running"))
        + logged([(300, "Failed Restoring Task"), (301, "Started")]),
        status("lost", "stop", task(BORN, "running")) + logged([*crashed(300), (316, "Started")]),
    ),
    "Killing long after a failure": (
        "ghost",
        rows([*FAILED, (9, "Killing"), (9000, "Killing")]),
        rows([*FAILED, (39, "Killing")]),
    ),
    "Killing long after a batch task": (
        "ghost",
        task([*DONE, (9000, "Killing")]),
        task([*DONE, (9000, "Killing")], role="prestart"),
    ),
    "Killing long after a group's only task": (
        "ghost",
        states({"web": ("dead", [*DONE, (9000, "Killing")])}),
        states({"web": ("dead", [*DONE, (9000, "Killing")]), "b": ("dead", BORN + stopped(9000))}),
    ),
    "Received on a dead task": (
        "ghost",
        task([*DONE, (900, "Received")], role="prestart"),
        status("running", "run", task([*DONE, (900, "Received")], role="prestart")),
    ),
    "collection waits for a delay": (
        "ghost",
        ENDED_OLD_STYLE
        + collector(600, "garbage collecting allocation", reason="disk usage")
        + line(600, "delay before killing tasks", alloc_id=ID, shutdown_delay="30s"),
        ENDED_OLD_STYLE
        + line(9.1, "delay before killing tasks", alloc_id=ID, shutdown_delay="30s"),
    ),
    "a check outlives its allocation": (
        "ghost-restart",
        ENDED_OLD_STYLE + of_task(600, "restarting due to unhealthy check", "watch.checks"),
        of_task(5, "restarting due to unhealthy check", "watch.checks") + ENDED_OLD_STYLE,
    ),
    "a process outlives its task": (
        "process-left",
        STOPPED + PS + process(70, 1, f"{DIRECTORY}/local/app"),
        PS + process(70, 50, f"{DIRECTORY}/local/app") + "$ nomad job stop shop\n" + STOPPED,
    ),
    "it is known by its command alone": (
        "process-left",
        job('config { command = "/opt/shop/serve" }')
        + STOPPED
        + PS
        + process(70, 1, "/opt/shop/serve"),
        job('config { command = "/opt/shop/serve" }')
        + STOPPED
        + PS
        + process(70, 50, "/opt/shop/serve"),
    ),
    "a container outlives its task": (
        "process-left",
        STOPPED + container("Up 2 hours"),
        STOPPED + container("Exited (0) 10 minutes ago"),
    ),
    "only the rows of its table show that it has ended": (
        "process-left",
        ASKED_FOR + rows([*BORN, (90, "Setup Failure", "no room")]) + container("Up 2 hours"),
        container("Up 2 hours") + ASKED_FOR + rows([*BORN, (90, "Setup Failure", "no room")]),
    ),
    "or only its log": (
        "process-left",
        logged([*BORN, (90, "Setup Failure", "no room")]) + container("Up 2 hours"),
        container("Up 2 hours") + logged([*BORN, (90, "Setup Failure", "no room")]),
    ),
    "the rows of a stopped task may be a sibling's": (
        "process-left",
        ASKED_FOR + task(BORN + stopped(20)) + container("Up 2 hours"),
        ASKED_FOR + rows(BORN + stopped(20)) + container("Up 2 hours"),
    ),
    "an executor of 0.5 outlives its allocation": (
        "executor-left",
        listed("stop", "complete", "3h")
        + f"root 812 0.0 0.3 21 9 ? Ssl 10:00 0:01 nomad executor {DIRECTORY}/web-executor.out\n",
        listed("stop", "complete", "3h")
        + f"root 812 0.0 0.3 21 9 ? S+ 10:00 0:00 tail -f {DIRECTORY}/web-executor.out\n",
    ),
    "the servers have forgotten it": (
        "executor-left",
        PS + process(50, 1, EXECUTOR) + f'No allocation(s) with prefix or id "{ID[:8]}" found\n',
        PS + process(50, 1, EXECUTOR) + f'No allocation(s) with prefix or id "{OTHER_ID}" found\n',
    ),
    "its row is wrapped": (
        "executor-left",
        STOPPED + PS + process(50, 1, EXECUTOR).replace("3b42", "3b\n42"),
        RUNNING + PS + process(50, 1, EXECUTOR).replace("3b42", "3b\n42"),
    ),
    "a cgroup is left": (
        "cgroup-left",
        f"{STOPPED}$ ls /sys/fs/cgroup/nomad.slice\n{ID}.web.scope\n",
        f"{RUNNING}$ ls /sys/fs/cgroup/nomad.slice\n{ID}.web.scope\n",
    ),
    "a process outlives its executor": (
        "process-left two-copies",
        PS
        + SUPERVISED
        + PS
        + process(51, 1, "app")
        + process(60, 40, EXECUTOR)
        + process(61, 60, "app"),
        PS + SUPERVISED + PS + process(60, 40, EXECUTOR) + process(61, 60, "app"),
    ),
    "likewise in a Windows tree": (
        "process-left",
        IN_WINDOWS + tree("(4) C:/nomad.exe", "(6) C:/app/web.exe"),
        IN_WINDOWS + IN_WINDOWS,
    ),
    "the executor is lost": (
        "executor-lost false-exit",
        rows(BORN + stopped(20, ending=LOST.format("Unavailable"))),
        rows(BORN + stopped(20)),
    ),
    "it is lost in the middle of a stop": (
        "executor-lost false-exit",
        rows(BORN + stopped(20, 3, ending=AT_EOF)),
        rows(BORN + stopped(20, 0, ending=AT_EOF.replace("Code: 0", "Code: -1"))),
    ),
    "it is lost while the agent is down": ("executor-lost", restored(), restored(LOGMON_GONE)),
    "a log filtered down to its errors cannot show that": (
        "executor-lost",
        restored(),
        restored(restart=""),
    ),
    "unless it shows that the log collector lived on": (
        "executor-lost",
        restored(restart="") + of_task(90, "reattached plugin process exited"),
        restored(restart="") + RESTART + of_task(90, "reattached plugin process exited"),
    ),
    "Docker is lost": (
        "engine-lost false-exit",
        rows([*BORN, NO_DOCKER, (9, "Not Restarting")]),
        rows([*BORN, (9, "Terminated", "Exit Code: 255"), (9, "Not Restarting")]),
    ),
    "a pause container outlives its allocation": (
        "network-left",
        STOPPED + pause_container("Up 2 hours"),
        STOPPED + pause_container("Exited (0) 10 minutes ago"),
    ),
    "a poststop task still needs it": (
        "network-left",
        group("failed", "run", FAILED, [*POSTSTOP, (11, "Terminated")], "poststop", "9m ago")
        + pause_container("Up 2 hours"),
        group("failed", "run", FAILED, POSTSTOP, "poststop", "9m ago", "running")
        + pause_container("Up 2 hours"),
    ),
    "it is removed only after the report": (
        "network-left",
        STOPPED.replace("10m ago", "2m ago") + pause_container("Up 2 hours"),
        STOPPED.replace("10m ago", "2s ago") + pause_container("Up 2 hours"),
    ),
    "a log shows that end": (
        "network-left",
        ENDED_OLD_STYLE + pause_container("Up 2 hours"),
        pause_container("Up 2 hours") + ENDED_OLD_STYLE,
    ),
    "a pause container does not stand for the task's": (
        "phantom",
        RUNNING + pause_container("Up 2 hours") + container("Exited (1) About an hour ago"),
        RUNNING + pause_container("Exited (1) About an hour ago") + container("Up 2 hours"),
    ),
    "a forced kill is shown as out of memory": (
        "false-oom",
        rows(BORN + stopped(20, 5, ending=OOM)),
        rows(BORN + stopped(20, 2, ending=OOM)),
    ),
    "likewise after a shutdown_delay": (
        "false-oom",
        job('shutdown_delay = "10s"') + logged(BORN + stopped(20, 15.2, ending=OOM)),
        job('shutdown_delay = "10s"') + logged(BORN + stopped(20, 5.2, ending=OOM)),
    ),
    "an agent restart fails a running task": (
        "failed-at-restore",
        rows([*BORN, (90, "Setup Failure", NO_SERVERS.format("no servers"))]),
        rows([*BORN[:1], (1, "Setup Failure", NO_SERVERS.format("invalid port label"))]),
    ),
    "the client hangs up on the executor": (
        "false-exit",
        rows(BORN + stopped(20, ending=LOST.format("Canceled"))),
        rows(BORN + stopped(20, ending="Exit Code: 0")),
    ),
    "a reattached plugin is killed by PID": (
        "stranger-killed",
        RESTART
        + of_task(4, "plugin failed to exit gracefully", EXECUTOR_LOG)
        + of_task(5, "reattached plugin process exited", EXECUTOR_LOG),
        RESTART
        + logged([(3, "Killing")])
        + of_task(4, "plugin failed to exit gracefully", EXECUTOR_LOG)
        + of_task(5, "reattached plugin process exited", EXECUTOR_LOG),
    ),
    "something else answers at the executor's address": (
        "stranger-killed false-exit",
        rows([*BORN, (9, "Terminated", LOST.format("Unavailable desc = bad server preface"))]),
        rows([*BORN, (9, "Terminated", 'Exit Code: 1, Exit Message: "bad preface"')]),
    ),
    "a container is gone": (
        "phantom",
        RUNNING + container("Exited (137) About an hour ago"),
        RUNNING + container("Exited (1) 2 seconds ago"),
    ),
    "no container is found": (
        "phantom",
        f"{RUNNING}$ docker ps -a | grep {ID[:8]}\n$ ls\n",
        f"{RUNNING}$ docker ps -a | grep {ID[:8]}\n{container('Up 2 hours')}",
    ),
    "no process is found": (
        "phantom",
        f"{RUNNING}$ ps -ef | grep web\n{process(9, 8, 'grep --color web')}",
        f"{RUNNING}$ ps -ef | grep web\n{process(9, 8, 'web --port 80')}",
    ),
    "its death is on record": (
        "phantom",
        RUNNING + docker_kill(600, 9).replace("kill", "die"),
        RUNNING + docker_kill(7300, 9).replace("kill", "die"),
    ),
    "a list shows a stop that does not end": (
        "stop-stuck",
        listed("stop", "running", "17m58s"),
        listed("stop", "running", "12s"),
    ),
    "a status shows one": (
        "stop-stuck",
        status("running", "stop", task(BORN, "running"), modified="3h ago"),
        status(
            "running",
            "stop",
            task([*BORN, (9, "Killing", LONG_KILL)], "running"),
            modified="19m ago",
        ),
    ),
    "a poststop task is no stuck stop": (
        "stop-stuck",
        group(
            "running",
            "stop",
            BORN + stopped(9),
            [*BORN, (9, "Killing")],
            "prestart sidecar",
            "3h ago",
            "running",
        ),
        group(
            "running",
            "stop",
            BORN + stopped(9),
            [(0, "Received"), (11, "Started")],
            "poststop",
            "3h ago",
            "running",
        ),
    ),
    "a stop comes minutes late": (
        "stop-late",
        job() + status("complete", "stop", task(BORN + stopped(20, 300))),
        job('shutdown_delay = "295s"') + status("complete", "stop", task(BORN + stopped(20, 300))),
    ),
    "a drain ends too soon": ("drained-early", drain(52), drain(76)),
    "a shutdown_delay is skipped": (
        "delay-skipped",
        job('shutdown_delay = "30s"') + rows(BORN + stopped(20)),
        job('shutdown_delay = "30s"')
        + "$ nomad job stop -no-shutdown-delay shop\n"
        + rows(BORN + stopped(20)),
    ),
    "a restart skips it": (
        "restart-delay-skipped",
        job('shutdown_delay = "30s"') + rows([*BORN, (9, "Restart Signaled"), (9, "Terminated")]),
        job('shutdown_delay = "30s"')
        + rows(
            [*BORN, (9, "Restart Signaled", 'healthcheck: check "up" unhealthy'), (9, "Terminated")]
        ),
    ),
    "SIGKILL comes early": (
        "killed-early",
        rows(BORN + stopped(20, 300, LONG_KILL, "Exit Code: 137")),
        rows(BORN + stopped(20, 1200, LONG_KILL, "Exit Code: 137")),
    ),
    "Docker shows it": (
        "killed-early",
        job('kill_timeout = "20m"') + docker_kill(20, 15) + docker_kill(320, 9),
        job('kill_timeout = "20m"') + docker_kill(20, 15) + docker_kill(50, 9),
    ),
    "the client's cap is ignored": (
        "cap-ignored",
        'client {\n max_kill_timeout = "10s"\n}\n' + rows(BORN + stopped(20, 90, LONG_KILL)),
        'client {\n max_kill_timeout = "1h"\n}\n' + rows(BORN + stopped(20, 90, LONG_KILL)),
    ),
    "a wanted service is killed": (
        "killed-unasked",
        status("complete", "run", task(BORN + stopped(20))),
        status("complete", "run", task([*BORN, (20, "Leader Task Dead"), *stopped(20)])),
    ),
    "a template kills a waiting task": (
        "killed-by-template",
        rows(
            [
                *BORN,
                *crashed(5),
                (9, "Killing", "Template failed to send signals: Task not running"),
            ]
        ),
        rows([*BORN, *crashed(5), (9, "Killing", "Template failed: permission denied")]),
    ),
    "a restart fails on the log collector": (
        "killed-by-logmon",
        "9 minutes | 1 day | Restart Signaled |  | 0\n9 minutes | 0 seconds | Terminated |  | 0\n"
        "9 minutes | 0 seconds | Restarting |  | 0\n"
        f"9 minutes | 0 seconds | {HOOK} | logmon: rpc error |  | 0\n"
        "9 minutes | 0 seconds | Not Restarting | Error was unrecoverable\n",
        "9 minutes | 0 seconds | Not Restarting | Error was unrecoverable\n"
        "9 minutes | 0 seconds | Driver Failure | no such image\n",
    ),
    "a lost log collector blocks the start": (
        "start-blocked",
        of_task(5, "prestart failed", error='hook "logmon" failed: Reattachment process not found')
        + of_task(5.01, "restarting task", delay="16s"),
        of_task(5, "failed to reattach to logmon process", error="Reattachment process not found")
        + of_task(50, "restarting task", delay="16s"),
    ),
    "the announced delay is not kept": (
        "restarted-early",
        rows([*BORN, *crashed(5), (6, "Started")]),
        rows([*BORN, *crashed(5), (20, "Started")]),
    ),
    "unless the agent restarted": (
        "restarted-early",
        logged([*BORN, *crashed(5), (9, "Started")]),
        logged([*BORN, *crashed(5)]) + RESTART + logged([(8, "Received"), (9, "Started")]),
    ),
    "an interval of 0 never ends": (
        "too-many-restarts",
        job(inside_group=POLICY.format("0s")) + rows(LOOP),
        job(inside_group=POLICY.format("16s")) + rows(LOOP),
    ),
    "an agent start resets the count": (
        "too-many-restarts",
        job(inside_group=POLICY.format("1h")) + logged(LOOP[:8]),
        job(inside_group=POLICY.format("1h")) + logged([*LOOP[:6], (18.5, "Received"), *LOOP[6:8]]),
    ),
    "a batch task's success is restarted": (
        "success-restarted",
        job(kind="batch") + rows([*DONE, (9, "Restarting")]),
        job() + rows([*DONE, (9, "Restarting")]),
    ),
    "poststop does not wait": (
        "started-out-of-turn",
        status(
            "complete",
            "run",
            task([*BORN, (40, "Terminated")], name="warm", role="poststart"),
            task([(0, "Received"), (9, "Task Setup"), (10, "Started")], role="poststop"),
        ),
        status(
            "complete",
            "run",
            task([*BORN, (9, "Terminated")], name="warm", role="poststart"),
            task([(0, "Received"), (9, "Task Setup"), (10, "Started")], role="poststop"),
        ),
    ),
    "main does not wait": (
        "started-out-of-turn",
        group("complete", "run", DONE, [*BORN, (7, "Terminated")], "prestart"),
        group("complete", "run", DONE, [*BORN, (1, "Terminated")], "prestart"),
    ),
    "a sidecar stops first": (
        "stopped-out-of-turn",
        group("complete", "stop", BORN + stopped(20, 4), BORN + stopped(20, 0), "prestart sidecar"),
        group("complete", "stop", BORN + stopped(20, 4), BORN + stopped(24), "prestart sidecar"),
    ),
    "a sidecar never stops": (
        "sidecar-outlives",
        group("running", "run", DONE, BORN, "prestart sidecar", "9m ago", "running"),
        group("running", "run", DONE, BORN, "prestart sidecar", "1s ago", "running"),
    ),
    "a poststop task is erased": (
        "events-lost",
        copies(
            allocation("complete", "run", 5, {"web": ("dead", DONE), "post": ("dead", DONE)}),
            allocation("complete", "run", 9, {"web": ("dead", DONE)}),
        ),
        copies(
            allocation("pending", "run", 5, {"web": ("pending", LOOP[:5])}),
            allocation("pending", "run", 9, {"web": ("pending", LOOP)}),
        ),
    ),
    "its status shows it emptied": (
        "events-lost ghost",
        group(
            "complete",
            "run",
            DONE,
            [(0, "Received"), (9, "Started"), (9, "Terminated")],
            "poststop",
        )
        + group("complete", "run", [*DONE, (900, "Killing")], [], "poststop", state="pending"),
        group("running", "run", BORN, [], "poststop", state="pending")
        + group(
            "complete",
            "run",
            DONE,
            [(0, "Received"), (9, "Started"), (9, "Terminated")],
            "poststop",
        ),
    ),
    "a check's restart skips the delay": (
        "restarted-early",
        rows([(4, "Restart Signaled", "healthcheck"), *crashed(5), (6, "Started")]),
        rows(
            [
                *crashed(5),
                (6, "Restart Signaled", "User requested all tasks to restart"),
                (6, "Restarting", "Task restarting in 0s"),
                (6, "Started"),
            ]
        ),
    ),
    "word of a stop comes late": (
        "stop-late",
        f"$ date; nomad job stop shop\n{when(20, '%a %b %d %H:%M:%S UTC %Y')}\n{STOPPED_LATER}",
        f"$ nomad job stop shop\n==> {when(899)}: Monitoring evaluation\n{STOPPED_LATER}",
    ),
    "two copies in one listing": (
        "two-copies process-left",
        PS + process(50, 1, EXECUTOR) + process(51, 50, APP) + process(33, 1, APP),
        PS + process(50, 1, EXECUTOR) + process(51, 50, APP) + process(52, 51, APP),
    ),
    "the servers collect a running allocation": (
        "collected-alive process-left",
        listed("stop", "running", "9s")
        + "$ nomad system gc\n"
        + NOT_FOUND
        + PS
        + process(51, 50, APP),
        listed("stop", "running", "9s") + "$ nomad system gc\n" + NOT_FOUND,
    ),
    "a client collects one, by a log with no zone": (
        "collected-alive",
        COLLECTED_BY_0_8 + listed("stop", "running", "9s"),
        listed("stop", "running", "9s") + COLLECTED_BY_0_8,
    ),
    "a stopping task is collected": (
        "collected-alive",
        old(20, f"client.gc: marking allocation {ID} for GC")
        + old(25, f"client.gc: garbage collecting allocation {ID} due to disk usage of 91")
        + status("complete", "stop", task([*BORN, (20, "Killing", LONG_KILL), (80, "Killed")])),
        old(80, f"client.gc: marking allocation {ID} for GC")
        + old(95, f"client.gc: garbage collecting allocation {ID} due to disk usage of 91")
        + status("complete", "stop", task([*BORN, (20, "Killing", LONG_KILL), (80, "Killed")])),
    ),
    "a running one is dropped by an old list": (
        "collected-alive old-view",
        view(1, 900, 1)
        + of_task(1, "opening fifo")
        + view(60, 40, 0)
        + collector(60, "garbage collecting allocation", reason="forced collection"),
        view(1, 900, 1)
        + of_task(1, "opening fifo")
        + view(60, 950, 0)
        + collector(60, "garbage collecting allocation", reason="forced collection"),
    ),
    "an index falls, but not after a collection": (
        "old-view",
        view(1, 51, 2)
        + view(2, 56, 2)
        + ENDED_OLD_STYLE
        + view(20, 57, 2)
        + RESTART
        + view(30, 51, 2)
        + of_task(30, "task run loop exiting"),
        view(1, 51, 2)
        + view(2, 56, 2)
        + ENDED_OLD_STYLE
        + view(20, 57, 1)
        + RESTART
        + view(30, 51, 1)
        + of_task(30, "task run loop exiting"),
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_the_bug_is_found(name):
    kinds, faulty, _ = KINDS[name]
    assert set(kinds.split()[:1]) <= found(faulty) <= set(kinds.split())


@pytest.mark.parametrize("name", KINDS)
def test_its_healthy_twin_is_left_alone(name):
    assert found(KINDS[name][2]) == set()


@pytest.mark.parametrize("slug", [signature.slug for signature in Signature])
def test_every_signature_has_a_pair(slug):
    """The first kind of an entry must be found, and the others may be."""
    assert slug in {kinds.split()[0] for kinds, _, _ in KINDS.values()}, "add a pair to KINDS"


def test_the_pairs_name_only_signatures():
    named = {kind for kinds, _, _ in KINDS.values() for kind in kinds.split()}
    assert named <= {signature.slug for signature in Signature}


def test_siblings_received_in_the_same_second_are_not_taken_for_one_task():
    assert found(f"{rows(FAILED)}\nand the other:\n{rows([*BORN[:2], (30, 'Started')])}") == set()


def test_nor_are_siblings_that_part_within_one_second():
    restarted = status("running", "run", task([*BORN, *crashed(9), (25, "Started")], "running"))
    assert found(f"{restarted}\nand its sibling:\n{task(FAILED)}") == set()


def test_a_check_and_an_operator_may_ask_for_restarts_in_one_instant():
    asked = [
        (9, "Restart Signaled", 'healthcheck: check "alive" unhealthy'),
        (9, "Restart Signaled", "User requested running tasks to restart"),
        (9, "Waiting for shutdown delay", "Waiting for shutdown_delay of 5s before killing."),
    ]
    ended = (9, "Terminated", "Exit Code: 143, Signal: 15")
    assert found(logged([*BORN, *asked, ended])) == set()
    assert found(logged([*BORN, *asked[1:], ended])) == {"restart-delay-skipped"}


def test_executors_may_outlive_the_agent():
    left = "nomad.service: Unit process 1859 (nomad) remains running after unit stopped."
    assert found(f"Nov 14 22:13:20 h1 systemd[1]: {left}") == set()


def test_a_later_table_does_not_inherit_an_allocation():
    assert (
        found(f"{STOPPED}\nA healthy start looks like this:\n{rows([(900, 'Started')])}") == set()
    )


def test_the_indexes_of_two_hosts_are_not_compared():
    collection = collector(60, "garbage collecting allocation", reason="forced collection")
    lines = [view(1, 900, 1), of_task(1, "opening fifo"), view(60, 40, 0), collection]

    def under(*hosts):
        return "".join(
            f"Nov 14 22:13:20 {h} nomad[7]: {x}" for h, x in zip(hosts, lines, strict=True)
        )

    assert found(under("a", "a", "b", "a")) == set()
    assert "old-view" in found(under("a", "a", "a", "a"))
