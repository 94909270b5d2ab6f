"""What a lone node offers to jobs: the flags, the configuration, and what it then refuses."""

import dataclasses
import os
import random

import pytest

from allocward.formats.errors import InputError
from allocward.formats.node_offers import (
    DEFAULT_CAPABILITIES,
    BridgeOptions,
    DockerOptions,
    ExecOptions,
    HostVolume,
    NodeOffers,
)
from allocward.impl import fingerprint
from allocward.impl.embedded.cores import cores_of
from support import embedded
from support.agent_flags import setup_of
from support.embedded import Bench, web
from support.networks import sh
from support.supervised import SECOND, idle_node, job, task

__all__ = ["idle_node"]

CONFIG = """
client {
  cni_path              = "/a:/b"
  bridge_network_name   = "br7"
  bridge_network_subnet = "10.7.0.1/16"
  chroot_env { "/usr/local" = "/usr" }
  host_volume "etc" { path = "/etc", read_only = true }
  host_volume "tmp" { path = "/tmp" }
  host_network "near" { cidr = "127.0.0.0/8", reserved_ports = "22" }
  host_network "far" { cidr = "203.0.113.0/24" }
}
plugin "docker" {
  config {
    endpoint         = "unix:///dev/null/docker.sock"
    allow_privileged = true
    allow_caps       = ["CAP_CHOWN"]
    allow_runtimes   = ["crun"]
    infra_image      = "pause"
    volumes { enabled = true }
    gc { image = false }
  }
}
plugin "exec" { config { allow_caps = ["kill"] } }
"""


def configured(folder, text, *flags):
    (folder / "nomad.hcl").write_text(text)
    return setup_of("--config", folder / "nomad.hcl", *flags)


def test_nomads_configuration_serves_a_lone_node_and_flags_add_to_it(tmp_path):
    flags = "--host-volume tmp=/usr:ro --host-network own=lo --allow-caps net_raw --allow-devices"
    setup = configured(tmp_path, CONFIG, *flags.split())
    assert setup.cluster is None
    assert setup.settings.offers == NodeOffers(
        {"etc": HostVolume("/etc", True), "tmp": HostVolume("/usr", True)},
        {"near": "127.0.0.1", "own": "127.0.0.1"},
        DockerOptions(
            endpoint="unix:///dev/null/docker.sock",
            allow_privileged=True,
            allow_devices=True,
            allow_host_paths=True,
            allow_caps={"chown", "net_raw"},
            allow_runtimes={"crun"},
            infra_image="pause",
        ),
        ExecOptions({"kill", "net_raw"}, {"/usr/local": "/usr"}),
        BridgeOptions(("/a", "/b"), "br7", "10.7.0.0/16"),
    )
    unused, alone, far = setup.remarks
    assert unused.endswith(": client.host_network.reserved_ports, plugin.docker.config.gc")
    assert "runs alone" in alone
    assert 'nomad.hcl:10: the host network "far" is not offered' in far
    assert "only --docker offers" in str(configured(tmp_path, CONFIG, "--servers=a").remarks)
    assert setup_of().settings.offers == NodeOffers()
    assert setup_of("--allow-caps=all").settings.offers.exec.allow_caps > DEFAULT_CAPABILITIES


@pytest.mark.parametrize("text", ["consul {}", "tls { rpc = true }"])
def test_a_client_that_meant_to_join_does_not_run_alone(tmp_path, text):
    with pytest.raises(InputError, match="give --servers"):
        configured(tmp_path, CONFIG + text)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("--host-volume=a=/no/such", "--host-volume a: cannot use '/no/such': No such file"),
        ("--host-volume=a=", "--host-volume a: cannot use ''"),
        ("--host-volume=a=DATA/alloc", "which collection removes"),
        ("--host-network=a=nothing0", "--host-network a: there is no interface 'nothing0'"),
        ("--host-network=a=203.0.113.0/24", "this machine has no address in 203.0.113.0/24"),
        ("--host-network=a=10.0.0.0/33", "--host-network a: '10.0.0.0/33' does not appear"),
        ("--host-network=a=", "--host-network a: '' does not appear"),
        ("--allow-caps=kill,fly", "--allow-caps: Linux has no capability 'fly'"),
        ('client { host_volume "a" {} }', "nomad.hcl:1: a needs a path"),
        ('client { host_volume { path = "/" } }', "path must be a block"),
        ('client { host_volume "a" { path = "/", read_only = "x" } }', "must be true or false"),
        ('client { host_network "a" { cidr = "x" } }', "nomad.hcl:1: cidr is invalid"),
        ('client { bridge_network_name = "a/b" }', "bridge_network_name is invalid"),
        ('client { bridge_network_subnet = "::/64" }', "write an IPv4 range"),
        ('client { chroot_env { "/a" = "../a" } }', "chroot_env takes paths"),
        ('client { reserved { cores = "2-1" } }', "cores is invalid"),
        ('plugin "docker" { config { endpoint = "/a.sock" } }', "endpoint is invalid"),
        ('plugin "docker" { config { allow_caps = "all" } }', "allow_caps must be a list"),
        ('plugin "exec" { config { allow_caps = ["fly"] } }', "no capability 'fly'"),
    ],
)
def test_a_bad_value_is_named(tmp_path, given, cause):
    (tmp_path / "alloc").mkdir()
    if not given.startswith("--"):
        (tmp_path / "nomad.hcl").write_text(given)
        given = f"--config={tmp_path}/nomad.hcl"
    with pytest.raises(InputError, match=cause):
        setup_of("--data-dir", tmp_path, given.replace("DATA", str(tmp_path)))


OFFERS = NodeOffers(
    {"data": HostVolume("/d"), "fixed": HostVolume("/f", True), "each[0]": HostVolume("/e")},
    {"vpn": "192.0.2.7", "r1": "192.0.2.8"},
    bridge=BridgeOptions(("/no/such",)),
)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    node = dataclasses.replace(embedded.NODE, offers=OFFERS, cores=(2, 3, 5, 7))
    monkeypatch.setattr(embedded, "NODE", node)
    made = Bench(tmp_path)
    yield made
    made.dispose()


def contained(group=None, fields=None, **config):
    main = task("a", Driver="docker", Config={"image": "a", **config}, **fields or {})
    return job("web", main, group=group)


def volume(source, **fields):
    return {"Volumes": {"v": {"Type": "host", "Source": source, **fields}}}


def ports(*networks):
    reserved = [{"Label": f"p{n}", "Value": 53, "HostNetwork": at} for n, at in enumerate(networks)]
    return {"Networks": [{"ReservedPorts": reserved}]}


def pinned(name, cores, count=1, script="a", kind="service", **group):
    main = task(script, Resources={"Cores": cores})
    return job(name, main, kind=kind, group={"Count": count, **group})


REFUSED = {
    "--host-volume none=PATH": contained(volume("none")),
    r"--host-volume each\[1\]=PATH": contained(volume("each", PerAlloc=True) | {"Count": 2}),
    "needs read_only = true": contained(volume("fixed")),
    "--host-network none=CIDR": contained(ports("none")),
    "static port 53 more than once": contained(ports("r1", "${meta.rack}")),
    "--allow-privileged": contained(privileged=True),
    "--allow-caps": contained(cap_add=["net_admin"]),
    "--allow-devices": contained(devices=[{"host_path": "/dev/fuse"}]),
    "--allow-host-paths": contained(volumes=["../../a:/a"]),
    "bridge mode needs": contained({"Networks": [{"Mode": "bridge"}]}),
    "exec driver needs an agent that runs as root": job("web", task("a", Driver="exec")),
    "reserves 6 cores, and this node has 4": pinned("web", 3, count=2),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_job_that_needs_more_is_refused_before_anything_changes(bench, monkeypatch, cause):
    [alloc_id] = bench.submit(web()).placed
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(InputError, match=cause):
        bench.submit(REFUSED[cause])
    bench.restart()
    assert bench.plane.is_wanted(alloc_id)
    assert not bench.submit(web()).changed


def test_a_port_has_the_address_of_its_host_network(bench):
    bench.submit(web(group=ports("default", "vpn", "${meta.rack}") | volume("each", PerAlloc=True)))
    assert [port.ip for port in bench.starts[0].ports] == ["127.0.0.1", "192.0.2.7", "192.0.2.8"]


MOUNTED = {"VolumeMounts": [{"Volume": "v", "Destination": "/a"}]}
DNS = {"Networks": [{"DNS": {"Servers": ["192.0.2.53"]}}]}


@pytest.mark.parametrize(
    ("old", "new", "replaces"),
    [
        (contained(volume("data")), contained(volume("data", ReadOnly=True)), True),
        (contained(volume("data")), contained(volume("data"), MOUNTED), True),
        (contained(), contained(DNS), True),
        (contained(), contained({"Networks": [{"Hostname": "a"}]}), True),
        (contained(ports("default")), contained(ports("vpn")), True),
        (pinned("web", 1), pinned("web", 2), True),
        (contained(volume("data")), contained(volume("data", Name="v")), False),
        (contained(), contained({"Networks": [{"Mode": "host"}]}), False),
        (pinned("web", 4), pinned("web", 4, ShutdownDelay=SECOND), False),
        (web(), web(group=DNS), False),  # as from a store that kept no dns
    ],
)
def test_an_edit_replaces_only_if_the_task_is_given_something_else(bench, old, new, replaces):
    bench.submit(old)
    assert bench.submit(new).stopping == replaces


def cores_in_use(bench):
    return sorted(c for key in bench.running for c in cores_of(bench.agent.held[key].assignment))


def test_cores_are_kept_across_a_restart_and_handed_on_only_after_the_exit(bench):
    first, _ = bench.submit(pinned("a", 1, count=2)).placed
    bench.restart()
    bench.submit(pinned("b", 2))
    assert cores_in_use(bench) == [2, 3, 5, 7]
    with pytest.raises(InputError, match=r'1 core of its own, .* job "a" has 2, job "b" has 2'):
        bench.submit(pinned("c", 1))
    bench.stop_job("a")
    bench.submit(pinned("c", 1))
    bench.restart()
    assert len(bench.starts) == 3
    bench.end(0, first)
    assert bench.starts[-1].cores == bench.starts[0].cores == {"main": [2]}


def test_a_wait_for_a_reschedule_keeps_its_claim_and_finished_work_does_not(bench):
    bench.submit(pinned("done", 4, kind="batch"))
    bench.end(0)
    bench.submit(pinned("failing", 4, ReschedulePolicy={"Delay": 5 * SECOND}))
    bench.end(1)
    with pytest.raises(InputError, match='job "failing" has 4'):
        bench.submit(pinned("other", 1))
    assert not bench.submit(pinned("done", 4, kind="batch", Meta={})).placed


@pytest.mark.parametrize("seed", range(6))
def test_no_core_is_shared_and_no_admitted_job_starves(bench, seed):
    chance, wanted = random.Random(seed), {}
    for _ in range(40):
        name, cores, count = chance.choice("abc"), chance.randint(1, 2), chance.randint(1, 3)
        if chance.random() < 0.6:
            spec = pinned(name, cores, count, chance.choice("xy"), ReschedulePolicy={"Delay": 1})
            if sum((wanted | {name: cores * count}).values()) > 4:
                with pytest.raises(InputError, match="core"):
                    bench.submit(spec)
            else:
                bench.submit(spec)
                wanted[name] = cores * count
        elif chance.random() < 0.3 and wanted.pop(name, None):
            bench.stop_job(name)
        elif bench.running:
            bench.end(1, *(a.id for a in [chance.choice(bench.starts)] if a.id in bench.running))
        assert len(set(cores_in_use(bench))) == len(cores_in_use(bench))
    while leaving := [key for key in bench.running if not bench.plane.is_wanted(key)]:
        bench.end(0, *leaving)
    bench.wait(2)
    assert len(set(cores_in_use(bench))) == sum(wanted.values())


@pytest.mark.isolated
def test_run_gives_a_task_its_host_network_and_its_core(idle_node):
    sh("ip address add 192.0.2.7/32 dev lo")
    main = task("echo got $NOMAD_IP_p0 $NOMAD_CPU_CORES", Resources={"Cores": 1})
    file = idle_node.file(job("once", main, kind="batch", group=ports("vpn")))
    assert "--host-network vpn=CIDR" in idle_node.cli("run", file, status=2)
    said = idle_node.cli("run", file, "--host-network", "vpn=192.0.2.0/24")
    assert f"got 192.0.2.7 {fingerprint.reservable_cores(frozenset())[0]}\n" in said
    assert "note:" not in said
