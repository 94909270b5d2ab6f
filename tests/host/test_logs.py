"""Rotating logs, and reading them back."""

import random

import pytest

from allocward.impl.keeper.logs import LogSpec, RotatedFile
from allocward.impl.prepare.layout import log_dir
from allocward.impl.task_logs import LogReader
from allocward.model.events import On
from support.host_bench import shell

MIB = 1 << 20


@pytest.fixture
def logs(tmp_path):
    log_dir(tmp_path).mkdir(parents=True)
    return log_dir(tmp_path)


def rest(reader):
    return b"".join(iter(reader.read, b""))


def sizes(directory):
    return {path.name: path.stat().st_size for path in directory.glob("*.stdout.*[0-9]")}


@pytest.mark.parametrize("seed", range(20))
def test_any_output_is_kept_in_order_and_within_limits(tmp_path, logs, seed):
    draw = random.Random(seed)
    spec = LogSpec(str(logs), "t", draw.randint(1, 4), 400)
    written = followed = b""
    file = RotatedFile(spec, "stdout")
    with LogReader(tmp_path, "t", "stdout") as follower:
        for _ in range(60):
            data = bytes(draw.choices(b"ab\n", [20, 20, seed % 4], k=draw.randint(1, 290)))
            if draw.random() < 0.2:  # a new keeper
                file = RotatedFile(spec, "stdout")
            file.write(data)
            written += data
            followed += rest(follower)
            assert len(sizes(logs)) <= spec.max_files
            assert max(sizes(logs).values()) <= spec.max_bytes
    assert followed == written
    with LogReader(tmp_path, "t", "stdout") as reader:
        kept = rest(reader)
    assert written.endswith(kept)
    assert len(kept) > 300 * (spec.max_files - 1)


def test_files_end_with_whole_lines(logs):
    text = b"".join(b"line %d\n" % number for number in range(500))
    file = RotatedFile(LogSpec(str(logs), "t", 100, 400), "stdout")
    for start in range(0, len(text), 37):
        file.write(text[start : start + 37])
    assert len(sizes(logs)) > 10
    assert all(path.read_bytes().endswith(b"\n") for path in logs.iterdir())


@pytest.mark.parametrize("text", [b"", b"one", b"\n\n\n", b"a\nbb\n\nccc\ndd\n", b"a\nbb\nccc\nd"])
def test_seeking_across_files(tmp_path, logs, text):
    for index, start in enumerate(range(0, len(text) + 3, 3), 8):
        (logs / f"t.stdout.{index}").write_bytes(text[start : start + 3])
    (logs / "t.stdout.1.stdout.0").write_bytes(b"of a task named t.stdout.1")
    lines = text.splitlines(keepends=True)
    with LogReader(tmp_path, "t", "stdout") as reader:
        for count in range(8):
            reader.seek_last_lines(count)
            assert rest(reader) == b"".join(lines[-count:] if count else [])
        for offset in range(-20, 20):
            reader.seek(offset)
            assert rest(reader) == text[offset:]


def test_following_a_log_that_is_yet_to_come_then_truncated(tmp_path):
    with LogReader(tmp_path, "t", "stdout") as reader:
        reader.seek_last_lines(10)
        assert rest(reader) == b""
        log_dir(tmp_path).mkdir(parents=True)
        for text in (b"a long first line\n", b"short\n"):
            (log_dir(tmp_path) / "t.stdout.0").write_bytes(text)
            assert rest(reader) + rest(reader) == text


@pytest.mark.isolated
def test_a_flood_keeps_its_limits_and_starves_nobody(bench):
    bench.launch(["/usr/bin/yes"], "flood", LogConfig={"MaxFiles": 2, "MaxFileSizeMB": 1})
    directory = log_dir(bench.task_dir("flood").parent)
    bench.until(lambda: not (directory / "t.stdout.0").exists())
    assert bench.run(["/usr/bin/seq", "100000"]).code == 0
    assert bench.output().split() == [str(number) for number in range(1, 100_001)]
    bench.signal("SIGKILL", "flood")
    bench.expect(On.EXITED, "flood")
    bench.sweep("flood")
    assert len(sizes(directory)) == 2
    assert max(sizes(directory).values()) <= MIB


@pytest.mark.isolated
def test_output_is_whole_across_rotations_and_restarts(bench):
    for _ in range(2):
        bench.run(["/usr/bin/seq", "300000"], LogConfig={"MaxFileSizeMB": 1})
    assert bench.output() == "".join(f"{number}\n" for number in range(1, 300_001)) * 2


@pytest.mark.isolated
def test_disabled_logs_make_no_files(bench):
    assert bench.run(shell("seq 100000"), LogConfig={"Disabled": True}).code == 0
    assert not list(log_dir(bench.task_dir().parent).iterdir())


@pytest.mark.isolated
def test_an_escaped_writer_cannot_hold_up_a_sweep(uncontained):
    uncontained.run(shell("setsid sh -c 'touch up; exec yes' & while [ ! -e up ]; do :; done"))
    assert len(uncontained.other_processes()) == 1
    uncontained.close()
    uncontained.until(lambda: uncontained.keeper() is None)
