"""Today's agent over the keeper of the first release, whose folder `impl/keeper` is the sample."""

import tarfile

import pytest

from allocward.impl.linux import keeper_link
from allocward.model import effects as fx
from allocward.model.events import On
from allocward.properties.lab.namespaces import is_real_root
from support.host_bench import TASK, kill, lives, shell
from support.needs import ROOT, need

pytestmark = pytest.mark.isolated

ON_CUE = shell("until [ -e cue ]; do sleep 0.01; done; echo last; exit 7")
CONFINED = {"exec": {"Driver": "exec"}, "cores": {"cores": [0]}}


@pytest.fixture
def old_release(closed_bench, tmp_path, monkeypatch):
    need(is_real_root(), "root")
    with tarfile.open(ROOT / "tests/data/keeper/first-release.tar.gz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    monkeypatch.setattr(keeper_link, "_SCRIPT", tmp_path / "old/keeper/__main__.py")
    closed_bench.open()
    return closed_bench


@pytest.fixture
def upgraded(old_release, monkeypatch):
    """The old keeper has the task `old`, which the new agent has yet to ask about."""
    old_release.launch(ON_CUE, "old")
    monkeypatch.undo()
    old_release.reopen()
    return old_release


def refusal(bench, **task):
    bench.prepare(["/bin/true"], **task)
    bench.do(fx.Spawn(TASK))
    notice = bench.expect(On.START_FAILED).notice
    assert notice.recoverable
    bench.sweep()
    return notice.message


def finish(bench, alloc):
    (bench.task_dir(alloc) / "cue").touch()
    assert bench.expect(On.EXITED, alloc).exit.code == 7
    bench.sweep(alloc)
    assert bench.output(alloc) == "last\n"


@pytest.mark.parametrize("kind", CONFINED)
def test_it_is_kept_while_it_has_a_task_and_replaced_after(upgraded, kind, caplog):
    bench, keeper = upgraded, upgraded.keeper()
    assert "stop all raw_exec jobs" in refusal(bench, **CONFINED[kind])
    bench.adopt("old")
    bench.launch(ON_CUE, "later")
    for alloc in ("old", "later"):
        assert "stop all raw_exec jobs" in refusal(bench, **CONFINED[kind])
        finish(bench, alloc)
        assert (bench.keeper(), bench.events) == (keeper, [])
    assert bench.run(["/bin/true"], **CONFINED[kind]).code == 0
    assert not lives(keeper)
    assert "has died" not in caplog.text


def test_a_child_at_its_gate_counts_as_a_task(upgraded):
    bench = upgraded
    bench.adopt("old")
    bench.spawn(ON_CUE, "gated")
    finish(bench, "old")
    assert "stop all raw_exec jobs" in refusal(bench, Driver="exec")
    bench.do(fx.Release(TASK), "gated")
    bench.expect(On.LAUNCHED, "gated")
    finish(bench, "gated")


def test_starts_that_come_together_all_reach_the_new_keeper(upgraded):
    bench, drivers = upgraded, {"a": "raw_exec", "b": "exec", "c": "raw_exec"}
    bench.adopt("old")
    finish(bench, "old")
    for alloc, driver in drivers.items():
        bench.prepare(["/bin/true"], alloc, Driver=driver)
    for alloc in drivers:
        bench.do(fx.Spawn(TASK), alloc)
    assert all(bench.expect(On.SPAWNED, alloc).process for alloc in drivers)


def test_an_exit_that_nobody_has_asked_for_outlasts_it(upgraded):
    bench, keeper = upgraded, upgraded.keeper()
    (bench.task_dir("old") / "cue").touch()
    bench.until(lambda: b'"code":7' in (bench.keeper_dir / "journal").read_bytes())
    bench.run(["/bin/true"], "b")
    assert (bench.probe("old").exit.code, bench.output("old")) == (7, "last\n")
    assert not lives(keeper)


def test_an_operator_may_kill_it(upgraded):
    bench = upgraded
    bench.adopt("old")
    refusal(bench, Driver="exec")
    kill(bench.keeper())
    bench.expect(On.KEEPER_LOST, None)
    assert bench.run(["/bin/true"], Driver="exec").code == 0
    assert lives(bench.saved["old"].pid)


def test_after_a_downgrade_no_task_runs_unconfined(old_release):
    assert "restart the agent" in refusal(old_release, Driver="exec")
