"""The data directory is a small tmpfs, and something fills it."""

import contextlib
import ctypes

import pytest

from allocward.impl.keeper.journal import read_records
from allocward.model import effects as fx
from allocward.model.events import On
from support.host_bench import TASK, lives, shell

pytestmark = pytest.mark.isolated

FLOODS_ON_CUE = shell("while [ ! -e cue ]; do sleep 0.01; done; head -c 3000000 /dev/zero; exit 7")


@pytest.fixture
def small(closed_bench):
    closed_bench.data_dir.mkdir()
    target = bytes(closed_bench.data_dir)
    assert ctypes.CDLL(None).mount(b"tmpfs", target, b"tmpfs", 0, b"size=1m") == 0
    closed_bench.open()
    return closed_bench


def fill(bench):
    """The journal's last page too."""
    for name in ("filler", "keeper/journal"):
        with contextlib.suppress(OSError), open(bench.data_dir / name, "ab", buffering=0) as file:
            while file.write(b"\n" * 4096):
                pass


def test_a_task_neither_hangs_nor_dies_and_the_loss_is_reported(small, caplog):
    small.launch(FLOODS_ON_CUE)
    fill(small)
    (small.task_dir() / "cue").touch()
    assert small.expect(On.EXITED).exit.code == 7
    assert caplog.text.count("task output is being lost: No space left on device") == 1


def test_the_keeper_stays_until_an_exit_is_on_disk(small):
    process = small.launch(FLOODS_ON_CUE)
    fill(small)
    small.close()
    (small.task_dir() / "cue").touch()
    small.until(lambda: not lives(process.pid))
    small.open()
    assert small.probe().exit.code == 7
    small.close()
    assert read_records(small.keeper_dir / "journal")["a/t"].code is None
    (small.data_dir / "filler").unlink()
    small.until(lambda: small.keeper() is None)
    assert read_records(small.keeper_dir / "journal")["a/t"].code == 7


def test_no_gate_opens_without_its_record(small):
    small.spawn(shell("touch ran"))
    fill(small)
    small.do(fx.Release(TASK))
    notice = small.expect(On.START_FAILED).notice
    assert notice.recoverable
    assert "No space left on device" in notice.message
    small.sweep()
    assert not (small.task_dir() / "ran").exists()
    (small.data_dir / "filler").unlink()
    assert small.run(["/bin/true"]).code == 0


def test_a_new_keeper_takes_over_on_a_full_disk(small):
    small.launch(FLOODS_ON_CUE)
    fill(small)
    small.kill_keeper()
    small.reopen()
    small.adopt()
    (small.task_dir() / "cue").touch()
    assert small.expect(On.EXITED).exit.code in (7, None)
