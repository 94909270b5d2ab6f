"""The flags, the node's secret, and what the agent says of servers that it cannot use."""

import argparse
import asyncio
import functools
import socket
import uuid

import pytest

from allocward.formats.assignment import NodeInfo
from allocward.formats.errors import InputError
from allocward.formats.job import Job
from allocward.impl.cluster import membership, options, yamux
from allocward.impl.cluster.options import Address, Cluster
from allocward.impl.cluster.plane import ClusterPlane
from allocward.impl.cluster.secret import FILE_NAME, node_secret
from allocward.impl.cluster.servers import CallFailed, Servers
from allocward.impl.supervisor import Settings, assemble
from allocward.properties.lab import namespaces
from allocward.properties.lab.nomad import NomadAgent
from support.cluster import NEVER_RESCHEDULE, job, run, wait_allocations


def cluster_of(*flags):
    parser = argparse.ArgumentParser()
    options.add_arguments(parser)
    return options.cluster_of(parser.parse_args(flags))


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
