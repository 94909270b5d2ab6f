"""Each system call and thread start of host and driver fails in turn, and a task lives its life."""

import asyncio
import contextlib
import errno
import io
import os
import select
import socket
import sys
import threading
import zlib
from pathlib import Path

import pytest

from allocward.formats.assignment import Assignment
from allocward.formats.errors import InputError
from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.impl import retries
from allocward.impl.host import checks
from allocward.impl.keeper import kernel
from allocward.impl.keeper.address import keeper_pid
from allocward.impl.linux import keeper_link
from allocward.impl.supervisor import Settings, assemble
from allocward.model.events import Copy, Event, EventType, On
from allocward.model.states import Phase
from allocward.model.status import client_status
from support.host_bench import NoServers
from support.supervised import PATIENCE, SECOND, job, kill, pids, task

pytestmark = pytest.mark.isolated

IMPL = Path(retries.__file__).parent
PARTS = ("host", "drivers", "linux", "prepare", "keeper", "threads.py", "descriptors.py")
HOST = tuple(str(IMPL / part) for part in PARTS)
ALLOC = "0a1b2c3d-0000-4000-8000-000000000000"
CHILD = ("sleep", "777")
# These cannot fail, or never leave the process.
HARMLESS = {"fspath", "getpid", "geteuid", "strerror", "fileno", "umask", "sysconf", "getrlimit"}
HARMLESS |= {"WIFSIGNALED", "WIFSTOPPED", "WTERMSIG", "WEXITSTATUS", "_path_normpath"}
HARMLESS |= {
    "_path_splitroot_ex",
    "__enter__",
    "__exit__",
    "text_encoding",
    "gettimeout",
    "urandom",
}
BY_CTYPES = {kernel.pidfd_open.__code__, kernel.pidfd_send_signal.__code__}


def system_call(frame, event, function):
    if event == "call" and frame.f_code in BY_CTYPES:
        return frame.f_code.co_name
    if event != "c_call" or function.__name__ in HARMLESS:
        return None
    of_kernel = function.__module__ in ("posix", "fcntl", "io", "_io")
    on_file = isinstance(function.__self__, socket.socket | select.epoll | io.IOBase)
    starts_thread = function.__module__ == "_thread" and function.__name__.startswith("start_")
    return function.__name__ if of_kernel or on_file or starts_thread else None


class Saboteur:
    """A site is a call with all the host's lines that led to it. It fails `victim` once."""

    def __init__(self, victim):
        self.victim, self.sites, self.struck = victim, {}, False

    def __call__(self, frame, event, function):
        if not (name := system_call(frame, event, function)):
            return
        lines = []
        while frame and frame.f_code.co_filename != __file__:
            if frame.f_code.co_filename.startswith(HOST):
                lines.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")
            frame = frame.f_back
        if not lines or (frame and frame.f_code is kill_keeper.__code__):
            return
        site = self.sites.setdefault((name, *lines), (name, *lines))
        if site == self.victim and not self.struck:
            self.struck = True
            if name.startswith("start_"):
                raise RuntimeError("can't start new thread")
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    @contextlib.contextmanager
    def at_work(self):
        threading.setprofile(self)
        sys.setprofile(self)
        try:
            yield
        finally:
            sys.setprofile(None)
            threading.setprofile(None)


def kill_keeper(data_dir):
    kill(keeper_pid(data_dir / "keeper"))


class Life:
    """Start, a new agent, a new keeper, a restart, a stop and collection."""

    def __init__(self, folder):
        self.data_dir, self.runs, self.errors = folder / "data", folder / "runs", []
        folder.mkdir()
        self.runs.touch()
        script = (
            f"exec 9>{folder}/lock; flock -n 9 || WORD=doubled; sleep 777 & "
            f"echo $WORD >> {self.runs}; exec sleep 3600"
        )
        check = {"Type": "tcp", "PortLabel": "9", "Interval": SECOND // 100}
        main = task(
            script,
            Templates=[{"DestPath": "local/env", "EmbeddedTmpl": "WORD=ran", "Envvars": True}],
            Services=[{"Name": "s", "Provider": "nomad", "Checks": [check]}],
            Resources={"MemoryMB": 64},
        )
        policy = {"RestartPolicy": {"Attempts": 1, "Delay": 0}}
        spec = Job.model_validate(job("j", main, group=policy))
        self.copy = Copy(group_spec(spec, spec.groups[0]), 1)
        self.assignment = Assignment(ALLOC, "j.g[0]", 0, spec, "g")

    async def live(self):
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: self.errors.append(context))
        async with self.agent() as agent:
            agent.offer(ALLOC, self.copy, self.assignment)
            await self.until(lambda: self.is_serving(1))
        async with self.agent() as agent:
            await self.until(lambda: self.is_serving(1))
            kill_keeper(self.data_dir)
            agent.post(ALLOC, Event(On.RESTART, "main"))
            await self.until(lambda: self.is_serving(2))
            agent.offer(ALLOC, self.copy._replace(wanted=False), self.assignment)
            await self.until(lambda: client_status(agent.held[ALLOC].entry).is_terminal)
            assert pids(*CHILD) + pids("sleep", "3600") == []
            kinds = [each.note.type for each in agent.held[ALLOC].histories["main"].events]
            await self.until(lambda: agent.post(ALLOC, Event(On.COLLECT)) or not agent.held)
        assert self.runs.read_text().split() == ["ran", "ran"]
        assert kinds.count(EventType.STARTED) == kinds.count(EventType.TERMINATED) == 2
        assert os.listdir(self.data_dir / "alloc") == []
        assert self.errors == []

    @contextlib.asynccontextmanager
    async def agent(self):
        async with contextlib.AsyncExitStack() as stack:
            for last_try in (False, True):  # An agent may refuse to start, if it says why.
                try:
                    assembly = assemble(Settings(self.data_dir), make_plane=NoServers)
                    self.supervisor = await stack.enter_async_context(assembly)
                    break
                except InputError as error:
                    assert "memory" in str(error) and not last_try
            self.running = asyncio.create_task(self.supervisor.run())
            await asyncio.sleep(0)
            yield self.supervisor.agent
            self.supervisor.stop()
            await self.running

    def is_serving(self, runs):
        held, host = self.supervisor.agent.held.get(ALLOC), self.supervisor.host
        return (
            held is not None
            and held.entry.allocation.tasks[0].phase is Phase.RUNNING
            and len(self.runs.read_text().split()) >= runs
            and [result.status for result in host.check_results(ALLOC)] == ["failure"]
            and host.is_idle()
        )

    async def until(self, condition):
        deadline = asyncio.get_running_loop().time() + PATIENCE
        while not condition():
            assert not (self.running.done() and self.running.result())
            assert asyncio.get_running_loop().time() < deadline, self.supervisor.agent.held
            assert self.errors == []
            await asyncio.sleep(0.002)


def live(folder, victim=None):
    saboteur, life = Saboteur(victim), Life(folder)

    async def sabotaged():
        with saboteur.at_work():
            await life.live()

    try:
        asyncio.run(sabotaged())
    except BaseException as error:
        error.add_note(f"The call that failed: {victim}")
        raise
    return saboteur


SHARES = 12


@pytest.mark.parametrize("share", range(SHARES))
@pytest.mark.slow
def test_no_failing_call_leaves_a_task_stuck_doubled_or_leaked(tmp_path, monkeypatch, share):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(keeper_link, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(checks, "MAX_FIRST_WAIT", 0.001)
    live(tmp_path / "imports")
    sites = sorted(live(tmp_path / "survey").sites)
    names = {site[0] for site in sites}
    assert names >= {"mkdir", "open", "pidfd_open", "pidfd_send_signal", "rmdir", "send", "unlink"}
    assert any(name.startswith("start_") for name in names)
    files = {line.partition(":")[0] for site in sites for line in site[1:]}
    assert files >= {"host.py", "runs.py", "threads.py", "driver.py", "run.py", "sweep.py"}
    chosen = [site for site in sites if zlib.crc32(repr(site).encode()) % SHARES == share]
    struck = [live(tmp_path / str(n), site).struck for n, site in enumerate(chosen)]
    assert sum(struck) > len(struck) / 2  # A few calls come only when a race goes one way.
