"""`allocward watch`: on recorded streams, a loopback server that misbehaves, and real Nomad."""

import contextlib
import http.server
import json
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from allocward.formats.errors import InputError
from allocward.properties.lab.nomad import NomadAgent, wait_for
from allocward.properties.lab.program import nomad_release
from allocward.traces.live import Watcher
from allocward.traces.readers.nomad_api import NomadApi
from support.cluster import block, job, processes, run, wait_allocations
from support.intermediate_ca import IntermediateCa
from support.needs import need_program
from support.pastes import BORN, ID, RECORDINGS, allocation, labelled, stopped

WATCH = [sys.executable, "-m", "allocward.cli", "watch"]
BATCH = """job "once" {
  type = "batch"
  group "g" {
    task "main" {
      driver = "raw_exec"
      config { command = "/bin/true" }
      resources {
        cpu    = 10
        memory = 32
      }
    }
  }
}
"""


def frames(name):
    lines = (RECORDINGS / name / "events.ndjson").read_text().splitlines()
    return [json.loads(line) for line in lines]


def frame(copy):
    return {"Index": copy["ModifyIndex"], "Events": [{"Payload": {"Allocation": copy}}]}


def findings(watcher, stream, now=0):
    return [finding for one in stream for finding in watcher.take(one, now)]


@pytest.mark.parametrize(
    "name", [r["input"] for r in labelled(RECORDINGS) if r["verdict"] == "holds"]
)
def test_repeats_and_gaps_in_a_healthy_stream_raise_no_alarm(name):
    stream, full = frames(name), json.loads((RECORDINGS / name / "alloc.json").read_text())
    for heard in (stream[:4] + stream + stream[:3], stream[::3] + stream[-1:]):
        assert findings(Watcher(lambda _: full), heard) == []


def test_a_finding_is_given_once_and_cites_the_index():
    [finding] = findings(Watcher(lambda _: None), frames("client-restart-after-gc") * 2)
    assert finding.invariant == "no-ghost-events"
    assert [(c.file, c.line) for c in finding.evidence if c.guilty] == [("event stream", 15)]


def test_a_stop_that_never_ends_is_found_in_the_silence():
    stuck = allocation("running", "stop", 5, {"web": ("running", [*BORN, (9, "Killing")])})
    ended = allocation("complete", "stop", 6, {"web": ("dead", BORN + stopped(9))})
    for truth, expected in ((stuck, ["stop-completes"]), (ended, [])):
        watcher = Watcher({ID: truth}.get)
        assert findings(watcher, [frame(stuck), {}], now=0) == []
        assert [finding.invariant for finding in findings(watcher, [{}], now=3600)] == expected


def test_memory_is_bounded_and_odd_frames_are_passed_over():
    watcher = Watcher(lambda _: None, limit=10)
    stream = [frame(allocation("running", "stop", n, {}, alloc=f"{n:08x}")) for n in range(50)]
    odd = [None, [], {"Events": 1}, {"Events": [None, {"Payload": {"Allocation": 3}}]}]
    assert findings(watcher, stream + odd) == []
    assert (len(watcher), watcher.index) == (10, 49)


@contextlib.contextmanager
def serving(answer, tls=None):
    """`answer` takes the number of a request for the stream, and gives a status and a body."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = 404, ""
            if "/event/stream" in self.path:
                requests.append((self.path, self.headers["X-Nomad-Token"]))
                status, body = answer(len(requests))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@contextlib.contextmanager
def watching(address, *flags, **variables):
    environ = {k: v for k, v in os.environ.items() if not k.startswith("NOMAD_")}
    environ |= {"NOMAD_ADDR": address, **variables}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*WATCH, *flags], env=environ, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_it_resumes_where_the_stream_broke():
    lines = [f"{json.dumps(one)}\n" for one in frames("gc-max-allocs")]
    answers = {1: (200, "".join(lines[:4]) + lines[4][:50]), 2: (500, "No cluster leader")}
    with (
        serving(lambda n: answers.get(n, (200, "".join(lines[2:])))) as (address, requests),
        watching(address, NOMAD_TOKEN="secret") as process,
    ):
        assert "no-ghost-events (violated), allocation a2" in process.stdout.readline()
        process.terminate()
        output, errors = process.communicate()
    assert (process.returncode, output) == (1, "")
    assert "resuming from index 14" in errors
    assert "secret" not in errors
    assert requests[2] == ("/v1/event/stream?namespace=%2A&topic=Allocation&index=14", "secret")


@pytest.mark.parametrize(
    ("status", "exit_status", "advice"),
    [(403, 2, "NOMAD_TOKEN needs read-job"), (302, 2, "is it Nomad"), (200, 3, "check NOMAD_ADDR")],
)
def test_a_server_that_will_not_stream_is_explained(status, exit_status, advice):
    with serving(lambda _: (status, "<html>")) as (address, _), watching(address) as process:
        assert advice in process.communicate()[1]
    assert process.returncode == exit_status


@pytest.mark.parametrize(
    "address", ["127.0.0.1:1", "ftp://127.0.0.1", "http://127.0.0.1:x", "http://"]
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError, match="NOMAD_ADDR must look like"):
        NomadApi({"NOMAD_ADDR": address})


def test_nomads_tls_variables_are_obeyed(tmp_path):
    pem, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    name = "subjectAltName=DNS:server.global.nomad"
    command = [need_program("openssl"), *request.split(), name, "-out", pem, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    tls.load_cert_chain(pem, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(lambda _: (200, "{}\n"), tls) as (address, _):
        environ = {"NOMAD_ADDR": address, "NOMAD_CLIENT_CERT": pem, "NOMAD_CLIENT_KEY": key}
        trusting = {"NOMAD_CACERT": pem, "NOMAD_TLS_SERVER_NAME": "server.global.nomad"}
        for more in (trusting, {"NOMAD_SKIP_VERIFY": "true"}):
            assert next(NomadApi(environ | more).stream(0)) == {}
        for more in ({}, {"NOMAD_CACERT": pem}):
            with pytest.raises(InputError, match="set NOMAD_CACERT, or NOMAD_TLS_SERVER_NAME"):
                next(NomadApi(environ | more).stream(0))


def test_an_intermediate_ca_does_as_the_trust_anchor(tmp_path):
    files, other = (IntermediateCa(tmp_path / name).create() for name in ("ours", "other"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(files.cert("server"), files.key("server"))
    with serving(lambda _: (200, "{}\n"), tls) as (address, _):
        environ = {"NOMAD_ADDR": address, "NOMAD_TLS_SERVER_NAME": "server.global.nomad"}
        assert next(NomadApi(environ | {"NOMAD_CACERT": str(files.ca)}).stream(0)) == {}
        with pytest.raises(InputError, match="set NOMAD_CACERT"):
            next(NomadApi(environ | {"NOMAD_CACERT": str(other.ca)}).stream(0))


@pytest.mark.nomad
@pytest.mark.slow
def test_real_nomad_is_caught_in_the_bugs_of_its_release(tmp_path):
    with (
        NomadAgent(tmp_path / "server", 0, server=True) as server,
        NomadAgent(tmp_path / "client", 1, client=True) as client,
        watching(server.address, "--json") as process,
    ):
        server.cli("job", "run", "-detach", "-", stdin=BATCH)
        [alloc] = wait_for(
            lambda: [a for a in server.api("/v1/allocations") if a["ClientStatus"] == "complete"],
            "the task to end",
        )
        assert "watching" in process.stderr.readline()
        server.kill()
        assert "resuming" in process.stderr.readline()
        server.start()
        server.wait_ready()
        assert "again" in process.stderr.readline()
        collected_at = time.time()
        wait_for(lambda: client.api("/v1/client/gc") is None, "the collection")
        if nomad_release() < (1, 11):  # Otherwise the next finding shows that none came before.
            finding = json.loads(process.stdout.readline())
            assert (finding["invariant"], finding["level"]) == ("no-ghost-events", "violated")
            assert finding["alloc"] == alloc["ID"]
            [guilty] = [json.loads(cite["quote"]) for cite in finding["evidence"] if cite["guilty"]]
            assert guilty["Type"] == "Killing"
            assert guilty["Time"] / 1e9 >= collected_at

        doubled = lose_an_executor(server)
        found = [json.loads(process.stdout.readline())]
        if found[0]["invariant"] != "no-leak":
            found.append(json.loads(process.stdout.readline()))
        process.send_signal(signal.SIGINT)
        found += map(json.loads, process.stdout)
        assert process.wait() == 1
    assert {finding["alloc"] for finding in found} == {doubled["ID"]}
    # Before 1.11, Nomad also shows the exit code 0 for the task that runs on.
    allowed = {"true-exit-status"} if nomad_release() < (1, 11) else set()
    assert {finding["invariant"] for finding in found} - allowed == {"no-leak"}


def lose_an_executor(server):
    run(server, job("doubled", group=block("restart", delay="0s")))
    [alloc] = wait_allocations(server, "doubled", "running")
    [task] = processes(alloc)
    executor = int(Path(f"/proc/{task}/stat").read_text().rpartition(") ")[2].split()[1])
    os.kill(executor, signal.SIGKILL)
    wait_for(lambda: len(processes(alloc)) == 2, "a second copy of the task")
    return alloc
