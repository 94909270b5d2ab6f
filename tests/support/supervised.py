"""A supervised node for tests, driven through the installed commands. Use it in isolated tests."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest

from allocward.impl.control import lock
from allocward.impl.control.client import ask
from allocward.impl.keeper.address import keeper_pid
from allocward.impl.keeper.kernel import pidfd_open, pidfd_send_signal

ALLOCWARD = str(Path(sys.executable).with_name("allocward"))
SECOND = 10**9
PATIENCE = 60
NO_RESTARTS = {"Attempts": 0, "Mode": "fail"}
NO_RESCHEDULING = {"Attempts": 0, "Unlimited": False}


def until(condition, what="the condition"):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def task(script, name="main", **fields):
    config = {"command": "/bin/sh", "args": ["-c", script]}
    return {"Name": name, "Driver": "raw_exec", "Config": config, **fields}


def job(name, *tasks, kind="service", group=None, **fields):
    """In the API's JSON. Nothing is restarted or rescheduled unless `group` says so."""
    policies = {"RestartPolicy": NO_RESTARTS}
    if kind in ("service", "batch"):
        policies["ReschedulePolicy"] = NO_RESCHEDULING
    groups = [{"Name": "g", "Tasks": list(tasks), **policies, **(group or {})}]
    return {"ID": name, "Type": kind, "TaskGroups": groups, **fields}


def pids(*argv):
    """The live processes with exactly this command line: the truth, whatever the agent believes."""
    wanted, found = "".join(f"{word}\0" for word in argv).encode(), []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cmdline").read_bytes() == wanted:
                found.append(int(entry.name))
    return sorted(found)


def kill(pid):
    """SIGKILL, and wait until it has ended."""
    pidfd = pidfd_open(pid)
    pidfd_send_signal(pidfd, signal.SIGKILL)
    assert select.select([pidfd], [], [], PATIENCE)[0]
    os.close(pidfd)


def events(allocation, name="main"):
    return allocation["TaskStates"][name]["Events"]


def event_types(allocation, name="main"):
    return [event["Type"] for event in events(allocation, name)]


def terminated(allocation, name="main"):
    return [event for event in events(allocation, name) if event["Type"] == "Terminated"]


class Node:
    def __init__(self, folder, data_dir=None):
        self.folder = folder
        self.data_dir = data_dir or folder / "data"
        self.log = folder / "agent.log"
        self.process = None
        self.env = os.environ | {"ALLOCWARD_DATA_DIR": str(self.data_dir)}

    def launch(self, *words):
        with self.log.open("ab") as log:
            command = [ALLOCWARD, *map(str, words)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        return self.process

    def start(self, *flags):
        self.launch("agent", *flags)
        self.await_socket()
        return self

    def await_socket(self):
        until(lambda: lock.announced(str(self.data_dir)) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def crash(self):
        self.process.kill()
        self.process.wait()

    def change_boot_id(self):
        file = self.folder / "boot_id"
        file.write_text(f"{uuid.uuid4()}\n")
        subprocess.run(["mount", "--bind", file, "/proc/sys/kernel/random/boot_id"], check=True)

    def keeper(self):
        return keeper_pid(self.data_dir / "keeper")

    def cli(self, *words, status=0, **options):
        """Run a command, and return all that it printed."""
        done = subprocess.run(
            [ALLOCWARD, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=self.env,
            timeout=PATIENCE,
            **options,
        )
        assert done.returncode == status, done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        return done.stdout

    def file(self, spec):
        path = self.folder / f"{spec['ID']}.json"
        path.write_text(json.dumps({"Job": spec}))
        return path

    def submit(self, spec, status=0):
        return self.cli("job", "run", self.file(spec), status=status)

    def status(self, name=None):
        """What `status --json` prints, without the cost of a process."""
        return ask(str(self.data_dir), "status", name=name, whole=True)

    def allocations(self, client_status=None):
        found = self.status()["allocations"]
        return [each for each in found if client_status in (None, each["ClientStatus"])]

    def wait_for(self, client_status, count=1):
        def enough():
            found = self.allocations(client_status)
            return len(found) == count and found

        try:
            return until(enough, f"{count} {client_status}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.allocations()}\n{self.log.read_text()}") from None

    def logs(self, allocation, *words):
        return self.cli("alloc", "logs", *words, allocation["ID"][:8])

    def close(self):
        """Stop every task through an agent, so that no cgroup outlives the test."""
        if self.process is None or self.process.poll() is not None:
            self.launch("agent")
            until(lambda: lock.announced(str(self.data_dir)) or self.process.poll() is not None)
        if self.process.poll() is None:
            while unstopped := [each for each in self.status()["jobs"] if not each["Stop"]]:
                name, namespace = unstopped[0]["ID"], unstopped[0]["Namespace"]
                ask(str(self.data_dir), "job_stop", name=name, namespace=namespace)
            until(
                lambda: (
                    self.process.poll() is not None
                    or all(each["Status"] == "dead" for each in self.status()["jobs"])
                )
            )
            self.process.terminate()
            self.process.wait(PATIENCE)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()


@pytest.fixture
def idle_node(tmp_path):
    with contextlib.closing(Node(tmp_path)) as node:
        yield node


@pytest.fixture
def node(idle_node):
    return idle_node.start()
