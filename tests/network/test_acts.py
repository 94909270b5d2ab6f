"""SetUp, TearDown and mending, asked of the real host act by act."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from allocward.formats.assignment import Assignment, NodeInfo, Port
from allocward.formats.job import Job
from allocward.formats.node_offers import BridgeOptions, DockerOptions, NodeOffers
from allocward.impl.descriptors import Descriptors
from allocward.impl.host import networks
from allocward.impl.host.host import NodeHost
from allocward.impl.network import leases, programs
from allocward.impl.network.records import network_of
from allocward.impl.ports import Held
from allocward.impl.prepare.layout import alloc_dir
from allocward.model import effects as fx
from allocward.model.events import On
from allocward.model.states import Entry
from support.networks import HANG, own_machine, plugins_with, sh, traces
from support.supervised import PATIENCE, pids, until

__all__ = ["own_machine"]
pytestmark = [pytest.mark.isolated, pytest.mark.usefixtures("own_machine")]


def bridged(alloc_id, *ports, driver="raw_exec"):
    group = {"Name": "g", "Networks": [{"Mode": "bridge"}]}
    group["Tasks"] = [{"Name": "t", "Driver": driver}]
    job = Job.model_validate({"ID": "j", "TaskGroups": [group]})
    return Held(alloc_id, Entry(), Assignment(alloc_id, "j.g[0]", 0, job, "g", ports), {}, {})


def port(number, to=0, ip="127.0.0.1"):
    return Port(f"p{number}", ip, number, to)


class Actor:
    def __init__(self, runner, data_dir, **options):
        data_dir.mkdir(exist_ok=True)
        self.runner, self.data_dir, self.events = runner, data_dir, []
        docker = DockerOptions(endpoint=f"unix://{data_dir}/no-engine.sock")
        node = NodeInfo("n", "n", offers=NodeOffers(bridge=BridgeOptions(**options), docker=docker))
        self.host = NodeHost(lambda _, e: self.events.append(e), data_dir, node, Descriptors(), {})

    def begin(self, held, act):
        async def perform():
            self.host.perform(held, act)

        self.runner.run(perform())

    def until(self, condition):
        async def wait():
            while not condition():
                await asyncio.sleep(0.005)

        self.runner.run(asyncio.wait_for(wait(), PATIENCE))

    def do(self, held, act):
        self.begin(held, act)
        self.until(self.host.is_idle)
        return self.events[-1]

    def set_up(self, held):
        assert self.do(held, fx.SetUp()).kind is On.SET_UP, self.events
        return network_of(alloc_dir(self.data_dir, held.id))

    def refusal(self, held):
        """It must be able to finish all the same."""
        event = self.do(held, fx.SetUp())
        assert event.kind is On.SETUP_FAILED
        self.tear_down(held)
        return event.notice.message

    def tear_down(self, held):
        assert self.do(held, fx.TearDown()).kind is On.TORN_DOWN

    def has_said(self, words):
        return any(event.notice and words in event.notice.message for event in self.events)


@pytest.fixture
def actor(tmp_path):
    with asyncio.Runner() as runner, contextlib.ExitStack() as stack:

        def make(folder="data", **options):
            made = Actor(runner, tmp_path / folder, **options)
            stack.callback(lambda: runner.run(made.host.close()))
            return made

        yield make


@contextlib.contextmanager
def socket_in(network, kind, number):
    """Bound inside the namespace, and handed out of it."""
    ours, theirs = socket.socketpair()
    script = f"""from socket import *
s = socket(type={int(kind)}); s.bind(("", {number}))
send_fds(socket(fileno=0), [b"."], [s.fileno()])"""
    command = ["nsenter", f"--net={network.namespace}", sys.executable, "-Sc", script]
    with ours, theirs:
        subprocess.run(command, stdin=theirs, check=True)
        with socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]) as inside:
            inside.settimeout(PATIENCE)
            yield inside


def assert_reaches(network, outer, inner):
    with socket_in(network, socket.SOCK_STREAM, inner) as server:
        server.listen()
        socket.create_connection(outer, PATIENCE).close()
        server.accept()[0].close()
    with socket_in(network, socket.SOCK_DGRAM, inner) as server:
        with socket.socket(type=socket.SOCK_DGRAM) as client:
            client.sendto(b"hello", outer)
        assert server.recv(9) == b"hello"


def test_two_data_directories_share_a_bridge_and_leave_nothing(actor):
    one, other = actor("one"), actor("other")
    a, b = bridged("a", port(8000, to=80), port(8001, to=-1)), bridged("b", port(8002, to=80))
    first, second = one.set_up(a), other.set_up(b)
    assert first.address != second.address
    assert_reaches(first, ("127.0.0.1", 8000), 80)
    assert_reaches(first, ("127.0.0.1", 8001), 8001)
    with socket_in(first, socket.SOCK_STREAM, 8001) as server:
        server.listen()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", 8001))

    before = traces()
    assert actor("one").set_up(a) == first
    assert traces() == before
    actor("one").tear_down(a)
    assert_reaches(second, ("127.0.0.1", 8002), 80)
    other.tear_down(b)
    assert traces() == []


@pytest.mark.slow
def test_another_machine_reaches_it_and_is_reached_where_forwarding_is_denied(actor):
    sh("""ip netns add far && ip link add near up type veth peer name far netns far &&
        ip address add 192.0.2.1/24 dev near && iptables -P FORWARD DROP &&
        ip -n far address add 192.0.2.2/24 dev far && ip -n far link set far up""")
    network = actor().set_up(bridged("a", port(8000, to=80, ip="192.0.2.1")))
    far = network._replace(namespace="/run/netns/far")
    with socket_in(network, socket.SOCK_STREAM, 80) as server:
        server.listen()
        with socket_in(far, socket.SOCK_STREAM, 0) as client:
            client.connect(("192.0.2.1", 8000))
    with socket_in(far, socket.SOCK_DGRAM, 53) as server:
        with socket_in(network, socket.SOCK_DGRAM, 0) as client:
            client.sendto(b"?", ("192.0.2.2", 53))
        assert server.recvfrom(1)[1][0] == "192.0.2.1"


@pytest.mark.slow
def test_a_lost_network_is_made_again_at_its_address(actor):
    node, held = actor(), bridged("a", port(8000, to=80))
    network = node.set_up(held)
    node.runner.run(node.host.runs.mend_network(held.assignment))
    assert not node.has_said("made again")
    no_rules = "for t in nat filter; do iptables -t $t -F; iptables -t $t -X; done"
    for loss in ("true", f"ip link delete allocward; {no_rules}"):
        sh(f"ip netns delete allocward-a; {loss}")

        async def two_tasks():
            await asyncio.gather(*(node.host.runs.mend_network(held.assignment) for _ in "ab"))

        node.events.clear()
        node.runner.run(two_tasks())
        assert len(node.events) == 1 and node.has_said("made again")
        assert network_of(alloc_dir(node.data_dir, "a")) == network
        assert_reaches(network, ("127.0.0.1", 8000), 80)
    process_inside = os.open(network.namespace, os.O_RDONLY)
    sh("ip netns delete allocward-a")  # Here the plugins' own DEL would leave rules behind.
    node.tear_down(held)
    assert traces() == []
    os.close(process_inside)


@pytest.mark.slow
def test_neighbours_reach_a_network_that_was_made_again(actor):
    node, held = actor(), bridged("a", port(8000, to=80))
    node.set_up(bridged("b"))  # A bridge that loses its last interface forgets its neighbours.
    network = node.set_up(held)
    assert_reaches(network, ("127.0.0.1", 8000), 80)
    sh("ip netns delete allocward-a")
    node.runner.run(node.host.runs.mend_network(held.assignment))
    [cached] = json.loads(sh(f"ip -json neighbour show {network.address}"))
    [inside] = json.loads(sh("ip -json -netns allocward-a link show eth0"))
    assert cached["lladdr"] == inside["address"]
    assert_reaches(network, ("127.0.0.1", 8000), 80)


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["loopback", "bridge", "firewall", "portmap"])
def test_a_teardown_cuts_a_hung_plugin_short(actor, tmp_path, monkeypatch, plugin):
    monkeypatch.setattr(networks, "SLOW_AFTER", 0)
    node = actor(cni_path=plugins_with(tmp_path / "cni", **{plugin: f'"$REAL"; {HANG}'}))
    held = bridged("a", port(8000))
    node.begin(held, fx.SetUp())
    node.until(lambda: pids("sleep", "9001") and node.has_said(f"for the CNI plugin {plugin}"))
    node.tear_down(held)
    assert (pids("sleep", "9001"), pids("sleep", "9002"), traces()) == ([], [], [])
    assert {event.kind for event in node.events} == {On.NOTICE, On.TORN_DOWN}


@pytest.mark.slow
def test_a_setup_may_end_after_any_call_of_iptables(actor, tmp_path, monkeypatch):
    """The plugins are killed after each change that they make, with no chance to undo it."""
    left, real = tmp_path / "left", sh("command -v iptables").strip()
    (tmp_path / "iptables").write_text(f"""#!/bin/sh
{real} "$@" || exit
case " $* " in *" -"[ANI]" "*) read n <{left}; echo $((n-1)) >{left}; [ $n != 0 ] || kill -9 0; esac
""")
    (tmp_path / "iptables").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    node = actor()
    for changes in range(99):
        left.write_text(f"{changes}\n")
        held = bridged(f"a{changes}", port(8000))
        answer = node.do(held, fx.SetUp())
        node.tear_down(held)
        assert traces() == []
        if answer.kind is On.SET_UP:
            break
    assert 10 < changes < 98


def test_no_program_outlives_the_agent():
    script = f"import asyncio, {programs.__name__} as p; asyncio.run(p.run('sh', '-c', {HANG!r}))"
    with subprocess.Popen([sys.executable, "-c", script]) as agent:
        until(lambda: pids("sleep", "9001") and pids("sleep", "9002"))
        agent.kill()
    until(lambda: not pids("sleep", "9001") and not pids("sleep", "9002"))


def test_a_setup_that_cannot_work_says_why_and_can_finish(actor, tmp_path, monkeypatch):
    held = bridged("a", port(8000))
    missing = actor("1", cni_path=("/nowhere",)).refusal(held)
    assert "not in /nowhere: bridge, firewall, host-local, loopback, portmap" in missing
    assert "no-engine.sock does not answer" in actor("2").refusal(bridged("a", driver="docker"))
    assert "IPv4 only" in actor("3").refusal(bridged("a", port(8000, ip="::1")))
    assert "not an IPv4 subnet" in actor("4", subnet="ten").refusal(held)
    broken = plugins_with(tmp_path / "cni", loopback="""echo '{"msg": "no luck"}'; exit 1""")
    assert "plugin loopback failed: no luck" in actor("5", cni_path=broken).refusal(held)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "runs as root" in actor("6").refusal(held)
    assert traces() == []


def test_a_bridge_or_a_subnet_of_another_is_left_alone(actor):
    sh("ip link add nomad up type bridge && ip address add 172.26.64.1/20 dev nomad")
    assert "set another bridge_network_name" in actor("1", name="nomad").refusal(bridged("a"))
    assert "172.26.64.0/20 on nomad" in actor("2", subnet="172.26.64.0/20").refusal(bridged("a"))
    assert "172.26.64.1/20" in sh("ip address show nomad")


@pytest.mark.slow
def test_a_port_that_is_mapped_is_waited_for(actor, monkeypatch):
    monkeypatch.setattr(networks, "SLOW_AFTER", 0)
    one, other = actor("one"), actor("other")
    a, b = bridged("a", port(8000)), bridged("b", port(8000))
    one.set_up(a)
    other.begin(b, fx.SetUp())
    other.until(lambda: other.has_said("port 127.0.0.1:8000, which is mapped to another"))
    one.tear_down(a)
    assert_reaches(other.set_up(b), ("127.0.0.1", 8000), 8000)


@pytest.mark.slow
def test_a_teardown_that_fails_keeps_the_lease_and_is_logged_once(actor, tmp_path, caplog):
    node, held = actor(), bridged("a", port(8000))
    network = node.set_up(held)
    sh("iptables -A ALLOCWARD-allocward -s 192.0.2.1 -j DROP")
    (tmp_path / "iptables-restore").write_text("#!/bin/sh\necho it is busy >&2; exit 4\n")
    (tmp_path / "iptables-restore").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        assert {node.do(held, fx.TearDown()).kind for _ in range(3)} == {On.TEARDOWN_FAILED}
    assert caplog.text.count("it is busy") == 1
    assert leases.held_by("a") == [network.address]
    node.tear_down(held)
    assert not Path(network.namespace).exists()
    assert [line for line in traces() if "ALLOCWARD" not in line] == []
    assert [line for line in traces() if line.startswith("-A ALLOCWARD")] == [
        "-A ALLOCWARD-allocward -s 192.0.2.1/32 -j DROP"
    ]
