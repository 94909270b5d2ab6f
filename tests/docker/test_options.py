"""The rarer options of `config`, as a container on a real engine feels them."""

import os
import socket

import pytest

from allocward.formats import docker_config
from support.docker import SERVES, container
from support.supervised import until

NAMESPACES = ("pid", "ipc", "uts")
SYSLOG = ("127.0.0.1", 5514)
MAC = "02:42:ac:11:00:63"


@pytest.mark.parametrize("mode", ["", "bridge", "host", "container:db"])
def test_what_needs_a_users_network_gets_a_note_without_one(mode):
    config = {"network_aliases": ["db"], "ipv4_address": "10.0.0.2", "ipv6_address": "fd00::2"}
    assert set(dict(docker_config.without_effect(config | {"network_mode": mode}))) == set(config)
    assert not list(docker_config.without_effect(config | {"network_mode": "bridge2"}))


@pytest.mark.slow
@pytest.mark.docker
def test_logging_namespaces_networks_and_limits(engine, docker_node):
    node = docker_node.start("--allow-privileged", "--allow-host-paths")
    subnets = {"Config": [{"Subnet": "10.99.0.0/24"}, {"Subnet": "fd00:99::/64"}]}
    engine.api("POST", "/networks/create", {"Name": "own", "EnableIPv6": True, "IPAM": subnets})
    links = "; ".join(f"readlink /proc/self/ns/{name}" for name in NAMESPACES)
    node.run("shared", container(links, config={f"{name}_mode": "host" for name in NAMESPACES}))
    node.run("apart", container(links))
    named = {"volume_driver": "local", "volumes": ["kept:/kept"]}
    node.run("volume", container("touch /kept/a", config=named))
    node.run("silent", container("echo said", config={"logging": [{"driver": "none"}]}))
    config = {
        "network_mode": "own",
        "network_aliases": ["db"],
        "ipv4_address": "10.99.0.77",
        "ipv6_address": "fd00:99::77",
        "mac_address": MAC,
        "cpu_hard_limit": True,
        "cpu_cfs_period": 200_000,
        "cpuset_cpus": str(core := max(os.sched_getaffinity(0))),
        "userns_mode": "host",
        "healthchecks": [{"disable": True}],
    }
    script = f"ip address; grep Cpus_allowed_list /proc/self/status; echo shown; {SERVES}"
    node.run("fixed", container(script, config=config, Resources={"CPU": 500}))
    with socket.socket(type=socket.SOCK_DGRAM) as syslog:
        syslog.bind(SYSLOG)
        syslog.settimeout(60)
        options = {"syslog-address": "udp://{}:{}".format(*SYSLOG), "tag": "${NOMAD_JOB_NAME}"}
        logging = [{"type": "syslog", "config": [options]}]
        node.run("tagged", container("echo said", config={"logging": logging}))
        line = syslog.recv(1024).decode()
    assert " tagged[" in line and line.endswith("said\n")

    for name in ("shared", "apart", "volume", "silent", "tagged"):
        node.allocation(name, "complete")
    ours = {os.readlink(f"/proc/self/ns/{name}") for name in NAMESPACES}
    assert set(node.output("shared").split()) == ours
    assert len(set(node.output("apart").split()) - ours) == len(NAMESPACES)
    assert engine.api("GET", "/volumes/kept")["Driver"] == "local"
    assert (node.output("tagged"), node.output("silent")) == ("said\n", "")

    node.await_output("fixed", "shown")
    for text in ("10.99.0.77/24", "fd00:99::77/64", MAC, f"Cpus_allowed_list:\t{core}\n"):
        assert text in node.output("fixed")
    node.run("asks", container("nslookup -type=a db.; true", config={"network_mode": "own"}))
    node.ended("asks")
    assert "10.99.0.77" in node.output("asks")
    shown = engine.api("GET", f"/containers/main-{node.allocation('fixed')['ID']}/json")
    assert shown["Config"]["Healthcheck"] == {"Test": ["NONE"]}
    host = shown["HostConfig"]
    assert (host["UsernsMode"], host["CpuPeriod"]) == ("host", 200_000)
    # 500 MHz, of a core that has from 1 to 6 GHz
    assert 1 / 12 < host["CpuQuota"] / host["CpuPeriod"] < 1 / 2


@pytest.mark.slow
@pytest.mark.docker
def test_a_script_check_runs_in_the_container(engine, docker_node):
    node = docker_node.start()
    check = {"Type": "script", "Command": "cat", "Args": ["${NOMAD_TASK_DIR}/state"]}
    services = [{"Name": "s", "Checks": [check | {"Interval": 10**8, "Timeout": 10**10}]}]
    node.run("j", container(f"echo well > /local/state; {SERVES}", Services=services))
    alloc = node.allocation("j", "running")["ID"]
    until(lambda: "well" in node.cli("alloc", "checks", alloc), "the check")
    engine.kill()
    until(lambda: node.messages("j", "Driver"), "the agent to miss the engine")
    assert "success" in node.cli("alloc", "checks", alloc)
    engine.start()
    (node.directory("j") / "main/local/state").unlink()
    until(lambda: "failure" in node.cli("alloc", "checks", alloc), "the check to fail")
