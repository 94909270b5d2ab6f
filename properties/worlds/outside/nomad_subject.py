"""A real Nomad client, with a server of its own, as the subject of the rig."""

import contextlib
import http.client
import signal
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from math import inf
from pathlib import Path
from typing import Any

from ....formats.errors import Inconclusive
from ....formats.job_parts import SECOND
from ...cluster_subject import ClusterSubject
from ...lab.nomad import NomadAgent, NomadError, wait_for
from ...steps import ASKED_SIGNAL, Do
from ...subject import SubjectStatus
from ...subject_traits import Feature
from ..sandbox import jobs
from .nomad_drivers import for_this_release, new_client
from .nomad_log import ClientLog

# A node that is down for a while must not be given up for lost, and a client counts its
# disconnect timeout from its last heartbeat.
_SERVER = """
server {
  heartbeat_grace   = "1h"
  min_heartbeat_ttl = "1s"
  raft_multiplier   = 1
  num_schedulers    = 1
}
"""
_SNAPSHOT = "/v1/operator/snapshot"
_REPORTS_WITHIN = 3.0  # seconds; a client that has finished with an allocation may never report
_REFUSES_WITHIN = 1.5  # seconds; a restart that it grants is answered only once the task has ended
_OF_ANY_FAILED_CONTAINER = "Docker container exited with non-zero exit code: "
_ROUTINE_ON_DEAD_TASKS = ("Alloc Unhealthy", "Reconnected", "Task hook failed")


class NomadSubject(ClusterSubject):
    # On purpose, it counts attempts in memory, takes a lost executor for a failed task, and
    # believes a restored leader that no longer lists an allocation.
    lacks = (Feature.STORED_RESTARTS, Feature.ORPHANS, Feature.LIST_INDEXES)
    runs_checks = True
    logs = ("*/agent.log",)
    tolerance = 10
    step_limit = 60

    def __init__(self, folder: Path) -> None:
        self._server = NomadAgent(folder / "server", server=True, config=_SERVER)
        self._client = new_client(folder / "client", self.driver)
        self._log = ClientLog(self._client.log)
        self._ids: dict[str, str] = {}  # of the allocations
        self._job_ids: dict[str, str] = {}  # A replacement is of the same job.
        self._collected: dict[str, int] = {}  # when that was first granted
        self._snapshots: dict[tuple[str, bool], bytes] = {}  # by the arguments of `roll_back`
        self._present = b""
        self._server.start()
        self._server.wait_ready()

    def start(self) -> int:
        lists = self._log.read().lists_applied
        self._client.start()
        wait_for(
            lambda: self._log.read().lists_applied > lists or self._is_down,
            "Nomad's client to start",
        )
        if self._is_down:
            raise Inconclusive(f"Nomad's client has ended:\n{self._client.log.read_text()[-2000:]}")
        self._client.wait_ready()
        assert self._client.process
        return self._client.process.pid

    def elsewhere(self) -> Collection[int]:
        return [self._server.process.pid] if self._server.process else []

    def run(self, job: dict[str, Any]) -> None:
        self.replace(job, job["ID"])

    def replace(self, job: dict[str, Any], previous: str) -> None:
        name = job["ID"]
        self._job_ids[name] = self._job_ids.get(previous, name)
        self._snapshots[name, False] = self._server.call(_SNAPSHOT)
        with self._client_paused():  # It must not report before the second snapshot.
            self._register(job)
            (self._ids[name],) = wait_for(self._strange_allocations, "Nomad to place a job")
            self._snapshots[name, True] = self._server.call(_SNAPSHOT)
        if previous == name:  # A replacement may wait for a long time before it reports.
            wait_for(
                lambda: self._is_down or self._allocation(name)["TaskStates"],
                "Nomad's client to take a job",
            )

    def update(self, job: dict[str, Any]) -> None:
        self._register(job)
        if self._strange_allocations():
            raise Inconclusive("Nomad has replaced the allocation, and not updated it in place")

    def purge(self, job: str) -> None:
        def is_forgotten() -> bool:
            self._server.api("/v1/system/gc", {})
            return all(each["ID"] != self._ids[job] for each in self._server.api("/v1/allocations"))

        allocation = self._allocation(job)
        with self._client_paused():
            self._server.api(f"/v1/job/{self._job_ids[job]}?purge=true", method="DELETE")
            if allocation["ClientStatus"] in ("pending", "running"):  # Only a lost one is dropped.
                self._server.api(f"/v1/node/{allocation['NodeID']}/purge", {})
            wait_for(is_forgotten, "Nomad's server to forget an allocation")

    def set_variable(self, path: str, items: Mapping[str, str] | None) -> None:
        body, method = ({"Items": items}, "PUT") if items else (None, "DELETE")
        self._server.api(f"/v1/var/{path}", body, method)

    def act_counter(self) -> Callable[[], int]:
        log = ClientLog(self._client.log)
        return lambda: log.read().lines_on_allocations

    def roll_back(self, job: str, placed: bool) -> None:
        self._present = self._server.call(_SNAPSHOT)
        self._restore(self._snapshots[job, placed])

    def roll_forward(self) -> None:
        if self._strange_allocations():
            raise Inconclusive("the restored server has placed a new allocation, which is no rerun")
        self._restore(self._present)

    def ask(self, request: str, job: str, task: str | None) -> bool:
        path = f"/v1/client/allocation/{self._ids[job]}"
        try:
            if request is Do.STOP:
                self._server.api(f"/v1/job/{self._job_ids[job]}", method="DELETE")
            elif request is Do.SIGNAL:
                self._client.api(f"{path}/signal", {"Task": task or "", "Signal": ASKED_SIGNAL})
            elif request is Do.COLLECT:
                asked_at = time.time_ns()
                with contextlib.suppress(TimeoutError):  # It waits for any poststop task to end.
                    self._client.api(f"{path}/gc", timeout=self.tolerance)
                self._collected.setdefault(job, asked_at)
            else:
                body = {"TaskName": task or "", "AllTasks": request is Do.RESTART_ALL}
                with contextlib.suppress(TimeoutError):
                    self._client.api(f"{path}/restart", body, timeout=_REFUSES_WITHIN)
        except (NomadError, ConnectionError, http.client.IncompleteRead):  # It may be killed now.
            return False
        return True

    def status(self, job: str) -> SubjectStatus | None:
        allocation = self._allocation(job)
        self._log.read()
        states = allocation["TaskStates"] or {}
        if not all(self._is_current(allocation["ID"], *item) for item in states.items()):
            return None
        for state in states.values():
            # Of a task that has yet to start, each new client records this anew.
            if state["Events"] and state["Events"][0]["Type"] == "Received":
                state["Events"][0]["Time"] = allocation["CreateTime"]
            for event in state["Events"]:
                event["Type"] += " (routine)" * self._is_routine(job, event, state["Events"])
                if event["Message"] == f"{_OF_ANY_FAILED_CONTAINER}{event['ExitCode']}":
                    event["Message"] = ""
        return {"ClientStatus": allocation["ClientStatus"], "TaskStates": states}

    @property
    def _is_down(self) -> bool:
        return self._client.process is None or self._client.process.poll() is not None

    @contextlib.contextmanager
    def _client_paused(self) -> Iterator[None]:
        assert self._client.process
        self._client.process.send_signal(signal.SIGSTOP)
        yield
        self._client.process.send_signal(signal.SIGCONT)

    def _register(self, job: dict[str, Any]) -> None:
        name = job["ID"]
        job = for_this_release(job | {"ID": self._job_ids[name]}, self.driver)
        try:
            evaluation = f"/v1/evaluation/{self._server.api('/v1/jobs', {'Job': job})['EvalID']}"
        except NomadError as error:
            raise Inconclusive(f"Nomad refuses the job {name}: {error}") from None
        wait_for(lambda: self._server.api(evaluation)["Status"] == "complete", "an evaluation")

    def _allocation(self, job: str) -> dict[str, Any]:
        found: list[jobs.Json] = self._server.api(f"/v1/job/{self._job_ids[job]}/allocations")
        return next(each for each in found if each["ID"] == self._ids[job])

    def _strange_allocations(self) -> set[str]:
        return {each["ID"] for each in self._server.api("/v1/allocations")} - {*self._ids.values()}

    def _restore(self, snapshot: bytes) -> None:
        self._server.call(_SNAPSHOT, snapshot)
        self._server.wait_ready()

    def _is_routine(self, job: str, event: jobs.Json, history: list[jobs.Json]) -> bool:
        """What Nomad records on dead tasks on purpose. A group's own stop tells them `Killing`."""
        if event["Type"] == "Killing":
            return bool(event["Time"] < self._collected.get(job, inf))
        if event["Type"] == "Setup Failure":
            return any(other["Type"] == "Started" for other in history)
        return event["Type"] in _ROUTINE_ON_DEAD_TASKS

    def _is_current(self, alloc_id: str, task: str, state: dict[str, Any]) -> bool:
        """The client logs each event at once, but tells the server up to a second later."""
        kind, at = self._log.latest_events.get((alloc_id, task), ("", 0))
        shown = (e for e in state["Events"] if e["Type"] == kind and e["Time"] / SECOND > at - 0.05)
        return any(shown) or time.time() > at + _REPORTS_WITHIN


class NomadWithExec(NomadSubject):
    driver = "exec"


class NomadWithDocker(NomadSubject):
    driver = "docker"


NOMAD_WITH = {each.driver: each for each in (NomadSubject, NomadWithExec, NomadWithDocker)}
