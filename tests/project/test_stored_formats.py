"""The small files of a data directory, as version 1 wrote them. The samples never change."""

import shutil

import pytest

from allocward.impl.cluster.secret import node_secret
from allocward.impl.keeper import journal
from allocward.impl.prepare import records
from allocward.traces.replay import replay_paths
from support.needs import ROOT

DATA = ROOT / "tests" / "data"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "side-files-v1", tmp_path / "data")


def test_the_keepers_journal(folder):
    (record,) = journal.read_records(folder / "journal").values()
    assert (record.key, record.process, record.logs.task) == ("a/web", ("boot", 7, 100, 55), "web")
    assert (record.ended, record.code, record.signal, record.oom) == (True, 137, 9, True)


def test_a_preparation_record(folder):
    assert records.load_record(folder, "web") == records.Record(True, 2, True, {"K": "v"})


def test_the_node_secret(folder):
    assert node_secret(folder, "n") == "00000000-0000-4000-8000-000000000000"


def test_the_event_log():
    result = replay_paths([DATA / "store-v1" / "events"])
    assert (result.verdict, result.observations > 10) == ("holds", True)
