"""The event log's files."""

import contextlib

from allocward.impl.event_files import FILES, EventFiles


def contents(folder):
    return [path.read_text() for path in sorted((folder / "events").iterdir())]


def test_the_newest_files_are_kept_in_order_across_restarts(tmp_path):
    for number in range(40):
        with contextlib.closing(EventFiles(tmp_path, file_bytes=12)) as files:
            files.write(f"{number:02}\n")
    assert "".join(contents(tmp_path)).split() == [str(n) for n in range(40 - 4 * FILES, 40)]


def test_lines_wait_while_they_cannot_be_written(tmp_path, caplog):
    (tmp_path / "events").touch()
    with contextlib.closing(EventFiles(tmp_path)) as files:
        files.write("one\n")
        files.write("two\n")
        (tmp_path / "events").unlink()
        files.write("three\n")
    assert contents(tmp_path) == ["one\ntwo\nthree\n"]
    assert len(caplog.records) == 1


def test_half_a_line_from_a_power_cut_spoils_no_other(tmp_path):
    for text in ("whole\nha", "next\n"):
        with contextlib.closing(EventFiles(tmp_path)) as files:
            files.write(text)
    assert contents(tmp_path) == ["whole\nha", "next\n"]
