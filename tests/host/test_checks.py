"""http and tcp checks, against servers on this test's own loopback."""

import contextlib
import http.server
import resource
import select
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from allocward.formats.job_parts import ServiceCheck
from allocward.impl.host.check_probes import MAX_OUTPUT, probe
from allocward.impl.prepare.http_rules import proxy_for
from allocward.impl.prepare.services import ResolvedCheck
from allocward.model import effects as fx
from allocward.model.events import On
from support import http_checks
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
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        """`serve_forever` uses poll, which the kernel refuses while a test allows no descriptor."""
        while select.select([self.socket], [], []):
            self._handle_request_noblock()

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


def once(bench, port, address="127.0.0.1", lack=contextlib.nullcontext, **fields):
    check = ServiceCheck(**{"type": "http", "timeout": PATIENCE * 1000 * MS} | fields)
    with lack():
        return bench.loop.run_until_complete(probe(ResolvedCheck(check, address, port)))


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
        (
            b"HTTP/1.1 302 X\r\nLocation: http://127.0.0.1:9/\r\n\r\n",
            False,
            ":9: Connection refused",
        ),
        (b"HTTP/1.1 302 X\r\nLocation: /down\r\n\r\n", False, ""),
        (b"HTTP/1.1 302 X\r\nLocation: /\r\n\r\n", False, "stopped after 10 redirects"),
        (b"HTTP/1.1 500 X\r\n\r\n" + b"x" * 100_000, False, ""),
        (b"HTTP/1.1 200 X\r\n" + b"A: b\r\n" * 1000 + b"\r\n", True, "http ok"),
        (b"HTTP/1.1 200 X\r\n" + b"A: b\r\n" * 100_000, False, "too long"),
        (b"SSH-2.0-OpenSSH\r\n", False, "not HTTP"),
        (b"x" * 100_000, False, ""),
        (b"", False, "not HTTP"),
    ],
    ids=range(11),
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


def test_results_are_nomads(closed_bench, monkeypatch):
    """`tests/cluster/test_beside_nomads_client.py` holds the same table against Nomad."""
    http_checks.start_servers()
    for name, value in http_checks.PROXY_VARIABLES.items():
        monkeypatch.setenv(name, value)
    wrong = {}
    for name, (fields, expected) in http_checks.CASES.items():
        target = ResolvedCheck(ServiceCheck.model_validate(fields), "127.0.0.1", http_checks.PORT)
        passed, output, code = closed_bench.loop.run_until_complete(probe(target))
        if not http_checks.agrees(expected, passed, code, output):
            wrong[name] = passed, code, output
    assert wrong == {}


def test_a_body_that_never_ends_leaves_the_status_standing(closed_bench, service):
    service.answers["/"] = b"HTTP/1.1 202 X\r\nContent-Length: 9\r\n\r\nso far"
    service.RequestHandlerClass = type("Open", (Handler,), {"protocol_version": "HTTP/1.1"})
    header = {"Connection": ("keep-alive",)}
    outcome = once(closed_bench, service.server_port, header=header, timeout=1000 * MS)
    assert outcome == (True, "so far", 202)


def test_a_switch_of_protocols_that_was_asked_for_passes(closed_bench, service):
    service.answers["/"] = b"HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    header = {"Connection": ("Upgrade",), "Upgrade": ("websocket",)}
    assert once(closed_bench, service.server_port, header=header) == (True, "http ok", 101)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", "localhost 127.0.0.9 [::1]", "a.test 10.0.0.1"),
        ("*", "a.test 10.0.0.1", ""),
        ("a.test, .b.test,*.c.test", "A.test x.a.test x.b.test x.c.test", "xa.test b.test c.test"),
        ("a.test:80,10.0.0.1:81", "a.test 10.0.0.1:81", "a.test:81 10.0.0.1"),
        ("10.0.0.0/8,fd00::1,0.1", "10.1.2.3 [fd00::1]", "11.0.0.1 [fd00::2]"),
    ],
)
def test_which_addresses_go_through_the_proxy(no_proxy, direct, proxied):
    variables = {"http_proxy": "p.test:3128", "no_proxy": no_proxy}
    found = {
        host: proxy_for(f"http://{host}/", variables) for host in f"{direct} {proxied}".split()
    }
    assert found == dict.fromkeys(direct.split()) | dict.fromkeys(
        proxied.split(), "http://p.test:3128"
    )
    assert proxy_for("https://a.test/", variables) is None


@contextlib.contextmanager
def no_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@contextlib.contextmanager
def no_threads():
    def refuse(_):
        raise RuntimeError("can't start new thread")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        yield


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("kind", ["tcp", "http"])
@pytest.mark.parametrize(
    ("lack", "address"),
    [(no_descriptors, "127.0.0.1"), (no_descriptors, "localhost"), (no_threads, "localhost")],
)
def test_the_agents_own_trouble_is_no_result(closed_bench, service, kind, lack, address, warm):
    service.says(200)
    if warm:  # Then nothing is left to import.
        assert once(closed_bench, service.server_port, type=kind).passed
    assert once(closed_bench, service.server_port, address, lack, type=kind) is None
    assert once(closed_bench, service.server_port, address, type=kind).passed


def test_the_http_library_waits_for_an_http_check():
    code = "import sys, allocward.impl.supervisor; sys.exit('h11' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_tcp_refusal_and_silence(closed_bench):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        assert once(closed_bench, port, type="tcp").passed
        assert "no answer within 0.05s" in once(closed_bench, port, timeout=50 * MS).output
    assert once(closed_bench, port, type="tcp")[:2] == (
        False,
        f"127.0.0.1:{port}: Connection refused",
    )


@pytest.fixture
def secure(tmp_path):
    pem = tmp_path / "self-signed.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pem]
    key += ["-addext", "subjectAltName=IP:127.0.0.1,DNS:app.test"]
    command = [need_program("openssl"), "req", "-x509", "-subj", "/CN=test", *key, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    service = Service(tls)
    service.says(200)
    service.certificate = str(pem)
    return service


def test_https_verifies_unless_told_not_to(closed_bench, secure):
    assert "verify failed" in once(closed_bench, secure.server_port, protocol="https").output
    assert once(closed_bench, secure.server_port, protocol="https", tls_skip_verify=True).passed


def test_a_redirect_may_change_the_scheme(closed_bench, service, secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.certificate)
    moved = b"HTTP/1.1 301 X\r\nLocation: %s://127.0.0.1:%d/%s\r\n\r\n"
    service.answers["/"] = moved % (b"https", secure.server_port, b"")
    secure.answers["/"] = moved % (b"http", service.server_port, b"end")
    service.says(503, "/end")
    assert once(closed_bench, service.server_port) == (False, "why", 503)
    assert "Referer" in secure.requests[0][2]
    assert "Referer" not in service.requests[1][2]


def test_certificates_that_could_not_be_read_are_read_later(closed_bench, secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.certificate)
    assert not once(closed_bench, 9).passed
    assert once(closed_bench, secure.server_port, lack=no_descriptors, protocol="https") is None
    assert once(closed_bench, secure.server_port, protocol="https").passed


def test_https_goes_through_a_tunnel_of_the_proxy(closed_bench, service, secure, monkeypatch):
    def tunnel(handler):
        if handler.path != "app.test:443":
            handler.send_error(403)
            return
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        secure.finish_request(
            secure.socket.context.wrap_socket(handler.connection.dup(), True), "?"
        )

    service.RequestHandlerClass = type("Proxy", (Handler,), {"do_CONNECT": tunnel})
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{service.server_port}")
    monkeypatch.setenv("NO_PROXY", "none.test")
    monkeypatch.setenv("SSL_CERT_FILE", secure.certificate)
    assert once(closed_bench, 443, "app.test", protocol="https") == (True, "http ok", 200)
    refused = once(closed_bench, 444, "app.test", protocol="https")
    assert refused == (False, "app.test:444: the proxy answered 403", 0)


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
