"""The forker only makes starts cheaper: whatever becomes of it, each task starts once."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from allocward.impl.keeper.forker import MAX_MESSAGE_BYTES
from allocward.model import effects as fx
from allocward.model.events import Exit, On
from support.host_bench import TASK, kill, lives, shell

pytestmark = pytest.mark.isolated


def forked_by(bench, **task):
    """The name that a child has at its gate. It must then run, as the keeper's child."""
    pid = bench.spawn(shell("exit 7"), **task).pid
    name = Path(f"/proc/{pid}/comm").read_text().strip()
    assert f"\nPPid:\t{bench.keeper()}\n" in Path(f"/proc/{pid}/status").read_text()
    bench.do(fx.Release(TASK))
    bench.expect(On.LAUNCHED)
    assert bench.expect(On.EXITED).exit.code == 7
    bench.sweep()
    return name


def test_a_killed_forker_is_replaced(bench):
    assert forked_by(bench) == "allocward-fork"
    kill(bench.forker())
    assert [forked_by(bench), forked_by(bench)] == ["allocward-keep", "allocward-fork"]


def test_an_order_too_large_for_the_forker_is_forked_by_the_keeper(bench):
    assert forked_by(bench, Env={"LARGE": "x" * MAX_MESSAGE_BYTES}) == "allocward-keep"
    assert forked_by(bench) == "allocward-fork"


def test_a_start_that_the_forker_took_with_it_never_ran(bench):
    forker = bench.forker()
    os.kill(forker, signal.SIGSTOP)
    bench.prepare(shell("echo ran"))
    bench.do(fx.Spawn(TASK))
    bench.until(lambda: waits_for_an_answer(bench.keeper()))
    kill(forker)
    assert bench.expect(On.EXITED).exit == Exit(ran=False)
    bench.sweep()
    assert (bench.output(), bench.other_processes()) == ("", [])
    assert forked_by(bench) == "allocward-keep"


def waits_for_an_answer(keeper):
    """It holds the FIFOs of a spawn, and sleeps. Until it has the answer it sleeps nowhere else."""
    links = []
    for link in Path(f"/proc/{keeper}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(link))
    spawning = any(link.endswith(".fifo") for link in links)
    return spawning and "\nState:\tS" in Path(f"/proc/{keeper}/status").read_text()


def test_the_forker_ends_with_its_keeper(bench):
    bench.launch(["/bin/sleep", "600"])
    forker = bench.forker()
    bench.kill_keeper()
    bench.until(lambda: not lives(forker))


def test_the_forker_stays_small(bench):
    forked_by(bench)
    mapped = Path(f"/proc/{bench.forker()}/maps").read_text()
    assert not any(f"/{name}.cpython" in mapped for name in ("select", "fcntl", "array"))
