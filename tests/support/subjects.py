"""allocward's own agent as a subject of the rig: alone, and joined to a Nomad server."""

from allocward import api
from allocward.formats.job import Job
from allocward.impl.control.client import ask
from allocward.properties.lab.nomad import wait_for
from allocward.properties.steps import ASKED_SIGNAL, Do
from allocward.properties.worlds.outside.nomad_subject import NomadSubject
from support.supervised import Node


class InstalledAgent:
    """`allocward agent` as users run it. It has only the five methods of the first release."""

    def __init__(self, folder):
        self._node, self._ids = Node(folder), {}

    def start(self):
        return self._node.start().process.pid

    def elsewhere(self):
        return ()

    def run(self, job):
        self._ask("job_run", job=Job.model_validate(job).to_json())
        self._ids[job["ID"]] = self._node.status(job["ID"])["allocations"][0]["ID"]

    def ask(self, request, job, task):
        target = {"alloc": self._ids[job], "task": task}
        try:
            if request is Do.STOP:
                self._ask("job_stop", name=job)
            elif request is Do.COLLECT:
                self._ask("gc")
            elif request is Do.SIGNAL:
                self._ask("alloc_signal", name=ASKED_SIGNAL, **target)
            else:
                self._ask("alloc_restart", all_tasks=request is Do.RESTART_ALL, **target)
        except api.InputError:
            return False
        return True

    def status(self, job):
        return self._node.status(self._ids[job])["allocations"][0]

    def _ask(self, command, **arguments):
        ask(str(self._node.data_dir), command, **arguments)


class AgentWithChecks(InstalledAgent):
    runs_checks = True


class JoinedAgent(NomadSubject):
    """In place of Nomad's client. Its own word is taken for its status."""

    lacks = ("list-indexes",)  # Its first report makes a restored leader's list a newer one.
    logs = ("**/agent.log",)

    def __init__(self, folder):
        super().__init__(folder)
        self._agent = InstalledAgent(folder)
        self._agent._ids, self._node = self._ids, self._agent._node

    def start(self):
        self._node.start("--servers", self._server.rpc_address, "--name", "node")
        self._client.process = self._node.process
        wait_for(
            lambda: any(n["Status"] == "ready" for n in self._server.api("/v1/nodes")), "a node"
        )
        return self._node.process.pid

    def ask(self, request, job, task):
        return (super() if request is Do.STOP else self._agent).ask(request, job, task)

    def status(self, job):
        return self._agent.status(job)
