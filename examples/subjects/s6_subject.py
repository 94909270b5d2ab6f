"""s6 on the rig: `allocward simulate --subject s6_subject.py:S6`.

The agent is s6-svscan. Each job is one service directory, whose s6-supervise is the task's parent.
"""

import shlex
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, ClassVar

from allocward import api

# s6 gives `finish` the exit code. The status 125 tells it not to restart the service, and the
# `down` file tells the next s6-supervise. An end that an operator asked for is no failure.
FINISH = """#!/bin/sh
if [ -e restarting ] || [ -e down ]; then exit; fi
if {done}; then touch down; exit 125; fi
if {no_restarts}; then touch failed down; exit 125; fi
"""


class S6(api.Subject):
    lacks = (
        "roles",
        "restart-limits",
        "stored-restarts",
        "shutdown-delay",
        "collection",
        "orphans",
    )
    known_faults: ClassVar = {
        "single-instance": "A new s6-supervise starts its service beside the copy of the old one.",
        "no-leak": "s6 signals and watches only the process that the present s6-supervise started.",
        "history-append-only": "A new s6-supervise empties the death tally of its service.",
    }

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scan = folder / "scan"
        self.scan.mkdir()
        self.tasks: dict[str, str] = {}

    def start(self) -> int:
        agent = subprocess.Popen(["s6-svscan", self.scan])
        while _s6("s6-svscanctl", "-a", self.scan) is None:
            if agent.poll() is not None:
                raise RuntimeError(f"s6-svscan exited with {agent.returncode}")
            time.sleep(0.05)
        return agent.pid

    def run(self, job: dict[str, Any]) -> None:
        task = job["TaskGroups"][0]["Tasks"][0]
        command = shlex.join([task["Config"]["command"], *task["Config"]["args"]])
        files = {
            "run": f"#!/bin/sh\nrm -f restarting\nexec {command}\n",
            "finish": FINISH.format(
                done='[ "$1" = 0 ]' if job["Type"] == "batch" else "false",
                no_restarts="false" if task["RestartPolicy"]["Attempts"] else "true",
            ),
            "down-signal": f"{task['KillSignal']}\n",
            "timeout-kill": f"{task['KillTimeout'] // 10**6}\n",
        }
        service = self.folder / job["ID"]
        service.mkdir()
        for name, text in files.items():
            (service / name).write_text(text)
        for script in ("run", "finish"):
            (service / script).chmod(0o755)
        self.tasks[job["ID"]] = task["Name"]
        subprocess.run(["s6-svlink", self.scan, service], check=True)

    def ask(self, request: str, job: str, task: str | None) -> bool:
        service = self.folder / job
        if request == "stop":
            (service / "down").touch()
            return self._control("-d", service)
        if self._state(service) != (True, True):
            return False
        if request == "signal":
            return self._control("-h", service)
        (service / "restarting").touch()
        return self._control("-r", service)

    def status(self, job: str) -> api.SubjectStatus | None:
        service = self.folder / job
        state = self._state(service)
        if state is None:
            return None
        up, wanted = state
        task: api.SubjectTask = {
            "State": "running" if up else "pending" if wanted else "dead",
            "Events": [_exit(line) for line in (_s6("s6-svdt", service) or "").splitlines()],
        }
        tasks = {self.tasks[job]: task}
        if up or wanted:
            return {"ClientStatus": "running" if up else "pending", "TaskStates": tasks}
        failed = (service / "failed").exists()
        return {"ClientStatus": "failed" if failed else "complete", "TaskStates": tasks}

    def _state(self, service: Path) -> tuple[bool, bool] | None:
        """Whether the service is up, and wanted up. None while it has no s6-supervise."""
        answer = _s6("s6-svstat", "-o", "up,wantedup", service)
        if answer is None:
            return None
        up, wanted = answer.split()
        return up == "true", wanted == "true"

    def _control(self, option: str, service: Path) -> bool:
        return _s6("s6-svc", option, service) is not None


def _s6(*command: str | Path) -> str | None:
    """The output of one of s6's tools, or None if it fails."""
    result = subprocess.run(command, capture_output=True, text=True)
    return None if result.returncode else result.stdout


def _exit(line: str) -> api.SubjectEvent:
    """Reads a line of s6-svdt: a TAI64N time, then `exitcode 1` or `signal SIGTERM`."""
    stamp, kind, value = line.split()
    seconds = int(stamp[1:17], 16) - 2**62 - 37  # TAI is 37 s ahead of UTC.
    number = signal.Signals[value].value if kind == "signal" else 0
    return {
        "Type": "Terminated",
        "Time": seconds * 10**9 + int(stamp[17:], 16),
        "ExitCode": 128 + number if number else int(value),
        "Signal": number,
    }
