"""The control plane takes up the sample stores, each of which a real agent wrote.

In `store-v1-namespaces`, `api` and `door` of `staging` had half replaced their namesakes of `prod`,
`door` on a static port, and `tick` had made a launch while the clock was a year ahead.
"""

import contextlib
import shutil
import sqlite3

import pytest

from allocward.impl.control import views
from allocward.impl.embedded.records import JobKey
from allocward.impl.ports import StoreError
from allocward.impl.store import database
from allocward.impl.store.sqlite import SqliteStore
from support.embedded import Bench
from support.needs import ROOT

WRITTEN = {
    "store-v1-namespaces": 1_798_230_323,
    "store-v2": 1_798_232_015,
    "store-v2-updates": 1_798_682_214,
}


@pytest.fixture
def sample(tmp_path):
    with contextlib.ExitStack() as stack:

        def take_up(name, later=0):
            shutil.copy(ROOT / "tests/data" / name / "state.db", tmp_path)
            bench = Bench(tmp_path, WRITTEN[name] + later)
            stack.callback(bench.dispose)
            return bench

        yield take_up


def running(bench):
    placed = [bench.agent.held[key].assignment for key in bench.running]
    return sorted(
        (each.job.namespace, each.name, bench.plane.is_wanted(each.id)) for each in placed
    )


def version(folder):
    with contextlib.closing(sqlite3.connect(folder / "state.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_a_half_replaced_namesake_goes_back_to_its_own_job(sample):
    bench = sample("store-v1-namespaces")
    bench.restart()
    stopping = [("prod", name, False) for name in ("api.g[0]", "api.g[1]", "door.g[0]")]
    solo, api = ("prod", "solo.g[0]", True), ("staging", "api.g[0]", True)
    assert running(bench) == [*stopping, solo, api], "the new door waits for the port"
    bench.end(130, *(key for key in bench.running if not bench.plane.is_wanted(key)))
    bench.collect()
    bench.restart()
    assert running(bench) == [solo, api, ("staging", "door.g[0]", True)]
    assert len(bench.starts) == 2
    assert [key.id for key in sorted(bench.plane.registry.jobs)] == ["solo", "tick", "api", "door"]


def test_a_job_that_version_1_had_silenced_launches_again_and_repeats_nothing(sample, caplog):
    bench = sample("store-v1-namespaces", later=-12)
    bench.collect()
    bench.wait(7)
    launched = [each.job.id for each in bench.starts if each.job.parent_id]
    assert launched == ["tick/periodic-1798230316", "tick/periodic-1798230318"]
    assert 'job "tick" in namespace "prod" was last launched' in caplog.text


def test_an_upgrade_that_cannot_be_stored_at_once_is_made_later(sample, monkeypatch):
    def full(*_, **__):
        raise StoreError("full")

    with monkeypatch.context() as patch:
        patch.setattr(SqliteStore, "put_records", full)
        bench = sample("store-v1-namespaces")
        bench.restart()
    assert not bench.starts
    bench.wait(1)
    bench.restart()
    assert [each.name for each in bench.starts if not each.job.parent_id] == ["api.g[0]"]


def test_the_first_write_marks_the_store_so_that_an_older_release_refuses_it(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/data/store-v1/state.db", tmp_path)
    SqliteStore(tmp_path).close()
    assert version(tmp_path) == 1
    Bench(tmp_path).dispose()
    assert version(tmp_path) == 2
    monkeypatch.setattr(database, "FORMAT_VERSION", 1)
    with pytest.raises(StoreError, match="format version 2, from a newer allocward"):
        SqliteStore(tmp_path)


def test_the_sample_of_format_version_2(sample):
    """`api` of `prod` was updated in place, and `flaky` waits for its reschedule."""
    bench = sample("store-v2")
    assert running(bench) == [("prod", "api.g[0]", True), ("staging", "api.g[0]", True)]
    jobs = views.jobs(bench.plane.registry, bench.time_ns())
    shown = {(job["Namespace"], job["ID"]): job for job in jobs}
    assert [shown[namespace, "api"]["Version"] for namespace in ("prod", "staging")] == [1, 0]
    assert shown["default", "flaky"]["NextReschedule"] > bench.time_ns()
    bench.collect()
    bench.restart(down_for=-10)
    bench.wait(12)
    launched = {each.job.id for each in bench.starts}
    assert launched
    assert not launched & {job["ID"] for job in jobs}


def test_the_sample_with_a_history_and_an_update_under_way(sample):
    """Version 1 of `web` was rolled back, and version 3 has replaced one allocation of three."""
    bench = sample("store-v2-updates")

    def history():
        versions = bench.plane.registry.versions_of(JobKey("default", "web"))
        return [(each.stable, each.deployment.phase) for _, each in sorted(versions.items())]

    earlier = [(True, "successful"), (False, "failed"), (True, "successful")]
    assert history() == [*earlier, (False, "running")]
    assert [each.name for each in bench.starts] == ["waits.g[0]"], "it had waited for a variable"
    for name in ("web.g[1]", "web.g[0]"):
        bench.wait(22)
        [old] = (key for key in bench.running if not bench.plane.is_wanted(key))
        bench.end(130, old)
        assert (bench.starts[-1].name, bench.starts[-1].previous_id) == (name, old)
    bench.wait(22)
    assert history() == [*earlier, (True, "successful")]
