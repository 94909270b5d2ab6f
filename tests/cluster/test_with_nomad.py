"""The stock `nomad` command against allocward nodes. Many steps share each cluster."""

import functools
import http.server
import re
import signal
import stat
import subprocess
import sys
import threading

import pytest

from allocward.properties.lab.nomad import NomadAgent, NomadError, wait_for
from allocward.properties.lab.program import nomad_release
from support.cluster import (
    NEVER_RESCHEDULE,
    NEVER_RESTART,
    QUICK_UPDATE,
    SLEEP,
    Node,
    allocations,
    block,
    events,
    job,
    processes,
    run,
    wait_allocations,
    wait_deployment,
    wait_node,
)

pytestmark = pytest.mark.nomad

FILES_PORT = 8000
SAFE = "/v1/service/safe?namespace=team"
WEB = f"exec {sys.executable} -m http.server -b 127.0.0.1 $NOMAD_PORT_http"


@pytest.fixture
def nomad(tmp_path):
    with NomadAgent(tmp_path / "server", server=True) as server:
        yield server


def test_a_node_registers_runs_a_job_and_keeps_its_identity(nomad, tmp_path):
    flags = ("--datacenter", "east", "--node-class", "small", "--meta", "rack=r1")
    node = Node(tmp_path, "one", [nomad], *flags).start()
    node_id = wait_node(nomad, node)["ID"]
    shown = nomad.cli("node", "status", "-verbose", "-stats", node_id)
    for pattern in ("Class += small", "DC += east", "rack += r1", r"raw_exec +true +true", "cpu0"):
        assert re.search(pattern, shown.stdout), shown.stdout
    assert re.search(r"Host Resource Utilization\s.*\s.*MHz.*iB/.*iB/", shown.stdout), shown.stdout
    assert not shown.stderr
    assert not re.search(r"^(consul|vault)", shown.stdout, re.MULTILINE)

    run(nomad, job("hello", "echo $NOMAD_ALLOC_NAME in $NOMAD_DC", kind="batch"))
    [alloc] = wait_allocations(nomad, "hello", "complete")
    assert nomad.cli("alloc", "logs", alloc["ID"]).stdout == "hello.g[0] in east\n"

    assert node.kill(signal.SIGTERM) == 0
    node.flags += ["--meta", "rack=r2"]
    node.start()
    wait_for(lambda: nomad.api(f"/v1/node/{node_id}")["Meta"]["rack"] == "r2", "the new meta")
    assert len(nomad.api("/v1/nodes")) == 1

    secret_file = node.data_dir / "node-secret.json"
    assert stat.S_IMODE(secret_file.stat().st_mode) == 0o600
    secret = node.secret().encode()
    files = [node.log, *(path for path in node.data_dir.rglob("*") if path.is_file())]
    assert [path for path in files if secret in path.read_bytes()] == [secret_file]
    assert "are tested" not in node.log.read_text()


@pytest.mark.slow
def test_an_operator_works_with_allocations(nomad, tmp_path):
    (tmp_path / "served").mkdir()
    (tmp_path / "served" / "fetched.txt").write_text("fetched\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    files = http.server.ThreadingHTTPServer(("127.0.0.1", FILES_PORT), handler)
    threading.Thread(target=files.serve_forever, daemon=True).start()
    node = Node(tmp_path, "one", [nomad], also_reaches=[FILES_PORT]).start()
    wait_node(nomad, node)

    script = "trap 'echo hup' HUP; trap exit INT; seq 300000 >&2; while :; do sleep 0.1; done"
    action = block('action "look"', command="/bin/ls") if nomad_release() >= (1, 7) else ""
    run(nomad, job("busy", script, group=QUICK_UPDATE, task=action))
    [alloc] = wait_allocations(nomad, "busy", "running")
    read_logs_and_usage(nomad, alloc["ID"])
    signal_while_following(nomad, alloc["ID"])
    see_refusals(nomad, alloc["ID"])
    restart_and_stop(nomad, alloc)
    skip_shutdown_delays(nomad)
    use_template_artifact_and_payload(nomad)
    use_ports_and_bandwidth(nomad)
    fail_what_is_unsupported(nomad)
    collect_and_go_on(nomad, node)


def read_logs_and_usage(nomad, alloc_id):
    whole = "".join(f"{n}\n" for n in range(1, 300001))  # Many yamux windows.
    wait_for(lambda: nomad.cli("alloc", "logs", "-stderr", alloc_id).stdout == whole, "the log")
    tail = nomad.cli("alloc", "logs", "-stderr", "-tail", "-n", "2", alloc_id).stdout
    assert tail.split() == ["299999", "300000"]
    shown = nomad.cli("alloc", "status", "-stats", alloc_id)
    assert re.search(r"\d+/5 MHz +[1-9][\d.]* [KM]iB/64 MiB", shown.stdout), shown.stdout
    assert "Task started by client" in shown.stdout
    assert re.search(r"Started At += 2\d{3}-", shown.stdout)
    assert not shown.stderr
    node = nomad.cli("node", "status", nomad.api(f"/v1/allocation/{alloc_id}")["NodeID"])
    assert re.search(r"Allocation Resource Utilization\s.*\s.*MHz +[1-9]", node.stdout), node.stdout


def signal_while_following(nomad, alloc_id):
    # Without -stdout it would begin at the end, which may already be past the first line.
    command = ["nomad", "alloc", "logs", "-f", "-stdout", alloc_id]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=nomad.environment(), **pipes) as follower:
        try:
            for name in ("SIGHUP", "hup"):
                nomad.cli("alloc", "signal", "-s", name, alloc_id)
                assert follower.stdout.readline() == b"hup\n"
        finally:
            follower.kill()


def see_refusals(nomad, alloc_id):
    refused = nomad.cli("alloc", "signal", "-s", "SIGNOPE", alloc_id, check=False)
    assert refused.returncode != 0
    assert "there is no signal 'SIGNOPE'" in " ".join(refused.stderr.split())
    if nomad_release() >= (1, 7):
        where = ("-job", "busy", "-group", "g", "-task", "main")
        refused = nomad.cli("action", "-i=false", *where, "look", check=False)
        assert refused.returncode != 0
        assert "do not support `action`" in " ".join(refused.stderr.split())
    with pytest.raises(NomadError, match="no task 'other'"):
        nomad.api(f"/v1/client/allocation/{alloc_id}/restart", {"TaskName": "other"})
    with pytest.raises(NomadError, match="not dead"):
        nomad.api(f"/v1/client/allocation/{alloc_id}/gc")


def restart_and_stop(nomad, alloc):
    for starts, flags in enumerate(([], ["-task", "main"], ["-all-tasks"]), 2):
        before = processes(alloc)
        nomad.cli("alloc", "restart", *flags, alloc["ID"])
        wait_for(functools.partial(has_started, nomad, alloc, starts), "the restart")
        assert not processes(alloc) & before
    nomad.cli("alloc", "stop", "-detach", alloc["ID"])
    wait_allocations(nomad, "busy", "complete")
    assert events(nomad, alloc)[-3:] == ["Killing", "Terminated", "Killed"]
    assert not processes(alloc)
    [replacement] = wait_allocations(nomad, "busy", "running")
    nomad.cli("job", "stop", "-detach", "busy")
    wait_allocations(nomad, "busy", "complete", 2)
    assert not processes(replacement)


def has_started(nomad, alloc, times):
    state = nomad.api(f"/v1/allocation/{alloc['ID']}")["TaskStates"]["main"]
    return (state["State"], state["Restarts"]) == ("running", times - 1)


def skip_shutdown_delays(nomad):
    delay = 'shutdown_delay = "1h"'
    run(nomad, job("slow", group=delay, task=delay))
    wait_allocations(nomad, "slow", "running")
    nomad.cli("job", "stop", "-detach", "-no-shutdown-delay", "slow")
    wait_allocations(nomad, "slow", "complete")


def use_template_artifact_and_payload(nomad):
    task = (
        block("template", data='{{ env "NOMAD_META_who" }}\n', destination="local/made.txt")
        + block("artifact", source=f"http://127.0.0.1:{FILES_PORT}/fetched.txt")
        + block("dispatch_payload", file="sent.txt")
    )
    script = "cat local/made.txt local/fetched.txt local/sent.txt"
    top = block("parameterized", meta_required=["who"])
    run(nomad, job("inputs", script, kind="batch", top=top, task=task))
    payload = "péage\n" * 200
    sent = nomad.cli("job", "dispatch", "-detach", "-meta", "who=me", "inputs", "-", stdin=payload)
    [alloc] = wait_allocations(nomad, re.search(r"inputs/\S+", sent.stdout)[0], "complete")
    assert nomad.cli("alloc", "logs", alloc["ID"]).stdout == f"me\nfetched\n{payload}"


def use_ports_and_bandwidth(nomad):
    group = 'network {\nport "a" { static = 8001 }\n}'
    own = 'cpu = 5\nnetwork {\nmbits = 10\nport "b" { static = 8002 }\n}'
    text = job("ports", "echo $NOMAD_PORT_a $NOMAD_PORT_b", kind="batch", group=group)
    run(nomad, text.replace("cpu = 5", own))
    [alloc] = wait_allocations(nomad, "ports", "complete")
    assert nomad.cli("alloc", "logs", alloc["ID"]).stdout == "8001 8002\n"


def fail_what_is_unsupported(nomad):
    insecure = block("artifact", source="https://a.invalid/a", insecure=True)
    for name, group, task in (
        ("key", "", block("template", data='{{ key "a" }}', destination="local/a")),
        ("identity", "", block("identity", env=True)),
        ("address_mode", block("service", provider="nomad", address_mode="alloc"), ""),
        *([("insecure", "", insecure)] if nomad_release() >= (1, 8) else []),
    ):
        job_id = name.replace("_", "-")  # It becomes part of a service's name.
        run(nomad, job(job_id, kind="batch", group=NEVER_RESCHEDULE + group, task=task))
        [alloc] = wait_allocations(nomad, job_id, "failed")
        assert "Started" not in events(nomad, alloc)
        assert any(name in e["DisplayMessage"] for e in alloc["TaskStates"]["main"]["Events"])


def collect_and_go_on(nomad, node):
    """The leader's index for this node falls after the collection."""
    run(nomad, job("old", group=QUICK_UPDATE))
    wait_deployment(nomad, "old", "successful")
    [old] = allocations(nomad, "old")
    running = processes(old)
    run(nomad, job("brief", "true", kind="batch"))
    wait_allocations(nomad, "brief", "complete")

    def collected():
        nomad.cli("system", "gc")
        return [path.name for path in (node.data_dir / "alloc").iterdir()] == [old["ID"]]

    wait_for(collected, "the collection")
    for name in ("after-gc", "after-restart"):
        run(nomad, job(name, "true", kind="batch"))
        wait_allocations(nomad, name, "complete")
        nomad.cli("system", "gc")
        node.kill()
        node.start()
    assert processes(old) == running
    nomad.cli("job", "stop", "-detach", "old")
    wait_allocations(nomad, "old", "complete")


@pytest.mark.slow
def test_the_schedulers_work_with_two_nodes(nomad, tmp_path):
    nodes = [Node(tmp_path, name, [nomad]).start() for name in ("one", "two")]
    node_ids = [wait_node(nomad, node)["ID"] for node in nodes]
    run(nomad, job("everywhere", kind="system"))
    run(nomad, job("cron", "true", kind="batch", top=block("periodic", cron="*/5 * * * * * *")))
    fail_once = f"mkdir {tmp_path}/once && exit 3; {SLEEP}"
    again = block("reschedule", delay="5s", delay_function="constant", unlimited=True)
    run(nomad, job("again", fail_once, group=NEVER_RESTART + again + QUICK_UPDATE))

    assert {a["NodeID"] for a in wait_allocations(nomad, "everywhere", "running", 2)} == {*node_ids}
    update_a_system_job(nomad)
    roll_out_a_service(nomad)
    fail_a_deployment(nomad)
    promote_a_canary(nomad)
    launches = (alloc for alloc in nomad.api("/v1/allocations") if "cron/" in alloc["JobID"])
    assert "complete" in {alloc["ClientStatus"] for alloc in launches}
    nomad.cli("job", "stop", "-detach", "cron")
    wait_allocations(nomad, "again", "running")
    [failed] = allocations(nomad, "again", "failed")
    assert 3 in [event["ExitCode"] for event in failed["TaskStates"]["main"]["Events"]]
    drain(nomad, *node_ids)


def update_a_system_job(nomad):
    """On nodes of an earlier release, 1.11 stops a rolling update: see docs/cluster.md."""
    at_once = block("update", max_parallel=0)
    run(nomad, job("everywhere", f"V=1; {SLEEP}", kind="system", top=at_once))
    wait_allocations(nomad, "everywhere", "complete", 2)
    wait_allocations(nomad, "everywhere", "running", 2)


def web(version, *, path="/", tag="live", **update):
    check = block("check", type="http", path=path, interval="1s", timeout="1s")
    service = block("service", name="web", provider="nomad", port="http", tags=[tag])
    group = (
        'count = 2\nnetwork {\nport "http" {}\n}\n'
        + f'{service[:-2]}canary_tags = ["canary"]\n{check}}}\n'
        + block("update", min_healthy_time="500ms", **update)
        + block("migrate", min_healthy_time="500ms")
    )
    return job("web", WEB, group=group, task=block("env", VERSION=version))


def registered(nomad):
    return {service["AllocID"]: service["Tags"] for service in nomad.api("/v1/service/web")}


def times(alloc):
    return {event["Type"]: event["Time"] for event in alloc["TaskStates"]["main"]["Events"]}


def roll_out_a_service(nomad):
    nomad.cli("job", "run", "-", stdin=web(1))  # It waits for the deployment.
    first = allocations(nomad, "web")
    assert registered(nomad) == {alloc["ID"]: ["live"] for alloc in first}
    checks = nomad.cli("alloc", "checks", first[0]["ID"]).stdout
    assert re.search(r"Status += +success\s+StatusCode += +200", checks), checks

    run(nomad, web(1, tag="renamed"))
    wait_deployment(nomad, "web", "successful", 1)
    assert registered(nomad) == {alloc["ID"]: ["renamed"] for alloc in first}

    run(nomad, web(2))
    wait_deployment(nomad, "web", "successful", 2)
    old = sorted(
        map(times, wait_allocations(nomad, "web", "complete", 2)), key=lambda t: t["Killed"]
    )
    new = allocations(nomad, "web", "running")
    assert old[0]["Killed"] < times(new[0])["Started"] < old[1]["Killing"]  # One at a time.
    assert set(registered(nomad)) == {alloc["ID"] for alloc in new}


def promote_a_canary(nomad):
    run(nomad, web(3, canary=1))
    canary = wait_allocations(nomad, "web", "running", 3)[-1]
    assert registered(nomad)[canary["ID"]] == ["canary"]
    wait_for(lambda: nomad.cli("job", "promote", "-detach", "web"), "a healthy canary")
    wait_deployment(nomad, "web", "successful", 5)
    assert registered(nomad)[canary["ID"]] == ["live"]


def fail_a_deployment(nomad):
    run(
        nomad,
        web(4, path="/missing", healthy_deadline="3s", progress_deadline="6s", auto_revert=True),
    )
    wait_deployment(nomad, "web", "successful", 4)
    deployments = {d["JobVersion"]: d["Status"] for d in nomad.api("/v1/job/web/deployments")}
    assert deployments[3] == "failed"
    [sick] = (alloc for alloc in allocations(nomad, "web") if alloc["JobVersion"] == 3)
    assert sick["DeploymentStatus"]["Healthy"] is False
    assert "Alloc Unhealthy" in events(nomad, sick)


def drain(nomad, *node_ids):
    leaving = wait_allocations(nomad, "web", "running", 2)[0]["NodeID"]
    nomad.cli("node", "drain", "-enable", "-yes", "-no-deadline", leaving)  # It waits to the end.
    left = wait_for(lambda: ended_on(nomad, leaving), "the drained node to be empty")
    assert not any(map(processes, left))
    moved = wait_allocations(nomad, "web", "running", 2)
    assert {alloc["NodeID"] for alloc in moved} == set(node_ids) - {leaving}


def ended_on(nomad, node_id):
    found = nomad.api(f"/v1/node/{node_id}/allocations")
    return found if all(a["ClientStatus"] in ("complete", "failed") for a in found) else None


@pytest.mark.slow
def test_a_node_joins_under_mutual_tls_and_acls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = block("acl", enabled=True) + block(
        "tls",
        rpc=True,
        verify_server_hostname=True,
        ca_file="nomad-agent-ca.pem",
        cert_file="global-server-nomad.pem",
        key_file="global-server-nomad-key.pem",
    )
    nomad = NomadAgent(tmp_path / "server", server=True, config=config)
    nomad.cli("tls", "ca", "create")
    for role in ("-server", "-client"):
        nomad.cli("tls", "cert", "create", role)
    tls = ["--tls-ca", "nomad-agent-ca.pem", "--tls-cert", "global-client-nomad.pem"]
    tls += ["--tls-key", "global-client-nomad-key.pem"]
    with nomad:
        nomad.token = wait_for(lambda: nomad.api("/v1/acl/bootstrap", {}), "ACLs")["SecretID"]
        plain = Node(tmp_path, "plain", [nomad]).start()
        misnamed = Node(tmp_path, "misnamed", [nomad], *tls, "--region", "other").start()
        node = Node(tmp_path, "one", [nomad], *tls).start()
        node_id = wait_node(nomad, node)["ID"]
        wait_for(lambda: "-client certificate" in plain.log.read_text(), "the hint at TLS")
        wait_for(lambda: "server.other.nomad" in misnamed.log.read_text(), "the wrong name")
        assert len(nomad.api("/v1/nodes")) == 1

        nomad.cli("namespace", "apply", "team")
        service = block("service", name="safe", provider="nomad") + QUICK_UPDATE
        text = job("safe", f"echo up; {SLEEP}", top='namespace = "team"', group=service)
        nomad.cli("job", "run", "-", stdin=text)
        [registration] = nomad.api(SAFE)
        logs = ("alloc", "logs", "-namespace", "team", registration["AllocID"])
        assert nomad.cli(*logs).stdout == "up\n"
        nomad.cli("alloc", "stop", "-namespace", "team", registration["AllocID"])
        wait_for(
            lambda: [s["AllocID"] != registration["AllocID"] for s in nomad.api(SAFE)] == [True],
            "the replacement's service alone",
        )

        use_ports_and_bandwidth(nomad)
        for flags in ([], ["-verbose"], ["-stats"]):
            shown = nomad.cli("node", "status", *flags, node_id)
            assert ("Allocated Resources" in shown.stdout, shown.stderr) == (True, "")
        remove_stray_services(nomad, node, tmp_path)

        nomad.api(f"/v1/node/{node_id}/purge", {})
        assert wait_node(nomad, node)["ID"] == node_id
        assert nomad.token not in node.log.read_text()
        assert "are tested" not in node.log.read_text()


def remove_stray_services(nomad, node, folder):
    """A restored snapshot brings back the service of a task that has ended beside a live one."""

    def listed():
        return {each["ServiceName"] for each in nomad.api("/v1/services")[0]["Services"]}

    script = f"until [ -e {folder}/go ]; do sleep 0.1; done"
    brief = (
        'task "brief" {\ndriver = "raw_exec"\n'
        + block("config", command="/bin/sh", args=["-c", script])
        + block("lifecycle", hook="poststart")
        + block("service", name="stray", provider="nomad")
        + "}\n"
    )
    run(nomad, job("pair", group=brief + block("service", name="kept", provider="nomad")))
    wait_for(lambda: nomad.api("/v1/services") and listed() == {"kept", "stray"}, "both services")
    nomad.cli("operator", "snapshot", "save", folder / "both.snap")
    (folder / "go").touch()
    wait_for(lambda: listed() == {"kept"}, "the task's end")
    node.kill()
    nomad.cli("operator", "snapshot", "restore", folder / "both.snap")
    assert listed() == {"kept", "stray"}
    node.start()
    wait_for(lambda: listed() == {"kept"}, "the stray service to go")
