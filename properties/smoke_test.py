"""A smoke test on a real process: run it, kill the agent, re-adopt it, and stop it."""

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from ..formats.errors import Inconclusive, InputError
from ..formats.job import Job
from ..impl.control.client import NoAgent, ask
from ..impl.keeper.kernel import pidfd_open, pidfd_send_signal

PATIENCE = 30.0
KILL_TIMEOUT = 1

# It notes each start, ignores its kill_signal, and ends by itself if all else fails.
_SCRIPT = 'trap "" INT; echo $$ >> "$0"; exec sleep 300'

T = TypeVar("T")


class SmokeTestFailed(Exception):
    pass


def smoke_test() -> Iterator[str]:
    """Yields a sentence for each stage that holds, in the process table as well as the status."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="allocward-")))
        node = _Node(folder, cleanup)
        try:
            yield from _steps(node, folder / "starts", cleanup)
        except (InputError, Inconclusive) as error:
            raise SmokeTestFailed(str(error)) from error


def _steps(node: "_Node", starts: Path, cleanup: ExitStack) -> Iterator[str]:
    node.start()
    node.ask("job_run", job=_job(starts).to_json())
    node.wait(lambda: node.task().get("State") == "running", "the task to run")
    pid = int(node.wait(lambda: starts.exists() and starts.read_text(), "the task's PID"))
    pidfd = pidfd_open(pid)
    cleanup.callback(_end, pidfd)
    yield f"The agent started a process, PID {pid}."

    node.kill()
    node.start()
    if _has_ended(pidfd) or node.task().get("State") != "running":
        raise SmokeTestFailed("the task did not outlive the agent")
    yield "After kill -9 of the agent, a new one found it still running."

    asked = time.monotonic()
    node.ask("job_stop", name="smoke-test")
    node.wait(lambda: node.task().get("State") == "dead", "the task to stop")
    took = time.monotonic() - asked
    signals = [e["Signal"] for e in node.task()["Events"] if e["Type"] == "Terminated"]
    if not _has_ended(pidfd):
        raise SmokeTestFailed("the task is reported dead, but its process is running")
    if starts.read_text().split() != [str(pid)]:
        raise SmokeTestFailed("the task was started more than once")
    if signals != [9] or took < KILL_TIMEOUT:
        raise SmokeTestFailed(f"the task ended of signals {signals} after {took:.1f} s")
    yield f"It ignored SIGINT, and was gone {took:.1f} s later (kill_timeout {KILL_TIMEOUT} s)."


def _job(starts: Path) -> Job:
    task = {
        "Name": "stubborn",
        "Driver": "raw_exec",
        "KillTimeout": KILL_TIMEOUT * 10**9,
        "Config": {"command": "/bin/sh", "args": ["-c", _SCRIPT, str(starts)]},
    }
    job = {"ID": "smoke-test", "TaskGroups": [{"Name": "smoke-test", "Tasks": [task]}]}
    return Job.model_validate_json(json.dumps(job))


def _has_ended(pidfd: int) -> bool:
    return bool(select.select([pidfd], [], [], 0)[0])


def _end(pidfd: int) -> None:
    with suppress(ProcessLookupError):
        pidfd_send_signal(pidfd, 9)
    os.close(pidfd)


class _Node:
    """The installed `agent` command, in a data directory of its own."""

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self._data_dir, self._log = str(folder / "data"), folder / "agent.log"
        self._agent: subprocess.Popen[bytes] | None = None
        cleanup.callback(self._close)

    def start(self) -> None:
        command = [sys.executable, "-P", "-m", "allocward.cli", "agent"]
        with self._log.open("ab") as log:
            self._agent = subprocess.Popen(
                [*command, "--data-dir", self._data_dir],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.wait(self._answers, "the agent to start")

    def kill(self) -> None:
        if self._agent:
            self._agent.kill()
            self._agent.wait()

    def ask(self, command: str, **arguments: object) -> Any:
        return ask(self._data_dir, command, **arguments)

    def task(self) -> dict[str, Any]:
        allocations = self.ask("status", name=None, whole=True)["allocations"]
        return next((task for a in allocations for task in a["TaskStates"].values()), {})

    def wait(self, condition: Callable[[], T], what: str) -> T:
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            if time.monotonic() > deadline or (self._agent and self._agent.poll() is not None):
                raise SmokeTestFailed(
                    f"gave up waiting for {what}\n{self._log.read_text()}".strip()
                )
            time.sleep(0.02)
        return value

    def _answers(self) -> bool:
        with suppress(NoAgent):
            return bool(self.ask("status", name=None, whole=False))
        return False

    def _close(self) -> None:
        """Stopping the job first lets the agent remove its cgroups, and the keeper leave."""
        if self._agent is None:
            return
        with suppress(InputError, Inconclusive, SmokeTestFailed, subprocess.TimeoutExpired):
            self.ask("job_stop", name="smoke-test")
            self.wait(lambda: self.task().get("State") == "dead", "the task to stop")
            self._agent.terminate()
            self._agent.wait(PATIENCE)
        self.kill()
