"""A joined node's drivers, host volumes, host networks, bridge and cores."""

import os

import pytest

from allocward.formats.job_support import DRIVERS
from allocward.impl.cluster.description import joined, registration
from allocward.impl.cluster.options import Reserved
from allocward.impl.supervisor import Settings, _node
from allocward.properties.lab.engine import BUSYBOX_IMAGE, PAUSE_IMAGE, LabEngine
from allocward.properties.lab.nomad import NomadAgent, wait_for
from support import cluster
from support.cluster import block, job, run, wait_allocations
from support.networks import sh
from support.supervised import Node

SHOW = "echo $NOMAD_IP_p $NOMAD_CPU_CORES $(cat /in/note)"


@pytest.mark.isolated
def test_without_root_neither_exec_nor_bridge_is_offered(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    node = registration(joined(_node("n", Settings(tmp_path)), tmp_path), tmp_path, Reserved())
    healthy = {name: driver["Healthy"] for name, driver in node["Drivers"].items()}
    assert healthy == {"exec": False, "raw_exec": True}
    assert "runs as root" in node["Drivers"]["exec"]["HealthDescription"]
    assert [each["Mode"] for each in node["NodeResources"]["Networks"]] == ["host"]


def needing_all(name, driver, source="pages", network="office"):
    port = block('port "p"', host_network=network)
    group = f'network {{\nmode = "bridge"\n{port}}}\n'
    group += block('volume "v"', type="host", source=source, read_only=True)
    mount = block("volume_mount", volume="v", destination="/in")
    text = job(name, SHOW, kind="batch", group=group, task=mount).replace("cpu = 5", "cores = 1")
    image = f'\nimage = "{BUSYBOX_IMAGE}"' if driver == "docker" else ""
    return text.replace("raw_exec", driver).replace("config {", "config {" + image)


@pytest.mark.docker
@pytest.mark.nomad
@pytest.mark.slow
def test_the_servers_place_by_what_the_node_offers(tmp_path):
    (pages := tmp_path / "pages").mkdir(0o755)
    (pages / "note").write_text("mounted")
    core, *others = sorted(os.sched_getaffinity(0), reverse=True)
    config = block("reserved", cores=",".join(map(str, others)))
    options = block("config", endpoint=LabEngine.endpoint, infra_image=PAUSE_IMAGE)
    (tmp_path / "client.hcl").write_text(f'client {{\n{config}}}\nplugin "docker" {{\n{options}}}')
    with LabEngine(tmp_path / "engine") as engine, NomadAgent(tmp_path / "s", server=True) as nomad:
        sh("ip address add 192.0.2.7/32 dev lo")
        flags = ["--config", tmp_path / "client.hcl", "--servers", nomad.rpc_address, "--docker"]
        flags += ["--host-volume", f"pages={pages}:ro", "--host-network", "office=192.0.2.0/24"]
        node = Node(tmp_path).start(*flags, "--allow-host-paths")

        def shown(has_docker):
            def ready():
                [each] = nomad.api("/v1/nodes")
                seen = each["Status"], each["Drivers"]["docker"]["Healthy"]
                return seen == ("ready", has_docker) and nomad.api(f"/v1/node/{each['ID']}")

            return wait_for(ready, f"the node, with docker {has_docker}")

        wait_for(lambda: nomad.api("/v1/nodes"), "the node to register")
        first = shown(has_docker=True)
        attributes = first["Attributes"]
        assert sorted(first["Drivers"]) == sorted(DRIVERS)
        assert attributes["driver.docker.version"] == engine.api("GET", "/version")["Version"]
        assert attributes["driver.docker.volumes.enabled"] == "true"
        assert "driver.docker.privileged.enabled" not in attributes
        assert "pages" in nomad.cli("node", "status", "-verbose", first["ID"]).stdout
        for text in (
            needing_all("volume", "exec", source="none"),
            needing_all("network", "exec", network="none"),
            needing_all("writer", "exec").replace("read_only = true", ""),
            needing_all("cores", "exec").replace("cores = 1", "cores = 2"),
        ):
            plan = nomad.cli("job", "plan", "-", stdin=text, check=False).stdout
            assert "Failed to place all allocations" in plan, text

        def completes(name):
            [alloc] = wait_allocations(nomad, name, "complete")
            assert nomad.cli("alloc", "logs", alloc["ID"]).stdout == f"192.0.2.7 {core} mounted\n"

        alone = Node(tmp_path, tmp_path / "alone")
        rule = block("constraint", attribute="${attr.driver.docker.version}", version=">= 1.0")
        script = "echo on ${attr.driver.docker.os_type}"
        (file := tmp_path / "j.hcl").write_text(job("lone", script, kind="batch", top=rule))
        assert "on linux\n" in alone.cli("run", file, "--config", tmp_path / "client.hcl")
        assert "driver.docker.version" in alone.cli("run", file, status=2)  # Tests have none there.

        engine.kill()
        assert "driver.docker" not in shown(has_docker=False)["Attributes"]
        run(nomad, needing_all("contained", "docker"))
        run(nomad, needing_all("isolated", "exec"))
        completes("isolated")
        assert not nomad.api("/v1/job/contained/allocations")
        engine.start()
        completes("contained")
        node.cli("gc")
        node.process.terminate()
        node.process.wait()


@pytest.mark.nomad
@pytest.mark.parametrize("kept", [slice(-1, None), slice(1), slice(0)], ids=["last", "first", "no"])
def test_the_servers_give_out_only_the_cores_that_are_not_reserved(tmp_path, kept):
    cores = sorted(os.sched_getaffinity(0))
    reserved = ",".join(str(core) for core in cores if core not in cores[kept])
    (tmp_path / "client.hcl").write_text(f"client {{\n{block('reserved', cores=reserved)}}}")
    with NomadAgent(tmp_path / "s", server=True) as nomad:
        node = cluster.Node(tmp_path, "ward", [nomad], "--config", tmp_path / "client.hcl").start()
        cluster.wait_node(nomad, node)

        def places(resources):
            text = job("j", "true", kind="batch").replace("cpu = 5", resources)
            plan = nomad.cli("job", "plan", "-", stdin=text, check=False)
            assert plan.returncode == 1, plan.stderr  # It would change something.
            return "All tasks successfully allocated" in plan.stdout

        assert places("cpu = 5")
        assert (places("cores = 1"), places("cores = 2")) == (bool(cores[kept]), False)
