"""The namespaces, the marker that puts a test inside them, and the Nomad agents of the lab."""

import contextlib
import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from allocward.formats.errors import Inconclusive
from allocward.properties.lab import cgroups, namespaces
from allocward.properties.lab.certificates import Certificates
from allocward.properties.lab.nomad import NomadAgent, NomadError, wait_for
from allocward.properties.lab.program import nomad_release, nomad_version
from support.cluster import events, job, processes, run, wait_allocations
from support.isolation import need_namespaces
from support.needs import ROOT, need, need_program


@pytest.mark.isolated
def test_a_marked_test_sees_only_itself_and_loopback():
    assert {name for name in os.listdir("/proc") if name.isdigit()} == {"1", "2"}
    assert namespaces.other_interfaces() == []
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()


@pytest.mark.isolated
def test_orphans_are_reaped():
    orphan = subprocess.check_output(["sh", "-c", "true & echo $!"], text=True).strip()
    assert wait_for(lambda: not Path("/proc", orphan).exists(), "the orphan to be reaped")


def test_a_command_gives_its_status_and_leaves_nothing():
    need_namespaces()
    command = namespaces.isolated(["sh", "-c", "sleep 1000 & exit 7"])
    # The pipe closes only when the sleeper is gone.
    assert subprocess.run(command, stdout=subprocess.PIPE, timeout=60).returncode == 7


def test_everything_dies_with_a_killed_warden():
    need_namespaces()
    command = namespaces.isolated(["sh", "-c", "echo up; sleep 1000"])
    with subprocess.Popen(command, stdout=subprocess.PIPE) as warden:
        assert warden.stdout.readline() == b"up\n"
        warden.kill()
        assert select.select([warden.stdout], [], [], 60)[0]
        assert warden.stdout.read() == b""


def run_pytest(folder, text):
    (folder / "test_sample.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "-rs", "-p", "support.isolation"]
    return subprocess.run(
        [*command, f"--basetemp={folder}/t"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


def test_the_marker_reports_failures_skips_crashes_and_hangs(tmp_path):
    need_namespaces()
    said = run_pytest(
        tmp_path,
        "import os, time, pytest\n"
        "pytestmark = pytest.mark.isolated\n"
        "def test_passes(): pass\n"
        "def test_fails(): assert 1 + 1 == 3\n"
        "def test_skips(): pytest.skip('no')\n"
        "def test_crashes(): os._exit(9)\n"
        "@pytest.mark.timeout(0.2)\n"
        "def test_hangs(): time.sleep(1000)\n",
    )
    assert "3 failed, 1 passed, 1 skipped" in said
    for cause in ("(1 + 1) == 3", "status 9", "Timeout"):
        assert cause in said


def test_without_nomad_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Inconclusive, match="micromamba create"):
        NomadAgent(tmp_path, server=True).start()


@pytest.mark.parametrize(
    ("script", "cause"),
    [("#!/bin/sh\necho Consul v1.2.3", "names no release.*Consul"), ("text", "cannot ask")],
)
def test_a_program_that_is_not_nomad_is_named(tmp_path, monkeypatch, script, cause):
    (tmp_path / "nomad").write_text(script)
    (tmp_path / "nomad").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Inconclusive, match=cause):
        nomad_release()


@pytest.mark.nomad
@pytest.mark.slow
def test_a_server_with_acls_and_tls_is_ready_with_its_keyring(tmp_path):
    tls = Certificates(tmp_path / "tls").create()
    with NomadAgent(tmp_path / "server", server=True, acl=True, tls=tls) as nomad:
        assert nomad_release() < (1, 7) or nomad.api("/v1/operator/keyring/keys")
        agent = nomad.api("/v1/agent/self")
        assert agent["member"]["Tags"]["build"] == nomad_version()
        assert agent["config"]["TLSConfig"]["EnableRPC"]
        nomad.token = ""
        with pytest.raises(NomadError, match="403"):
            nomad.api("/v1/nodes")


@pytest.mark.nomad
def test_nomad_is_not_started_beside_another_interface(tmp_path, monkeypatch):
    monkeypatch.setattr(namespaces, "other_interfaces", lambda: ["eth0"])
    with pytest.raises(Inconclusive, match="eth0"):
        NomadAgent(tmp_path, server=True).start()


@pytest.mark.nomad
@pytest.mark.slow
def test_a_client_serves_and_can_write_no_cgroup_but_its_own(tmp_path):
    with (
        NomadAgent(tmp_path / "server", server=True),
        NomadAgent(tmp_path / "client", 1, client=True) as nomad,
    ):
        assert "ready" in nomad.cli("node", "status").stdout
        mounts = Path(f"/proc/{nomad.process.pid}/mounts").read_text().splitlines()
        writable = [m[1] for m in map(str.split, mounts) if "cgroup" in m[2] and m[3][:2] == "rw"]
        roots = {os.stat(f"/proc/{nomad.process.pid}/root{point}")[1:3] for point in writable}
        assert roots == {os.stat(own)[1:3] for own in nomad.cgroups.values()}
        assert bool(roots) == (nomad_release() >= (1, 7))

        run(nomad, job("kept"))
        [alloc] = wait_allocations(nomad, "kept", "running")
        [task] = processes(alloc)
        before = nomad.cgroups
        nomad.kill()
        nomad.start()
        nomad.wait_ready()
        assert nomad.cgroups == before
        for own in nomad.cgroups.values():
            members = (file.read_text().split() for file in Path(own).rglob("cgroup.procs"))
            assert any(str(task) in pids for pids in members)
        nomad.cli("job", "stop", "-detach", "kept")
        wait_allocations(nomad, "kept", "complete")
        assert events(nomad, alloc)[-3:] == ["Killing", "Terminated", "Killed"]
        assert processes(alloc) == set()


LEAVES_A_FROZEN_TASK = """
import contextlib, json, subprocess, pytest
from allocward.properties.lab import cgroups, namespaces
STACK = contextlib.ExitStack()
FREEZE = '''mkdir -p $0/nomad/task && cd $0/nomad/task && { sleep 1000 & echo $! >cgroup.procs; }
    if [ -e freezer.state ]; then echo FROZEN >freezer.state; else echo 1 >cgroup.freeze; fi'''

@pytest.mark.isolated
def test_it():
    made = cgroups.for_a_client(STACK)
    with open("made.json", "w") as file:
        json.dump(made, file)
    root = "/sys/fs/cgroup" if "" in made else "/sys/fs/cgroup/freezer"
    subprocess.run(namespaces.with_own_cgroups(made, ["sh", "-ec", FREEZE, root]), check=True)
"""


@pytest.mark.slow
def test_a_clients_cgroups_are_removed_even_with_a_frozen_task(tmp_path):
    need_namespaces()
    reason = cgroups.why_no_client()
    need(reason is None, f"cgroups ({reason})")
    assert "1 passed" in run_pytest(tmp_path, LEAVES_A_FROZEN_TASK)
    made = json.loads((tmp_path / "made.json").read_text()).values()
    assert made and not any(map(os.path.exists, made))


@pytest.mark.isolated
def test_read_only_cgroups_are_given_as_the_reason():
    need(cgroups.why_no_client() is None, "cgroups for a Nomad client")
    namespaces.make_cgroups_read_only()
    with pytest.raises(Inconclusive, match=r"needs cgroups of its own.*Read-only file system"):
        cgroups.for_a_client(contextlib.ExitStack())


def test_a_plain_user_is_told_that_a_newer_client_takes_root(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "only as root" in cgroups.why_no_client()


@pytest.mark.slow
@pytest.mark.parametrize(("in_ci", "outcome"), [("", "1 skipped"), ("true", "1 failed")])
def test_a_test_whose_client_can_have_no_cgroups_says_so(tmp_path, monkeypatch, in_ci, outcome):
    monkeypatch.setenv("CI", in_ci)
    text = f"from {cgroups.__name__} import NoCgroups\ndef test_it(): raise NoCgroups('why not')"
    said = run_pytest(tmp_path, text)
    assert outcome in said and "why not" in said


def test_every_test_has_a_dead_docker_host():
    command = [sys.executable, "-c", "import conftest, os; print(os.environ['DOCKER_HOST'])"]
    users = os.environ | {"DOCKER_HOST": "unix:///of/the/user.sock"}
    seen = subprocess.check_output(command, cwd=ROOT / "tests", env=users, text=True)
    assert seen == "unix:///dev/null/docker.sock\n"


@pytest.fixture
def decoy():
    """A socket where Docker's would be. The test's own mounts hide the machine's."""
    folder = Path("/var/run").resolve()
    subprocess.run([need_program("mount"), "-n", "-t", "tmpfs", "decoy", folder], check=True)
    assert list(folder.iterdir()) == []
    with socket.create_server(str(folder / "docker.sock"), family=socket.AF_UNIX) as listener:
        yield listener


# With its driver allowed, the plugin dials at once, and not now and then.
WITH_DOCKER = 'client { options = { "driver.allowlist" = "raw_exec,docker" } }\n'


def was_dialled(listener):
    return bool(select.select([listener], [], [], 0)[0])


@pytest.mark.nomad
@pytest.mark.slow
@pytest.mark.parametrize("users_host", [None, "unix:///var/run/docker.sock"])
@pytest.mark.parametrize("plugin", ["", 'plugin "docker" { config { allow_caps = [] } }'])
def test_an_agent_never_dials_docker(tmp_path, monkeypatch, decoy, users_host, plugin):
    """A `plugin` block replaces the lab's whole, so then only the environment protects."""
    monkeypatch.delenv("DOCKER_HOST")
    if users_host:
        monkeypatch.setenv("DOCKER_HOST", users_host)
    nomad = NomadAgent(tmp_path, server=True, client=True, config=WITH_DOCKER + plugin)
    nomad.start()
    wait_for(lambda: was_dialled(decoy) or nomad.api("/v1/nodes"), "the node to register")
    assert not was_dialled(decoy)
    assert nomad.api("/v1/nodes")[0]["Drivers"]["docker"]["Detected"] is False


@pytest.mark.nomad
@pytest.mark.slow
def test_the_decoy_hears_an_agent_that_is_sent_to_it(tmp_path, decoy):
    plugin = f'plugin "docker" {{ config {{ endpoint = "unix://{decoy.getsockname()}" }} }}'
    NomadAgent(tmp_path, server=True, client=True, config=WITH_DOCKER + plugin).start()
    assert wait_for(lambda: was_dialled(decoy), "Nomad to dial the decoy")
