"""A full disk and a bad store give a clear error, kill no task and destroy nothing."""

import contextlib
import shutil
import sqlite3
import subprocess

import pytest

from support.supervised import Node, events, job, pids, task, terminated, until

pytestmark = pytest.mark.isolated

SLEEP = ("sleep", "3600")
WEB = job("web", task("exec sleep 3600"))


@pytest.fixture
def small(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    with contextlib.closing(Node(tmp_path, disk / "data")) as node:
        yield node.start()
        (disk / "filler").unlink(missing_ok=True)


def fill(node):
    with contextlib.suppress(OSError), open(node.data_dir.parent / "filler", "ab", 0) as filler:
        while True:
            filler.write(bytes(4096))


def test_a_full_disk_refuses_new_work_but_not_a_stop(small):
    small.submit(WEB)
    [web] = small.wait_for("running")
    [pid] = until(lambda: pids(*SLEEP))
    fill(small)
    assert "the disk is full" in small.submit(job("more", task("true")), status=2)
    assert "the disk is full" in small.submit(job("web", task("changed")), status=2)
    assert pids(*SLEEP) == [pid]
    assert [each["ID"] for each in small.status()["jobs"]] == ["web"]
    small.cli("job", "stop", "web")
    assert small.wait_for("complete")[0]["ID"] == web["ID"]
    assert "Collected 1" in small.cli("gc")


@pytest.mark.parametrize("end", ["kill", pytest.param("terminate", marks=pytest.mark.slow)])
def test_an_agent_that_starts_on_a_full_disk_re_adopts(small, end):
    small.submit(WEB)
    [before] = small.wait_for("running")
    [pid] = until(lambda: pids(*SLEEP))
    getattr(small.process, end)()
    small.process.wait()
    fill(small)
    assert events(small.start().wait_for("running")[0]) == events(before)
    small.cli("job", "stop", "web")
    assert terminated(small.wait_for("complete")[0])[0]["Signal"] == 2
    assert pid not in pids(*SLEEP)


def test_with_the_reserve_gone_too_an_exit_waits_until_there_is_room(small, tmp_path):
    go = tmp_path / "go"
    small.submit(WEB)
    small.submit(job("once", task(f"until [ -e {go} ]; do sleep 0.02; done; exit 7"), kind="batch"))
    small.wait_for("running", 2)
    [pid] = until(lambda: pids(*SLEEP))
    small.process.terminate()
    small.process.wait()
    (small.data_dir / "reserve").write_bytes(b"")
    fill(small)
    go.touch()
    small.start()
    assert "the disk is full" in small.cli("status")
    assert "the disk is full" in small.cli("job", "stop", "web", status=2)
    (small.data_dir.parent / "filler").unlink()
    assert terminated(small.wait_for("failed")[0])[0]["ExitCode"] == 7
    assert small.status()["store_error"] is None
    assert pids(*SLEEP) == [pid]
    assert small.log.read_text().count("tasks keep running, and changes wait") == 1


def from_the_future(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (from_the_future, "from a newer allocward"),
        (lambda path: path.write_bytes(b"garbage" * 1000), "is damaged"),
        (lambda path: path.unlink(), "it is missing"),
    ],
)
def test_a_bad_store_is_refused_and_its_tasks_live(node, tmp_path, harm, message):
    node.submit(WEB)
    [before] = node.wait_for("running")
    [pid] = until(lambda: pids(*SLEEP))
    node.process.terminate()
    node.process.wait()
    store = node.data_dir / "state.db"
    shutil.copy(store, tmp_path / "backup")
    harm(store)
    assert message in node.cli("agent", status=2)
    assert pids(*SLEEP) == [pid]
    shutil.copy(tmp_path / "backup", store)
    assert events(node.start().wait_for("running")[0]) == events(before)
    assert pids(*SLEEP) == [pid]
