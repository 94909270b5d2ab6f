"""A private Docker engine, for a process that is in the lab's namespaces.

Enter it before starting an agent or Nomad, which then share its /run and see its mounts.
"""

import contextlib
import http.client
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

from ...formats.errors import Inconclusive
from . import cgroups, namespaces
from .nomad import wait_for

# Named after a registry on loopback, so that even a mistaken pull goes nowhere else.
BUSYBOX_IMAGE = "127.0.0.1:5000/busybox:1"
PAUSE_IMAGE = "127.0.0.1:5000/pause:1"

_PROGRAMS = ("dockerd", "containerd", "runc", "iptables", "busybox")
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"  # the distribution's, whatever else is installed
_STATE = Path("/run/engine")  # short, since it holds sockets
_CONTAINERD = f"""version = 2
root = "{_STATE}/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
grpc.address = "{_STATE}/containerd.sock"
"""
_ACCOUNTS = {
    "etc/passwd": b"root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
}


def why_no_engine() -> str | None:
    if missing := [name for name in _PROGRAMS if not shutil.which(name, path=_PATH)]:
        return f"these are not installed: {', '.join(missing)} (docker.io, busybox-static)"
    return None if namespaces.is_real_root() else "it runs only as root"


class LabEngine:
    """Its logs are under `folder`. Its images and containers are in memory, and end with it."""

    socket = _STATE / "docker.sock"
    endpoint = f"unix://{socket}"

    def __init__(self, folder: Path, *, live_restore: bool = True) -> None:
        self.folder, self.live_restore = folder, live_restore
        self._stack = contextlib.ExitStack()
        self._cgroups: dict[str, str] = {}

    def __enter__(self) -> Self:
        if reason := why_no_engine():
            raise Inconclusive(f"cannot start a Docker engine: {reason}")
        if others := namespaces.other_interfaces():
            raise Inconclusive(
                "Docker is started only in a network namespace that has loopback alone, "
                f"and this one has {', '.join(others)}"
            )
        namespaces.make_room_for_engine()
        self.folder.mkdir(parents=True, exist_ok=True)
        _STATE.mkdir()
        (_STATE / "containerd.toml").write_text(_CONTAINERD)
        with contextlib.ExitStack() as self._stack:
            self._cgroups = cgroups.for_an_engine(self._stack)
            self._stack.callback(wait_for, self._kill_all, "the engine's processes to end")
            self.boot()
            self.start()
            self.add_image(BUSYBOX_IMAGE)
            self.add_image(PAUSE_IMAGE, 'ENTRYPOINT ["sleep", "inf"]')
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def boot(self) -> None:
        """Start containerd alone. After a reboot, what it knew of running containers is gone."""
        for directory in ("/run/containerd", "/run/docker"):  # The second has runc's state.
            shutil.rmtree(directory, ignore_errors=True)
        (_STATE / "containerd.sock").unlink(missing_ok=True)
        self._run("containerd", f"--config={_STATE}/containerd.toml")
        wait_for((_STATE / "containerd.sock").exists, f"containerd (see {self.folder})")

    def start(self) -> None:
        """Start dockerd and wait for it. Without `live_restore` it ends the containers it finds."""
        (_STATE / "dockerd.pid").unlink(missing_ok=True)
        self.dockerd = self._run(
            "dockerd",
            f"--host={self.endpoint}",
            f"--containerd={_STATE}/containerd.sock",
            f"--data-root={_STATE}/docker",
            f"--pidfile={_STATE}/dockerd.pid",
            "--exec-opt=native.cgroupdriver=cgroupfs",
            f"--live-restore={str(self.live_restore).lower()}",
        )
        wait_for(self._answers, f"dockerd (see {self.folder})")

    def kill(self) -> None:
        """End dockerd alone, with SIGKILL. Its containers run on."""
        self.dockerd.kill()
        self.dockerd.wait()

    def api(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """One call of Docker's API. Gives JSON decoded, or else bytes. Raises OSError."""
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        # A push wants credentials, even if they are empty.
        headers = {"Content-Type": "application/json", "X-Registry-Auth": query.pop("auth", "e30=")}
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(120)
            connection.sock.connect(str(self.socket))
            connection.request(method, f"{path}?{urlencode(query)}", data, headers)
            response = connection.getresponse()
            answer = response.read()
        if response.status >= 400:
            raise OSError(f"{method} {path}: {response.status} {answer.decode().strip()}")
        with contextlib.suppress(ValueError):
            return json.loads(answer)
        return answer

    def containers(self) -> list[dict[str, Any]]:
        """As `docker ps --all`."""
        return list(self.api("GET", "/containers/json", all=1))

    def add_image(self, name: str, instruction: str = 'CMD ["sh"]') -> None:
        """Busybox, with one line of a Dockerfile."""
        query = {"fromSrc": "-", "repo": name, "changes": instruction}
        self.api("POST", "/images/create", _busybox_archive(), **query)

    def _answers(self) -> bool:
        if self.dockerd.poll() is not None:
            said = (self.folder / "dockerd.log").read_text(errors="replace")[-500:]
            raise Inconclusive(f"dockerd has ended: {said}")
        return bool(self.api("GET", "/version"))

    def _run(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        command = namespaces.as_engine(self._cgroups, [program, *arguments])
        with (self.folder / f"{program}.log").open("ab") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={"PATH": _PATH}
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def _kill_all(self) -> bool:
        """Whether none was left. Only what the engine started is in its cgroups."""
        files = [file for each in self._cgroups.values() for file in Path(each).rglob("*.procs")]
        pids = {int(pid) for file in files for pid in file.read_text().split()} - {0}
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not pids


def _busybox_archive() -> bytes:
    busybox = str(shutil.which("busybox", path=_PATH))
    names = set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:

        def add(name: str, content: bytes = b"", **fields: Any) -> None:
            entry = tarfile.TarInfo(name)
            for field, value in {"size": len(content), **fields}.items():
                setattr(entry, field, value)
            tar.addfile(entry, io.BytesIO(content))

        for directory, mode in {"bin": 0o755, "etc": 0o755, "tmp": 0o1777}.items():
            add(directory, type=tarfile.DIRTYPE, mode=mode)
        add("bin/busybox", Path(busybox).read_bytes(), mode=0o755)
        for name in sorted(names):
            add(f"bin/{name}", type=tarfile.SYMTYPE, linkname="busybox")
        for name, content in _ACCOUNTS.items():
            add(name, content)
    return archive.getvalue()
