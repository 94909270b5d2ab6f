"""One HTTP request and its answer, on a connection of its own. h11 speaks the protocol."""

import asyncio
import contextlib
import os
import ssl
import zlib
from collections.abc import AsyncIterator
from typing import NamedTuple
from urllib.parse import urlsplit

import h11

from ...formats.job_parts import ServiceCheck
from ..prepare import http_rules as rules
from ..prepare.http_rules import Request

MAX_HEAD_BYTES = 256 << 10
MAX_BODY_BYTES = 64 << 10
MAX_INFORMATIONAL = 5  # as in Go

_READ_BYTES = 16 << 10
_MORE_TO_COME = (100, *range(102, 200))
_Head = h11.Response | h11.InformationalResponse
_tls_contexts: dict[bool, ssl.SSLContext] = {}


class _Connection(NamedTuple):
    http: h11.Connection
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, method: str, target: str, headers: rules.Headers, body: bytes) -> _Head:
        fields = [(k.encode(), v.strip(" \t").encode()) for k, vs in headers.items() for v in vs]
        try:
            head = h11.Request(method=method, target=target, headers=fields)
        except h11.LocalProtocolError:  # Its message would show the header, which may be a secret.
            raise ValueError(
                "the check's method or a header holds a line break or is otherwise malformed"
            ) from None
        for event in (head, h11.Data(body), h11.EndOfMessage()):
            self.writer.write(self.http.send(event) or b"")
        for _ in range(MAX_INFORMATIONAL + 1):
            answer = await self.next_event()
            if isinstance(answer, _Head) and answer.status_code not in _MORE_TO_COME:
                return answer
        raise ValueError(f"more than {MAX_INFORMATIONAL} informational answers")

    async def next_event(self) -> object:
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                self.http.receive_data(await self.reader.read(_READ_BYTES))
        except h11.RemoteProtocolError as error:
            raise ValueError(f"the answer is not HTTP ({error})") from None
        return event


class HttpResponse:
    def __init__(self, request: Request, head: _Head, connection: _Connection) -> None:
        first = dict(reversed(head.headers))
        self.code, self.location = head.status_code, first.get(b"location", b"")
        self._is_gzip = (
            request.asks_for_gzip and first.get(b"content-encoding", b"").lower() == b"gzip"
        )
        self._connection = connection

    async def text(self, limit: int, deadline: float) -> str:
        """The start of the body. The status decides, so whatever has arrived in time will do."""
        body, received = b"", 0
        decoder = zlib.decompressobj(zlib.MAX_WBITS | 16)
        with contextlib.suppress(OSError, ValueError, zlib.error):
            async with asyncio.timeout_at(deadline):
                while len(body) < limit and received < MAX_BODY_BYTES:
                    if not isinstance(event := await self._connection.next_event(), h11.Data):
                        break
                    received += len(event.data)
                    body += decoder.decompress(event.data, limit) if self._is_gzip else event.data
        return body[:limit].decode(errors="replace")


@contextlib.asynccontextmanager
async def answer_to(request: Request, check: ServiceCheck) -> AsyncIterator[HttpResponse]:
    """Raises OSError or ValueError. The caller bounds the time."""
    url, (host, port) = urlsplit(request.url), rules.endpoint_of(request.url)
    proxy = rules.proxy_for(request.url, os.environ)
    target = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = _headers(request)
    tls = await _tls(verify=not check.tls_skip_verify) if url.scheme == "https" else None
    proxy_tls = await _tls(verify=True) if proxy and proxy.startswith("https:") else None
    reader, writer = await asyncio.open_connection(
        *rules.endpoint_of(proxy or request.url), ssl=proxy_tls
    )
    transport = writer.transport
    try:
        if proxy and tls:
            await _tunnel(_new_connection(reader, writer), host, port, proxy)
        elif proxy:
            target, headers = rules.without_login(request.url), headers | _login_at(proxy)
        if tls:
            await writer.start_tls(tls, server_hostname=check.tls_server_name or host)
        connection = _new_connection(reader, writer)
        head = await connection.ask(request.method, target, headers, request.body)
        yield HttpResponse(request, head, connection)
    finally:
        transport.abort()


def _new_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> _Connection:
    return _Connection(h11.Connection(h11.CLIENT, MAX_HEAD_BYTES), reader, writer)


def _headers(request: Request) -> rules.Headers:
    host = request.host or rules.authority_of(request.url)
    headers: rules.Headers = {"Host": (host,), "Connection": ("close",)}
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        headers["Content-Length"] = (str(len(request.body)),)
    return headers | request.headers_to_send()


def _login_at(proxy: str) -> rules.Headers:
    login = rules.login_of(proxy)
    return {"Proxy-Authorization": (login,)} if login else {}


async def _tunnel(connection: _Connection, host: str, port: int, proxy: str) -> None:
    where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    head = await connection.ask("CONNECT", where, {"Host": (where,), **_login_at(proxy)}, b"")
    if head.status_code != 200:
        raise ValueError(f"the proxy answered {head.status_code}")


async def _tls(*, verify: bool) -> ssl.SSLContext:
    if verify not in _tls_contexts:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        paths = ssl.get_default_verify_paths()
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif paths.cafile or paths.capath:
            # `load_default_certs` would hide a lack of descriptors, and trust nobody ever after.
            await asyncio.to_thread(context.load_verify_locations, paths.cafile, paths.capath)
        _tls_contexts[verify] = context
    return _tls_contexts[verify]
