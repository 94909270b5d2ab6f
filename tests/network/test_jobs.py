"""Jobs in bridge mode, on a real agent."""

import contextlib
import os
import re
import signal
import socket
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from allocward.impl.network.records import network_of
from allocward.impl.prepare.layout import alloc_dir
from allocward.properties.lab.engine import BUSYBOX_IMAGE, PAUSE_IMAGE, LabEngine
from allocward.properties.lab.nomad import NomadAgent
from support import cluster
from support.needs import ROOT
from support.networks import HANG, own_machine, plugins_with, traces
from support.supervised import PATIENCE, SECOND, Node, event_types, events, job, pids, task, until

__all__ = ["own_machine"]
pytestmark = [pytest.mark.slow, pytest.mark.isolated, pytest.mark.usefixtures("own_machine")]

RESTARTS = {"Attempts": 99, "Delay": SECOND // 10, "Interval": 600 * SECOND, "Mode": "fail"}
PORTS = {"raw_exec": 81, "exec": 82, "docker": 83}


@pytest.fixture
def node(own_machine, tmp_path):
    """Under /run, which the user of an exec task can pass through."""
    with contextlib.closing(Node(tmp_path, Path("/run/data"))) as made:
        yield made


def fetch(address):
    opener = build_opener(ProxyHandler({}))
    with contextlib.suppress(OSError), opener.open(f"http://{address}", timeout=PATIENCE) as answer:
        return answer.read().decode()


def messages(node, name="main"):
    having = (alloc for alloc in node.allocations() if name in alloc["TaskStates"])
    found = (each for alloc in having for each in events(alloc, name))
    return "\n".join(each["DisplayMessage"] for each in found)


def config(node, text):
    (node.folder / "agent.hcl").write_text(text)
    return "--config", node.folder / "agent.hcl"


def with_engine(node, pause=PAUSE_IMAGE):
    settings = f'endpoint = "{LabEngine.endpoint}"\ninfra_image = "{pause}"'
    return config(node, f'plugin "docker" {{\nconfig {{\n{settings}\n}}\n}}')


def busybox(driver, script, name=None, **fields):
    image = {"image": BUSYBOX_IMAGE} if driver == "docker" else {}
    settings = {"command": "/bin/busybox", "args": ["sh", "-c", script], **image}
    return {"Name": name or driver, "Driver": driver, "Config": settings, "KillTimeout": 1} | fields


def test_the_example_outlives_an_agent_that_dies_in_its_setup(node):
    [folder] = plugins_with(node.folder / "cni", portmap=f'"$REAL"; {HANG}')
    node.start(*config(node, f'client {{ cni_path = "{folder}" }}'))
    node.cli("job", "run", ROOT / "examples/bridge.nomad.hcl")
    until(lambda: "waiting for the CNI plugin portmap" in messages(node, "server"))
    node.crash()
    [alloc] = node.start().wait_for("running")
    assert not pids("sleep", "9002")
    until(lambda: node.allocations()[0]["TaskStates"]["client"]["State"] == "dead")
    address = node.logs(alloc, "--task", "client").split("//")[1].strip()
    assert "Directory listing" in fetch(address)
    node.crash()
    node.start()
    node.cli("alloc", "restart", alloc["ID"])
    until(lambda: event_types(node.allocations()[0], "server").count("Started") == 2)
    assert "Directory listing" in until(lambda: fetch(address))
    assert "made again" not in messages(node, "server")
    node.cli("job", "stop", "bridge")
    node.wait_for("complete")
    assert traces() == []


def test_with_a_broken_plugin_it_fails_and_says_why(node):
    [folder] = plugins_with(node.folder / "cni", firewall="echo no luck >&2; exit 1")
    node.start(*config(node, f'client {{ cni_path = "{folder}" }}'))
    node.submit(job("j", task("true"), kind="batch", group={"Networks": [{"Mode": "bridge"}]}))
    node.wait_for("failed")
    assert re.search("the CNI plugin firewall failed: .*no luck", messages(node))
    until(lambda: not traces())


def serving_what_it_sees(driver):
    """It serves its name, then asks each of the three for its name."""
    ports = " ".join(str(port) for port in PORTS.values())
    script = f"""cd $NOMAD_TASK_DIR; mkdir -p seen; echo {driver} >index.html
        busybox httpd -f -p $NOMAD_PORT_{driver} &
        for port in {ports}; do
          until busybox wget -qO- 127.0.0.1:$port; do sleep 0.1; done
        done >out
        cat /etc/resolv.conf /etc/hosts >>out; echo "I am $(hostname)" >>out
        mv out seen/index.html; wait"""
    return busybox(driver, script)


@pytest.mark.docker
def test_three_drivers_share_one_network_that_is_mended_and_removed(node):
    asked = [{"Label": d, "Value": 8000 + to, "To": to} for d, to in PORTS.items()]
    network = {"Mode": "bridge", "ReservedPorts": asked, "Hostname": "web-${NOMAD_ALLOC_INDEX}"}
    network["DNS"] = {"Servers": ["127.0.0.9"], "Searches": ["${NOMAD_JOB_NAME}.test"]}
    group = {"Networks": [network], "RestartPolicy": RESTARTS}
    with LabEngine(node.folder / "engine") as engine, contextlib.closing(node):
        node.start(*with_engine(node))
        node.submit(job("mixed", *map(serving_what_it_sees, PORTS), group=group))
        [alloc] = node.wait_for("running")
        directory = alloc_dir(node.data_dir, alloc["ID"])
        first = network_of(directory)
        seen = {d: until(lambda to=to: fetch(f"127.0.0.1:80{to}/seen/")) for d, to in PORTS.items()}
        assert all(text.startswith("raw_exec\nexec\ndocker\n") for text in seen.values())
        for driver in ("exec", "docker"):
            assert "nameserver 127.0.0.9\nsearch mixed.test\n" in seen[driver]
        assert f"{first.address} web-0\nI am web-0" in seen["docker"]
        assert [f"/nomad_init_{alloc['ID']}"] in [each["Names"] for each in engine.containers()]

        pause = engine.api("GET", f"/containers/{first.pause_container}/json")["State"]["Pid"]
        os.kill(pause, signal.SIGKILL)
        until(lambda: pause not in pids("sleep", "inf"))
        node.cli("alloc", "restart", alloc["ID"])
        until(lambda: "made again" in messages(node, "docker"))
        for driver, to in PORTS.items():
            until(lambda driver=driver, to=to: fetch(f"127.0.0.1:80{to}") == f"{driver}\n")
        assert network_of(directory).address == first.address
        assert first.pause_container not in [each["Id"] for each in engine.containers()]

        # With no container left to stop, only the teardown waits for the engine.
        lasting = busybox("raw_exec", "sleep 9003", "main")
        first_task = busybox("docker", "true", Lifecycle={"Hook": "prestart"})
        node.cli("job", "stop", "mixed")
        until(lambda: not traces() and not engine.containers())
        node.submit(job("late", first_task, lasting, group={"Networks": [{"Mode": "bridge"}]}))
        node.wait_for("running")
        until(lambda: len(engine.containers()) == 1 and pids("sleep", "9003"))
        engine.kill()
        node.cli("job", "stop", "late")
        until(lambda: "cannot remove its network yet" in node.log.read_text())
        node.crash()
        node.start(*with_engine(node, pause="127.0.0.1:5001/pause:1"))
        engine.start()
        node.wait_for("complete", 2)
        until(lambda: not traces() and not engine.containers())

        with socket.create_server(("127.0.0.1", 5001)):  # A registry that never answers.
            node.submit(job("hung", first_task, lasting, group={"Networks": [{"Mode": "bridge"}]}))
            until(lambda: "waiting for the pull of the pause image" in messages(node))
            node.cli("job", "stop", "hung")
            node.wait_for("complete", 3)


@pytest.mark.docker
@pytest.mark.nomad
def test_a_joined_node_registers_and_reports_inner_addresses(node):
    def service(name, mode):
        check = {"Type": "tcp", "Interval": SECOND, "Timeout": SECOND}
        checks = [check | {"AddressMode": mode}] if mode != "driver" else []
        return {"Name": name, "Provider": "nomad", "PortLabel": "http"} | {
            "AddressMode": mode,
            "Checks": checks,
        }

    def group(name, mode, task, services=()):
        network = {"Mode": mode, "DynamicPorts": [{"Label": "http", "To": 80}]}
        fields = {"Networks": [network], "Services": list(services), "Tasks": [task]}
        return {"Name": name, "Update": {"MinHealthyTime": SECOND // 10}} | fields

    serve = "exec busybox httpd -f -p $NOMAD_ALLOC_PORT_http"
    container = busybox("docker", serve, Services=[service("driver", "driver")])
    container["Config"]["ports"] = ["http"]
    both = [service(mode, mode) for mode in ("alloc", "host")]
    groups = [group("a", "bridge", busybox("raw_exec", serve), both), group("b", "host", container)]
    with (
        LabEngine(node.folder / "engine") as engine,
        NomadAgent(node.folder / "server", server=True) as nomad,
    ):
        flags = "--servers", nomad.rpc_address, "--docker", "--network-interface", "lo"
        node.start(*flags, *with_engine(node))
        nomad.api("/v1/jobs", {"Job": {"ID": "j", "TaskGroups": groups}})
        cluster.wait_deployment(nomad, "j", "successful")
        [alloc] = [each for each in cluster.allocations(nomad, "j") if each["TaskGroup"] == "a"]
        alloc = nomad.api(f"/v1/allocation/{alloc['ID']}")
        address = network_of(alloc_dir(node.data_dir, alloc["ID"])).address
        [port] = alloc["AllocatedResources"]["Shared"]["Ports"]
        [running] = engine.containers()
        assert {
            each["ServiceName"]: (each["Address"], each["Port"])
            for each in nomad.api("/v1/job/j/services")
        } == {
            "alloc": (address, 80),
            "host": (port["HostIP"], port["Value"]),
            "driver": (running["NetworkSettings"]["Networks"]["bridge"]["IPAddress"], 80),
        }
        status = alloc["NetworkStatus"]
        assert (status["InterfaceName"], status["Address"]) == ("eth0", address)
        nomad.cli("job", "stop", "-detach", "j")
        cluster.wait_allocations(nomad, "j", "complete", 2)
        until(lambda: not traces() and not engine.containers())
        node.process.terminate()
        node.process.wait()
