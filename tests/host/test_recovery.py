"""The agent, the keeper or the machine goes down, and strangers move in."""

import asyncio
import ctypes
import os
import resource
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from allocward.impl.keeper import address, journal
from allocward.impl.keeper.processes import open_process, wait_status
from allocward.impl.linux import keeper_link
from allocward.impl.linux.keeper_link import KeeperError
from allocward.model import effects as fx
from allocward.model.events import Answer, Exit, On
from support.host_bench import TASK, Bench, kill, lives, shell
from support.needs import need

pytestmark = pytest.mark.isolated

SLEEP = ["/bin/sleep", "600"]
EXITS_7_ON_CUE = shell("while [ ! -e cue ]; do sleep 0.01; done; echo bye; exit 7")
MS_BIND = 4096


def cue(bench):
    (bench.task_dir() / "cue").touch()


def stranger_on(pid):
    deadline = time.monotonic() + 60
    while os.path.exists(f"/proc/{pid}") and time.monotonic() < deadline:
        time.sleep(0.005)
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
    stranger = subprocess.Popen(SLEEP, start_new_session=True)
    assert stranger.pid == pid
    return stranger


def listen_at(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path.name)
    listener.listen()
    return listener


def reboot(bench, tmp_path):
    bench.close()
    for pid in [bench.keeper(), *(process.pid for process in bench.saved.values())]:
        kill(pid)
    (tmp_path / "boot").write_text("another-boot\n")
    source, target = bytes(tmp_path / "boot"), b"/proc/sys/kernel/random/boot_id"
    assert ctypes.CDLL(None).mount(source, target, None, MS_BIND, None) == 0


def need_status_of_orphans():
    child = subprocess.Popen(["/bin/true"])
    pidfd, process = open_process("", child.pid)
    child.wait()
    need(wait_status(pidfd, process) == 0, "PIDFD_GET_INFO (Linux 6.15)")


def test_a_task_outlives_the_agent_with_its_output(bench):
    process = bench.launch(shell("i=0; while :; do echo $((i+=1)); sleep 0.002; done"))
    keeper = bench.keeper()
    bench.close()
    seen = len(bench.output())
    bench.until(lambda: len(bench.output()) > seen)
    bench.open()
    event = bench.probe()
    assert (event.process, event.exit.ran, event.answer) == (process, True, Answer.KEEPER)
    assert bench.keeper() == keeper
    for _ in range(2):
        bench.do(fx.Adopt(TASK))
    bench.signal("SIGKILL")
    assert bench.expect(On.EXITED).exit.code == 137
    bench.sweep()
    numbers = [int(line) for line in bench.output().split()]
    assert numbers == list(range(1, len(numbers) + 1))


def test_an_exit_while_the_agent_is_down_outlasts_the_keeper(bench):
    bench.launch(EXITS_7_ON_CUE)
    bench.close()
    before = time.time_ns()
    cue(bench)
    bench.until(lambda: bench.keeper() is None)
    after = time.time_ns()
    bench.open()
    event = bench.probe()
    assert (event.process, event.exit.code, event.answer) == (None, 7, Answer.NOBODY)
    assert before <= event.exit.at <= after
    assert bench.output() == "bye\n"


def test_an_exit_between_probe_and_adopt_is_not_missed(bench):
    process = bench.launch(EXITS_7_ON_CUE)
    bench.reopen()
    assert bench.probe().process == process
    cue(bench)
    bench.until(lambda: not os.path.exists(f"/proc/{process.pid}"))
    bench.do(fx.Adopt(TASK))
    assert bench.expect(On.EXITED).exit.code == 7


def test_a_gated_child_dies_with_the_agent(bench):
    process = bench.spawn(shell("echo ran"))
    bench.close()
    bench.until(lambda: not lives(process.pid))
    bench.open()
    event = bench.probe()
    assert (event.process, event.exit.ran) == (None, False)
    bench.sweep()
    assert (bench.output(), bench.cgroups()) == ("", [])


def test_a_gated_child_dies_with_the_keeper(bench):
    bench.spawn(shell("echo ran"))
    bench.kill_keeper()
    assert bench.expect(On.EXITED).exit == Exit(ran=False)
    bench.sweep()
    assert bench.output() == ""


def test_a_release_that_the_keeper_never_read_did_not_run(bench):
    bench.spawn(shell("echo ran"))
    os.kill(bench.keeper(), signal.SIGSTOP)
    bench.do(fx.Release(TASK))
    bench.kill_keeper()
    assert bench.expect(On.EXITED).exit == Exit(ran=False)
    assert bench.output() == ""


def test_a_gate_that_was_journalled_but_never_opened_did_not_run(bench):
    process = bench.spawn(shell("echo ran"))
    with (bench.keeper_dir / "journal").open("ab") as file:
        file.write(journal.line_of(journal.RunRecord("a/t", process)._asdict()))
    bench.kill_keeper()
    assert bench.expect(On.EXITED).exit == Exit(ran=False)


def test_a_stopped_keeper_is_waited_for_and_obeys_the_dead_agent_first(bench, monkeypatch):
    monkeypatch.setattr(keeper_link, "START_PATIENCE", 0.05)
    process, keeper = bench.spawn(SLEEP), bench.keeper()
    os.kill(keeper, signal.SIGSTOP)
    bench.do(fx.Release(TASK))
    bench.reopen()
    bench.do(fx.Probe(TASK, process=process))
    bench.idle(0.2)
    assert (bench.events, bench.keeper()) == ([], keeper)
    os.kill(keeper, signal.SIGCONT)
    event = bench.expect(On.PROBED)
    assert (event.process, event.exit.ran, event.answer) == (process, True, Answer.KEEPER)


def test_a_task_outlives_its_keeper_and_can_be_stopped(bench):
    process = bench.launch(shell("i=0; while :; do echo $((i+=1)); sleep 0.002; done"))
    for _ in range(2):
        bench.kill_keeper()
        bench.do(fx.Adopt(TASK))
        seen = len(bench.output())
        bench.until(lambda seen=seen: len(bench.output()) > seen)
    assert lives(process.pid)
    assert not bench.events
    bench.signal("SIGTERM")
    assert bench.expect(On.EXITED).exit.code in (143, None)
    numbers = [int(line) for line in bench.output().split()]
    assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize("agent_is_up", [True, False])
def test_the_exit_of_an_orphan_is_still_known(bench, agent_is_up):
    need_status_of_orphans()
    process = bench.launch(EXITS_7_ON_CUE)
    bench.kill_keeper()
    bench.reopen()
    bench.adopt()
    if not agent_is_up:
        bench.close()
    cue(bench)
    bench.until(lambda: not lives(process.pid))
    if not agent_is_up:
        bench.open()
    assert (bench.expect(On.EXITED) if agent_is_up else bench.probe()).exit.code == 7


def test_an_exit_that_nobody_saw_is_unknown(bench):
    process = bench.launch(EXITS_7_ON_CUE)
    bench.close()
    bench.kill_keeper()
    cue(bench)
    bench.until(lambda: not os.path.exists(f"/proc/{process.pid}"))
    bench.open()
    event = bench.probe()
    assert (event.process, event.exit) == (None, Exit())


def test_a_zombie_does_not_live_but_tells_its_status(closed_bench):
    bench = closed_bench
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # The orphan comes to this process, which never reaps.
    bench.open()
    process = bench.launch(EXITS_7_ON_CUE)
    bench.close()
    bench.kill_keeper()
    cue(bench)
    bench.until(lambda: not lives(process.pid))
    bench.open()
    event = bench.probe()
    assert (event.process, event.exit.code) == (None, 7)


def test_a_thread_on_the_saved_pid_is_nobody(bench):
    process = bench.launch(SLEEP)
    over = threading.Event()
    thread = threading.Thread(target=over.wait)
    thread.start()
    bench.saved["a"] = process._replace(pid=thread.native_id)
    assert bench.probe().process is None
    over.set()


@pytest.mark.parametrize("host", ["bench", "uncontained"])
@pytest.mark.parametrize("rebooted", [True, False])
def test_a_stranger_on_the_saved_pid_is_reported_and_spared(request, host, rebooted, tmp_path):
    bench = request.getfixturevalue(host)
    process = bench.launch(SLEEP)
    if rebooted:
        reboot(bench, tmp_path)
    else:
        bench.close()
        kill(process.pid)
    stranger = stranger_on(process.pid)
    bench.open()
    event = bench.probe()
    assert event.process.pid == process.pid
    assert event.process != process
    assert (event.exit.ran, event.exit.code) == (True, None if rebooted else 137)
    bench.signal("SIGKILL")
    bench.sweep()
    assert stranger.poll() is None
    assert bench.cgroups() == []


def test_the_host_has_no_second_opinion_about_whom_it_adopts(bench, tmp_path):
    process = bench.launch(SLEEP)
    reboot(bench, tmp_path)
    stranger = stranger_on(process.pid)
    bench.open()
    bench.probe()
    bench.do(fx.Adopt(TASK))
    bench.signal("SIGKILL")
    assert bench.expect(On.EXITED).exit.code == 137
    assert stranger.wait() == -signal.SIGKILL


def test_a_stranger_at_the_saved_address_hears_nothing_and_keeps_it(bench, monkeypatch):
    bench.launch(SLEEP)
    bench.close()
    bench.kill_keeper()
    saved = bench.keeper_dir / address.saved_address(bench.keeper_dir)
    with listen_at(saved, monkeypatch) as stranger:
        inode = saved.stat().st_ino
        bench.open()
        event = bench.probe()
        assert (event.process, event.answer) == (bench.saved["a"], Answer.STRANGER)
        assert stranger.accept()[0].recv(1) == b""
        assert saved.stat().st_ino == inode
        assert address.saved_address(bench.keeper_dir) != saved.name


@pytest.mark.parametrize("taken", [True, False])
def test_a_keeper_that_loses_its_address_is_found_at_another(bench, taken, monkeypatch):
    bench.launch(SLEEP)
    keeper = bench.keeper()
    bench.close()
    saved = bench.keeper_dir / address.saved_address(bench.keeper_dir)
    with listen_at(saved, monkeypatch):
        if not taken:
            saved.unlink()
        bench.open()
        bench.adopt()
        assert bench.keeper() == keeper


def test_the_socket_is_private_and_nonsense_on_it_harms_nobody(bench):
    bench.launch(EXITS_7_ON_CUE)
    name = address.saved_address(bench.keeper_dir)
    assert stat.S_IMODE((bench.keeper_dir / name).stat().st_mode) == 0o600
    assert stat.S_IMODE(bench.keeper_dir.stat().st_mode) == 0o700
    for nonsense in (b"GET / HTTP/1.1\r\n", b"[]\n", b'{"op": "drop"}\n', b"\xff\n"):
        with address.connect(bench.keeper_dir, name) as caller:
            caller.setblocking(True)
            caller.sendall(nonsense)
            assert caller.recv(1) == b""
    cue(bench)
    assert bench.expect(On.EXITED).exit.code == 7
    assert not bench.events


def test_a_second_keeper_gives_way(bench):
    ours, theirs = socket.socketpair()
    script = Path(address.__file__).with_name("__main__.py")
    subprocess.run([sys.executable, "-I", "-S", script, bench.keeper_dir], stdin=theirs, check=True)
    assert ours.recv(100) == b'{"busy":true}\n'
    bench.until(lambda: not bench.other_processes())
    assert bench.run(["/bin/true"]).code == 0


def test_a_long_data_directory_and_an_idle_keeper(tmp_path):
    bench = Bench(tmp_path / ("d" * 200) / ("é " * 50))
    bench.open()
    bench.launch(EXITS_7_ON_CUE)
    bench.reopen()
    bench.adopt()
    cue(bench)
    bench.expect(On.EXITED)
    bench.sweep()
    bench.close()
    bench.until(lambda: bench.keeper() is None)
    assert address.saved_address(bench.keeper_dir) is None


def test_a_newer_journal_is_refused_and_kept(closed_bench):
    closed_bench.keeper_dir.mkdir(parents=True)
    newer = journal.line_of({"v": journal.VERSION + 1, "key": "a/t"})
    (closed_bench.keeper_dir / "journal").write_bytes(newer)
    with pytest.raises(KeeperError, match="journal has format 2"):
        closed_bench.open()
    assert (closed_bench.keeper_dir / "journal").read_bytes() == newer


def test_without_any_keeper_a_stop_completes_and_a_start_says_why(bench, monkeypatch):
    monkeypatch.setattr(keeper_link, "RETRY_SECONDS", 0.01)
    bench.launch(SLEEP)
    with monkeypatch.context() as broken:
        broken.setattr(sys, "executable", "/no/such/python")
        bench.kill_keeper()
        bench.signal("SIGKILL")
        assert bench.expect(On.EXITED).exit.ran
        bench.sweep()
        bench.prepare(SLEEP)
        bench.do(fx.Spawn(TASK))
        notice = bench.expect(On.START_FAILED).notice
        assert notice.recoverable
        assert "cannot start the keeper" in notice.message
        bench.sweep()
    assert bench.run(["/bin/true"]).code == 0


def test_neither_process_wakes_while_tasks_are_idle(bench):
    def switches():
        lines = Path(f"/proc/{bench.keeper()}/status").read_text().splitlines()
        return [line for line in lines if "ctxt_switches" in line]

    def stays_asleep():
        before = switches()
        bench.idle(1.1)
        return switches() == before

    bench.launch(SLEEP, Resources={"MemoryMB": 50})
    bench.idle(0.3)
    bench.until(stays_asleep)
    assert not [timer for timer in bench.loop._scheduled if not timer.cancelled()]
    assert len(asyncio.all_tasks(bench.loop)) == 1  # which waits for the keeper's socket


def test_last_words_between_two_keepers_are_kept(bench):
    process = bench.launch(EXITS_7_ON_CUE)
    kill(bench.keeper())
    cue(bench)
    while lives(process.pid):  # The loop stands still, so no new keeper is started.
        time.sleep(0.005)
    bench.expect(On.EXITED)
    bench.sweep()
    assert bench.output() == "bye\n"


def test_deleting_the_keepers_files_makes_no_second_keeper(bench):
    bench.launch(SLEEP)
    keeper = bench.keeper()
    bench.close()
    for file in list(bench.keeper_dir.iterdir()):
        file.unlink()
    bench.open()
    bench.adopt()
    assert bench.keeper() == keeper
    assert "a/t" in journal.read_records(bench.keeper_dir / "journal")


@pytest.mark.parametrize("name", ["lock", "journal", "*.sock"])
def test_a_deleted_file_is_put_back_only_once_rm_has_had_its_time(bench, name):
    bench.launch(SLEEP)
    (bench.keeper_dir / "other").touch()  # An earlier change must not shorten the wait.
    time.sleep(0.1)
    [file], before = bench.keeper_dir.glob(name), time.monotonic()
    file.unlink()
    bench.until(lambda: list(bench.keeper_dir.glob(name)))
    assert time.monotonic() - before >= 0.2


@pytest.mark.parametrize("name", ["lock", "journal", "*.sock"])
def test_a_file_that_is_moved_away_is_put_back(bench, tmp_path, name):
    bench.launch(SLEEP)
    keeper, [file] = bench.keeper(), bench.keeper_dir.glob(name)
    bench.close()
    file.rename(tmp_path / "away")
    bench.open()
    bench.adopt()
    assert bench.keeper() == keeper
    bench.until(lambda: list(bench.keeper_dir.glob(name)))
    assert "a/t" in journal.read_records(bench.keeper_dir / "journal")


def test_a_lock_that_comes_back_while_it_is_renewed_still_names_its_keeper(tmp_path):
    code = """
import os, sys
from allocward.impl.keeper import address
lock = address.KeeperLock()
os.rename("lock", "away")
was_lost = lock.is_lost
lock.is_lost = lambda: (was_lost(), os.rename("away", "lock"))[0]
lock.renew()
print("renewed", flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as keeper:
        assert keeper.stdout.readline() == b"renewed\n"
        assert address.keeper_pid(tmp_path) == keeper.pid


def test_a_keeper_whose_directory_is_gone_leaves_with_its_last_task(uncontained):
    process, keeper = uncontained.launch(SLEEP), uncontained.keeper()
    uncontained.close()
    shutil.rmtree(uncontained.data_dir)
    uncontained.idle(0.3)
    assert lives(keeper)
    kill(process.pid)
    uncontained.until(lambda: not lives(keeper))


def test_a_keeper_out_of_descriptors_refuses_starts_and_harms_nobody(bench):
    bench.launch(EXITS_7_ON_CUE)
    keeper = bench.keeper()
    limits = resource.prlimit(keeper, resource.RLIMIT_NOFILE)
    used = len(os.listdir(f"/proc/{keeper}/fd"))
    outcomes = set()
    for spare in range(12):
        resource.prlimit(keeper, resource.RLIMIT_NOFILE, (used + spare, limits[1]))
        bench.prepare(SLEEP, "b")
        bench.do(fx.Spawn(TASK), "b")
        _, event = bench.until(lambda: bench.events and bench.events.pop())
        assert event.kind is On.SPAWNED or event.notice.recoverable
        outcomes.add(event.kind)
        bench.sweep("b")
    assert outcomes == {On.SPAWNED, On.START_FAILED}
    cue(bench)
    assert (bench.expect(On.EXITED).exit.code, bench.keeper()) == (7, keeper)
    bench.wait_for_output("bye")
