"""Docker tasks on a supervised node, and a socket that stands between it and the lab's engine."""

import contextlib
import re
import socket
import threading

import pytest

from allocward.impl.control.client import ask
from allocward.impl.prepare.layout import alloc_dir
from allocward.impl.task_logs import LogReader
from allocward.properties.lab.engine import BUSYBOX_IMAGE, LabEngine
from support.supervised import Node, events, job, until

# As PID 1, a shell ignores every signal that it does not trap.
SERVES = "trap 'exit 0' TERM; echo up; while :; do sleep 1 & wait $!; done"


def container(script, name="main", config=None, **fields):
    command = {"image": BUSYBOX_IMAGE, "command": "sh", "args": ["-c", script]}
    return {"Name": name, "Driver": "docker", "Config": command | (config or {}), **fields}


class DockerNode(Node):
    """Each job has one allocation, and is known by its name."""

    def __init__(self, folder, endpoint):
        super().__init__(folder)
        self.env["DOCKER_HOST"] = endpoint

    def run(self, name, *tasks, kind="batch", **fields):
        self.submit(job(name, *tasks, kind=kind, **fields))

    def stop(self, name):
        ask(str(self.data_dir), "job_stop", name=name, namespace="default")

    def allocation(self, name, *statuses):
        def found():
            of_job = (each for each in self.allocations() if each["JobID"] == name)
            return next((a for a in of_job if not statuses or a["ClientStatus"] in statuses), None)

        try:
            return until(found, f"{name} to be {statuses}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.status(name)}\n{self.log.read_text()}") from None

    def ended(self, name):
        return self.allocation(name, "complete", "failed")

    def directory(self, name):
        return alloc_dir(self.data_dir, self.allocation(name)["ID"])

    def output(self, name, stream="stdout", task="main"):
        with LogReader(self.directory(name), task, stream) as reader:
            return b"".join(iter(reader.read, b"")).decode()

    def await_output(self, name, text):
        self.allocation(name, "running")
        until(lambda: text in self.output(name), f"{text!r} from {name}")

    def messages(self, name, kind):
        found = events(self.allocation(name))
        return [event["DisplayMessage"] for event in found if event["Type"] == kind]


class EngineProxy:
    """Passes requests on, but for those that `spoil` has named."""

    def __init__(self, path):
        self.endpoint, self.requests, self._faults = f"unix://{path}", [], []
        self._delayed = []
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def spoil(self, pattern, how, times=1):
        """`how`: "drop" it, "delay" it until `deliver`, "refuse" it, or "lose" its answer."""
        self._faults += [(pattern, how)] * times

    def deliver(self):
        """The engine gets a create whose caller has long gone, and makes the container."""
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(str(LabEngine.socket))
            engine.sendall(self._delayed.pop(0))
            assert b" 201 " in engine.recv(1 << 16)

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.requests)

    def _accept(self):
        while True:
            client = self._listener.accept()[0]
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        losing = threading.Event()

        def answer():
            with contextlib.suppress(OSError):
                while (data := engine.recv(1 << 16)) and not losing.is_set():
                    client.sendall(data)
                client.shutdown(socket.SHUT_RDWR)

        with contextlib.suppress(OSError), client, socket.socket(socket.AF_UNIX) as engine:
            engine.connect(str(LabEngine.socket))
            threading.Thread(target=answer, daemon=True).start()
            while (data := client.recv(1 << 16)) and (how := self._fault_for(data)) != "drop":
                if how == "refuse":
                    client.sendall(b"HTTP/1.1 500 Error\r\nContent-Length: 7\r\n\r\nnot now")
                    break
                if how == "delay":
                    while not data.endswith(b"}"):
                        data += client.recv(1 << 16)
                    self._delayed.append(data)
                    break
                if how == "lose":
                    losing.set()
                engine.sendall(data)
            engine.shutdown(socket.SHUT_RDWR)

    def _fault_for(self, data):
        if line := re.match(rb"(GET|POST|DELETE) \S+", data):
            self.requests.append(request := line[0].decode())
            if fault := next((each for each in self._faults if re.search(each[0], request)), None):
                self._faults.remove(fault)
                return fault[1]
        return None


@pytest.fixture
def engine(tmp_path):
    with LabEngine(tmp_path / "engine") as lab:
        yield lab


@pytest.fixture
def docker_node(tmp_path, engine):
    """Not yet started. Once its jobs are stopped, none of its containers may be left."""
    with contextlib.closing(DockerNode(tmp_path, engine.endpoint)) as node:
        yield node
    assert [each for each in engine.containers() if "allocward.run" in each["Labels"]] == []
