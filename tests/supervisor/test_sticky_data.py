"""`sticky` and `migrate` carry data to the replacement, on real directories and processes."""

import asyncio
import itertools
import os
import subprocess
from pathlib import Path

import pytest

from allocward.formats.assignment import Assignment
from allocward.formats.job import Job
from allocward.impl.host.directories import Directories
from allocward.impl.prepare.migration import mark_for_removal, move_data
from allocward.impl.threads import Background
from allocward.model.events import On
from support.supervised import SECOND, job, task, until

COUNTS = """for d in "$NOMAD_ALLOC_DIR/data" "$NOMAD_TASK_DIR" "$NOMAD_ALLOC_DIR/tmp"; do
echo x >> "$d/runs"; printf '%s ' $(wc -l < "$d/runs"); done; echo; """
STICKY = {"EphemeralDisk": {"Sticky": True}}


def counter(version, group, then="exec sleep 3600"):
    return job("counter", task(COUNTS + then, Env={"V": str(version)}), group=group)


def counts_of_version(node, version):
    def running():
        return [each for each in node.allocations("running") if each["JobVersion"] == version]

    [allocation] = until(running)
    return until(lambda: node.logs(allocation)).split()


@pytest.mark.isolated
def test_data_outlasts_updates_only_if_the_job_asks_for_that(idle_node):
    node = idle_node.start("--max-finished", 0)
    disks = [{}, STICKY, {"EphemeralDisk": {"Migrate": True}}, {}]
    for version, (disk, runs) in enumerate(zip(disks, "1231", strict=True)):
        node.submit(counter(version, disk))
        assert counts_of_version(node, version) == [runs, runs, "1"]
    until(lambda: len(list((node.data_dir / "alloc").iterdir())) == 1, "the old ones to go")


@pytest.mark.isolated
def test_data_is_kept_through_collections_while_a_failed_allocation_awaits_its_replacement(
    idle_node,
):
    node = idle_node.start("--max-finished", 0)
    policy = {"Unlimited": True, "Delay": 3600 * SECOND, "DelayFunction": "constant"}
    group = STICKY | {"ReschedulePolicy": policy}
    node.submit(counter(0, group, then="exit 1"))
    node.wait_for("failed")
    node.crash()
    node.start("--max-finished", 0).cli("gc")
    node.submit(counter(1, group))
    assert counts_of_version(node, 1) == ["2", "2", "1"]


@pytest.fixture
def previous(tmp_path):
    for place in ("alloc/data", "a/local", "b/local", "a/secrets"):
        (tmp_path / "old" / place).mkdir(parents=True)
        (tmp_path / "old" / place / "file").write_text(place)
    return tmp_path / "old"


def files(directory):
    return sorted(path.read_text() for path in directory.rglob("file"))


class Killed(BaseException):
    pass


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_move_that_is_cut_short_at_any_call_is_finished_by_the_next(
    previous, monkeypatch, is_replaced
):
    for fatal in itertools.count():
        calls, new = itertools.count(), previous.with_name(f"new{fatal}")

        def dying(real, calls=calls, fatal=fatal):
            def call(*arguments, **options):
                if next(calls) == fatal:
                    raise Killed
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("mkdir", "chmod", "rename", "fsync", "symlink", "unlink"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                move_data(previous, new, "ab")
                break
            except Killed:
                pass
        if is_replaced:
            stopped, new = new, new.with_name(f"newer{fatal}")
            if not move_data(stopped, new, "ab"):  # That is told, and only if nothing has moved.
                assert files(stopped) == files(new) == []
                continue
        else:
            assert move_data(previous, new, "ab")
        assert files(new) == ["a/local", "alloc/data", "b/local"]
        previous = new
    assert fatal > 9


def test_a_part_of_the_data_is_not_handed_on(previous, tmp_path):
    (tmp_path / "stopped").mkdir()
    (tmp_path / "stopped/b").touch()
    with pytest.raises(FileExistsError):
        move_data(previous, tmp_path / "stopped", "ab")
    assert files(tmp_path / "stopped") == ["a/local", "alloc/data"]
    mark_for_removal(previous)
    assert not move_data(tmp_path / "stopped", tmp_path / "new", "ab")


def test_a_link_is_not_carried_over(previous, tmp_path):
    (previous / "a/local").rename(tmp_path / "elsewhere")
    (previous / "a/local").symlink_to(tmp_path / "elsewhere")
    assert move_data(previous, tmp_path / "new", "abc")
    assert not os.path.lexists(tmp_path / "new/a/local")
    assert files(tmp_path / "new") == ["alloc/data", "b/local"]


@pytest.mark.isolated
def test_a_mount_is_left_where_it_is(previous, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "none", previous / "a/local"], check=True)
    assert move_data(previous, tmp_path / "new", "ab")
    assert files(tmp_path / "new") == ["alloc/data", "b/local"]


def test_nothing_is_taken_from_a_directory_whose_removal_has_begun(previous, tmp_path):
    mark_for_removal(previous)
    assert not move_data(previous, tmp_path / "new", "ab")
    assert not (tmp_path / "new").exists()


def test_a_failed_move_is_explained_once_and_tried_again(previous, tmp_path):
    (tmp_path / "alloc").mkdir()
    previous.rename(tmp_path / "alloc/old")
    obstacle = Path(tmp_path, "alloc/new/a")
    obstacle.parent.mkdir()
    obstacle.touch()
    sticky = Job.model_validate(job("j", task("true", "a"), group=STICKY))

    async def answers():
        posted = asyncio.Queue()
        host = Directories(lambda _, event: posted.put_nowait(event), tmp_path, Background())
        for attempt, earlier in enumerate(["old", "old", "old", "absent"]):
            if attempt == 2:
                obstacle.unlink()
            host.migrate(Assignment("new", "new", 0, sticky, "g", previous_id=earlier))
            event = await posted.get()
            yield event.kind, event.notice and event.notice.message

    async def gathered():
        return [answer async for answer in answers()]

    first, second, third, fourth = asyncio.run(gathered())
    assert first[0] is On.MIGRATION_FAILED
    assert "cannot be moved here yet" in first[1]
    assert (second, third) == ((On.MIGRATION_FAILED, None), (On.MIGRATED, None))
    assert fourth[0] is On.MIGRATED
    assert "did not come" in fourth[1]
    assert files(tmp_path / "alloc/new") == ["a/local", "alloc/data"]
