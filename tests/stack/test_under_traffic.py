"""An operator's own stack of nginx, an app and Redis, through updates and crashes."""

import contextlib
import json
import subprocess

import psutil
import pytest

from allocward.properties.lab.nomad import NomadAgent, wait_for
from support import cluster
from support.needs import ROOT, need_program
from support.supervised import pids, until
from support.traffic import Traffic

pytestmark = pytest.mark.slow

STACK = ROOT / "tests/data/stack"
APP = ("/usr/bin/python3", "-u", "local/app.py")


def job_file(name, variables):
    return [*(f"-var={key}={value}" for key, value in variables.items()), f"{name}.nomad.hcl"]


def nginx_workers():
    processes = psutil.process_iter(["cmdline"])
    return [
        each.pid for each in processes if "nginx: worker" in " ".join(each.info["cmdline"] or ())
    ]


class Lone:
    def __init__(self, node):
        self.node = node

    def run(self, name, **variables):
        self.node.cli("job", "run", *job_file(name, variables))

    def deployment(self, version):
        history = json.loads(self.node.cli("job", "history", "-json", "app"))
        return next((each["Deployment"] for each in history if each["Version"] == version), None)

    def running(self, name):
        found = self.node.status(name)["allocations"]
        return [each for each in found if each["ClientStatus"] == "running"]

    def signal(self, allocation, name):
        self.node.cli("alloc", "signal", "-s", name, allocation["ID"])

    def kill_agent(self):
        self.node.crash()

    def inside(self, work):
        return work()


class Joined:
    def __init__(self, node, nomad):
        self.node, self._nomad = node, nomad
        self.kill_agent, self.inside = node.kill, node.inside

    def run(self, name, **variables):
        self._nomad.cli("job", "run", "-detach", *job_file(name, variables))

    def deployment(self, version):
        found = self._nomad.api("/v1/job/app/deployments")
        return next((each for each in found if each["JobVersion"] == version), None)

    def running(self, name):
        return cluster.allocations(self._nomad, name, "running")

    def signal(self, allocation, name):
        self._nomad.cli("alloc", "signal", "-s", name, allocation["ID"])


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    for name in ("nginx", "redis-server", "redis-cli", APP[0]):
        need_program(name)
    monkeypatch.chdir(STACK)


@pytest.mark.isolated
def test_on_a_lone_node(node):
    live_through_it(Lone(node))


@pytest.mark.nomad
def test_on_a_joined_node(tmp_path):
    with NomadAgent(tmp_path / "server", server=True) as nomad:
        node = cluster.Node(tmp_path, "ward", [nomad]).start()
        cluster.wait_node(nomad, node)
        live_through_it(Joined(node, nomad))
        assert "Traceback" not in node.log.read_text()


def live_through_it(site):
    def await_deployment(version, status):
        def ended():
            found = site.deployment(version)
            return found and found["Status"] not in ("pending", "running") and found

        deployment = wait_for(ended, f"the deployment of version {version} to end")
        assert deployment["Status"] == status, deployment

    def redis(*words):
        command = ["redis-cli", *words]
        return site.inside(lambda: subprocess.run(command, capture_output=True, text=True)).stdout

    def crash(traffic):
        """Requests are served while there is no agent."""
        site.kill_agent()
        served = len(traffic.pages())
        until(lambda: len(traffic.pages()) > served + 10, "answers without an agent")
        site.node.start()

    site.run("nginx")
    site.run("redis")
    site.run("app")
    await_deployment(0, "successful")
    until(lambda: redis("ping") == "PONG\n")
    [nginx] = site.running("nginx")
    with contextlib.closing(site.inside(lambda: Traffic(8080))) as traffic:
        traffic.await_served_by("1", 2)

        first_two = pids(*APP)
        site.run("app", n=3)
        await_deployment(1, "successful")
        traffic.await_served_by("1", 3)
        assert set(first_two) < set(pids(*APP))

        site.run("app", n=3, v=2)
        crash(traffic)  # The first instance is on its way out.
        until(lambda: traffic.pages()[-1][1] == "2", "the first answer of the new release")
        crash(traffic)
        await_deployment(2, "successful")
        traffic.await_served_by("2", 3)

        good = pids(*APP)
        with traffic.may_fail():
            site.run("app", n=3, v="bad")
            await_deployment(3, "failed")
        await_deployment(4, "successful")
        traffic.await_served_by("2", 3)
        assert len(set(good) & set(pids(*APP))) == 2

        with traffic.may_fail():
            site.run("redis", maxmem="60mb")
            until(lambda: str(60 << 20) in redis("config", "get", "maxmemory"), "the new Redis")
            until(lambda: redis("ping") == "PONG\n")
            # One request in that gap fails on every instance, and this nginx.conf then shuns them
            # all for 10 s. A reload ends that, so that those seconds are judged like any others.
            [worker] = nginx_workers()
            site.signal(nginx, "SIGHUP")
            until(lambda: worker not in nginx_workers(), "the reload")
        traffic.await_served_by("2", 3)

        apps, [database] = pids(*APP), site.running("redis")
        crash(traffic)
        site.run("app", n=2, v=2)
        await_deployment(5, "successful")
        traffic.await_served_by("2", 2)
        until(lambda: len(pids(*APP)) == 2, "the end of the shutdown delay")
        assert set(pids(*APP)) < set(apps)
    traffic.check()
    for name, before in {"nginx": nginx, "redis": database}.items():
        [still] = site.running(name)
        assert (still["ID"], still["TaskStates"][name]["Restarts"]) == (before["ID"], 0)
