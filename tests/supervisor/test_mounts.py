"""What a task has mounted in its directories is not the agent's to delete or to change."""

import json
import stat
import subprocess

import pytest

from support.supervised import job, task, until

pytestmark = pytest.mark.isolated


@pytest.fixture
def precious(tmp_path):
    folder = tmp_path / "precious"
    (folder / "sealed").mkdir(parents=True)
    for number in range(20):
        (folder / f"{number}.txt").write_text(str(number))
    (folder / "sealed").chmod(0o500)
    folder.chmod(0o750)
    return folder


def contents(folder):
    return {
        path: (path.stat().st_mode, path.stat().st_uid) for path in (folder, *folder.rglob("*"))
    }


@pytest.mark.parametrize(
    ("source", "point"),
    [
        ("", "main/local/data"),
        ("", "main/local"),
        ("", "alloc/data"),
        ("", "main/local/a b/" + "deep/" * 30 + "data"),
        ("/0.txt", "main/local/file"),
        ("", "."),
    ],
    ids=["beneath-local", "local", "shared", "deep", "file", "whole"],
)
def test_collection_enters_no_mount_and_says_what_is_left(node, precious, source, point):
    before = contents(precious)
    make = "touch" if source else "mkdir -p"
    script = (
        f"cd ..; touch main/tmp/junk; {make} '{point}'; mount --bind {precious}{source} '{point}'"
    )
    node.submit(job("mounts", task(script), kind="batch"))
    [done] = node.wait_for("complete")
    folder = node.data_dir / "alloc" / done["ID"]
    for _ in range(2):
        said = node.cli("gc", status=3)
        assert "Collected 0" in said
        assert f"allocation {done['ID'][:8]} is not collected: {folder}" in said
        assert "is a mount point" in said
    assert "is a mount point" in node.log.read_text()
    assert contents(precious) == before
    assert not (folder / "main" / "tmp").exists()
    assert not json.loads(node.cli("status", "-json", done["ID"]))["allocations"][0]["Collected"]
    subprocess.run(["umount", folder / point], check=True)
    assert "Collected 1" in node.cli("gc")
    assert not folder.exists()
    assert contents(precious) == before


def test_collection_over_the_limit_goes_on_past_an_allocation_with_a_mount(idle_node, precious):
    node, before = idle_node.start("--max-finished", "0"), contents(precious)
    node.submit(job("mounts", task(f"mount --bind {precious} local"), kind="batch"))
    until(lambda: "is a mount point" in node.log.read_text())
    node.submit(job("plain", task("true"), kind="batch"))
    until(lambda: [each["ID"] for each in node.status()["jobs"]] == ["mounts"])
    assert node.log.read_text().count("is a mount point") == 1
    assert contents(precious) == before


@pytest.mark.parametrize("point", ["local", "../alloc/data", "../alloc/tmp"])
def test_a_restart_changes_no_mode_on_a_mount(node, precious, point):
    before = contents(precious)
    script = f"[ -e {point}/0.txt ] || {{ mount --bind {precious} {point}; exit 1; }}"
    policy = {"RestartPolicy": {"Attempts": 1, "Delay": 0}}
    node.submit(job("mounts", task(script), kind="batch", group=policy))
    [done] = node.wait_for("complete")
    assert done["TaskStates"]["main"]["Restarts"] == 1
    assert contents(precious) == before
    assert stat.S_IMODE(precious.stat().st_mode) == 0o750
