"""The flags, the node's secret, and what the agent says of servers that it cannot use."""

import asyncio
import base64
import functools
import json
import os
import signal
import socket
import uuid

import pytest

from allocward.formats.assignment import NodeInfo
from allocward.formats.errors import InputError
from allocward.formats.job import Job
from allocward.impl import fingerprint
from allocward.impl.cluster import membership, yamux
from allocward.impl.cluster.introduction import introductions
from allocward.impl.cluster.options import INTRO_FILE, INTRO_VARIABLE, Address, Cluster, Reserved
from allocward.impl.cluster.plane import ClusterPlane
from allocward.impl.cluster.secret import FILE_NAME, node_secret
from allocward.impl.cluster.servers import CallFailed, CallRefused, Servers
from allocward.impl.supervisor import Settings, assemble
from allocward.properties.lab import namespaces
from allocward.properties.lab.certificates import Certificates
from allocward.properties.lab.nomad import NomadAgent, wait_for
from allocward.properties.lab.program import nomad_release
from support.agent_flags import setup_of
from support.cluster import (
    NEVER_RESCHEDULE,
    SLEEP,
    Node,
    block,
    job,
    run,
    wait_allocations,
    wait_node,
)


def cluster_of(*flags):
    return setup_of(*flags).cluster


def test_addresses_are_read_as_people_write_them():
    cluster = cluster_of("--servers", "a.example, 10.0.0.1:14647,[::1]:9,[::2],a.example:4647,")
    assert [str(address) for address in cluster.servers] == [
        "a.example:4647",
        "10.0.0.1:14647",
        "[::1]:9",
        "[::2]:4647",
    ]
    assert cluster_of() is None


TLS = ("--tls-ca", __file__, "--tls-cert", __file__)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--servers", " , "), "names no server"),
        (("--servers", "http://a:4646"), "not a server's RPC address"),
        (("--servers", "a:65536"), "not a server's RPC address"),
        (("--servers", "a..b"), "not a server's RPC address"),
        (("--servers", "a", "--region", ""), "not a region's name"),
        (TLS, "need --servers"),
        (("--client-intro-token", "a.b.c"), "needs --servers"),
        (("--node-pool", "all"), "means every pool"),
        (("--node-pool", "a b"), "letters, digits"),
        (("--node-pool", ""), "letters, digits"),
        (("--log-level", "loud"), "not one of TRACE"),
        (("--network-interface", "nothing0"), "no interface 'nothing0', only .*lo"),
        (("--servers", "a", *TLS), "--tls-key is missing"),
        (("--servers", "a", *TLS, "--tls-key", "/no/such"), "--tls-key /no/such: No such file"),
        (("--servers", "a", *TLS, "--tls-key", __file__), "holds no PEM certificate"),
    ],
)
def test_bad_flags_are_named(flags, cause):
    with pytest.raises(InputError, match=cause):
        cluster_of(*flags)


def test_a_secret_lasts_as_long_as_its_node_and_stays_private(tmp_path):
    secret = node_secret(tmp_path, "a")
    (tmp_path / FILE_NAME).chmod(0o644)
    assert node_secret(tmp_path, "a") == secret
    assert (tmp_path / FILE_NAME).stat().st_mode & 0o777 == 0o600
    assert node_secret(tmp_path, "b") != secret


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 2}', '{"version": 1, "node": "a", "secret": "hunter2"}']
)
def test_a_secret_that_cannot_be_used_is_neither_shown_nor_replaced(tmp_path, text):
    (tmp_path / FILE_NAME).write_text(text)
    with pytest.raises(InputError, match=FILE_NAME) as raised:
        node_secret(tmp_path, "a")
    assert "hunter2" not in str(raised.value)
    assert (tmp_path / FILE_NAME).read_text() == text


async def connected(port):
    servers = Servers(Cluster((Address("127.0.0.1", port),)), str(uuid.uuid4()), None)
    await servers.connect()
    return servers


@pytest.mark.parametrize(
    ("answer", "cause"),
    [(b"HTTP/1.1 400 Bad Request\r\n\r\n", "not Nomad's RPC"), (b"", "gone silent")],
)
def test_a_peer_that_is_no_nomad_server_is_given_up(answer, cause, monkeypatch):
    if not answer:
        monkeypatch.setattr(yamux, "PING_SECONDS", 0.01)

    async def call(listener):
        servers = await connected(listener.getsockname()[1])
        with listener.accept()[0] as peer, pytest.raises(CallFailed, match=cause):
            peer.sendall(answer)
            await servers.call("Status.Ping")
        assert not servers.connected

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(call(listener))


@pytest.mark.nomad
def test_a_server_of_an_untested_version_is_named_once(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(membership, "OLDEST_TESTED", "1.4")
    monkeypatch.setattr(membership, "NEWEST_TESTED", "1.5")

    async def look_twice(port):
        member = membership.Membership(await connected(port), NodeInfo("id", "n"), "", tmp_path)
        for _ in range(2):
            await member.warn_of_untested_servers()

    with NomadAgent(tmp_path, server=True) as nomad:
        asyncio.run(look_twice(nomad.rpc_port))
        build = nomad.api("/v1/agent/self")["member"]["Tags"]["build"]
    [warning] = caplog.messages
    assert warning.startswith(f"a server runs Nomad {build}; only 1.4 to 1.5 are tested")


@pytest.mark.nomad
@pytest.mark.slow
def test_a_job_that_cannot_be_read_fails_alone(tmp_path, monkeypatch):
    read = Job.from_servers

    def as_from_a_later_version(sent):
        return read(sent | {"Type": "new-kind"} if sent["ID"] == "strange" else sent)

    def submit(nomad):
        for name in ("strange", "plain"):
            run(nomad, job(name, "true", kind="batch", group=NEVER_RESCHEDULE))
        wait_allocations(nomad, "plain", "complete")
        return wait_allocations(nomad, "strange", "failed")

    async def supervise(nomad):
        join = functools.partial(ClusterPlane, cluster=cluster_of("--servers", nomad.rpc_address))
        async with assemble(Settings(tmp_path / "node"), make_plane=join) as supervisor:
            work = asyncio.create_task(asyncio.to_thread(submit, nomad))
            work.add_done_callback(lambda _: supervisor.stop())
            await supervisor.run()
            return await work

    monkeypatch.setattr(Job, "from_servers", as_from_a_later_version)
    namespaces.make_cgroups_read_only()
    with NomadAgent(tmp_path / "server", server=True) as nomad:
        [failed] = asyncio.run(supervise(nomad))
    [event] = failed["TaskStates"]["main"]["Events"]
    assert event["DisplayMessage"].startswith("allocward cannot read the job's Type")


def test_the_variable_wins_over_the_flag_and_the_token_is_not_shown(monkeypatch):
    flags = ("--servers", "a", "-client-intro-token", "from-flag")
    monkeypatch.delenv(INTRO_VARIABLE, raising=False)
    assert cluster_of(*flags).intro_token == "from-flag"
    monkeypatch.setenv(INTRO_VARIABLE, "from-variable\n")
    assert cluster_of(*flags).intro_token == "from-variable"
    assert "from-" not in repr(cluster_of(*flags))


def token_claiming(**claims):
    claims = {"nomad_node_name": "", "nomad_node_pool": "default", "exp": 2**40} | claims
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        (token_claiming(nomad_node_name="other"), "for a node named 'other', not 'n'"),
        (token_claiming(nomad_node_pool="gpu"), "for the node pool 'gpu', not 'default'"),
        (token_claiming(exp=1), "has expired"),
        (token_claiming(nomad_node_name="n"), "from another cluster"),
        (token_claiming(exp="soon"), "is not one"),
        ("Successfully generated client introduction token:", "is not one"),
        ("e30.W10.c2ln", "is not one"),
    ],
)
def test_what_is_wrong_with_a_token_is_said_without_showing_it(tmp_path, token, cause):
    (tmp_path / INTRO_FILE).write_text(f"\ufeff{token}\r\n")
    [introduction] = introductions(NodeInfo("id", "n"), tmp_path, "")
    assert introduction.token == token
    assert cause in introduction.why_refused()
    assert token not in introduction.why_refused() + repr(introduction)


def test_a_token_file_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / INTRO_FILE).mkdir()
    [introduction] = introductions(NodeInfo("id", "n"), tmp_path, "")
    assert f"{INTRO_FILE} is unreadable: Is a directory" in introduction.why_refused()


def wait_said(node, words):
    wait_for(lambda: words in node.log.read_text(), f"{node.name} to say {words!r}")


@pytest.mark.nomad
@pytest.mark.slow
@pytest.mark.parametrize("secured", [False, True])
def test_a_node_joins_by_introduction(tmp_path, secured):
    """Servers before 1.11 have no such tokens, and must let in a node that was given one."""
    strict = nomad_release() >= (1, 11)
    config = f"server {{ {block('client_introduction', enforcement='strict')} }}" * strict
    tls = Certificates(tmp_path / "tls").create() if secured else None
    flags = tls.node_flags() if tls else []
    with NomadAgent(tmp_path / "server", server=True, config=config, acl=secured, tls=tls) as nomad:
        if not strict:
            node = Node(tmp_path, "one", [nomad], *flags, "-client-intro-token", token_claiming())
            wait_node(nomad, node.start())
            return

        def token(*words):
            return json.loads(nomad.cli("node", "intro", "create", "-json", *words).stdout)["JWT"]

        brief, lasting, for_gpu = token("-ttl=1s"), token(), token("-node-pool=gpu")
        by_flag = Node(tmp_path, "flag", [nomad], *flags, "-client-intro-token", brief).start()
        node_id = wait_node(nomad, by_flag)["ID"]

        environment = os.environ | {INTRO_VARIABLE: lasting}
        by_variable = Node(tmp_path, "variable", [nomad], *flags, environment=environment).start()
        wait_node(nomad, by_variable)
        run(nomad, job("env", "env", kind="batch", on="variable"))
        [alloc] = wait_allocations(nomad, "env", "complete")
        seen = nomad.cli("alloc", "logs", alloc["ID"]).stdout
        assert "NOMAD_ALLOC_ID" in seen
        assert lasting not in seen

        by_file = Node(tmp_path, "file", [nomad], *flags).start()
        wait_said(by_file, "probably demand an introduction token, and this node has none")
        (by_file.data_dir / INTRO_FILE).write_text(f"{for_gpu}\n")
        wait_said(by_file, "for the node pool 'gpu', not 'default'")
        assert len(nomad.api("/v1/nodes")) == 2
        (by_file.data_dir / INTRO_FILE).write_text(f"{lasting}\n")
        wait_node(nomad, by_file)

        if secured:  # Only once, for the servers take a token until a minute after its end.
            wait_for(lambda: asyncio.run(is_refused(brief, nomad, flags, tmp_path)), "expiry")
            by_flag.kill(signal.SIGTERM)
            by_flag.flags += ["--meta", "restarted=yes"]
            by_flag.start()
            wait_for(lambda: nomad.api(f"/v1/node/{node_id}")["Meta"], "the new registration")
            assert "token" not in by_flag.log.read_text()
            nomad.api(f"/v1/node/{node_id}/purge", {})
            wait_said(by_flag, "the introduction token has expired")
            (by_flag.data_dir / INTRO_FILE).write_text(lasting)
            assert wait_node(nomad, by_flag)["ID"] == node_id

    for node in (by_flag, by_variable, by_file):
        said = node.log.read_text()
        assert "Permission denied; trying again" not in said
        assert not any(each in said for each in (brief, lasting, for_gpu))


async def is_refused(token, nomad, flags, folder):
    await asyncio.sleep(2)
    servers = Servers(cluster_of("--servers", nomad.rpc_address, *flags), "unused", None)
    await servers.connect()
    node = NodeInfo(str(uuid.uuid4()), "probe", attributes={"probe": "yes"})
    node = membership.registration(node, folder, Reserved()) | {"SecretID": str(uuid.uuid4())}
    try:
        await servers.call("Node.Register", Node=node, AuthToken=token)
    except CallRefused as refusal:
        return "Permission denied" in str(refusal)
    finally:
        servers.close()
    return False


CLIENT_CONFIG = """
datacenter = "east"
log_level  = "WARN"
client {
  enabled           = true
  node_pool         = "trial"
  node_class        = "small"
  network_interface = "lo"
  meta { "rack.row" = 7 }
  reserved {
    cpu            = %d
    memory         = %d
    disk           = 10
    reserved_ports = "22, 8500-8600"
  }
  host_volume "data" { path = "/no/such/data" }
}
"""


@pytest.mark.nomad
@pytest.mark.slow
def test_the_servers_place_by_what_nomads_configuration_says(tmp_path):
    tls, has = Certificates(tmp_path / "tls").create(), fingerprint.resources(tmp_path)
    folder = tmp_path / "nomad.d"
    folder.mkdir()
    (folder / "client.hcl").write_text(CLIENT_CONFIG % (has.cpu_mhz // 2, has.memory_mb - 100))
    with NomadAgent(tmp_path / "server", server=True, acl=True, tls=tls) as nomad:
        joining = {"client": {"server_join": {"retry_join": [nomad.rpc_address]}}}
        (folder / "join.json").write_text(json.dumps(joining | {"tls": tls.settings("client")}))
        node = Node(tmp_path, "one", [nomad])
        node.flags = ["--config", str(folder)]
        shown = nomad.api(f"/v1/node/{wait_node(nomad, node.start())['ID']}")
        assert (shown["Datacenter"], shown["NodeClass"]) == ("east", "small")
        assert (shown["NodePool"], shown["Meta"]) == ("trial", {"rack.row": "7"})
        assert "Allocated Resources" in nomad.cli("node", "status", shown["ID"]).stdout

        def in_pool(name, script=SLEEP, **parts):
            return job(name, script, top='node_pool = "trial"', **parts)

        def port(number):
            return f'network {{\nport "p" {{ static = {number} }}\n}}'

        volume = 'volume "v" {\ntype = "host"\nsource = "data"\n}'
        too_much_cpu = f"cpu = {has.cpu_mhz * 3 // 4}"
        for text in (
            job("of-the-default-pool"),
            in_pool("volume", group=volume),
            in_pool("port", group=port(8555)),
            in_pool("memory").replace("memory = 64", "memory = 101"),
            in_pool("cpu").replace("cpu = 5", too_much_cpu),
        ):
            plan = nomad.cli("job", "plan", "-", stdin=text, check=False).stdout
            assert "Failed to place all allocations" in plan, text
        pool = block("env", POOL="${node.pool}")
        run(nomad, in_pool("fits", "echo $POOL", kind="batch", group=port(8601), task=pool))
        [alloc] = wait_allocations(nomad, "fits", "complete")
        assert nomad.cli("alloc", "logs", alloc["ID"]).stdout == "trial\n"
        assert 'host volume "data" is not offered' in node.log.read_text()
        assert "[INFO]" not in node.log.read_text()

        node.kill(signal.SIGTERM)
        node.flags += ["--node-pool", "default"]
        node.start()
        wait_for(lambda: nomad.api("/v1/nodes")[0]["NodePool"] == "default", "the flag to win")
