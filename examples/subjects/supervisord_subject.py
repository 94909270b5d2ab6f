"""supervisord on the rig: `allocward simulate --subject supervisord_subject.py:Supervisord`.

Each job is one `[program]` in a file of its own, and is driven over XML-RPC as supervisorctl would.
"""

import http.client
import re
import shlex
import signal
import socket
import subprocess
import time
import xmlrpc.client
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from allocward import api

CONFIG = """
[supervisord]
nodaemon = true
silent = true
logfile = %(here)s/supervisord.log
pidfile = %(here)s/supervisord.pid
childlogdir = %(here)s
[unix_http_server]
file = %(here)s/rpc.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[include]
files = *.ini
"""

PROGRAM = """
[program:{job}]
command = {command}
autostart = true
autorestart = {autorestart}
startsecs = 0
stopsignal = {signal}
stopwaitsecs = {timeout}
stopasgroup = true
killasgroup = true
"""


class Supervisord(api.Subject):
    lacks = ("roles", "restart-limits", "stored-restarts", "shutdown-delay", "reattach")
    known_faults: ClassVar = {
        "single-instance": "A new supervisord starts each program beside the copy of the old one.",
        "no-leak": "supervisord does not end an earlier copy, or the child of one that exits.",
        "no-resurrection": "supervisord stores no state, so a new one runs finished programs.",
        "no-ghost-events": "A finished program that a new supervisord runs is shown as running.",
    }

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.jobs: dict[str, dict[str, Any]] = {}
        self.collected: dict[str, api.SubjectStatus] = {}
        self.rpc: Any = xmlrpc.client.ServerProxy("http://localhost", _Unix(folder)).supervisor
        (folder / "supervisord.conf").write_text(CONFIG)

    def start(self) -> int:
        agent = subprocess.Popen(["supervisord", "-c", self.folder / "supervisord.conf"])
        while agent.poll() is None:
            try:
                return int(self.rpc.getPID())
            except OSError:
                time.sleep(0.05)
        raise RuntimeError(f"supervisord exited with {agent.returncode}")

    def run(self, job: dict[str, Any]) -> None:
        task = _task(job)
        program = PROGRAM.format(
            job=job["ID"],
            command=shlex.join([task["Config"]["command"], *task["Config"]["args"]]),
            autorestart=_autorestart(job),
            signal=task["KillSignal"].removeprefix("SIG"),
            timeout=task["KillTimeout"] // 10**9,
        )
        (self.folder / f"{job['ID']}.ini").write_text(program.replace("%", "%%"))
        self.jobs[job["ID"]] = job
        self.rpc.reloadConfig()
        self.rpc.addProcessGroup(job["ID"])

    def ask(self, request: str, job: str, task: str | None) -> bool:
        if job in self.collected:
            return False
        program = self.folder / f"{job}.ini"
        try:
            if request == "stop":
                # supervisord does not store a stop, so an operator also edits the file.
                text = program.read_text()
                program.write_text(text.replace("autostart = true", "autostart = false"))
                self._stop(job)
            elif request == "signal":
                self.rpc.signalProcess(job, "HUP")
            elif request == "collect":
                last = self.status(job)
                self.rpc.removeProcessGroup(job)
                self.collected[job] = last
                program.unlink()
            else:
                self.rpc.stopProcess(job)
                self.rpc.startProcess(job, False)
        except xmlrpc.client.Fault:
            return False
        return True

    def status(self, job: str) -> api.SubjectStatus:
        if job in self.collected:
            return self.collected[job]
        program = self.folder / f"{job}.ini"
        info = self.rpc.getProcessInfo(job)
        name, restart = _task(self.jobs[job])["Name"], _autorestart(self.jobs[job])
        events = self._exits(job)
        done = self.jobs[job]["Type"] == "batch" and info["exitstatus"] == 0
        match info["statename"]:
            case "STARTING" | "RUNNING" | "STOPPING":
                return _status("running", name, "running", events)
            case "EXITED" if done:
                return _status("complete", name, "dead", events)
            case "EXITED" if restart == "false":
                return _status("failed", name, "dead", events)
            case "FATAL":
                return _status("failed", name, "dead", events)
            case "STOPPED" if "autostart = false" in program.read_text():
                return _status("complete", name, "dead", events)
        return _status("pending", name, "pending", events)

    def _stop(self, job: str) -> None:
        """Between an exit and its restart, supervisord refuses a stop, so it is repeated."""
        while self.status(job)["ClientStatus"] in ("pending", "running"):
            try:
                self.rpc.stopProcess(job, False)
                return
            except xmlrpc.client.Fault:
                time.sleep(0.05)

    def _exits(self, job: str) -> list[api.SubjectEvent]:
        """XML-RPC tells only the last exit, and the log has them all."""
        line = rf"^(\S+ \S+) \w+ (?:exited|stopped): {re.escape(job)} "
        line += r"\((?:exit status (\d+)|terminated by (\w+))"
        log = (self.folder / "supervisord.log").read_text()
        events: list[api.SubjectEvent] = []
        for when, code, name in re.findall(line, log, re.MULTILINE):
            number = signal.Signals[name].value if name else 0
            events.append(
                {
                    "Type": "Terminated",
                    "Time": int(datetime.fromisoformat(when).timestamp() * 1e9),
                    "ExitCode": 128 + number if number else int(code),
                    "Signal": number,
                }
            )
        return events


def _task(job: dict[str, Any]) -> Any:
    return job["TaskGroups"][0]["Tasks"][0]


def _autorestart(job: dict[str, Any]) -> str:
    if not _task(job)["RestartPolicy"]["Attempts"]:
        return "false"
    return "unexpected" if job["Type"] == "batch" else "true"


def _status(client: Any, task: str, state: Any, events: Any) -> api.SubjectStatus:
    return {"ClientStatus": client, "TaskStates": {task: {"State": state, "Events": events}}}


class _Unix(xmlrpc.client.Transport):
    """XML-RPC on a Unix socket, with a new connection for each call, since the agent may be new."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = str(folder / "rpc.sock")

    def make_connection(self, host: Any) -> http.client.HTTPConnection:
        self.close()
        connection = http.client.HTTPConnection("localhost")
        self._connection = host, connection
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(self.path)
        return connection
