"""A read-only client of Nomad's HTTP API, set up by the same variables as the `nomad` command."""

import base64
import http.client
import json
import socket
import ssl
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from ...formats.errors import InputError
from .inputs import MAX_LINE

DEFAULT_ADDRESS = "http://127.0.0.1:4646"
SILENCE = 45
"""Nomad sends a heartbeat every 10 s, so this much silence is a broken stream."""


class Broken(Exception):
    """The connection failed in a way that may pass."""


class NomadApi:
    def __init__(self, environ: Mapping[str, str]) -> None:
        address = environ.get("NOMAD_ADDR") or DEFAULT_ADDRESS
        try:
            url = urlsplit(address)
            self._port = url.port or {"http": 80, "https": 443}[url.scheme]
        except (ValueError, KeyError):
            url = urlsplit("")
        if url.scheme not in ("http", "https") or not url.hostname:
            raise InputError(f"NOMAD_ADDR must look like {DEFAULT_ADDRESS} or https://HOST:PORT")
        self._host, self._base = url.hostname, url.path.rstrip("/")
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        self._tls = _tls_context(environ) if url.scheme == "https" else None
        self._server_name = environ.get("NOMAD_TLS_SERVER_NAME") or self._host
        self._headers = _headers(environ, url.netloc.rpartition("@")[0])
        self._query = {"namespace": environ.get("NOMAD_NAMESPACE") or "*"}
        if region := environ.get("NOMAD_REGION"):
            self._query["region"] = region

    def stream(self, index: int) -> Iterator[Any]:
        """Allocation events from `index` on, and heartbeats. It ends only by raising."""
        query = {"topic": "Allocation", "index": str(index)}
        for line in self._lines("/v1/event/stream", query):
            yield _parse(line)
        raise Broken("the server closed the stream")

    def allocation(self, alloc_id: str) -> Any:
        """The allocation with its job, or None if it cannot be had."""
        try:
            with closing(self._lines(f"/v1/allocation/{quote(alloc_id, safe='')}", {})) as lines:
                return _parse(next(lines, b"null"))
        except (Broken, InputError):
            return None

    def _lines(self, path: str, query: dict[str, str]) -> Generator[bytes, None, None]:
        # http.client follows no redirect, so the token goes to this address alone.
        connection = http.client.HTTPConnection(self._host, self._port)
        try:
            connection.sock = self._connect()
            target = f"{self._base}{path}?{urlencode(self._query | query)}"
            connection.request("GET", target, headers=self._headers)
            with connection.getresponse() as response:
                self._check(response)
                while line := response.readline(MAX_LINE):
                    if line.strip():
                        yield line
        except ssl.SSLCertVerificationError as error:
            hint = "set NOMAD_CACERT, or NOMAD_TLS_SERVER_NAME"
            raise InputError(f"{self.address}: {error.verify_message}; {hint}") from None
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise Broken(getattr(error, "strerror", None) or str(error) or repr(error)) from None
        finally:
            connection.close()

    def _connect(self) -> socket.socket:
        plain = socket.create_connection((self._host, self._port), SILENCE)
        return (
            self._tls.wrap_socket(plain, server_hostname=self._server_name) if self._tls else plain
        )

    def _check(self, response: http.client.HTTPResponse) -> None:
        if response.status == http.HTTPStatus.OK:
            return
        said = f"{response.status} {response.read(200).decode(errors='replace').strip()}"
        if response.status in (401, 403) or "Permission denied" in said or "ACL token" in said:
            raise InputError(f"{self.address} answers {said}; NOMAD_TOKEN needs read-job")
        if response.status >= 500 or response.status == http.HTTPStatus.TOO_MANY_REQUESTS:
            raise Broken(said)
        raise InputError(f"{self.address} answers {said}; is it Nomad 1.0 or later?")


def _parse(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise Broken("the answer is cut short, or is not JSON") from None


def _headers(environ: Mapping[str, str], login: str) -> dict[str, str]:
    headers = {}
    if token := environ.get("NOMAD_TOKEN", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise InputError("NOMAD_TOKEN holds a character that no token has")
        headers["X-Nomad-Token"] = token
    if login := environ.get("NOMAD_HTTP_AUTH") or login:
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    return headers


def _tls_context(environ: Mapping[str, str]) -> ssl.SSLContext:
    blame = "NOMAD_CACERT"
    try:
        context = ssl.create_default_context(
            cafile=environ.get("NOMAD_CACERT") or None, capath=environ.get("NOMAD_CAPATH") or None
        )
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Nomad needs no root above its CA.
        blame = "NOMAD_CLIENT_CERT or NOMAD_CLIENT_KEY"
        if certificate := environ.get("NOMAD_CLIENT_CERT"):
            context.load_cert_chain(certificate, environ.get("NOMAD_CLIENT_KEY") or None)
    except OSError as error:
        raise InputError(f"{blame} cannot be used: {error.strerror}") from None
    if environ.get("NOMAD_SKIP_VERIFY", "").lower() in ("1", "t", "true"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
