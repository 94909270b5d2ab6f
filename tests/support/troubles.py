"""Made-up lives of troubled tasks, and the forms in which people paste one (model-labelled).

The messages are worded as Nomad 1.6.3 and the public reports about it word them.
"""
# ruff: noqa: E501

import json
from typing import NamedTuple

from support.pastes import (
    BORN,
    ID,
    RUNNER,
    allocation,
    logged,
    precisely,
    rows,
    spelt,
    status,
    task,
    when,
)

SET_UP = BORN[:2]
GAVE_UP = 'Exceeded allowed attempts 1 in interval 30m0s and mode is "fail"'
PULLING = (1, "Driver", "Downloading image")
CHECK = 'healthcheck: check "alive" unhealthy'
TEMPLATE_RESTART = "Template with change_mode restart re-rendered"
_SHOWN_AS = {"failed": "dead", "stopped": "dead", "finished": "dead", "restarting": "pending"}
_CLIENT = {"stopped": "complete", "finished": "complete", "restarting": "pending"}


class Life(NamedTuple):
    events: list
    state: str
    kind: str = ""
    decisive: str = ""  # in the cause, and in the first line of evidence
    advice: str = ""


def exits(text, kind, advice):
    twice = [(9, "Terminated", text), (9, "Restarting"), (25, "Started"), (31, "Terminated", text)]
    return Life([*BORN, *twice, (31, "Not Restarting", GAVE_UP)], "failed", kind, text, advice)


def retried(what, text, advice):
    return Life([*SET_UP, (2, what, text), (2, "Restarting")], "restarting", "start", text, advice)


def refused(text, advice, what="Driver Failure"):
    events = [*SET_UP, (2, what, text), (2, "Not Restarting", "Error was unrecoverable")]
    return Life(events, "failed", "start", text, advice)


def not_set_up(hook, error, advice):
    text = f'failed to setup alloc: pre-run hook "{hook}" failed: {error}'
    return Life([BORN[0], (3, "Setup Failure", text)], "failed", "setup", text, advice)


def missing(what, advice):
    text = f"Missing: {what}"
    return Life([*SET_UP, (3, "Template", text)], "pending", "template", text, advice)


def killed(text, advice):
    return Life([*SET_UP, (4, "Killing", text)], "failed", "killed", text, advice)


def restarted(at, reason):
    ended = (at + 1, "Terminated", "Exit Code: 0")
    delay = "Task restarting in 15.2s" if reason == CHECK else "Task restarting in 0s"
    events = [(at, "Restart Signaled", reason), ended, (at + 1, "Restarting", delay)]
    return [*events, (at + 17 if reason == CHECK else at + 2, "Started")]


def unhealthy(text):
    return Life([*BORN, (300, "Alloc Unhealthy", text)], "running", "unhealthy", text, "checks")


def _pull(error):
    return f"Failed to pull `shop/web:7`: API error {error}"


def _docker(code):
    return f'Exit Code: {code}, Exit Message: "Docker container exited with non-zero exit code: {code}"'


_LAUNCH = "failed to launch command with executor: rpc error: code = Unknown desc = "
_ARTIFACT = 'failed to download artifact "https://files.example/a.zip": '
_ENVOY = "envoy_bootstrap: error creating bootstrap configuration for Connect proxy sidecar"
_PROBE = "Error: CSI plugin failed probe: context deadline exceeded"
_NO_PLUGIN = "CSI plugin did not become healthy before configured 30s health timeout"
_RESTORE = "failed to restore task; will not run until server is contacted"
_STOP = [(400, "Killing"), (401, "Terminated", "Exit Code: 143, Signal: 15"), (401, "Killed")]
_CRASH = [(9, "Terminated", "Exit Code: 1"), (9, "Restarting"), (25, "Started")]
_AGAIN = [(31, "Terminated", "Exit Code: 2"), (31, "Restarting"), (47, "Started")]
_LATE = (300, "Alloc Unhealthy", "Task not running by healthy_deadline of 5m0s")

# fmt: off
TROUBLED = {
    "crash": exits("Exit Code: 1", "crash", "own output"),
    "no command": exits(_docker(127), "crash", "cannot find"),
    "no mode": exits("Exit Code: 126", "crash", "noexec"),
    "windows crash": exits("Exit Code: 3221225477", "crash", "own output"),
    "segfault": exits("Exit Code: 139, Signal: 11", "signal", "core dump"),
    "abort in docker": exits(_docker(134), "signal", "core dump"),
    "sigkill": exits("Exit Code: 137, Signal: 9", "signal", "memory limit"),
    "sigterm": exits("Exit Code: 143, Signal: 15", "signal", "what else sent"),
    "sigill": exits("Exit Code: 132, Signal: 4", "signal", "processor"),
    "oom": exits('Exit Code: 137, Exit Message: "OOM Killed"', "oom", "memory_max"),
    "oom of a child": exits('Exit Code: 0, Exit Message: "OOM Killed"', "oom", "memory_max"),
    "exits with 0": exits("Exit Code: 0", "clean-exit", "foreground"),
    "engine gone": exits('Exit Code: 0, Exit Message: "unexpected EOF"', "exit-unknown", "may still run"),
    "between crashes": Life([*BORN, *_CRASH, *_AGAIN], "running", "crash", "Exit Code: 2", "own output"),
    "change_signal": Life(
        [*BORN, (9, "Signaling", "Template re-rendered"), (9, "Terminated", "Exit Code: 129, Signal: 1"), (9, "Restarting")],
        "restarting", "signalled", "Signal: 1", "change_signal"),
    "no image": refused(_pull("(404): manifest for shop/web:7 not found: manifest unknown"), "name and tag"),
    "no login": refused(_pull("(404): pull access denied for shop/web"), "credentials"),
    "rate limit": retried("Driver Failure", _pull("(500): toomanyrequests: slow down"), "mirror"),
    "pull times out": retried("Driver Failure", "Failed to pull `a:1`: context deadline exceeded", "image_pull_timeout"),
    "pulls again": Life(
        [*SET_UP, PULLING, (2, "Driver Failure", _pull("(500): no route")), (2, "Restarting"), (18, *PULLING[1:])],
        "restarting", "start", "no route", "by hand"),
    "no engine": retried("Driver Failure", "Failed to pull `a:1`: dial unix /var/run/docker.sock: connect: no such file or directory", "engine"),
    "port taken": retried("Driver Failure", "Failed to start container 3f9a: API error (500): Bind for 192.0.2.7:80 failed: port is already allocated", "dynamic port"),
    "name taken": retried("Driver Failure", "failed to create container: container already exists", "Remove it"),
    "no binary": refused(_LAUNCH + 'binary "/opt/web" could not be found', "task's command"),
    "no user": refused(_LAUNCH + "failed to identify user web: user: unknown user web", "user does not exist"),
    "wrong system": refused(_LAUNCH + "fork/exec /opt/web: exec format error", "another system"),
    "forbidden": refused("Failed to create container configuration: volumes are not enabled; cannot mount host paths", "plugin block"),
    "bad config": refused("2 errors occurred: * failed to parse config: * Invalid label", "config block", "Failed Validation"),
    "full disk": retried("Task hook failed", "task_dir: write /var/nomad/x: no space left on device", "full"),
    "artifact": retried("Failed Artifact Download", _ARTIFACT + "bad response code: 403", "source by hand"),
    "checksum": retried("Failed Artifact Download", _ARTIFACT + "Checksums did not match", "checksum"),
    "envoy": retried("Task hook failed", _ENVOY + ": exit status 1", "gRPC port"),
    "unforeseen error": refused("the flux capacitor is at 87%", "client's own"),
    "network": not_set_up("network", "failed to configure networking for alloc: failed to find plugin bridge", "CNI"),
    "claimed volume": not_set_up("csi_hook", "claiming volumes: could not claim volume db: volume max claims reached", "detach"),
    "mount": not_set_up("csi_hook", "mounting volumes: rpc error: code = Unavailable", "plugin is healthy"),
    "migration": not_set_up("migrate_disk", "failed to clean task directories after failed migration: busy", "ephemeral"),
    "cpuset": not_set_up("cpuparts_hook", "write /sys/fs/cgroup/nomad.slice/cpuset.cpus: no space left on device", "cgroup"),
    "variable": missing("nomad.var.block(shop/db@default.global)", "variable"),
    "secret": missing("vault.read(secret/data/shop)", "Vault role"),
    "key": missing("kv.block(shop/port), kv.block(shop/host)", "keyOrDefault"),
    "consul service": missing("health.service(db|passing)", "reaches Consul"),
    "file": missing("file(/etc/shop.conf)", "templates read"),
    "bad template": killed('Template failed: (dynamic): parse: template: :3: function "foo" not defined', "Correct the template"),
    "refused secret": killed("Template failed: vault.read(secret/shop): Code: 403. permission denied", "Vault role"),
    "vault": killed("Vault: server failed to derive vault token: Vault is sealed", "unsealed"),
    "consul token": killed("failed to derive SI token: ACL not found", "reaches Consul"),
    "csi plugin": Life(
        [*BORN, (31, "Plugin became unhealthy", _PROBE), (31, "Killing", _NO_PLUGIN), *_STOP[1:]],
        "failed", "killed", _PROBE, "health_timeout"),
    "check": Life([*BORN, *restarted(40, CHECK), *restarted(90, CHECK)[:3]], "restarting", "check", CHECK, "check_restart"),
    "check fails it": Life(
        [*BORN, *restarted(40, CHECK)[:2], (41, "Not Restarting")], "failed", "check", CHECK, "check_restart"),
    "unhealthy": unhealthy("Services not healthy by deadline: shop-web"),
    "slow pull": Life([*SET_UP, PULLING, _LATE], "pending", "slow-start", "Downloading image", "by hand"),
    "late template": missing("kv.block(a)", "key")._replace(events=[*missing("kv.block(a)", "").events, _LATE]),
    "after a reboot": Life([*BORN, (90, "Failed Restoring Task", _RESTORE)], "pending", "restore", _RESTORE, "reboot"),
    "reverted": Life(
        [*missing("kv.block(a)", "").events, _LATE, _STOP[0]], "stopped", "template", "kv.block(a)", "key"),
    "stopped in a loop": Life([*BORN, *_CRASH, *_AGAIN[:2], (35, "Killing")], "stopped", "crash", "Exit Code: 2", "own output"),
}

UNTROUBLED = {
    "running": Life(BORN, "running"),
    "pulled and running": Life([*SET_UP, PULLING, (9, "Started")], "running"),
    "waited and running": Life([*SET_UP, (3, "Template", "Missing: kv.block(a)"), (9, "Started")], "running"),
    "finished": Life([*BORN, (9, "Terminated")], "finished"),
    "finished at the second attempt": Life([*BORN, *_CRASH, (40, "Terminated")], "finished"),
    "stopped": Life([*BORN, *_STOP], "stopped"),
    "stopped by force": Life([*BORN, _STOP[0], (405, "Terminated", _docker(137)), (405, "Killed")], "stopped"),
    "stopped after one crash": Life([*BORN, *_CRASH, *_STOP], "stopped"),
    "stopped before its start": Life([*SET_UP, PULLING, (2, "Killing")], "stopped"),
    "stopped with its leader": Life([*BORN, (400, "Leader Task Dead", "Leader Task in Group dead"), *_STOP], "stopped"),
    "restarted by an operator": Life([*BORN, *restarted(20, "User requested task to restart")], "running"),
    "restarted by a template": Life([*BORN, *restarted(20, TEMPLATE_RESTART)], "running"),
    "signalled": Life([*BORN, (9, "Signaling", "Template re-rendered")], "running"),
    "plugin back": Life(
        [*BORN, (9, "Plugin became unhealthy", _PROBE), (19, "Plugin became healthy", "plugin: nfs")], "running"),
}
# fmt: on


def _status(life):
    table = task(life.events, _SHOWN_AS.get(life.state, life.state))
    return status(_CLIENT.get(life.state, life.state), "run", table, modified="2m ago")


def _api(life):
    tasks = {"web": (_SHOWN_AS.get(life.state, life.state), life.events)}
    return json.dumps(allocation(_CLIENT.get(life.state, life.state), "run", 7, tasks), indent=2)


def _journal(life):
    lines = zip(life.events, logged(life.events).splitlines(keepends=True), strict=True)
    return "".join(f"{when(at, '%b %d %H:%M:%S')} h1 nomad[7]: {line}" for (at, *_), line in lines)


def _json_log(life):
    head = {"@level": "info", "@message": "Task event", "@module": RUNNER}
    keys = {"alloc_id": ID, "task": "web", "failed": False}
    records = (
        head | {"@timestamp": precisely(at), "type": what, "msg": text} | keys
        for at, what, text in spelt(life.events)
    )
    return "".join(json.dumps(record) + "\n" for record in records)


FORMS = {
    "status": _status,
    "rows": lambda life: rows(life.events),
    "web page": lambda life: rows(life.events, "%b %d, '%y %H:%M:%S +0000", "\t"),
    "api": _api,
    "log": lambda life: logged(life.events),
    "journal": _journal,
    "json log": _json_log,
}
