"""What a node offers reaches its containers. The real host is driven act by act."""

import os

import pytest

from allocward.formats.assignment import Assignment, NodeInfo
from allocward.formats.job import Job
from allocward.formats.node_offers import DockerOptions, HostVolume, NodeOffers
from allocward.impl.descriptors import Descriptors
from allocward.impl.drivers.docker.driver import DockerDriver
from allocward.impl.host.host import NodeHost
from allocward.impl.network.records import container_address, network_of
from allocward.impl.ports import Held
from allocward.model import effects as fx
from allocward.model.events import On
from allocward.model.states import Entry
from allocward.properties.lab.engine import PAUSE_IMAGE
from support.docker import container
from support.host_bench import TASK, Bench


class DockerBench(Bench):
    def open(self, offers):
        node, descriptors = NodeInfo("node-id", "node", offers=offers), Descriptors()
        drivers = {"docker": DockerDriver(self.data_dir, descriptors, offers.docker)}
        self.host = NodeHost(self.post, self.data_dir, node, descriptors, drivers)
        self.loop.run_until_complete(self.host.start())

    def assign(self, alloc, task, group, **placement):
        groups = [{"Name": "g", "Tasks": [task], **group}]
        job = Job.model_validate({"ID": "j", "TaskGroups": groups})
        assignment = Assignment(alloc, "j.g[0]", 0, job, "g", **placement)
        self.held[alloc] = Held(alloc, Entry(), assignment, {}, {})

    def begin(self, alloc):
        for act, answer in (fx.Prepare, On.PREPARED), (fx.Spawn, On.SPAWNED):
            self.do(act(TASK), alloc)
            self.expect(answer, alloc)
        self.do(fx.Release(TASK), alloc)
        self.saved[alloc] = self.expect(On.LAUNCHED, alloc).process


@pytest.mark.slow
@pytest.mark.docker
def test_volumes_cores_privileges_usage_and_the_bridge(engine, tmp_path):
    for name in ("data", "volume", "path"):
        (tmp_path / name).mkdir()
    options = DockerOptions(
        endpoint=engine.endpoint,
        allow_devices=True,
        allow_host_paths=True,
        allow_caps=frozenset(("chown", "net_admin")),
        infra_image=PAUSE_IMAGE,
    )
    bench = DockerBench(tmp_path / "data")
    bench.open(NodeOffers({"disk": HostVolume(str(tmp_path / "volume"))}, docker=options))
    core = max(os.sched_getaffinity(0))
    script = """touch /rw/a /path/b /named/c; touch /ro/d; ls /dev/also
        grep -e CapEff -e Cpus_allowed_list /proc/self/status; echo up; while :; do :; done"""
    config = {
        "volumes": [f"{tmp_path}/path:/path"],
        "mount": [{"source": "named", "target": "/named"}],
        "devices": [{"host_path": "/dev/null", "container_path": "/dev/also"}],
        "cap_add": ["CAP_NET_ADMIN"],
    }
    mounts = [{"Volume": "v", "Destination": "/rw"}]
    mounts += [{"Volume": "v", "Destination": "/ro", "ReadOnly": True}]
    volumes = {"Volumes": {"v": {"Name": "v", "Type": "host", "Source": "disk"}}}
    task = container(script, TASK, config, VolumeMounts=mounts)
    bench.assign("a", task, volumes, cores={TASK: [core]})
    bench.begin("a")
    said = bench.wait_for_output("up").split()
    assert said[:5] == ["/dev/also", "CapEff:", f"{0x1001:016x}", "Cpus_allowed_list:", str(core)]
    usage = bench.until(lambda: bench.host.usage("a"))[TASK]
    assert usage.cpu_percent > 0 and usage.memory_bytes > 0
    shown = engine.api("GET", f"/containers/{bench.saved['a'].id}/json")["NetworkSettings"]
    assert container_address(bench.task_dir().parent, TASK) == shown["IPAddress"] != ""

    bench.do(fx.Adopt(TASK))  # as after the keeper's death, which is nothing to a container
    bench.signal("SIGKILL")
    assert bench.expect(On.EXITED).exit.code == 137
    bench.sweep()
    assert [os.listdir(tmp_path / name) for name in ("volume", "path")] == [["a"], ["b"]]
    assert [each["Name"] for each in engine.api("GET", "/volumes")["Volumes"]] == ["named"]

    network = {"Mode": "bridge", "Hostname": "h${NOMAD_ALLOC_INDEX}"}
    network["DNS"] = {"Servers": ["127.0.0.53"]}
    script = "hostname -i; ip -o -4 address; cat /etc/hosts /etc/resolv.conf"
    task = container(script, TASK, {"extra_hosts": ["db:127.0.0.9"]})
    bench.assign("b", task, {"Networks": [network]})
    bench.do(fx.SetUp(), "b")
    bench.until(lambda: ("b", On.SET_UP) in [(alloc, e.kind) for alloc, e in bench.events])
    bench.events.clear()
    bench.begin("b")
    assert bench.expect(On.EXITED, "b").exit.code == 0
    bench.sweep("b")
    address, said = network_of(bench.task_dir("b").parent).address, bench.output("b")
    assert said.startswith(f"{address}\n") and f"inet {address}/" in said
    assert "127.0.0.9 db\n" in said and "nameserver 127.0.0.53\n" in said
    unfit = {"only IP": {"extra_hosts": ["h:host-gateway"]}, "network block": {"hostname": "h"}}
    for cause, config in unfit.items():
        bench.assign("b", container("true", TASK, config), {"Networks": [network]})
        bench.do(fx.Prepare(TASK), "b")
        assert cause in bench.expect(On.START_FAILED, "b").notice.message
        bench.sweep("b")
    bench.do(fx.TearDown(), "b")
    bench.expect(On.TORN_DOWN, "b")
    bench.close()
    assert not engine.containers()
