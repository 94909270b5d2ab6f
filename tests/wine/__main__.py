"""`make wine`: each command that needs no supervisor must answer under Wine as it does here.

Its one argument is the folder of a Windows Python that has allocward installed.
"""

import http.server
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from allocward.properties.lab import namespaces

ROOT = Path(__file__).resolve().parents[2]
RECORDINGS = "tests/data/recordings"
PORTABLE = (
    f"replay {RECORDINGS}/gc-max-allocs",
    f"reproduce {RECORDINGS}/executor-killed-no-restart-1-11 --out OUT/steps.json",
    "spec",
    "spec --format promela --task plain",
    "explore --edges 500 --html OUT/page.html",
    "check --scope small --job examples/hello.nomad.hcl --defect missed-oom --save-dir OUT",
    "simulate --defect pid-reuse --scenario properties/scenarios/pid-reuse.json",
    "simulate --seed 1 --examples 5",
    "job validate examples/lifecycle.nomad.hcl",
    "job validate examples/docker.nomad.hcl",
    "job validate tests/data/jobs/samples/periodic-batch.nomad.hcl",
)
OF_THE_SUPERVISOR = ("run examples/hello.nomad.hcl", "agent", "status", "simulate --world linux")
PATIENCE = 600


class Stream(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if "/event/stream" in self.path else 404)
        self.end_headers()
        self.wfile.write((ROOT / RECORDINGS / "client-restart-after-gc/events.ndjson").read_bytes())

    def log_message(self, *_):
        pass


def started(python, command, **more):
    argv = [*python, "-m", "allocward.cli", *command.split()]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"PYTHONIOENCODING": "utf-8", "COLUMNS": "200"} | more
    return subprocess.Popen(argv, cwd=ROOT, env=environment, encoding="utf-8", **pipes)


def answer(python, command):
    """The exit status, the first word, and the errors. Paths and seeds give other words."""
    with tempfile.TemporaryDirectory() as folder:
        process = started(python, command.replace("OUT", folder))
        out, errors = process.communicate(timeout=PATIENCE)
    return process.returncode, out.split()[:1], errors


def first_finding(python):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stream) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with started(python, "watch --json", NOMAD_ADDR=address) as process:
            deadline = threading.Timer(PATIENCE, process.kill)
            deadline.start()
            line = process.stdout.readline()
            deadline.cancel()
            process.kill()
        server.shutdown()
    return line


def trials(windows):
    for command in PORTABLE:
        here, there = answer([sys.executable], command), answer(windows, command)
        yield command, here[:2] == there[:2] and "Traceback" not in there[2], there
    finding = first_finding(windows)
    yield "watch", "no-ghost-events" in finding and finding == first_finding([sys.executable]), ""
    for command in OF_THE_SUPERVISOR:
        there = answer(windows, command)
        yield command, there[0] == 2 and "needs Linux" in there[2], there


def main(folder):
    os.environ.update(
        WINEPREFIX=str(folder.with_name("prefix")),
        WINEPATH=f"Z:{folder};Z:{folder}/Library/bin",
        WINEDEBUG="-all",
        WINEDLLOVERRIDES="mscoree=;mshtml=",
    )
    # Wine's services must be up before a command is piped, or they would inherit its pipe.
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    for command in ("wineboot -i", "wine winecfg -v win10", "wineserver -w", "wineserver -p"):
        subprocess.run(command.split(), check=True, **quiet)
    subprocess.run(["wineboot"], check=True, **quiet)
    failed = 0
    for command, is_ok, detail in trials(["wine", str(folder / "python.exe")]):
        print(f"ok    {command}" if is_ok else f"FAIL  {command}: {detail}", flush=True)
        failed += not is_ok
    return int(failed > 0)


if __name__ == "__main__":
    # Wine's processes end with the namespace.
    child = namespaces.fork_isolated(lambda: main(Path(sys.argv[1]).resolve()))
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
