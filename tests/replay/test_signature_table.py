"""Each row of the table of signatures: an input that fires it, and near ones that do not."""

import pytest

from allocward.traces.replay import replay_text
from allocward.traces.signatures import table_check
from allocward.traces.signatures.table import ROWS, SignatureRow
from support.pastes import BORN, ID, crashed, job, line, logged, of_task, rows, status, task

RESTART = "==> Starting Nomad agent...\n"
NEW = BORN[:2]
CRASHED = BORN + crashed(5)
GAVE_UP = (9, "Not Restarting")
UNRECOVERABLE = (9, "Not Restarting", "Error was unrecoverable")
ASKED = [
    *BORN,
    (9, "Restart Signaled"),
    (9, "Terminated"),
    (9, "Restarting", "Task restarting in 0s"),
]
RAW_EXEC = job().replace("docker", "raw_exec")
MINE, PAUSE = "a1" * 32, "b2" * 32
LISTED = f'4f1a9c0b22de  shop:1  "/run"  2 hours ago  Up 2 hours  web-{ID}\n'


def on(version, text):
    return f"Nomad v{version}\n{text}"


def exited(message, code=0):
    return 9, "Terminated", f'Exit Code: {code}, Exit Message: "{message}"'


def driver(message, before=CRASHED):
    return rows([*before, (30, "Driver Failure", message)])


def hook(message, before=CRASHED, after=()):
    return rows([*before, (9, "Task hook failed", message), *after])


def setup(name, error, before=BORN):
    message = f'failed to setup alloc: pre-run hook "{name}" failed: {error}'
    return rows([*before, (90, "Setup Failure", message)])


def record(at, message, error, module="client.alloc_runner"):
    return line(at, message, module, alloc_id=ID, error=error).replace("[INFO] ", "[ERROR]")


def watched(error, times=3):
    retries = (record(5 + 30 * n, "error querying previous alloc", error) for n in range(times))
    return logged(BORN[:1]) + "".join(retries)


def kill_failed(error, times=2):
    retries = (of_task(9 + 5 * n, "failed to kill task", error=error) for n in range(times))
    return logged([*BORN, (9, "Killing")]) + "".join(retries).replace("[INFO] ", "[ERROR]")


def refused(role):
    error = "Vault: Can't request Vault token for terminal allocation"
    return task([*NEW, (2, "Killing", error)], role=role)


CPUSET = "failed to set the cpuset cgroup for container: write cgroup.procs: no such process"
SIGNAL = "Template failed to send signals [hangup]: 1 error occurred: * Task not running"
NO_LOGMON = "logmon: Reattachment process not found"
FIFO = "logmon: failed to create fifo: open //./pipe/web.stdout: Access is denied."
DUPLICATE = f"172.26.64.9 has been allocated to {ID}, duplicate allocation is not allowed"
NETNS = f"failed to create network for alloc: open /var/run/netns/{ID}: operation not permitted"
NO_PLUGIN = "plugin ebs for type csi-node not found"
STOPPED_PAUSE = f"API error (409): cannot join network of a non running container: {PAUSE}"
NO_CONTAINER = f"Failed to start container {MINE}: API error (404): No such container: "
ENVOY = "Failed to pull `envoyproxy/envoy:v${NOMAD_envoy_version}`: invalid tag format"
TOKEN = "consul_task: open /srv/web/secrets/consul_token: permission denied"
NO_ID = "rpc error: alloc lookup failed: index error: UUID must be 36 characters"
DENIED = "rpc error: Permission denied"
BUSY = 'hook "network" failed: failed to unmount NS: at /run/netns/x: device or resource busy'
SET_UP = logged([(200, "Task Setup"), (201, "Started")])

INPUTS = {
    "exit code 0 with an error of the driver": (
        rows([*BORN, exited("Driver was unable to get the exit code. 4f1a: No such Container")]),
        rows([*BORN, exited("OOM Killed")]),
        rows([*BORN, exited("executor: error waiting on process: rpc error", code=-1)]),
    ),
    "the agent hangs up on an executor": (
        rows([*BORN, exited("error waiting on process: rpc error: code = Canceled", code=-1)]),
        rows([*BORN, exited("error waiting on process: rpc error: code = Unavailable", code=-1)]),
    ),
    "a container that has exited is killed again and again": (
        kill_failed(f"Cannot kill container: {MINE}: Container {MINE} is not running"),
        kill_failed(f"Cannot kill container: {MINE}: permission denied"),
        kill_failed(f"Cannot kill container: {MINE}: Container {MINE} is not running", times=1),
    ),
    "Docker goes away": (
        rows([*BORN, exited("cannot connect to Docker endpoint"), GAVE_UP]),
        rows([*BORN, exited("Docker container exited with non-zero exit code: 1", 1), GAVE_UP]),
        rows([*BORN, exited("unexpected EOF"), (9, "Restarting")]),
        rows([*BORN, exited("EOF"), (9, "Restarting"), (25, "Started"), (30, "Not Restarting")]),
        RAW_EXEC + rows([*BORN, exited("unexpected EOF"), GAVE_UP]),
    ),
    "a container exits before its cpuset is set": (
        on("1.1.0", driver(CPUSET, NEW)),
        on("1.1.0", driver(CPUSET.replace("no such process", "invalid argument"), NEW)),
        on("1.1.1", driver(CPUSET, NEW)),
        RAW_EXEC + driver(CPUSET, NEW),
    ),
    "a template signals a task between runs": (
        rows([*BORN, *crashed(5), (9, "Killing", SIGNAL)]),
        rows([*BORN, *crashed(5), (9, "Killing", "Template failed: permission denied")]),
    ),
    "the log collector is gone": (
        hook(NO_LOGMON, after=[(9, "Restarting")]),
        hook("logmon: no space left on device", after=[(9, "Restarting")]),
        hook(NO_LOGMON),
    ),
    "the log collector fails a restart": (
        hook("logmon: rpc error", ASKED, [UNRECOVERABLE]),
        hook("artifacts: not found", ASKED, [UNRECOVERABLE]),
        hook("logmon: rpc error", NEW, [UNRECOVERABLE]),
        hook("logmon: rpc error", ASKED, [(9, "Not Restarting", "Exceeded allowed attempts 2")]),
        hook(
            "logmon: rpc error",
            ASKED,
            [(9, "Restarting"), (30, "Driver Failure", "no image"), (30, *UNRECOVERABLE[1:])],
        ),
    ),
    "the log collector's pipe is still open": (
        hook(FIFO),
        hook(FIFO.replace("Access is denied", "The disk is full")),
        hook(FIFO, NEW),
        on("1.4.0", hook(FIFO)),
    ),
    "the nomad program was replaced": (
        hook("logmon: fork/exec /usr/bin/nomad;5e1f09aa: no such file or directory", NEW),
        hook("logmon: fork/exec /usr/bin/nomad: no such file or directory", NEW),
    ),
    "the allocation's own address is taken": (
        setup("network", DUPLICATE),
        setup("network", "no IP addresses available in range set"),
    ),
    "the network namespace exists already": (
        setup("network", NETNS),
        setup("network", NETNS.replace("operation not permitted", "no space left")),
        setup("network", NETNS, BORN[:1]),
        on("1.2.0", setup("network", NETNS)),
    ),
    "the network's status was not saved": (
        setup("network", "network already configured but not found in state"),
        setup("network", "failed to find plugin"),
    ),
    "the task's cgroup is in use": (
        driver("failed to create container(4f1a): container's cgroup is not empty", NEW),
        driver("failed to create container(4f1a): no space left on device", NEW),
    ),
    "a hook runs before a server is found": (
        RESTART + record(1, "prerun failed", 'pre-run hook "group_services" failed: no servers'),
        setup("group_services", "rpc error: Permission denied"),
        setup("group_services", "no servers", BORN[:1]),
        on("1.4.3", setup("group_services", "no servers")),
    ),
    "a volume is claimed before its plugin is back": (
        setup("csi_hook", NO_PLUGIN),
        setup("csi_hook", "volume max claims reached"),
        setup("csi_hook", NO_PLUGIN, BORN[:1]),
        on("1.8.0", setup("csi_hook", NO_PLUGIN)),
    ),
    "the pause container has stopped": (
        driver(STOPPED_PAUSE),
        driver("API error (500): port is already allocated"),
        driver(STOPPED_PAUSE, NEW),
        on("1.8.0", driver(STOPPED_PAUSE)),
        RAW_EXEC + driver(STOPPED_PAUSE),
    ),
    "the pause container was removed": (
        on("1.5.0", driver(NO_CONTAINER + PAUSE)),
        on("1.5.0", driver(NO_CONTAINER + MINE)),
        on("1.5.0", driver(NO_CONTAINER + "vpn")),
        on("1.5.0", driver(NO_CONTAINER + PAUSE, NEW)),
        on("1.5.1", driver(NO_CONTAINER + PAUSE)),
        RAW_EXEC + driver(NO_CONTAINER + PAUSE),
    ),
    "Envoy's version is not filled in": (
        driver(ENVOY),
        driver("Failed to pull `envoyproxy/envoy:v1.21.1`: toomanyrequests"),
        on("1.6.0", driver(ENVOY)),
    ),
    "a poststop task is refused by Vault": (
        refused("poststop"),
        refused("poststop").replace("Can't request Vault token for terminal allocation", "403"),
        refused(""),
    ),
    "the Consul token cannot be written again": (
        hook(TOKEN),
        hook("consul_task: Unexpected response code: 403 (Permission denied)"),
        hook(TOKEN, NEW),
        on("1.10.0", hook(TOKEN)),
    ),
    "a preempted allocation is looked up without an ID": (
        on("1.2.3", watched(NO_ID)),
        on("1.2.3", watched("rpc error: No cluster leader")),
        on("1.2.3", watched(NO_ID) + SET_UP),
        on("1.3.0", watched(NO_ID)),
    ),
    "the previous allocation may not be read": (
        watched(DENIED),
        watched("rpc error: No cluster leader"),
        watched(DENIED, times=1),
        watched(DENIED) + SET_UP,
        on("2.0.5", watched(DENIED)),
    ),
    "the network namespace is busy": (
        logged([*BORN, (2, "Terminated")]) + record(2.1, "postrun failed", BUSY),
        logged([*BORN, (2, "Terminated")]) + record(2.1, "postrun failed", "no such file"),
    ),
}
"""By row: the input that fires it, and then those that lack one of its conditions each."""

CONDITIONS = ("after", "then", "unless", "drivers", "releases", "role", "repeats")
each_row = pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)


def fired(row, text):
    result = replay_text(text)
    assert result.observations
    return [finding for finding in result.findings if finding.sentence.endswith(row.sentence)]


def test_every_row_has_its_inputs():
    assert list(INPUTS) == [row.name for row in ROWS]


@each_row
def test_it_fires_as_a_suspicion_and_cites_a_known_bug(row):
    [finding] = fired(row, INPUTS[row.name][0])
    assert (finding.signature, finding.level) == (row.signature, "suspected")
    assert finding.known_bugs
    assert any(cite.guilty and cite.quote for cite in finding.evidence)


@each_row
def test_its_near_inputs_do_not_fire_it(row):
    _, other_message, *others = INPUTS[row.name]
    assert replay_text(other_message).findings == []
    assert [text for text in others if fired(row, text)] == []


@pytest.mark.parametrize(
    ("row", "condition"),
    [
        pytest.param(row, name, id=f"{row.name}: {name}")
        for row in ROWS
        for name in CONDITIONS
        if getattr(row, name) != SignatureRow._field_defaults[name]
    ],
)
def test_each_condition_is_what_stops_some_near_input(row, condition, monkeypatch):
    without = row._replace(**{condition: SignatureRow._field_defaults[condition]})
    monkeypatch.setattr(table_check, "ROWS", (without,))
    monkeypatch.setattr(table_check, "_rows_with", table_check._rows_with.__wrapped__)
    assert any(fired(row, text) for text in INPUTS[row.name][1:])


def test_a_listing_says_more_than_the_message():
    message = f'failed to setup alloc: pre-run hook "network" failed: {DUPLICATE}'
    failed = status("failed", "run", task([*BORN, (90, "Setup Failure", message)]))
    [finding] = replay_text(failed + LISTED).findings
    assert finding.signature.slug == "process-left"
    assert {match.bug.fix for match in finding.known_bugs[:2]} == {"15732", "17104"}


def test_a_log_record_does_not_repeat_its_event():
    error = f'pre-run hook "network" failed: {DUPLICATE}'
    event = logged([*BORN, (90, "Setup Failure", f"failed to setup alloc: {error}")])
    [finding] = replay_text(event + record(90, "prerun failed", error)).findings
    assert (finding.task, finding.count) == ("web", 1)
