"""The SQLite store: what goes in comes out, within bounds, and what is bad is refused untouched."""

import contextlib
import shutil
import sqlite3

import pytest

from allocward.formats.assignment import Assignment, Port
from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.impl.draft import change_of
from allocward.impl.ports import Held, StoreChange, StoreError
from allocward.impl.store.database import sealed, unsealed
from allocward.impl.store.sqlite import JobRecord, SqliteStore
from allocward.model.events import ClientStatus, Copy, Event, Exit, Identity, On
from allocward.model.machine import SOUND
from allocward.model.states import Entry, Phase
from allocward.model.table import move
from allocward.model.turn import Pending, decide
from support.needs import ROOT
from support.supervised import Node, event_types, job, pids, task, terminated, until

SAMPLE = ROOT / "tests" / "data" / "store-v1"
ONE_RESTART = {"RestartPolicy": {"Attempts": 1}}
JOB = Job.model_validate(job("wéb", task("true"), group=ONE_RESTART))
PROCESS = Identity("boot", 7, 1234, 2**63 + 1)
A_RUN = [
    Event(On.PREPARED, "main"),
    Event(On.SPAWNED, "main", PROCESS),
    Event(On.LAUNCHED, "main"),
    Event(On.RESTORE),
    Event(On.PROBED, "main", PROCESS),
    Event(On.SIGNAL, "main", text="SIG\udcff\n"),
    Event(On.EXITED, "main", exit=Exit(137, 9, oom=True, at=5)),
    Event(On.SWEPT, "main", jitter=0.3),
]
A_LIFE = [Event(On.CLEARED), *A_RUN, Event(On.BACKOFF_OVER, "main"), *A_RUN]
A_LIFE += [Event(On.COLLECT), Event(On.REMOVED)]


def life(alloc_id, spec=JOB):
    """Each change of one allocation, from its first copy to its tombstone."""
    placed = Assignment(alloc_id, "n", 0, spec, "g", (Port("http", "::1", 80, task="main"),))
    first = Event(On.COPY, copy=Copy(group_spec(spec, spec.groups[0]), 2**64 - 1))
    held, changes = Held(alloc_id, Entry(), None, {}, {}), []
    for now, event in enumerate([first, *A_LIFE], start=10**18):
        timers = tuple((key, deadline.duration) for key, deadline in held.deadlines.items())
        decision = decide(SOUND.step, Pending(held.entry, timers), [event])
        changes.append(change_of(held, decision, placed, now))
        held = changes[-1].held
    return changes


def opened(folder, **options):
    return contextlib.closing(SqliteStore(folder, **options))


def sql(folder, statement, *values):
    with contextlib.closing(sqlite3.connect(folder / "state.db")) as db, db:
        return db.execute(statement, values).fetchall()


def test_every_state_of_a_life_is_read_back_as_it_was_written(tmp_path):
    *living, burial = life("a")
    for change in living:
        with opened(tmp_path) as store:
            store.load()
            store.commit([change])
        with opened(tmp_path) as store:
            assert store.load() == [change.held]
            assert store.tombstone("a") is None
    with opened(tmp_path) as store:
        store.commit([burial])
        tombstone = store.tombstone("a")
        assert store.load() == []
    whole = burial.held.histories["main"]
    assert (tombstone.entry, tombstone.entry.final) == (burial.held.entry, ClientStatus.FAILED)
    assert tombstone.histories == {"main": whole._replace(events=whole.events[-3:])}


def test_allocations_load_least_recently_modified_first(tmp_path):
    with opened(tmp_path) as store:
        store.commit([life("a")[5], life("b")[1], life("c")[3]])
        assert [held.id for held in store.load()] == ["b", "c", "a"]


def test_a_job_is_stored_once_and_for_as_long_as_it_is_used(tmp_path):
    twin, other = JOB.model_copy(), JOB.model_copy(update={"version": 1})
    with opened(tmp_path) as store:
        store.commit([life("a")[0], life("b", twin)[0]])
        store.put_records({"r": JobRecord(JOB, {"n": 1})}, durable=True, urgent=False)
    assert len(sql(tmp_path, "SELECT * FROM jobs")) == 1
    with opened(tmp_path) as store:
        a, b = store.load()
        assert a.assignment.job is b.assignment.job is store.records()["r"].job
        store.commit([life("a")[-1], life("b", other)[0]])
        assert store.records() == {"r": JobRecord(JOB, {"n": 1})}
        store.put_records({"r": None}, durable=False, urgent=True)
        assert [held.assignment.job for held in store.load()] == [other]
    assert len(sql(tmp_path, "SELECT * FROM jobs")) == 1


def test_only_the_newest_tombstones_are_kept_so_the_file_stops_growing(tmp_path):
    first, *_, last = life("x")
    sizes = []
    for batch in range(6):
        ids = [f"{batch}-{number:03}" for number in range(200)]
        with opened(tmp_path, max_tombstones=300) as store:
            for change in (first, last):
                store.commit([change._replace(held=change.held._replace(id=i)) for i in ids])
            kept = store.tombstone_ids("", 1000)
        sizes.append((tmp_path / "state.db").stat().st_size)
    assert (len(kept), kept[0]) == (300, "4-100")
    assert sizes[-1] <= sizes[2] * 1.05


def test_a_tombstones_id_may_be_stored_again(tmp_path):
    first, *_, last = life("a")
    with opened(tmp_path) as store:
        store.commit([last])
        store.commit([first])
        assert (store.load(), store.tombstone("a")) == ([first.held], None)


def test_a_state_is_read_only_by_a_machine_that_has_it(tmp_path):
    row = SOUND.task.find(Phase.RUNNING, On.UNHEALTHY)
    machine = SOUND.replacing(row, move(Phase.RUNNING, On.UNHEALTHY, "wedged", why="A test."))
    held = life("a")[4].held
    wedged = held.entry.allocation.tasks[0]._replace(phase="wedged")
    allocation = held.entry.allocation._replace(tasks=(wedged,))
    held = held._replace(entry=held.entry._replace(allocation=allocation))
    with opened(tmp_path, machine=machine) as store:
        store.commit([StoreChange(held)])
        assert store.load() == [held]
    with opened(tmp_path) as store, pytest.raises(StoreError, match="no state 'wedged'"):
        store.load()


def test_a_commit_that_fails_stores_none_of_its_changes(tmp_path):
    SqliteStore(tmp_path).close()
    refuse = "SELECT RAISE(ABORT, 'no') WHERE new.id = 'b'"
    sql(tmp_path, f"CREATE TRIGGER no BEFORE INSERT ON allocations BEGIN {refuse}; END")
    with opened(tmp_path) as store:
        a = life("a")[0]
        with pytest.raises(StoreError, match="cannot write"):
            store.commit([a, life("b")[0]])
        assert store.load() == []
        store.commit([a])
        assert store.load() == [a.held]


HARMS = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: data[:100] + b"\xaa" * (len(data) - 100),
    "another file": lambda data: b"hello\n" * 100,
    "another program's": lambda data: data[:68] + bytes(4) + data[72:],
    "an index": lambda data: data.replace(b"\x03\x0f\x09a", b"\x03\x0f\x09b"),
    "one digit of a PID": lambda data: data.replace(b'"pid":7', b'"pid":8'),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_store_is_refused_and_left_as_it_is(tmp_path, harm):
    with opened(tmp_path) as store:
        store.commit([life("a")[4]])
    path = tmp_path / "state.db"
    damaged = HARMS[harm](path.read_bytes())
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match=r"state\.db is damaged"):
        SqliteStore(tmp_path)
    assert path.read_bytes() == damaged


def test_a_refused_store_keeps_the_log_that_a_crash_left(tmp_path):
    crashed = tmp_path / "crashed"
    crashed.mkdir()
    with opened(tmp_path) as store:
        store.commit([life("a")[4]])
        for name in ("state.db", "state.db-wal"):
            shutil.copy(tmp_path / name, crashed)
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    with pytest.raises(StoreError, match="made for the embedded"):
        SqliteStore(crashed, plane="nomad")
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before
    with opened(crashed) as store:
        assert store.load() == [life("a")[4].held]


@pytest.mark.parametrize(("log", "message"), [(b"", "an old copy"), (b"junk" * 99, "garbled")])
def test_a_store_that_has_lost_its_last_commits_is_refused(tmp_path, log, message):
    SqliteStore(tmp_path).close()
    (tmp_path / "alloc" / "90912a72-9c05-448a-92e7-d64cf59f0099").mkdir(parents=True)
    (tmp_path / "state.db-wal").write_bytes(log)
    with pytest.raises(StoreError, match=message):
        SqliteStore(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"pid":7', '"pid":"x"'), ('"wish"', '"whim"'), ('"Started"', '"Begun"'), ('"entry"', '"e"')],
)
def test_rows_are_validated_even_when_their_checksum_is_right(tmp_path, old, new):
    with opened(tmp_path) as store:
        store.commit([life("a")[4]])
    [(body,)] = sql(tmp_path, "SELECT body FROM allocations")
    changed = sealed(unsealed(body).decode().replace(old, new))
    sql(tmp_path, "UPDATE allocations SET body = ?", changed)
    with opened(tmp_path) as store, pytest.raises(StoreError, match="is damaged"):
        store.load()


@pytest.mark.isolated
def test_an_agent_takes_up_the_sample_of_format_version_1(tmp_path):
    """It was written in another boot, with `web` running."""
    with contextlib.closing(Node(tmp_path)) as node:
        shutil.copytree(SAMPLE, node.data_dir)
        node.change_boot_id()
        [(gone,)] = sql(node.data_dir, "SELECT id FROM tombstones")
        node.start()
        until(lambda: len(pids("sleep", "3600")) == 2)
        for web in node.wait_for("running", 2):
            assert event_types(web)[-4:] == ["Started", "Terminated", "Restarting", "Started"]
            assert event_types(web, "setup").count("Started") == 1
        assert node.logs(node.status("done")["allocations"][0]) == "finished\n"
        assert terminated(node.status("again")["allocations"][0])[0]["ExitCode"] == 3
        assert terminated(node.status(gone)["allocations"][0])[0]["ExitCode"] == 4
        assert "next launch 209" in node.cli("status", "yearly")
