"""http and tcp checks, against servers on this test's own loopback."""

import http.server
import socket
import ssl
import subprocess
import threading

import pytest

from allocward.formats.job_parts import Check
from allocward.impl.linux.check_probes import MAX_OUTPUT, probe
from allocward.impl.prepare.services import ResolvedCheck
from allocward.model import effects as fx
from allocward.model.events import On
from support.host_bench import PATIENCE, TASK, held_for
from support.needs import need_program

pytestmark = pytest.mark.isolated

MS = 1_000_000


class Service(http.server.ThreadingHTTPServer):
    """Answers each path with the bytes in `answers`."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.requests = {}, []
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def says(self, code, path="/"):
        self.answers[path] = b"HTTP/1.1 %d X\r\nContent-Length: 3\r\n\r\nwhy" % code


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, body))
        self.wfile.write(self.server.answers[self.path])

    do_POST = do_GET


@pytest.fixture
def service():
    return Service()


def once(bench, port, **fields):
    check = Check(**{"type": "http", "timeout": PATIENCE * 1000 * MS} | fields)
    return bench.loop.run_until_complete(probe(ResolvedCheck(check, "127.0.0.1", port)))


def with_check(port, *, of_group=False, **fields):
    check = {"Name": "alive", "Type": "http", "Path": "/", "Interval": 10 * MS} | fields
    services = {"Services": [{"Name": "web", "PortLabel": str(port), "Checks": [check]}]}
    return held_for("a", ["/bin/true"], **({"group": services} if of_group else services))


def statuses(bench):
    return [result.status for result in bench.host.check_results("a")]


@pytest.mark.parametrize(
    ("answer", "passed", "output"),
    [
        (b"HTTP/1.0 200 OK\n\n", True, "http ok"),
        (b"HTTP/1.1 103 Early\r\nLink: x\r\n\r\nHTTP/1.1 204\r\n\r\n", True, "http ok"),
        (b"HTTP/1.1 302 X\r\nLocation: http://127.0.0.1:9/\r\n\r\n", True, "http ok"),
        (b"HTTP/1.1 302 X\r\nLocation: /down\r\n\r\n", False, ""),
        (b"HTTP/1.1 302 X\r\nLocation: /\r\n\r\n", False, "more than 10 redirects"),
        (b"HTTP/1.1 500 X\r\n\r\n" + b"x" * 100_000, False, ""),
        (b"HTTP/1.1 200 X\r\n" + b"A: b\r\n" * 1000, False, "more than 200 headers"),
        (b"SSH-2.0-OpenSSH\r\n", False, "not HTTP"),
        (b"x" * 100_000, False, ""),
        (b"", False, "not HTTP"),
    ],
    ids=range(10),
)
def test_what_an_answer_means(closed_bench, service, answer, passed, output):
    service.answers["/"] = answer
    service.says(503, "/down")
    outcome = once(closed_bench, service.server_port)
    assert outcome.passed is passed
    assert output in outcome.output
    assert len(outcome.output) <= MAX_OUTPUT


def test_the_request_is_the_one_in_the_job(closed_bench, service):
    service.says(200, "/a%20b?x=1")
    header = {"host": ("example.test",), "X-Many": ("1", "2")}
    fields = {"method": "post", "path": "a b?x=1", "header": header, "body": "é"}
    assert once(closed_bench, service.server_port, **fields).passed
    ((method, _, headers, body),) = service.requests
    assert (method, body.decode()) == ("POST", "é")
    assert (headers.get_all("Host"), headers.get_all("X-Many")) == (["example.test"], ["1", "2"])
    outcome = once(closed_bench, service.server_port, header={"A": ("b\r\nC: d",)})
    assert "line break" in outcome.output


def test_tcp_refusal_and_silence(closed_bench):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        assert once(closed_bench, port, type="tcp").passed
        assert "no answer within 0.05s" in once(closed_bench, port, timeout=50 * MS).output
    assert once(closed_bench, port, type="tcp")[:2] == (
        False,
        f"127.0.0.1:{port}: Connection refused",
    )


def test_https_verifies_unless_told_not_to(closed_bench, tmp_path):
    pem = tmp_path / "self-signed.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pem]
    command = [need_program("openssl"), "req", "-x509", "-subj", "/CN=test", *key, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    service = Service(tls)
    service.says(200)
    assert "verify failed" in once(closed_bench, service.server_port, protocol="https").output
    assert once(closed_bench, service.server_port, protocol="https", tls_skip_verify=True).passed


@pytest.mark.parametrize("task", [TASK, None])
def test_a_check_fires_once_at_its_limit(bench, service, task):
    changes = []
    bench.host.check_listeners.append(lambda alloc: changes.append(statuses(bench)))
    service.says(200)
    policy = {"Limit": 3, "Grace": 0}
    bench.held["a"] = with_check(service.server_port, of_group=not task, CheckRestart=policy)
    bench.do(fx.Register(task))
    bench.until(lambda: statuses(bench) == ["success"])
    bench.do(fx.Register(task))
    service.says(500)
    event = bench.expect(On.UNHEALTHY)
    assert (event.task, event.text) == (task, "alive")
    asked = len(service.requests)
    bench.until(lambda: len(service.requests) > asked + 4)
    assert not bench.events
    assert bench.host.check_results("a")[0][:5] == (task, "web", "alive", "failure", 500)
    bench.do(fx.Deregister(task))
    assert changes == [["pending"], ["success"], ["failure"], []]


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        (500, {}),
        (500, {"CheckRestart": {"Limit": 1, "Grace": 3_600_000 * MS}}),
        (429, {"CheckRestart": {"Limit": 1, "Grace": 0, "IgnoreWarnings": True}}),
    ],
)
def test_failures_that_restart_nothing(bench, service, code, fields):
    service.says(code)
    bench.held["a"] = with_check(service.server_port, **fields)
    bench.do(fx.Register(TASK))
    bench.until(lambda: len(service.requests) > 4)
    assert (statuses(bench), bench.events) == (["failure"], [])


def test_an_update_replaces_only_registered_checks(bench, service):
    service.says(500)
    service.says(200, "/new")
    bench.held["a"], new = (with_check(service.server_port, Path=path) for path in ("/", "/new"))
    bench.call(bench.host.updated, new)
    assert statuses(bench) == []
    bench.do(fx.Register(TASK))
    bench.until(lambda: statuses(bench) == ["failure"])
    bench.call(bench.host.updated, new)
    bench.until(lambda: statuses(bench) == ["success"])
