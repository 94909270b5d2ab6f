"""The keeper's journal, as a file."""

import os
from pathlib import Path

import pytest

from allocward.impl.keeper import journal
from allocward.impl.keeper.journal import Journal, RunRecord, read_records
from allocward.impl.keeper.logs import LogSpec
from allocward.impl.keeper.poller import Poller
from allocward.impl.keeper.tasks import Tasks

SAMPLE = Path(__file__).parents[1] / "data" / "keeper" / "journal-1"
WEB = RunRecord("a/web", ("boot", 10, 500, 77), LogSpec("/data/logs", "web", 3, 1 << 20), True)
BATCH = RunRecord("b/batch", ("boot", 11, 501, None))


@pytest.fixture(autouse=True)
def in_own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_first_format_is_still_read():
    ended = BATCH._replace(ended=True, code=137, signal=9, oom=True, at=1_700_000_000_000_000_000)
    assert read_records(SAMPLE) == {"a/web": WEB, "b/batch": ended}


def test_a_write_torn_at_any_byte_spoils_only_itself():
    first, torn, last = (
        journal.line_of(record._asdict()) for record in (WEB, WEB._replace(key="torn"), BATCH)
    )
    for cut in range(len(torn)):
        for padding in (b"", b"\0\0\0"):
            Path("journal").write_bytes(first + torn[:cut] + padding + last)
            assert read_records("journal") == {"a/web": WEB, "b/batch": BATCH}


def test_no_damaged_byte_is_believed():
    line = journal.line_of(WEB._asdict())
    for at in range(1, len(line)):
        Path("journal").write_bytes(line[:at] + bytes([line[at] ^ 1]) + line[at + 1 :])
        assert read_records("journal") == {}


def test_a_change_belongs_to_one_run():
    Path("journal").write_bytes(
        journal.line_of(WEB._asdict()) + journal.change_line("a/web", 9, {"ran": False})
    )
    assert read_records("journal") == {"a/web": WEB}


def test_it_stays_bounded(monkeypatch):
    monkeypatch.setattr(os, "fdatasync", lambda _: None)
    tasks = Tasks(Poller(), pytest.fail)
    log: Journal = tasks._journal
    log.add_durably([WEB])
    for _ in range(2 * journal.SLACK_LINES):
        log.add_durably([BATCH])
        log.change(BATCH.key, ended=True, code=0)
        log.remove(BATCH.key)
        tasks.save(attended=True)
    assert Path("journal").read_bytes().count(b"\n") <= journal.SLACK_LINES + 4
    assert read_records("journal") == {"a/web": WEB}
