"""Cgroups, memory limits, and what is promised without them."""

import contextlib
import ctypes
import errno
import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from allocward.impl.drivers.raw_exec import run
from allocward.impl.keeper.journal import read_records
from allocward.impl.linux import cgroup_layout, cgroups, keeper_link, sweep
from allocward.impl.linux.cgroup_layout import Cgroup, locate
from allocward.model import effects as fx
from allocward.model.events import On
from allocward.model.specs import TaskSpec
from support.driven import Driven
from support.host_bench import TASK, Bench, kill, lives, shell
from support.needs import need, need_program

pytestmark = pytest.mark.isolated

ESCAPES = "setsid sh -c '(trap \"\" TERM INT; echo up; exec sleep 600) &'; exec sleep 600"
STAYS = "(trap '' TERM INT HUP; echo up; exec sleep 600) & exec sleep 600"
HOG = "dd if=/dev/zero of=/dev/null bs=200M count=1"
ON_CUE = "while [ ! -e cue ]; do sleep 0.01; done"
SMALL = {"MemoryMB": 20}
NOBODY = 65534


def own_cgroup():
    return locate(*(Path("/proc/self", name).read_text() for name in ("cgroup", "mountinfo")))


def test_a_sweep_leaves_no_process_and_no_cgroup(contained):
    process = contained.spawn(shell(ESCAPES))
    made = contained.cgroups()
    for cgroup in made:
        assert (cgroup / "cgroup.procs").read_text() == f"{process.pid}\n"
    contained.do(fx.Release(TASK))
    contained.expect(On.LAUNCHED)
    contained.wait_for_output("up")
    (made[0] / "nested" / "deeper").mkdir(parents=True)
    contained.signal("SIGTERM")
    contained.expect(On.EXITED)
    assert contained.other_processes()
    for _ in range(2):
        contained.sweep()
        assert contained.other_processes() == []
    assert not any(cgroup.parent.exists() for cgroup in made)


def test_cgroups_are_made_beneath_the_agents_own(contained):
    contained.launch(["/bin/sleep", "600"])
    own = {path.removesuffix(f"/{cgroup_layout.LEAF}") for path in own_cgroup().directories}
    assert {str(cgroup.parents[1]) for cgroup in contained.cgroups()} == own


def test_without_cgroup_kill_even_a_forking_task_is_swept(contained, monkeypatch):
    def missing(*_):
        raise FileNotFoundError

    monkeypatch.setattr(sweep, "write", missing)
    contained.launch(shell("setsid sh -c 'while :; do sleep 600 & echo up; sleep 0.001; done' &"))
    contained.wait_for_output("up\n" * 5)
    contained.expect(On.EXITED)
    contained.sweep()
    assert (contained.other_processes(), contained.cgroups()) == ([], [])


def refuse_system_calls(*numbers):
    """For this process and all that it starts, as an old kernel or a container runtime does."""
    load_number, jump_if_equal, give, allow, fail = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
    program = [(load_number, 0, 0, 0)]
    for number in numbers:
        program += [(jump_if_equal, 0, 1, number), (give, 0, 0, fail | errno.ENOSYS)]
    program.append((give, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    pr_set_seccomp, filter_mode = 22, 2
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    assert ctypes.CDLL(None).prctl(pr_set_seccomp, ctypes.c_ulong(filter_mode), header) == 0


def test_without_clone3_and_close_range(closed_bench):
    refuse_system_calls(435, 436)
    closed_bench.open()
    pid = closed_bench.launch(["/bin/sleep", "600"]).pid
    need(closed_bench.cgroups(), "a writable cgroup")
    for cgroup in closed_bench.cgroups():
        assert (cgroup / "cgroup.procs").read_text() == f"{pid}\n"
    closed_bench.until(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"])


def test_a_limit_too_low_for_any_child_uses_an_attempt(contained, monkeypatch):
    limit_memory = cgroups._limit_memory
    monkeypatch.setattr(cgroups, "_limit_memory", lambda cgroup, _: limit_memory(cgroup, 4096))
    contained.prepare(["/bin/true"], Resources=SMALL)
    contained.do(fx.Spawn(TASK))
    ending = contained.expect(On.EXITED).exit
    assert (ending.ran, ending.oom) == (False, True)
    driven = Driven(TaskSpec(TASK)).send(On.PREPARED, TASK).send(On.EXITED, TASK, exit=ending)
    [note] = [effect for effect in driven.effects if isinstance(effect, fx.Note)]
    assert "memory" in note.message
    assert driven.send(On.SWEPT, TASK).entry.allocation.tasks[0].attempts == 1


def test_a_cgroup_is_found_after_the_agents_own_has_changed(contained, monkeypatch):
    contained.launch(shell(ESCAPES))
    contained.wait_for_output("up")
    made = contained.cgroups()
    monkeypatch.setattr(cgroups, "claim_own", lambda keeper: Cgroup())
    contained.reopen()
    contained.adopt()
    contained.signal("SIGKILL")
    contained.expect(On.EXITED)
    contained.sweep()
    assert contained.other_processes() == []
    assert not any(cgroup.parent.exists() for cgroup in made)


@pytest.mark.parametrize("script", [f"exec {HOG}", f"{HOG}; exit $?"])
def test_an_oom_kill_is_reported_and_does_not_stick(contained, script):
    ending = contained.run(shell(script), Resources=SMALL)
    assert (ending.code, ending.oom) == (137, True)
    ending = contained.run(shell("kill -9 $$"), Resources=SMALL)
    assert (ending.code, ending.oom) == (137, False)


@pytest.mark.parametrize("keeper_is_up", [True, False])
def test_an_oom_kill_is_reported_after_the_fact(contained, keeper_is_up):
    process = contained.launch(shell(f"{ON_CUE}; exec {HOG}"), Resources=SMALL)
    contained.close()
    if not keeper_is_up:
        contained.kill_keeper()
    (contained.task_dir() / "cue").touch()
    contained.until(lambda: not os.path.exists(f"/proc/{process.pid}"))
    contained.open()
    ending = contained.probe().exit
    assert (ending.code, ending.oom) == (137 if keeper_is_up else None, True)


def test_a_task_that_outlives_its_childs_oom_kill_was_not_oom_killed(contained):
    ending = contained.run(shell(f"{HOG}; exit 0"), Resources=SMALL)
    assert (ending.code, ending.oom) == (0, False)
    process = contained.launch(shell(f"{HOG}; exec sleep 600"), Resources=SMALL)
    contained.until(lambda: read_records(contained.keeper_dir / "journal")["a/t"].ooms_survived)
    kill(process.pid)
    assert contained.expect(On.EXITED).exit[:3] == (137, 9, False)


def test_memory_is_limited_only_if_stated_and_enforced(contained):
    hog = shell("exec dd if=/dev/zero of=/dev/null bs=40M count=1")
    assert contained.run(hog).code == 0
    assert contained.run(hog, Resources=SMALL | {"MemoryMaxMB": 100}).code == 0
    contained.close()
    contained.open(enforce_memory=False)
    assert contained.run(hog, Resources=SMALL).code == 0


def test_without_cgroups_it_says_so_once_and_ends_the_process_group(uncontained, caplog):
    said = [record.message for record in caplog.get_records("setup")]
    assert ["no cgroup can be made" in message for message in said] == [True]
    uncontained.launch(shell(STAYS))
    uncontained.wait_for_output("up")
    uncontained.signal("SIGTERM")
    uncontained.expect(On.EXITED)
    uncontained.sweep()
    assert uncontained.other_processes() == []
    assert not caplog.records


def test_without_cgroups_a_group_that_lost_its_leader_unseen_is_ended(uncontained):
    process = uncontained.launch(shell(STAYS))
    uncontained.wait_for_output("up")
    uncontained.close()
    uncontained.kill_keeper()
    kill(process.pid)
    uncontained.until(lambda: not os.path.exists(f"/proc/{process.pid}"))
    uncontained.open()
    assert uncontained.other_processes()
    uncontained.sweep()
    assert uncontained.other_processes() == []


def test_without_cgroups_a_strangers_group_of_the_same_number_is_spared(uncontained):
    process = uncontained.launch(["/bin/sleep", "600"])
    uncontained.signal("SIGKILL")
    uncontained.expect(On.EXITED)
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(process.pid - 1))
    leader = subprocess.Popen(shell("sleep 600 & exit"), start_new_session=True)
    leader.wait()
    (member,) = uncontained.other_processes()
    assert os.getpgid(member) == process.pid
    for _ in range(2):  # with the dead leader's pidfd, then without
        uncontained.sweep()
        assert lives(member)


@pytest.fixture
def unprivileged(monkeypatch):
    """Returns a function that makes this process `nobody`, and gives it a host."""
    need(int(Path("/proc/self/uid_map").read_text().split()[2]) > NOBODY, "real root")
    folder = Path(tempfile.mkdtemp(dir="/tmp"))
    os.chown(folder, NOBODY, NOBODY)
    shutil.copytree(keeper_link._SCRIPT.parent, folder / "keeper")
    monkeypatch.setattr(keeper_link, "_SCRIPT", folder / "keeper" / "__main__.py")
    monkeypatch.setattr(sys, "executable", python_for_nobody())
    warm = Bench(folder / "warm")  # so that nothing is left to import from root's directories
    warm.open()
    warm.run(["/bin/true"])
    warm.clear()
    warm.until(lambda: not warm.other_processes() and not warm.keeper())
    bench = Bench(folder / "data")

    def become():
        os.setresuid(NOBODY, NOBODY, 0)
        bench.open()
        return bench

    yield become
    try:
        bench.clear()
    finally:
        os.setresuid(0, 0, 0)
        shutil.rmtree(folder)


def python_for_nobody():
    def runs(python):
        script = "import sys; sys.exit(sys.version_info < (3, 11))"
        try:
            return subprocess.run([python, "-I", "-S", "-c", script], user=NOBODY).returncode == 0
        except OSError:
            return False

    python = next(filter(runs, (sys.executable, "/usr/bin/python3")), None)
    need(python, "a Python 3.11 that any user may run")
    return python


def survive_faults_and_stop(bench, script):
    process = bench.launch(shell(script))
    assert Path(f"/proc/{process.pid}").stat().st_uid == NOBODY
    bench.wait_for_output("up")
    bench.replace_keeper()
    bench.reopen()
    bench.adopt()
    bench.signal("SIGTERM")
    assert bench.expect(On.EXITED).exit.signal in (signal.SIGTERM, 0)
    bench.sweep()
    assert bench.other_processes() == []


def test_an_ordinary_user_without_cgroups(unprivileged, caplog):
    bench = unprivileged()
    assert bench.cgroup_home() == Cgroup()
    assert "no cgroup can be made" in caplog.text
    survive_faults_and_stop(bench, STAYS)


def fails_to_sweep(bench):
    bench.do(fx.Sweep(TASK, process=bench.saved["a"]))
    return bench.expect(On.SWEEP_FAILED).notice.message


def as_root(work):
    os.setresuid(0, 0, 0)
    try:
        return work()
    finally:
        os.setresuid(NOBODY, NOBODY, 0)


def way_to_root(bench):
    """Stands for sudo. It lies in a directory that only `nobody` can enter."""
    setuid = bench.data_dir.parent / "setpriv"
    as_root(lambda: Path(shutil.copy(need_program("setpriv"), setuid)).chmod(0o4755))
    need(not os.statvfs(setuid).f_flag & os.ST_NOSUID, "a /tmp that honours setuid")
    return setuid


def test_without_cgroups_a_process_of_another_user_fails_the_sweep(unprivileged):
    bench = unprivileged()
    setuid = way_to_root(bench)
    leader = bench.launch(shell(f"{setuid} --reuid 0 sh -c 'echo up; exec sleep 600' & {ON_CUE}"))
    bench.wait_for_output("up")
    (bench.task_dir() / "cue").touch()
    bench.expect(On.EXITED)
    (left,) = bench.other_processes()
    assert os.getpgid(left) == leader.pid
    for _ in range(2):
        assert "another user" in fails_to_sweep(bench)
    as_root(lambda: kill(left))
    bench.until(lambda: not os.path.exists(f"/proc/{left}"))
    bench.sweep()


def test_a_sweep_that_cannot_end_a_process_in_time_fails(contained, monkeypatch):
    contained.launch(shell(ESCAPES))
    contained.wait_for_output("up")
    with monkeypatch.context() as patch:
        patch.setattr(run, "SWEEP_PATIENCE", 0.05)
        patch.setattr(sweep, "kill_members", lambda directory: None)  # as if they were frozen
        assert "a process is left" in fails_to_sweep(contained)
    assert contained.other_processes()
    contained.sweep()
    assert (contained.other_processes(), contained.cgroups()) == ([], [])


def test_a_sweep_enters_no_mount_in_a_cgroup(contained, tmp_path):
    contained.launch(shell(ESCAPES))
    stranger = subprocess.Popen(["sleep", "600"])
    (tmp_path / "other" / "empty").mkdir(parents=True)
    (tmp_path / "other" / "cgroup.procs").write_text(f"{stranger.pid}\n")
    point = contained.cgroups()[-1] / "nested"
    point.mkdir()
    subprocess.run(["mount", "--bind", tmp_path / "other", point], check=True)
    assert f"something is mounted on {point}" in fails_to_sweep(contained)
    assert contained.other_processes() == [stranger.pid]
    assert (tmp_path / "other" / "empty").exists()
    subprocess.run(["umount", point], check=True)
    contained.sweep()


@pytest.fixture
def delegated():
    """This process stands in new cgroups that belong to `nobody`."""
    own = own_cgroup()
    need(own.memory_v1 and os.access(own.memory, os.W_OK), "a writable v1 memory cgroup")
    given = [tempfile.mkdtemp(prefix="delegated-", dir=path) for path in own.directories]
    for directory in given:
        for path in (directory, *Path(directory).iterdir()):
            os.chown(path, NOBODY, NOBODY)
        cgroup_layout.write(directory, "cgroup.procs", 0)
    yield
    for parent, directory in zip(own.directories, given, strict=True):
        # Again and again, since a keeper or forker that is exiting cannot be moved.
        while members := Path(directory, "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                cgroup_layout.write(parent, "cgroup.procs", members[0])
        os.rmdir(directory)


def test_an_ordinary_user_with_delegated_cgroups(delegated, unprivileged):
    bench = unprivileged()
    survive_faults_and_stop(bench, ESCAPES)
    assert bench.run(shell(f"exec {HOG}"), Resources=SMALL).oom


def test_a_task_that_has_become_another_user_is_killed_with_its_cgroup(delegated, unprivileged):
    bench = unprivileged()
    setuid = way_to_root(bench)
    bench.launch([str(setuid), "--reuid", "0", *shell("echo up; exec sleep 600")])
    need((bench.cgroups()[0] / "cgroup.kill").exists(), "cgroup.kill")
    bench.wait_for_output("up")
    for name in ("SIGTERM", "SIGKILL"):
        bench.signal(name)
        assert f"cannot send {name}" in bench.expect(On.NOTICE).notice.message
    assert bench.expect(On.EXITED).exit.signal == signal.SIGKILL
