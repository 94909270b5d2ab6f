"""A real Nomad client, with a server of its own, as the subject of the rig."""

import contextlib
import json
import signal
import time
from collections.abc import Collection
from datetime import datetime
from math import inf
from pathlib import Path
from typing import Any

from ....formats.errors import Inconclusive
from ....formats.job_parts import SECOND
from ...lab.nomad import NomadAgent, NomadError, wait_for
from ...steps import ASKED_SIGNAL, Do
from ...subject import Subject, SubjectStatus
from ...subject_traits import Feature

# A node that is down for a while must not be given up for lost.
_SERVER = 'server {\n  heartbeat_grace = "1h"\n  raft_multiplier = 1\n  num_schedulers = 1\n}\n'
_CLIENT = 'log_json = true\nlog_level = "DEBUG"\n'
_SNAPSHOT = "/v1/operator/snapshot"
_REPORTS_WITHIN = 3.0  # seconds; a client that has finished with an allocation may never report
_ROUTINE_ON_DEAD_TASKS = ("Alloc Unhealthy", "Reconnected", "Setup Failure", "Task hook failed")


class NomadSubject(Subject):
    # On purpose, it counts attempts in memory, takes a lost executor for a failed task, and
    # believes a restored leader that no longer lists an allocation.
    lacks = (Feature.STORED_RESTARTS, Feature.ORPHANS, Feature.LIST_INDEXES)
    runs_checks = True
    logs = ("*/agent.log",)
    tolerance = 10
    step_limit = 60

    def __init__(self, folder: Path) -> None:
        self._server = NomadAgent(folder / "server", server=True, config=_SERVER)
        self._client = NomadAgent(folder / "client", 1, client=True, config=_CLIENT)
        self._ids: dict[str, str] = {}
        self._collected: dict[str, int] = {}  # when that was first granted
        self._snapshots: dict[tuple[str, bool], bytes] = {}  # by the arguments of `roll_back`
        self._present = b""
        self._logged: dict[tuple[str, str], tuple[str, float]] = {}  # the latest event, and when
        self._read_to = self._lists_applied = 0
        self._server.start()
        self._server.wait_ready()

    def start(self) -> int:
        self._read_log()
        self._lists_applied = 0
        self._client.start()
        process = self._client.process
        assert process
        wait_for(lambda: self._read_log() or process.poll() is not None, "Nomad's client to start")
        if process.poll() is not None:
            raise Inconclusive(f"Nomad's client has ended:\n{self._client.log.read_text()[-2000:]}")
        self._client.wait_ready()
        return process.pid

    def elsewhere(self) -> Collection[int]:
        return [self._server.process.pid] if self._server.process else []

    def run(self, job: dict[str, Any]) -> None:
        name, client = job["ID"], self._client.process
        assert client
        self._snapshots[name, False] = self._server.call(_SNAPSHOT)
        client.send_signal(signal.SIGSTOP)  # It must not report before the second snapshot.
        try:
            evaluation = f"/v1/evaluation/{self._server.api('/v1/jobs', {'Job': job})['EvalID']}"
        except NomadError as error:
            raise Inconclusive(f"Nomad refuses the job {name}: {error}") from None
        path = f"/v1/job/{name}/allocations"
        self._ids[name] = wait_for(lambda: self._server.api(path), "Nomad to place a job")[0]["ID"]
        wait_for(lambda: self._server.api(evaluation)["Status"] == "complete", "an evaluation")
        self._snapshots[name, True] = self._server.call(_SNAPSHOT)
        client.send_signal(signal.SIGCONT)
        wait_for(lambda: self._server.api(path)[0]["TaskStates"], "Nomad's client to take a job")

    def roll_back(self, job: str, placed: bool) -> None:
        self._present = self._server.call(_SNAPSHOT)
        self._restore(self._snapshots[job, placed])

    def roll_forward(self) -> None:
        if {each["ID"] for each in self._server.api("/v1/allocations")} - {*self._ids.values()}:
            raise Inconclusive("the restored server has placed a new allocation, which is no rerun")
        self._restore(self._present)

    def _restore(self, snapshot: bytes) -> None:
        self._server.call(_SNAPSHOT, snapshot)
        self._server.wait_ready()

    def ask(self, request: str, job: str, task: str | None) -> bool:
        path = f"/v1/client/allocation/{self._ids[job]}"
        try:
            if request is Do.STOP:
                self._server.api(f"/v1/job/{job}", method="DELETE")
            elif request is Do.SIGNAL:
                self._client.api(f"{path}/signal", {"Task": task or "", "Signal": ASKED_SIGNAL})
            elif request is Do.COLLECT:
                asked_at = time.time_ns()
                with contextlib.suppress(TimeoutError):  # It waits for any poststop task to end.
                    self._client.call(f"{path}/gc", timeout=self.tolerance)
                self._collected.setdefault(job, asked_at)
            else:
                body = {"TaskName": task or "", "AllTasks": request is Do.RESTART_ALL}
                self._client.api(f"{path}/restart", body)
        except NomadError:
            return False
        return True

    def status(self, job: str) -> SubjectStatus | None:
        found = self._server.api(f"/v1/job/{job}/allocations")
        allocation = next(each for each in found if each["ID"] == self._ids[job])
        self._read_log()
        states = allocation["TaskStates"]
        if not all(self._is_current(allocation["ID"], *item) for item in states.items()):
            return None
        for state in states.values():
            _refuse_if_never_started(state)
            # Of a task that has yet to start, each new client records this anew.
            if state["Events"] and state["Events"][0]["Type"] == "Received":
                state["Events"][0]["Time"] = allocation["CreateTime"]
            for event in state["Events"]:
                event["Type"] += " (routine)" * self._is_routine(job, event)
        return {"ClientStatus": allocation["ClientStatus"], "TaskStates": states}

    def _is_routine(self, job: str, event: dict[str, Any]) -> bool:
        """What Nomad records on dead tasks on purpose. A group's own stop tells them `Killing`."""
        if event["Type"] == "Killing":
            return bool(event["Time"] < self._collected.get(job, inf))
        return event["Type"] in _ROUTINE_ON_DEAD_TASKS

    def _is_current(self, alloc_id: str, task: str, state: dict[str, Any]) -> bool:
        """The client logs each event at once, but tells the server up to a second later."""
        kind, at = self._logged.get((alloc_id, task), ("", 0))
        shown = (e for e in state["Events"] if e["Type"] == kind and e["Time"] / SECOND > at - 0.05)
        return any(shown) or time.time() > at + _REPORTS_WITHIN

    def _read_log(self) -> bool:
        """Whether this client has heard what the server wants of it."""
        if self._client.log.exists():
            with self._client.log.open("rb") as file:
                file.seek(self._read_to)
                lines = [line for line in file if line.endswith(b"\n")]
            self._read_to += sum(map(len, lines))
            for line in lines:
                self._lists_applied += b"allocation updates applied" in line
                if b'"@message":"Task event"' in line:
                    self._take_event(json.loads(line))
        return self._lists_applied > 0

    def _take_event(self, entry: dict[str, Any]) -> None:
        if entry["type"] != "Received":  # On a restore, that is logged and never reported.
            at = datetime.fromisoformat(entry["@timestamp"]).timestamp()
            self._logged[entry["alloc_id"], entry["task"]] = entry["type"], at


def _refuse_if_never_started(state: dict[str, Any]) -> None:
    """The rig makes no start fail here, and a run in which nothing runs would prove nothing."""
    kinds = [event["Type"] for event in state["Events"]]
    for event in state["Events"] if "Started" not in kinds and not state["Restarts"] else ():
        if event["Type"] in ("Setup Failure", "Driver Failure"):
            raise Inconclusive(f"Nomad cannot start a task here: {event['DisplayMessage']}")
