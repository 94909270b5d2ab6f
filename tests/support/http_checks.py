"""HTTP checks with the results that Nomad gives them, and their servers. For isolated tests."""

import gzip
import http.server
import threading
from urllib.parse import urlsplit

PORT, OTHER_PORT = 8001, 8002
HERE, OTHER, ELSEWHERE = f"127.0.0.1:{PORT}", f"127.0.0.1:{OTHER_PORT}", f"127.0.0.2:{PORT}"
DEAD = "http://127.0.0.1:9/"
PROXY_VARIABLES = {"HTTP_PROXY": f"me:pw@{OTHER}", "NO_PROXY": "127.0.0.0/8"}

_SHOWN = ("Authorization", "Proxy-Authorization", "Cookie", "X-Own", "Accept", "Range", "Referer")
_OWN = {"Authorization": ["a"], "Cookie": ["c"], "X-Own": ["1", "2"], "Referer": ["r"]}
_HOST = {"Host": ["app.test"], "Referer": ["r"]}
_ALL, _PLAIN = "Authorization=a Cookie=c X-Own=1,2 Referer=r", "X-Own=1,2 Referer=r"


def _case(path, code, output=None, **fields):
    """No code: the check gets no answer. No output: its wording is each program's own."""
    return {"Type": "http", "Path": path} | fields, (0 < code < 400, code, output)


def _echo(path, seen, **fields):
    return _case(path, 500, seen, **fields)


CASES = {
    "ok": _case("/status/200", 200),
    "created": _case("/status/201", 201, "status 201"),
    "too many requests": _case("/status/429", 429, "status 429"),
    "head": _case("/status/503", 503, "", Method="HEAD"),
    "compressed": _case("/gzip", 500, "why"),
    "compressed at the job's wish": _case("/plain", 500, "br", Header={"Accept-Encoding": ["br"]}),
    "a range is not compressed": _case("/plain", 500, "None", Header={"Range": ["bytes=0-"]}),
    "chunks": _case("/chunks", 500, "one two"),
    "long": _case("/long", 500, "x" * 3072),
    "a body that is cut short": _case("/short", 202),
    "five early answers": _case("/early/5", 200),
    "six early answers": _case("/early/6", 0),
    **{f"{code} to a dead address": _case(f"/to/{code}?{DEAD}", 0) for code in (301, 302, 303)},
    **{f"{code} stays": _case(f"/to/{code}?{DEAD}", code) for code in (300, 305, 307, 308)},
    "307 after a 302 stays": _case(f"/to/302?/to/307?{DEAD}", 307),
    "no location": _case("/status/302", 302, "status 302"),
    "to another port": _case(f"/to/302?http://{OTHER}/status/503", 503, "status 503"),
    "to another host": _case(f"/to/302?//{ELSEWHERE}/status/200", 200),
    "to a name": _case(f"/to/302?HTTP://localhost:{PORT}/status/200", 200),
    "to https": _case(f"/to/302?https://{HERE}/status/200", 0),
    "to ftp": _case(f"/to/302?ftp://{HERE}/status/200", 0),
    "to no host": _case("/to/302?https:///status/200", 0),
    "to no port": _case("/to/302?http://127.0.0.1:x/", 0),
    "to a bad escape": _case("/to/302?/status/200/%zz", 0),
    "nine redirects": _case("/hops/9", 200),
    "ten redirects": _case("/hops/10", 0),
    "dots and a fragment": _echo("a/../echo?q=1#f", f"GET /echo?q=1 {HERE}"),
    "a body": _echo("/echo", f"PUT /echo {HERE} ${{NOMAD_DC}}", Method="PUT", Body="${NOMAD_DC}"),
    "a post becomes a get": _echo(
        "/to/301?../echo",
        f"GET /echo {HERE} Referer=http://{HERE}/to/301?../echo",
        Method="POST",
        Body="b",
    ),
    "a head stays one": _case("/to/303?/echo", 500, "", Method="HEAD"),
    "headers on the same host": _echo(
        f"/to/302?http://{OTHER}/echo", f"GET /echo {OTHER} {_ALL}", Header=_OWN
    ),
    "headers on another host": _echo(
        f"/to/302?http://{ELSEWHERE}/echo", f"GET /echo {ELSEWHERE} {_PLAIN}", Header=_OWN
    ),
    "host, relative": _echo("/to/302?/echo", "GET /echo app.test Referer=r", Header=_HOST),
    "host, absolute": _echo(
        f"/to/302?http://{HERE}/echo", f"GET /echo {HERE} Referer=r", Header=_HOST
    ),
    "a login": _echo(
        f"/to/302?http://me:pw@{HERE}/echo",
        f"GET /echo {HERE} Authorization=Basic bWU6cHc= Referer=r",
        Header={"Referer": ["r"]},
    ),
    "through the proxy": _echo(
        "/to/302?http://app.test/echo",
        "GET http://app.test/echo app.test Proxy-Authorization=Basic bWU6cHc= Referer=r",
        Header={"Referer": ["r"]},
    ),
}


def agrees(expected, passed, code, output):
    return (passed, code) == expected[:2] and expected[2] in (None, output)


class _Handler(http.server.BaseHTTPRequestHandler):
    timeout = 0.5  # TLS is no line of HTTP, and must not be waited for.

    def do_GET(self):
        body = self._body()
        url = urlsplit(self.path)
        name, number, *_ = f"{url.path[1:]}/".split("/")
        match name:
            case "status":
                self._answer(int(number), f"status {number}".encode())
            case "to":
                self._answer(int(number), Location=url.query)
            case "hops":
                self._answer(302 if int(number) else 200, Location=int(number) - 1)
            case "early":
                self.wfile.write(b"HTTP/1.1 103 Early\r\n\r\n" * int(number))
                self._answer(200)
            case "gzip" if self.headers["Accept-Encoding"] == "gzip":
                self._answer(500, gzip.compress(b"why"), **{"Content-Encoding": "gzip"})
            case "plain":
                asked = str(self.headers["Accept-Encoding"]).encode()
                self._answer(500, asked, **{"Content-Encoding": "gzip"})
            case "long":
                self._answer(500, b"x" * 5000)
            case "short":
                self._answer(202, b"x", **{"Content-Length": 9})
            case "chunks":
                head = b"HTTP/1.1 500 X\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
                self.wfile.write(head + b"4\r\none \r\n3\r\ntwo\r\n0\r\n\r\n")
            case "echo":
                given = (name for name in _SHOWN if name in self.headers)
                shown = (f"{name}={','.join(self.headers.get_all(name))}" for name in given)
                words = [self.command, self.path, self.headers["Host"], *shown, body.decode()]
                self._answer(500, " ".join(words).strip().encode())
            case _:
                self._answer(404)

    do_HEAD = do_POST = do_PUT = do_GET

    def _body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        return body

    def _answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


def start_servers():
    """They end with the test's namespaces."""
    for authority in (HERE, OTHER, ELSEWHERE):
        host, port = authority.split(":")
        server = _Server((host, int(port)), _Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
