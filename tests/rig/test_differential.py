"""On healthy job files, allocward and real Nomad record the same, but for docs/differences.md."""

import shutil
import subprocess
from contextlib import closing

import pytest

from allocward.formats.node_offers import CNI_PLUGINS
from allocward.properties.lab.container_client import ContainerClient
from allocward.properties.lab.engine import BUSYBOX_IMAGE, PAUSE_IMAGE, LabEngine
from allocward.properties.lab.nomad import NomadAgent
from support import differential
from support.differential import STOP, on_both
from support.needs import ROOT
from support.networks import own_machine, plugins_with
from support.supervised import Node

__all__ = ["own_machine"]
pytestmark = [pytest.mark.nomad, pytest.mark.slow]

RECORDED, OWN = ROOT / "tests/data/recordings", ROOT / "tests/data/differential"
NOMAD_ONLY = """log_json = true
client {
  gc_disk_usage_threshold  = 100
  gc_inode_usage_threshold = 100
}
"""

# The n-th command is given once the tasks have started n times.
JOBS = {
    "batch-success": [],
    "restarts-mode-fail": [],
    "missing-binary": [],
    "many-events-truncated": [],
    "lifecycle-hooks": [],
    "sibling-failure": [],
    "leader": [],
    "failed-prestart": [],
    "failing-check": [],
    "service-exits": [],
    "service-stop": [STOP],
    "kill-timeout": [STOP],
    "shutdown-delay": [STOP],
    "signalled": [("alloc", "signal", "-s", "SIGTERM", "{alloc}", "main")],
    "alloc-restart": [("alloc", "restart", "{alloc}"), STOP],
    "alloc-restart-all-tasks": [("alloc", "restart", "-all-tasks", "{alloc}"), STOP],
}
SIGNAL = ("alloc", "signal", "-s", "SIGUSR1", "{alloc}", "main")
CONFINED = {
    **{job: JOBS[job] for job in ("restarts-mode-fail", "missing-binary", "lifecycle-hooks")},
    "kill-timeout": [STOP],
    "traps-signals": [("alloc", "restart", "{alloc}"), SIGNAL],
    "out-of-memory": [],
    "looks-around": [],
}
# A driver, or bridge mode. The job files of a driver are those of `raw_exec`, changed to name it.
KINDS = {
    "exec": CONFINED,
    "docker": CONFINED | {"missing-image": [], "container-options": []},
    "bridge": {"bridge-shared": [], "bridge-mapped": [STOP], "bridge-exec": [STOP]},
}


def file_of(job):
    recorded = RECORDED / job / "job.nomad.hcl"
    return recorded if recorded.exists() else OWN / f"{job}.nomad.hcl"


def assert_same(ours, theirs):
    for job in ours:
        assert ours[job]._asdict() == theirs[job]._asdict(), job


def test_healthy_jobs_get_the_same_events_and_statuses(tmp_path):
    (tmp_path / "ours").mkdir()
    with (
        NomadAgent(tmp_path / "nomad", server=True, client=True, config=NOMAD_ONLY) as agent,
        closing(Node(tmp_path / "ours")) as node,
    ):
        jobs = {job: (file_of(job), commands) for job, commands in JOBS.items()}
        ours, theirs = on_both(node.start(), agent, jobs)
    assert {each.status for each in ours.values()} == {"complete", "failed"}
    assert_same(ours, theirs)


def as_run_by(driver, job, folder):
    text = file_of(job).read_text()
    if '"raw_exec"' in text and driver != "bridge":
        image = f'\nimage = "{BUSYBOX_IMAGE}"' * (driver == "docker")
        text = text.replace('"raw_exec"', f'"{driver}"').replace("config {", "config {" + image)
    (path := folder / f"{job}.nomad.hcl").write_text(text)
    return path


def client_settings(folder):
    """For both. Nomad copies the root of each `exec` task, so that is only busybox."""
    for name in ("bin", "etc", "volume"):
        (folder / name).mkdir(0o755)
    busybox = shutil.copy("/bin/busybox", folder / "bin")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (folder / "bin" / name).symlink_to("busybox")
    shutil.copy("/etc/passwd", folder / "etc")
    (folder / "volume/note").write_text("from the host\n")
    # Debian's plugins name no version, and Nomad 1.9 then places nothing in bridge mode.
    versioned = '[ "$CNI_COMMAND" ] && exec "$REAL"; echo "CNI plugin v1.0.0"'
    [plugins] = plugins_with(folder / "cni", **dict.fromkeys(CNI_PLUGINS, versioned))
    return f"""client {{
      cni_path = "{plugins}"
      chroot_env {{
        "{folder}/bin" = "/bin"
        "{folder}/etc" = "/etc"
      }}
      host_volume "notes" {{
        path = "{folder}/volume"
      }}
    }}
    """


@pytest.mark.docker
@pytest.mark.usefixtures("own_machine")
@pytest.mark.parametrize("kind", KINDS)
def test_so_do_containers_isolated_tasks_and_bridge_networks(kind, tmp_path):
    settings = client_settings(tmp_path)
    plugin = f'endpoint = "{LabEngine.endpoint}"\ninfra_image = "{PAUSE_IMAGE}"'
    (config := tmp_path / "ours.hcl").write_text(
        f'{settings}plugin "docker" {{\nconfig {{\n{plugin}\n}}\n}}'
    )
    jobs = {job: (as_run_by(kind, job, tmp_path), asked) for job, asked in KINDS[kind].items()}
    with (
        LabEngine(tmp_path / "engine"),
        ContainerClient(tmp_path / "nomad", server=True, config=NOMAD_ONLY + settings) as agent,
        closing(Node(tmp_path)) as node,
    ):
        ours, theirs = on_both(
            node.start("--config", config, "--network-interface", "lo"), agent, jobs
        )
    assert_same(ours, theirs)
    assert all(ours[job].seen for job in jobs if "/alloc/data" in file_of(job).read_text())
    assert all(ours[job].seen["page"] for job in jobs if "HOST_ADDR" in file_of(job).read_text())


def test_a_failed_job_is_run_again_if_nomad_lost_its_executor(tmp_path, monkeypatch):
    real, runs = differential.outcome, []

    def lost_at_first(supervisor, *plan):
        found = real(supervisor, *plan)
        if isinstance(supervisor, differential.Nomad):
            runs.append(found)
            if len(runs) == 1:
                return found._replace(seen={"error": [differential.LOST_EXECUTOR]})
        return found

    monkeypatch.setattr(differential, "outcome", lost_at_first)
    with (
        NomadAgent(tmp_path / "nomad", server=True, client=True, config=NOMAD_ONLY) as agent,
        closing(Node(tmp_path)) as node,
    ):
        jobs = {"sibling-failure": (file_of("sibling-failure"), [])}
        assert_same(*on_both(node.start(), agent, jobs))
    assert [each.status for each in runs[:2]] == ["failed", "failed"]
