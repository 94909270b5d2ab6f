"""Real Nomad agents that reach for nothing outside. They start only where loopback is all there is.

with NomadAgent(folder, server=True, client=True) as nomad:
    nomad.cli("job", "run", "web.nomad.hcl")
    nomad.api("/v1/allocations")
"""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from ...formats.errors import Inconclusive
from . import cgroups, namespaces
from .certificates import Certificates
from .program import find_nomad, nomad_release

PATIENCE = 120.0
DEAD_DOCKER_HOST = "unix:///dev/null/docker.sock"  # Nothing can exist beneath /dev/null.
_HERE = Path(__file__).parent
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_UNTIL_EXIT = contextlib.ExitStack()  # Tasks outlive their agent, and so must its cgroups.
_FIRST_PORT, _PORTS_PER_AGENT = 4646, 10

T = TypeVar("T")


class NomadError(Exception):
    """Nomad refused a command or a request."""


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """The first true value of `condition`. While Nomad refuses or is away, it counts as false."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while True:
        try:
            if last := condition():
                return last
            seen = repr(last)
        except (NomadError, OSError, http.client.HTTPException) as error:
            seen = str(error)
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw {seen}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


class NomadAgent:
    """One agent, whose files are under `folder`. Number 0 has Nomad's usual ports.

    `peers` numbers the servers of the cluster, by default this agent alone. `config` is more HCL.
    With `acl`, a server makes the management token once it is ready, unless it was given one.
    """

    def __init__(
        self,
        folder: Path,
        number: int = 0,
        *,
        server: bool = False,
        client: bool = False,
        peers: Sequence[int] = (),
        config: str = "",
        acl: bool = False,
        tls: Certificates | None = None,
    ) -> None:
        self.folder, self.number, self.config = folder.absolute(), number, config
        self.server, self.client, self.acl, self.tls = server, client, acl, tls
        self.peers = tuple(peers) or (number if server else 0,)
        self.name = f"nomad-{number}"
        self.data_dir, self.log = self.folder / "data", self.folder / "agent.log"
        self.http_port, self.rpc_port, _ = _ports(number)
        self.address = f"http://127.0.0.1:{self.http_port}"
        self.rpc_address = f"127.0.0.1:{self.rpc_port}"
        self.token = ""  # The ACL token for `cli` and `api`.
        self.process: subprocess.Popen[bytes] | None = None
        self.cgroups: dict[str, str] = {}  # by controller
        self._boot_id = ""

    def __enter__(self) -> Self:
        self.start()
        try:
            self.wait_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        """Start the agent, or start it again on its old data. Does not wait."""
        program = find_nomad()
        if others := namespaces.other_interfaces():
            raise Inconclusive(
                "Nomad is started only in a network namespace that has loopback alone, "
                f"and this one has {', '.join(others)}"
            )
        if self.server and self.client and nomad_release() >= (1, 11):
            self._make_keyring()
        self.folder.mkdir(parents=True, exist_ok=True)
        files = {"agent.json": json.dumps(self._settings()), "extra.hcl": self.config}
        era = "since-1.7.hcl" if nomad_release() >= (1, 7) else "until-1.6.hcl"
        command = [program, "agent", f"-config={_HERE / 'offline.hcl'}", f"-config={_HERE / era}"]
        for name, text in files.items():
            if text:
                (self.folder / name).write_text(text)
                command.append(f"-config={self.folder / name}")
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._confined(command),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=_environment(),
            )

    def wait_ready(self) -> None:
        """Wait for a leader and its keyring and, for a client, until its node takes work."""
        wait_for(self._is_ready, f"{self.name} to be ready (see {self.log})")

    def stop(self) -> None:
        """Shut down as on Ctrl-C. A client's tasks go on."""
        self._end(signal.SIGINT)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def environment(self) -> dict[str, str]:
        """What the `nomad` command needs to talk to this agent."""
        access = {"NOMAD_ADDR": self.address, "NOMAD_TOKEN": self.token}
        return _environment() | access | {"NOMAD_CLI_SHOW_HINTS": "0"}

    def cli(
        self, *words: str | Path, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run the stock `nomad` command against this agent."""
        done = subprocess.run(
            [find_nomad(), *words],
            input=stdin,
            env=self.environment(),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        if check and done.returncode != 0:
            raise NomadError(f"{done.args} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def api(
        self, path: str, body: object = None, method: str | None = None, timeout: float = PATIENCE
    ) -> Any:
        """Call the HTTP API, in JSON: a GET, or a PUT when there is a body."""
        data = None if body is None else json.dumps(body).encode()
        answer = self.call(path, data, method, timeout)
        return json.loads(answer) if answer else None

    def call(
        self,
        path: str,
        body: bytes | None = None,
        method: str | None = None,
        timeout: float = PATIENCE,
    ) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.http_port, timeout=timeout)
        try:
            method = method or ("GET" if body is None else "PUT")
            connection.request(method, path, body, {"X-Nomad-Token": self.token})
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status not in (200, 204):
            raise NomadError(f"{path} answered {response.status}: {answer.decode()}")
        return answer

    def _make_keyring(self) -> None:
        """Or the agent's own client may ask before there is one, and then wait 15 to 30 s."""
        if len(self.peers) == 1 and not self.data_dir.exists():
            with NomadAgent(self.folder, self.number, server=True, config=self.config):
                pass

    def _confined(self, command: Sequence[str]) -> list[str]:
        if not self.client or nomad_release() < (1, 7):
            return namespaces.with_read_only_cgroups(command)
        return namespaces.with_own_cgroups(self._own_cgroups(cgroups.for_a_client), command)

    def _own_cgroups(
        self, make: Callable[[contextlib.ExitStack], dict[str, str]]
    ) -> dict[str, str]:
        if (boot_id := _BOOT_ID.read_text()) != self._boot_id:  # The rig may have rebooted.
            self.cgroups, self._boot_id = make(_UNTIL_EXIT), boot_id
        return self.cgroups

    def _settings(self) -> dict[str, object]:
        http_port, rpc_port, serf_port = _ports(self.number)
        settings: dict[str, object] = {
            "name": self.name,
            "data_dir": str(self.data_dir),
            "ports": {"http": http_port, "rpc": rpc_port, "serf": serf_port},
        }
        if self.server:
            server = {"enabled": True, "bootstrap_expect": len(self.peers)}
            others = [f"127.0.0.1:{_ports(n)[2]}" for n in self.peers if n != self.number]
            join = {"server_join": {"retry_join": others, "retry_interval": "1s"}}
            settings["server"] = server | join if others else server
        if self.client:
            servers = [f"127.0.0.1:{_ports(n)[1]}" for n in self.peers]
            settings["client"] = {"enabled": True, "servers": servers}
        if self.acl:
            settings["acl"] = {"enabled": True}
        if self.tls:
            settings["tls"] = self.tls.settings("server" if self.server else "client")
        return settings

    def _is_ready(self) -> bool:
        if self.process is None or self.process.poll() is not None:
            raise Inconclusive(f"{self.name} is not running:\n{self.log.read_text()[-2000:]}")
        if not self.api("/v1/status/leader"):
            return False
        # Until it has a key, a leader refuses plans and nodes. Before 1.7 it makes them wait.
        if nomad_release() >= (1, 7) and not self.api("/.well-known/jwks.json")["keys"]:
            return False
        if self.acl and self.server and not self.token:
            self.token = self.api("/v1/acl/bootstrap", {})["SecretID"]
        return not self.client or any(
            node["Name"] == self.name and node["Status"] == "ready"
            for node in self.api("/v1/nodes")
        )

    def _end(self, how: signal.Signals) -> None:
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait(PATIENCE)


def start_servers(folder: Path, count: int = 3, config: str = "") -> list[NomadAgent]:
    """A cluster of servers, numbered from 0, that has elected its leader."""
    servers = [
        NomadAgent(folder / f"server-{n}", n, server=True, peers=range(count), config=config)
        for n in range(count)
    ]
    for server in servers:
        server.start()
    for server in servers:
        server.wait_ready()
    return servers


def _ports(number: int) -> tuple[int, int, int]:
    first = _FIRST_PORT + number * _PORTS_PER_AGENT
    return first, first + 1, first + 2


def _environment() -> dict[str, str]:
    """Ours, without the addresses and tokens of the user's own cluster, Docker or proxy."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("NOMAD_", "CONSUL_", "VAULT_", "DOCKER_"))
        and not name.lower().endswith("_proxy")
    } | {"DOCKER_HOST": DEAD_DOCKER_HOST}
