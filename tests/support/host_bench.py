"""Drives the real host and raw_exec act by act, in the agent's place. For isolated tests only."""

import asyncio
import os
import select
import signal
import time
from pathlib import Path

from allocward.formats.assignment import Assignment, NodeInfo
from allocward.formats.job import Job
from allocward.formats.node_offers import NodeOffers
from allocward.impl.descriptors import Descriptors
from allocward.impl.drivers.exec.driver import Exec
from allocward.impl.drivers.raw_exec.driver import RawExec
from allocward.impl.host.host import NodeHost
from allocward.impl.keeper.address import keeper_pid
from allocward.impl.keeper.kernel import pidfd_open, pidfd_send_signal
from allocward.impl.keeper.processes import read_stat
from allocward.impl.linux.inherited import settle_process
from allocward.impl.ports import Held
from allocward.impl.prepare.layout import alloc_dir
from allocward.impl.task_logs import LogReader
from allocward.model import effects as fx
from allocward.model.events import On
from allocward.model.states import Entry

PATIENCE = 60
TASK = "t"


def held_for(alloc_id, argv, group=None, config=None, cores=(), **task):
    config = {"command": argv[0], "args": list(argv[1:]), **(config or {})}
    tasks = [{"Name": TASK, "Driver": "raw_exec", "Config": config, **task}]
    groups = [{"Name": "g", "Tasks": tasks, **(group or {})}]
    job = Job.model_validate({"ID": "j", "Name": "j", "TaskGroups": groups})
    assignment = Assignment(alloc_id, "j.g[0]", 0, job, "g", cores={TASK: list(cores)})
    return Held(alloc_id, Entry(), assignment, {}, {})


def shell(script):
    return ["/bin/sh", "-c", script]


def _pids():
    return sorted(int(name) for name in os.listdir("/proc") if name.isdigit())


def forker_of(keeper):
    """The oldest process in the keeper's group: a task leaves that as soon as it is forked."""
    stats = ((pid, read_stat(pid)) for pid in _pids() if pid != keeper)
    return next((pid for pid, s in stats if s and s.group == keeper and not s.zombie), None)


def lives(pid):
    stat = read_stat(pid)
    return stat is not None and not stat.zombie


def kill(pid):
    """And wait until it has died."""
    pidfd = pidfd_open(pid)
    pidfd_send_signal(pidfd, signal.SIGKILL)
    assert select.select([pidfd], [], [], PATIENCE)[0]
    os.close(pidfd)


class NoServers:
    def __init__(self, site):
        pass

    async def start(self):
        pass

    def _nothing(self, *_):
        pass

    close = start
    report = register = deregister = buried = flush = _nothing


class Bench:
    def __init__(self, data_dir):
        self.data_dir = Path(data_dir)
        self.keeper_dir = self.data_dir / "keeper"
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(lambda _, context: self.errors.append(context))
        self.events, self.errors, self.held, self.saved = [], [], {}, {}
        self.host, self.offers = None, NodeOffers()

    def post(self, alloc_id, event):
        self.events.append((alloc_id, event))

    def broadcast(self, event):
        self.events.append((None, event))

    def open(self, **options):
        self.events.clear()
        settle_process()
        node, descriptors = NodeInfo("node-id", "node", offers=self.offers), Descriptors()
        self.driver = RawExec(self.broadcast, self.data_dir, descriptors, **options)
        drivers = {"raw_exec": self.driver, "exec": Exec(self.driver)}
        host = NodeHost(self.post, self.data_dir, node, descriptors, drivers)
        self.loop.run_until_complete(host.start())
        self.host = host

    def close(self):
        """To the keeper and the tasks, this is just what the agent's death is."""
        if self.host:
            self.loop.run_until_complete(self.host.close())
            self.host = None

    def reopen(self):
        self.close()
        self.open()

    def call(self, function, *arguments):
        async def inside():
            return function(*arguments)

        return self.loop.run_until_complete(inside())

    def do(self, act, alloc="a"):
        def perform():
            self.host.perform(self.held[alloc], act)
            self.host.flush()

        self.call(perform)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert not self.errors
            assert time.monotonic() < deadline, f"timed out; events: {self.events}"
            self.idle(0.002)
        return result

    def idle(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))

    def expect(self, kind, alloc="a"):
        """The allocation's next event, which must be of this kind."""
        item = self.until(lambda: next((item for item in self.events if item[0] == alloc), None))
        self.events.remove(item)
        assert item[1].kind is kind, item[1]
        return item[1]

    def prepare(self, argv, alloc="a", **task):
        self.held[alloc] = held_for(alloc, argv, **task)
        self.do(fx.Prepare(TASK), alloc)
        self.expect(On.PREPARED, alloc)

    def spawn(self, argv, alloc="a", **task):
        self.prepare(argv, alloc, **task)
        self.do(fx.Spawn(TASK), alloc)
        self.saved[alloc] = self.expect(On.SPAWNED, alloc).process
        return self.saved[alloc]

    def launch(self, argv, alloc="a", **task):
        process = self.spawn(argv, alloc, **task)
        self.do(fx.Release(TASK), alloc)
        self.expect(On.LAUNCHED, alloc)
        return process

    def run(self, argv, alloc="a", **task):
        """To its end, and swept."""
        self.launch(argv, alloc, **task)
        ending = self.expect(On.EXITED, alloc).exit
        self.sweep(alloc)
        return ending

    def probe(self, alloc="a"):
        self.do(fx.Probe(TASK, process=self.saved[alloc]), alloc)
        return self.expect(On.PROBED, alloc)

    def adopt(self, alloc="a"):
        assert self.probe(alloc).process == self.saved[alloc]
        self.do(fx.Adopt(TASK), alloc)

    def signal(self, name, alloc="a"):
        self.do(fx.Signal(TASK, name=name), alloc)

    def sweep(self, alloc="a"):
        self.do(fx.Sweep(TASK, process=self.saved.get(alloc)), alloc)
        self.expect(On.SWEPT, alloc)

    def task_dir(self, alloc="a"):
        return alloc_dir(self.data_dir, alloc) / TASK

    def output(self, alloc="a", stream="stdout"):
        with LogReader(alloc_dir(self.data_dir, alloc), TASK, stream) as reader:
            return b"".join(iter(reader.read, b"")).decode()

    def wait_for_output(self, text, alloc="a"):
        self.until(lambda: text in self.output(alloc))
        return self.output(alloc)

    def keeper(self):
        return keeper_pid(self.keeper_dir)

    def other_processes(self):
        """All that lives in this PID namespace but its init, the test, keeper and forker."""
        own = (1, os.getpid(), self.keeper(), self.forker())
        return [pid for pid in _pids() if pid not in own and lives(pid)]

    def forker(self):
        return forker_of(self.keeper())

    def kill_keeper(self):
        kill(self.keeper())
        if self.host:
            self.expect(On.KEEPER_LOST, None)

    def replace_keeper(self):
        self.kill_keeper()
        self.until(self.host.is_idle)

    def cgroups(self, alloc="a"):
        found = self.driver.cgroups.find(f"{alloc}/{TASK}")
        return [Path(path) for cgroup in found for path in cgroup.directories]

    def cgroup_home(self):
        return self.driver.cgroups.home

    def clear(self):
        """Leave no cgroup behind, whatever state the test ended in."""
        if pid := self.keeper():
            kill(pid)
        self.reopen()
        for alloc in self.held:
            self.sweep(alloc)
        self.close()
