"""allocward nodes for real Nomad servers, and the jobs that the cluster's tests run on them."""

import contextlib
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from allocward.properties.lab import namespaces
from allocward.properties.lab.nomad import PATIENCE, wait_for
from allocward.properties.lab.program import nomad_release

ALLOCWARD = (sys.executable, "-m", "allocward.cli")
SLEEP = "exec sleep 100000"


class Node:
    """`allocward agent` on a network of its own, whose only way to the servers can be cut."""

    def __init__(self, folder, name, servers, *flags, also_reaches=(), environment=None):
        self.name, self.data_dir, self.log = name, folder / name, folder / f"{name}.log"
        self.flags = ["--servers", ",".join(server.rpc_address for server in servers), *flags]
        self.process, self._environment = None, environment
        self._inside = ThreadPoolExecutor(1, initializer=namespaces.enter_own_network)
        self._connected = threading.Event()
        self._connected.set()
        for port in (*(server.rpc_port for server in servers), *also_reaches):
            listener = self._inside.submit(socket.create_server, ("127.0.0.1", port)).result()
            _in_background(self._relay, listener, port)

    def start(self):
        command = [*ALLOCWARD, "agent", "--data-dir", str(self.data_dir), "--name", self.name]
        # Cgroups would outlive the test's namespaces.
        command = namespaces.with_read_only_cgroups([*command, *self.flags])
        with self.log.open("ab") as log:
            started = self._inside.submit(
                subprocess.Popen, command, stdout=log, stderr=log, env=self._environment
            )
            self.process = started.result()
        return self

    def inside(self, work):
        """Call it on the node's network. A thread that it starts stays there."""
        return self._inside.submit(work).result()

    def kill(self, how=signal.SIGKILL):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def cut_off(self):
        """Nothing is refused or closed. Bytes wait on the way, and arrive late."""
        self._connected.clear()

    def reconnect(self):
        self._connected.set()

    def strand_connections(self):
        """Hold up the connections that there are, but not new ones. Returns what releases them."""
        stranded, self._connected = self._connected, threading.Event()
        stranded.clear()
        self._connected.set()
        return stranded.set

    def secret(self):
        return json.loads((self.data_dir / "node-secret.json").read_text())["secret"]

    def _relay(self, listener, port):
        while True:
            inner, _ = listener.accept()
            try:
                outer = socket.create_connection(("127.0.0.1", port))
            except OSError:
                inner.close()
            else:
                _in_background(_pump, inner, outer, self._connected)
                _in_background(_pump, outer, inner, self._connected)


def _pump(source, sink, connected):
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while (data := source.recv(65536)) and connected.wait():
            sink.sendall(data)
    connected.wait()
    time.sleep(0.5)  # So that a server acts on late bytes before it sees the end.
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def job(name, script=SLEEP, *, kind="service", on=None, top="", group="", task=""):
    """The HCL of a job with one task, `main`, that runs a shell script."""
    pin = f'constraint {{\nattribute = "${{node.unique.name}}"\nvalue = "{on}"\n}}' if on else ""
    return f"""
        job "{name}" {{
          type = "{kind}"
          {pin}
          {top}
          group "g" {{
            {group}
            task "main" {{
              driver = "raw_exec"
              config {{
                command = "/bin/sh"
                args = ["-c", {json.dumps(script)}]
              }}
              resources {{
                cpu = 5
                memory = 64
              }}
              {task}
            }}
          }}
        }}"""


def block(kind, **settings):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return f"{kind} {{\n{''.join(lines)}}}\n"


NEVER_RESTART = block("restart", attempts=0, mode="fail")
NEVER_RESCHEDULE = block("reschedule", attempts=0, unlimited=False)
QUICK_UPDATE = block("update", min_healthy_time="200ms")


def stop_when_cut_off(after):
    """Nomad 1.8 brought the `disconnect` block, and 1.10 ignores the settings before it."""
    if nomad_release() >= (1, 8):
        return block("disconnect", stop_on_client_after=after)
    return f'stop_after_client_disconnect = "{after}"\n'


def lost_when_cut_off(after):
    if nomad_release() >= (1, 8):
        return block("disconnect", lost_after=after)
    return f'max_client_disconnect = "{after}"\n'


def run(nomad, text):
    nomad.cli("job", "run", "-detach", "-", stdin=text)


def allocations(nomad, name, status=None):
    """Oldest first."""
    found = sorted(nomad.api(f"/v1/job/{name}/allocations"), key=lambda a: a["CreateIndex"])
    return [alloc for alloc in found if status in (None, alloc["ClientStatus"])]


def wait_allocations(nomad, name, status, count=1):
    def enough():
        found = allocations(nomad, name, status)
        return found if len(found) == count else None

    return wait_for(enough, f"{count} {status} allocations of {name}")


def wait_deployment(nomad, name, status, version=0):
    def reached():
        deployment = nomad.api(f"/v1/job/{name}/deployment") or {}
        return (deployment.get("JobVersion"), deployment.get("Status")) == (version, status)

    wait_for(reached, f"version {version} of {name} to be {status}")


def wait_node(nomad, node, status="ready"):
    def found():
        assert node.process.poll() is None, node.log.read_text()
        listed = nomad.api("/v1/nodes")
        return next((n for n in listed if (n["Name"], n["Status"]) == (node.name, status)), None)

    return wait_for(found, f"{node.name} to be {status}")


def events(nomad, alloc):
    states = nomad.api(f"/v1/allocation/{alloc['ID']}")["TaskStates"] or {}
    return [event["Type"] for event in states.get("main", {}).get("Events") or ()]


def processes(alloc):
    """The PIDs that really run for an allocation."""
    mark, found = f"NOMAD_ALLOC_ID={alloc['ID']}".encode(), set()
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in environment.read_bytes():
                found.add(int(environment.parent.name))
    return found
