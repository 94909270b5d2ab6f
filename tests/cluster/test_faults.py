"""Three real servers and two nodes, under faults."""

import asyncio
import contextlib
import functools
import shutil
import signal
import subprocess
import time

import pytest

from allocward.impl.cluster.options import Address, Cluster
from allocward.impl.cluster.servers import CallFailed, CallRefused, Servers
from allocward.properties.lab.nomad import NomadAgent, start_servers, wait_for
from allocward.properties.lab.program import nomad_release
from support.cluster import (
    ALLOCWARD,
    NEVER_RESCHEDULE,
    NEVER_RESTART,
    QUICK_UPDATE,
    SLEEP,
    Node,
    allocations,
    block,
    events,
    job,
    lost_when_cut_off,
    processes,
    run,
    stop_when_cut_off,
    wait_allocations,
    wait_deployment,
    wait_node,
)

pytestmark = [pytest.mark.nomad, pytest.mark.slow]

HEARTBEATS = block("server", min_heartbeat_ttl="2s", heartbeat_grace="10s")
MARKED_DOWN_AFTER = 2 * 2 + 10


@pytest.fixture
def servers(tmp_path):
    return start_servers(tmp_path, 3, HEARTBEATS)


@pytest.fixture
def nodes(tmp_path, servers):
    started = [Node(tmp_path, name, servers).start() for name in ("one", "two")]
    for node in started:
        wait_node(servers[0], node)
    return started


@contextlib.contextmanager
def watched(nomad):
    """`allocward watch` must have nothing to say of what happens inside."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    watch = subprocess.Popen([*ALLOCWARD, "watch"], env=nomad.environment(), **pipes)
    assert "watching" in watch.stderr.readline()
    yield
    assert watch.poll() is None
    watch.send_signal(signal.SIGINT)
    assert watch.communicate()[0] == ""


def leader_of(servers):
    address = wait_for(lambda: servers[0].api("/v1/status/leader"), "a leader")
    return next(server for server in servers if server.rpc_address == address)


def restart(servers):
    for server in servers:
        server.start()
    for server in servers:
        server.wait_ready()
        wait_for(lambda server=server: server.api("/v1/jobs") is not None, "consistent reads")


def until(path):
    return f"until [ -e {path} ]; do sleep 0.1; done"


def test_tasks_outlive_the_leader_and_all_servers(tmp_path, servers, nodes):
    nomad = servers[0]
    service = block("service", name="steady", provider="nomad")
    with watched(nomad):
        run(nomad, job("steady", group=f"count = 4\n{service}{QUICK_UPDATE}"))
        wait_deployment(nomad, "steady", "successful")
        steady = {alloc["ID"]: processes(alloc) for alloc in allocations(nomad, "steady")}

        leader = leader_of(servers)
        leader.kill()
        survivor = next(server for server in servers if server is not leader)
        wait_for(lambda: run(survivor, job("after", kind="system")) or True, "a new leader")
        wait_allocations(survivor, "after", "running", 2)
        restart([leader])

        flaky = block("restart", attempts=1, delay="10ms", mode="fail") + NEVER_RESCHEDULE
        run(nomad, job("flaky", f"{until(tmp_path / 'go')}; exit 4", kind="batch", group=flaky))
        wary = stop_when_cut_off("10s") + QUICK_UPDATE
        run(nomad, job("wary", group=wary))
        wait_allocations(nomad, "flaky", "running")
        wait_deployment(nomad, "wary", "successful")
        [wary] = allocations(nomad, "wary")
        for server in servers:
            server.kill()
        (tmp_path / "go").touch()
        time.sleep(MARKED_DOWN_AFTER)
        wait_for(lambda: not processes(wary), "stop_after_client_disconnect")

        servers[1].start()
        # It has forgotten the node. Nomad 1.11 then refuses its secret.
        forgotten = {} if nomad_release() < (1, 11) else "Permission denied"
        wait_for(lambda: stale_list(servers[1], nodes[0], wary) == forgotten, "a stale answer")
        nodes[0].kill()
        nodes[0].start()
        wait_for(
            lambda: "No cluster leader" in nodes[0].log.read_text(), "the lone server's answer"
        )
        restart([servers[0], servers[2]])

        [failed] = wait_allocations(nomad, "flaky", "failed")
        attempt = ["Started", "Terminated"]
        assert events(nomad, failed)[2:] == [*attempt, "Restarting", *attempt, "Not Restarting"]
        wait_allocations(nomad, "wary", "complete")
        wait_allocations(nomad, "wary", "running")
        assert {a["ID"]: processes(a) for a in allocations(nomad, "steady", "running")} == steady
        assert {service["AllocID"] for service in nomad.api("/v1/service/steady")} == set(steady)


def stale_list(server, node, alloc):
    """What a client that allows stale reads is told of a node that does have allocations."""

    async def ask():
        cluster = Cluster((Address.parse(server.rpc_address),))
        connection = Servers(cluster, node.secret(), None)
        await connection.connect()
        try:
            arguments = {"NodeID": alloc["NodeID"], "SecretID": node.secret()}
            answer = await connection.call("Node.GetClientAllocs", AllowStale=True, **arguments)
            return answer["Allocs"]
        except CallRefused as refusal:
            return str(refusal)
        finally:
            connection.close()

    with contextlib.suppress(CallFailed):
        return asyncio.run(ask())


def test_a_node_is_cut_off_and_its_agent_is_killed(servers, nodes):
    nomad, (one, two) = servers[0], nodes
    with watched(nomad):
        patient = lost_when_cut_off("1h") + QUICK_UPDATE
        service = block("service", name="patient", provider="nomad")
        run(nomad, job("patient", on="two", group=patient + service))
        wait_deployment(nomad, "patient", "successful")
        [patient] = allocations(nomad, "patient")
        # Until the servers miss both nodes, or a replacement could be placed on it and lost too.
        two_id = wait_node(nomad, two)["ID"]
        nomad.cli("node", "eligibility", "-disable", two_id)
        run(nomad, job("plain", group=QUICK_UPDATE))
        run(nomad, job("wary", group=stop_when_cut_off("1s") + QUICK_UPDATE))
        for name in ("plain", "wary"):
            wait_deployment(nomad, name, "successful")
        [plain], [wary] = allocations(nomad, "plain"), allocations(nomad, "wary")
        running = processes(plain), processes(patient)

        one.cut_off()
        two.cut_off()
        wait_node(nomad, one, "down")
        wait_node(nomad, two, "disconnected")
        nomad.cli("node", "eligibility", "-enable", two_id)
        wait_allocations(nomad, "plain", "lost")
        wait_allocations(nomad, "patient", "unknown")
        wait_for(lambda: not processes(wary), "stop_after_client_disconnect")
        assert (processes(plain), processes(patient)) == running

        one.reconnect()
        two.reconnect()
        for node in nodes:
            wait_node(nomad, node)
        assert wait_allocations(nomad, "plain", "complete")[0]["ID"] == plain["ID"]
        assert not processes(plain)
        wait_allocations(nomad, "plain", "running")
        assert wait_allocations(nomad, "patient", "running")[0]["ID"] == patient["ID"]
        wait_for(lambda: events(nomad, patient)[-1] == "Reconnected", "the event")
        assert processes(patient) == running[1]
        assert [s["AllocID"] for s in nomad.api("/v1/service/patient")] == [patient["ID"]]

        kill_agents_mid_deployment(nomad, nodes)


def kill_agents_mid_deployment(nomad, nodes):
    def version(number):
        group = "count = 2\n" + block("update", min_healthy_time="2s")
        group += block("service", name="rolling", provider="nomad")
        return job("rolling", f"V={number}; {SLEEP}", group=group)

    run(nomad, version(0))
    wait_deployment(nomad, "rolling", "successful")
    run(nomad, version(1))
    wait_for(lambda: len(allocations(nomad, "rolling")) > 2, "the first replacement")
    for node in nodes:
        node.kill()
        node.start()
    wait_deployment(nomad, "rolling", "successful", 1)
    new = wait_allocations(nomad, "rolling", "running", 2)
    assert [events(nomad, alloc).count("Started") for alloc in new] == [1, 1]
    assert [len(processes(alloc)) for alloc in allocations(nomad, "rolling")] == [0, 0, 1, 1]
    assert {s["AllocID"] for s in nomad.api("/v1/service/rolling")} == {a["ID"] for a in new}


def test_servers_are_rolled_back_to_before_a_failed_allocation_started(tmp_path, servers, nodes):
    """Nomad's own client goes through the same, to show that the hazard is reached."""
    nomad, (one, _) = servers[0], nodes
    theirs = NomadAgent(tmp_path / "client", 3, client=True, peers=range(3))
    theirs.start()
    theirs.wait_ready()

    def runs(name):
        return len((tmp_path / f"{name}.runs").read_text().split())

    one.cut_off()
    theirs.kill()
    for name in (one.name, theirs.name):
        script = f"echo run >> {tmp_path / name}.runs; exit 1"
        run(nomad, job(name, script, kind="batch", on=name, group=NEVER_RESTART + NEVER_RESCHEDULE))
        wait_allocations(nomad, name, "pending")
    copy_data(servers, "data", "backup")
    one.reconnect()
    theirs.start()

    for name, data_dir in ((theirs.name, theirs.data_dir), (one.name, one.data_dir)):
        [failed] = wait_allocations(nomad, name, "failed")
        wait_for(functools.partial(collect, nomad, failed, data_dir), "the collection")
    history = events(nomad, failed)
    advance_index(nomad, 50)
    run(nomad, job("newer", on="one", group=QUICK_UPDATE))
    [newer] = wait_allocations(nomad, "newer", "running")
    running = processes(newer)

    one.kill()
    theirs.stop()
    copy_data(servers, "backup", "data")
    assert [a["ClientStatus"] for a in nomad.api("/v1/allocations")] == ["pending", "pending"]
    with watched(nomad):
        one.start()
        wait_allocations(nomad, "one", "failed")
        assert events(nomad, failed)[-3:] == history[-3:]
        run(nomad, job("later", "true", kind="batch", on="one"))
        wait_allocations(nomad, "later", "complete")
        assert processes(newer) == running, "a list from before it was placed must not stop it"

        advance_index(nomad, 100)
        run(nomad, job("latest", "true", kind="batch", on="one"))
        wait_for(lambda: not processes(newer), "a newer list to end what the servers never knew")
    theirs.start()
    wait_for(lambda: runs(theirs.name) == 2, "Nomad's client to run the allocation again")
    assert runs(one.name) == 1


def copy_data(servers, source, target):
    for server in servers:
        server.kill()
    for server in servers:
        shutil.rmtree(server.folder / target, ignore_errors=True)
        shutil.copytree(server.folder / source, server.folder / target)
    restart(servers)


def collect(nomad, alloc, data_dir):
    if not (data_dir / "alloc" / alloc["ID"]).exists():
        return True
    return nomad.api(f"/v1/client/allocation/{alloc['ID']}/gc")


def advance_index(nomad, writes):
    for number in range(writes):
        nomad.api("/v1/namespace/filler", {"Name": "filler", "Description": str(number)})


def test_a_late_report_and_a_restored_snapshot_are_put_right(tmp_path):
    with NomadAgent(tmp_path / "server", server=True) as nomad:
        node = Node(tmp_path, "one", [nomad]).start()
        wait_node(nomad, node)
        service = block("service", name="late", provider="nomad")
        script = f"trap '' HUP; {until(tmp_path / 'go')}"
        run(nomad, job("late", script, kind="batch", group=service))
        [alloc] = wait_allocations(nomad, "late", "running")
        nomad.cli("operator", "snapshot", "save", tmp_path / "running.snap")

        release = node.strand_connections()
        signal_it = ["alloc", "signal", "-s", "SIGHUP", "--data-dir", node.data_dir, alloc["ID"]]
        subprocess.run([*ALLOCWARD, *signal_it], check=True)  # A report of `running` sets out.
        (tmp_path / "go").touch()
        [done] = wait_allocations(nomad, "late", "complete")
        release()
        wait_for(lambda: rewritten_twice(nomad, done), "the late report and its correction")

        nomad.cli("operator", "snapshot", "restore", tmp_path / "running.snap")
        wait_allocations(nomad, "late", "complete")
        wait_for(lambda: not nomad.api("/v1/service/late"), "the restored service to go")
        assert events(nomad, alloc).count("Started") == 1


def rewritten_twice(nomad, before):
    found = allocations(nomad, "late", "complete")
    return found and found[0]["ModifyIndex"] >= before["ModifyIndex"] + 2
