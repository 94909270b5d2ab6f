"""allocward and its peers, each driven through its own command line tool.

Each is a context manager. Once entered it is up and idle, with the work written down but not yet
submitted. `submit`, `stop` and `status` are command lines; `status` and `restart` may be None.
"""

import contextlib
import os
import shutil
import subprocess
from functools import partial

from allocward.formats.errors import InputError
from allocward.impl.control.client import ask
from allocward.properties.lab.container_client import ContainerClient
from allocward.properties.lab.engine import BUSYBOX_IMAGE
from allocward.properties.lab.nomad import NomadAgent, NomadError
from allocward.properties.worlds.sandbox.processes import is_anyone_busy

from . import census

JOB = """\
job "load" {
  datacenters = ["dc1"]
  update {
    max_parallel = 0
  }
  group "load" {
    count = %d
    restart {
      attempts = 100
      delay    = "0s"
    }
    ephemeral_disk {
      size = 10
    }
    task "sleep" {
      driver = "%s"
      config {
        %s
        command = "%s"
        args    = ["3600"]
      }
      logs {
        max_files     = 1
        max_file_size = 1
      }
      resources {
        cpu    = %d
        memory = %d
      }
    }
  }
}
"""

SUPERVISORD = """\
[supervisord]
nodaemon = true
logfile = %(here)s/supervisord.log
pidfile = %(here)s/supervisord.pid
childlogdir = %(here)s
[unix_http_server]
file = %(here)s/socket
[supervisorctl]
serverurl = unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
"""

SUPERVISORD_PROGRAM = """\
[program:load]
command = {sleep} 3600
process_name = %(process_num)d
numprocs = {count}
startsecs = 0
autorestart = true
"""


class Supervisor:
    status = restart = environment = None
    uncounted = frozenset()  # the PIDs whose memory and CPU are left out

    def __init__(self, folder, count, engine=None):
        """With an `engine`, the tasks are its containers. Only allocward and Nomad take one."""
        self.folder, self.count, self.sleep = folder, count, shutil.which(census.TASK)
        self.engine = engine

    def __exit__(self, *_):
        """Whatever still runs ends with the namespace."""

    def write_job(self):
        path = self.folder / "load.nomad.hcl"
        container = "docker", f'image = "{BUSYBOX_IMAGE}"', census.TASK, 10, 32
        task = container if self.engine else ("raw_exec", "", self.sleep, 1, 10)
        path.write_text(JOB % (self.count, *task))
        return path

    def start(self, *command):
        with (self.folder / "supervisor.log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.environment)

    def await_start(self, condition):
        def is_up():
            if self.process.poll() is not None:
                log = (self.folder / "supervisor.log").read_text()
                raise RuntimeError(f"{self.name} has exited:\n{log[-2000:]}")
            return condition()

        census.until(is_up, f"{self.name} to start")


class Allocward(Supervisor):
    name, programs = "allocward", ("allocward",)

    def __enter__(self):
        self._data = str(self.folder / "data")
        if self.engine:
            self.environment = os.environ | {"DOCKER_HOST": self.engine.endpoint}
        job = self.write_job()
        self.submit = self._command("job", "run", job)
        self.stop = self._command("job", "stop", "load")
        self.status = self._command("status")
        self.restart()
        self.await_start(lambda: self._statuses() == set())
        return self

    def __exit__(self, *_):
        """Cgroups outlast the namespace, so the agent gets the time to remove them."""
        if self.process.poll() is None:
            subprocess.run(self.stop, capture_output=True, check=False)
            census.until(lambda: not {"pending", "running"} & self._statuses(), "the job to end")
            self.process.terminate()
            self.process.wait()

    def crash(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.start(*self._command("agent"))

    def has_readopted(self):
        """The agent waits on a task's pidfd only once it has proved the task its own."""
        watching = census.watched_descriptors(self.process.pid) > self.count
        return watching and self._statuses() == {"running"}

    def _command(self, *words):
        return ["allocward", *words, "--data-dir", self._data]

    def _statuses(self):
        with contextlib.suppress(InputError):
            answer = ask(self._data, "status", name=None, whole=False)
            return {allocation["ClientStatus"] for allocation in answer["allocations"]}
        return None


class Nomad(Supervisor):
    name, programs = "Nomad", ("nomad",)

    def __enter__(self):
        server = NomadAgent(self.folder / "server", 0, server=True)
        client = ContainerClient if self.engine else partial(NomadAgent, client=True)
        self._client = client(self.folder / "client", 1)
        for agent in (server, self._client):
            agent.start()
            agent.wait_ready()
        self.uncounted = {server.process.pid}
        self.environment = server.environment()
        self.submit = ["nomad", "job", "run", "-detach", self.write_job()]
        self.stop = ["nomad", "job", "stop", "-detach", "load"]
        return self

    def crash(self):
        self._client.kill()

    def restart(self):
        """Returns once the lab's wrapper has become Nomad, which is not charged for it."""
        self._client.start()
        census.until(lambda: census.name_of(self._client.process.pid) == "nomad", "Nomad to start")

    def has_readopted(self):
        """A client opens its HTTP port only after it has reattached to every task."""
        with contextlib.suppress(OSError, NomadError):
            return self._client.api("/v1/agent/self")
        return False


class Supervisord(Supervisor):
    name, programs = "supervisord", ("supervisord", "supervisorctl")

    def __enter__(self):
        config = self.folder / "supervisord.conf"
        config.write_text(SUPERVISORD)
        control = ["supervisorctl", "-c", config]
        self.submit, self.status = [*control, "update"], [*control, "status"]
        self.stop = [*control, "stop", "all"]
        self.start("supervisord", "-c", config)
        self.await_start(
            lambda: not subprocess.run([*control, "pid"], capture_output=True).returncode
        )
        program = SUPERVISORD_PROGRAM.format(sleep=self.sleep, count=self.count)
        config.write_text(SUPERVISORD + program)
        return self


class S6(Supervisor):
    """Without loggers. A task says that it is ready, which spares it s6's one-second pause."""

    name, programs = "s6", ("s6-svscan", "s6-svscanctl")

    def __enter__(self):
        scanned = self.folder / "services"
        scanned.mkdir()
        self.submit, self.stop = ["s6-svscanctl", "-a", scanned], ["s6-svscanctl", "-t", scanned]
        self.start("s6-svscan", "-c", str(self.count + 2), scanned)
        self.await_start(lambda: not subprocess.run(self.submit, capture_output=True).returncode)
        # That has asked for a scan, which must not find the services before the clock starts.
        self.await_start(lambda: not is_anyone_busy(but=os.getpid()))
        staged = self.folder / "staged"
        for number in range(self.count):
            service = staged / str(number)
            service.mkdir(parents=True)
            (service / "notification-fd").write_text("3\n")
            (service / "run").write_text(f"#!/bin/sh\necho >&3\nexec {self.sleep} 3600\n")
            (service / "run").chmod(0o755)
        for service in list(staged.iterdir()):
            service.rename(scanned / service.name)
        return self
