"""The small files of a data directory, as version 1 wrote them. The samples never change."""

import json
import re
import shutil
from pathlib import Path

import pytest

from allocward.formats import event_log
from allocward.formats.errors import InputError
from allocward.impl.cluster import secret
from allocward.impl.drivers.docker.record import RecordFile
from allocward.impl.keeper import journal
from allocward.impl.linux import cgroups
from allocward.impl.network import records as network_records
from allocward.impl.prepare import records
from allocward.impl.store import database
from allocward.impl.templates import variables
from allocward.properties import scenario
from allocward.traces.readers import document
from allocward.traces.replay import replay_paths, replay_text
from support.needs import ROOT

DATA = ROOT / "tests" / "data"
EVENTS = (DATA / "store-v1/events/000001.log").read_text()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(DATA / "side-files-v1", tmp_path / "data")


def test_the_keepers_journal(folder):
    (record,) = journal.read_records(folder / "journal").values()
    assert (record.key, record.process, record.logs.task) == ("a/web", ("boot", 7, 100, 55), "web")
    assert (record.ended, record.code, record.signal, record.oom) == (True, 137, 9, True)


def test_a_preparation_record(folder):
    assert records.load_record(folder, "web") == records.Progress(True, 2, True, {"K": "v"})


def test_a_preparation_record_with_templates_that_read_data():
    [state] = records.load_record(DATA / "side-files-v2", "web").template_states
    assert state == records.TemplateState(
        True, "{{ nomadVar `a` }}", True, {"K": "v"}, "1", "2", True
    )


def test_the_variables(tmp_path):
    shutil.copy(DATA / "side-files-v2" / variables.FILE_NAME, tmp_path)
    row = variables.VariableStore(tmp_path).get("default", "app/db")
    assert (row["ModifyIndex"], row["Items"]) == (3, {"user": "kit"})


def test_a_network_record(folder):
    assert network_records.network_of(folder) == ("/run/netns/allocward-a", "c0", "172.26.80.2")
    record = network_records.load_network(folder)
    assert (record.bridge, record.pause_pid, record.is_whole) == ("allocward", 7, True)


def test_a_containers_record(folder):
    record = RecordFile(folder, "web").load()
    assert (record.run, record.log_limits, record.marks["stdout"].size) == (
        "0123",
        (10, 1 << 20),
        40,
    )


def test_the_node_secret(folder):
    assert secret.node_secret(folder, "n") == "00000000-0000-4000-8000-000000000000"


def test_a_newer_node_secret_is_refused_and_kept(folder):
    (folder / secret.FILE_NAME).write_text('{"version": 99}')
    with pytest.raises(InputError, match="format version 99, from a newer allocward"):
        secret.node_secret(folder, "n")
    assert (folder / secret.FILE_NAME).read_text() == '{"version": 99}'


def test_the_list_of_cgroups(folder, monkeypatch):
    """The sample's paths are relative, so that plain folders can stand in for cgroups."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(cgroups, "claim_own", lambda keeper: cgroups.Cgroup())
    run = "unified/allocward-0123456789ab/a.web"
    Path(run).mkdir(parents=True)
    assert [found.unified for found in cgroups.Cgroups(folder, None).find("a/web")] == [run]


def test_the_event_log():
    result = replay_paths([DATA / "store-v1" / "events"])
    assert (result.verdict, result.observations > 10) == ("holds", True)


NEWER = EVENTS.replace('"allocward_log":1', '"allocward_log":99')
NEWER_LOGS = {
    "as it is": NEWER,
    "with other keys": NEWER.replace('"@', '"'),
    "under a prefix": "".join(f"host allocward[1]: {line}" for line in NEWER.splitlines(True)),
    "in a collector's JSON": "\n".join(json.dumps({"log": line}) for line in NEWER.splitlines()),
    "as a list": json.dumps(list(map(json.loads, NEWER.splitlines())), indent=2),
}


@pytest.mark.parametrize("shape", NEWER_LOGS)
def test_a_newer_event_log_is_refused(shape):
    with pytest.raises(InputError, match=r"pasted:\d+: .* version 99.* needs a newer allocward"):
        replay_text(NEWER_LOGS[shape])


def test_a_version_is_read_however_a_collector_has_typed_it():
    for spelling in ('"1"', "1.0"):
        assert replay_text(NEWER.replace(":99}", f":{spelling}}}")).verdict == "holds"
    with pytest.raises(InputError, match="allocward_log is 'n/a', which is no format version"):
        replay_text(NEWER.replace(":99}", ':"n/a"}'))


def test_newer_lines_are_noticed_deep_in_a_large_log(monkeypatch):
    monkeypatch.setattr(document, "BULK", 0)
    with pytest.raises(InputError, match=f"pasted:{len(EVENTS.splitlines()) + 1}: "):
        replay_text(EVENTS + NEWER)


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("`state.db`", database.FORMAT_VERSION),
        ("`keeper/journal`", journal.VERSION),
        ("`node-secret.json`", secret.VERSION),
        ("`variables.json`", variables.VERSION),
        ("`events/`", event_log.FORMAT_VERSION),
        ("Scenarios", scenario.FORMAT_VERSION),
        ("`.prepared/`", records.VERSION),
        ("`.prepared/network`", network_records.VERSION),
        ("`keeper/cgroups.json`", cgroups.VERSION),
    ],
)
def test_the_manual_names_each_version_and_its_sample(name, version):
    page = (ROOT / "docs/api.md").read_text()
    row = re.search(rf"(?m)^\|[^|]*{re.escape(name)}[^|]*\| (\d+) \|.*\| (.*) \|$", page)
    assert int(row[1]) == version
    assert all((DATA / sample.strip("`")).exists() for sample in row[2].split(", "))
