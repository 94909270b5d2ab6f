"""Whose the data directory is, who may enter it, and what happens when it goes."""

import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.needs import ROOT, need
from support.supervised import Node, events, job, kill, pids, task, until

pytestmark = pytest.mark.isolated

NOBODY = 65534
SLEEP = ("sleep", "3600")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.stat().st_mode) for p in (folder, *folder.rglob("*"))}


def as_stranger(*command):
    return subprocess.run(command, user=NOBODY - 1, capture_output=True, cwd="/").returncode == 0


@pytest.fixture
def public_node():
    """Other users can reach the place where its data directory is to be."""
    need(int(Path("/proc/self/uid_map").read_text().split()[2]) > NOBODY, "real root")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        os.chmod(name, 0o755)
        node = Node(Path(name), Path(name, "var", "lib", "data"))
        yield node
        node.close()


@pytest.mark.parametrize("umask", [0o000, 0o022, 0o027, 0o077], ids=oct)
def test_modes_do_not_follow_the_umask_and_the_task_gets_it(public_node, umask):
    node = public_node
    os.umask(umask)
    node.start()
    template = {"DestPath": "local/conf/x", "EmbeddedTmpl": "rendered\n"}
    script = (
        "set -e; umask; cat $NOMAD_TASK_DIR/conf/x; touch local/a $NOMAD_ALLOC_DIR/data/b; "
        "ls $NOMAD_ALLOC_DIR/logs/main.stdout.0 >/dev/null; exec sleep 3600"
    )
    node.submit(job("web", task(script, User="nobody", Templates=[template])))
    [running] = node.wait_for("running")
    [pid] = until(lambda: pids(*SLEEP))
    assert node.logs(running).split() == [f"{umask:04o}", "rendered"]
    folder = node.data_dir / "alloc" / running["ID"]
    assert [mode(path) for path in (node.data_dir, folder.parent, folder)] == [0o711] * 3
    assert mode(folder / "alloc" / "logs" / "main.stdout.0") == 0o644
    others = (path for path in node.data_dir.iterdir() if path.name != "alloc")
    assert {path.name: mode(path) for path in others if mode(path) & 0o077} == {}
    assert not as_stranger("ls", folder.parent)
    assert not as_stranger("ls", folder / "main" / "secrets")
    assert running["ID"][9:] not in Path(f"/proc/{pid}/cgroup").read_text()


def test_an_existing_alloc_directory_is_closed_to_listing(node):
    node.submit(job("once", task("true"), kind="batch"))
    node.wait_for("complete")
    node.crash()
    (node.data_dir / "alloc").chmod(0o755)
    node.start()
    assert mode(node.data_dir / "alloc") == 0o711


def test_a_directory_that_keeps_the_tasks_user_out_is_named(public_node):
    node = public_node.start()
    node.data_dir.parent.chmod(0o750)
    node.submit(job("web", task("true", User="nobody")))
    [failed] = node.wait_for("failed")
    said = f"{node.data_dir.parent}: the task's user may not enter it"
    assert [event for event in events(failed) if said in event["DisplayMessage"]]


def test_a_task_does_not_inherit_the_agents_oom_score_adj(idle_node):
    Path("/proc/self/oom_score_adj").write_text("500")
    node = idle_node.start()
    node.submit(job("once", task("cat /proc/self/oom_score_adj"), kind="batch"))
    assert node.logs(node.wait_for("complete")[0]) == "0\n"
    assert Path(f"/proc/{node.keeper()}/oom_score_adj").read_text() == "500\n"


def test_the_unit_gives_tasks_as_many_descriptors_as_nomads():
    assert "\nLimitNOFILE=65536\n" in (ROOT / "systemd" / "allocward.service").read_text()


def test_a_deleted_data_directory_is_reported_with_the_tasks_that_run_on(idle_node):
    node = idle_node.start()
    policy = {"RestartPolicy": {"Attempts": 1, "Delay": 0}}
    node.submit(job("web", task("exec sleep 3600"), group=policy))
    node.wait_for("running")
    [pid] = until(lambda: pids(*SLEEP))
    keeper = node.keeper()
    shutil.rmtree(node.data_dir)
    until(lambda: f"the data directory {node.data_dir} has been deleted" in node.log.read_text())
    assert f"PIDs: {pid}\n" in node.log.read_text()
    cgroups = Path(f"/proc/{pid}/cgroup").read_text()
    kill(keeper)
    kill(pid)
    homes = [f"*{Path(line.split(':')[2]).parent}" for line in cgroups.split() if "main" in line]
    until(lambda: not any(list(Path("/sys/fs/cgroup").glob(home)) for home in homes))
    node.process.terminate()
    assert node.process.wait(60) == 0
    assert not node.data_dir.exists()  # Neither a restart nor a new keeper has made it again.


@pytest.mark.parametrize("name", ["", "state.db", "agent.lock", "agent.1.sock"])
@pytest.mark.slow
def test_a_part_that_is_moved_away_is_reported_until_it_is_back(node, tmp_path, name):
    (node.data_dir / name).rename(tmp_path / "away")
    said = f"{node.data_dir / name} has been deleted, moved or replaced"
    until(lambda: said in node.log.read_text())
    (tmp_path / "away").rename(node.data_dir / name)
    until(lambda: "is whole again" in node.log.read_text())
    node.submit(job("once", task("true"), kind="batch"))
    node.wait_for("complete")


def test_a_deleted_folder_is_reported(node):
    folders = [node.data_dir / name for name in ("alloc", "events", "keeper")]
    for folder in folders:
        folder.rename(node.folder / folder.name)
    until(lambda: all(f"{each} has been deleted" in node.log.read_text() for each in folders))


CLIENT = ("client/client-id", "client/state.db", f"alloc/{'0' * 8}-0000-0000-0000-{'0' * 12}/x")
SERVER = ("server/node-id", "server/raft/raft.db")


@pytest.mark.parametrize(
    ("files", "part"),
    [(CLIENT, ""), (CLIENT[:2], ""), (SERVER, ""), (CLIENT, "client"), (CLIENT, "alloc"),
     (SERVER, "server")],
)  # fmt: skip
def test_nomads_data_directory_is_named_and_left_untouched(tmp_path, files, part):
    theirs = tmp_path / "nomad"
    for name in files:
        (theirs / name).parent.mkdir(parents=True, exist_ok=True)
        (theirs / name).write_bytes(bytes(64))
    before, node = snapshot(theirs), Node(tmp_path, theirs / part)
    for words in (["agent"], ["run", node.file(job("once", task("true"), kind="batch"))]):
        said = node.cli(*words, status=2)
        assert f"{theirs / part} is Nomad's data directory" in said
        assert "damaged" not in said
    assert snapshot(theirs) == before


def test_no_lock_is_left_in_a_directory_that_is_refused(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "state.db").write_text("somebody else's")
    Node(tmp_path).cli("agent", status=2)
    assert os.listdir(tmp_path / "data") == ["state.db"]
