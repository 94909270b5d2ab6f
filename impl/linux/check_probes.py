"""One http or tcp check, bounded in time and in what it reads."""

import asyncio
import contextlib
import errno
import functools
import os
import re
import ssl
from collections.abc import AsyncIterator
from typing import NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from ...formats.job_parts import SECOND, Check
from ..prepare.services import ResolvedCheck

DEFAULT_TIMEOUT = 10.0
MAX_OUTPUT = 3 << 10
MAX_HEADERS = 200
MAX_REDIRECTS = 10

_BODY_PATIENCE = 0.25  # the status decides; the body only explains
_OUR_OWN_TROUBLE = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)
_STATUS_LINE = re.compile(rb"HTTP/\d\.\d +(\d{3})\b")
_REDIRECTS = (301, 302, 303, 307, 308)


class Outcome(NamedTuple):
    passed: bool
    output: str
    code: int = 0


class _Response(NamedTuple):
    code: int
    location: str
    body: str


async def probe(target: ResolvedCheck) -> Outcome | None:
    """None if the agent lacked the means to ask, which says nothing of the service."""
    timeout = target.check.timeout / SECOND or DEFAULT_TIMEOUT
    where = _authority(target)
    try:
        async with asyncio.timeout(timeout):
            if target.check.type == "http":
                return await _http(target)
            if target.check.type != "tcp":
                return Outcome(False, f"checks of type {target.check.type!r} are not supported")
            async with _connected(target, secure=False):
                return Outcome(True, "tcp ok")
    except TimeoutError:
        return Outcome(False, f"{where}: no answer within {timeout:g}s")
    except (ssl.SSLError, ValueError, OverflowError) as error:
        return Outcome(False, f"{where}: {error}")
    except OSError as error:
        if error.errno in _OUR_OWN_TROUBLE:
            return None
        known = error.errno and error.errno > 0
        return Outcome(False, f"{where}: {os.strerror(error.errno or 0) if known else error}")


@contextlib.asynccontextmanager
async def _connected(
    target: ResolvedCheck, *, secure: bool
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    check = target.check
    reader, writer = await asyncio.open_connection(
        target.address,
        target.port,
        ssl=_tls(verify=not check.tls_skip_verify) if secure else None,
        server_hostname=(check.tls_server_name or target.address) if secure else None,
    )
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


@functools.cache
def _tls(*, verify: bool) -> ssl.SSLContext:
    if verify:
        return ssl.create_default_context()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


async def _http(target: ResolvedCheck) -> Outcome:
    """Passes below status 400. Redirects are followed only within the checked address."""
    check = target.check
    origin = f"{check.protocol.lower()}://{_authority(target)}"
    path = check.path if check.path.startswith("/") else f"/{check.path}"
    for _ in range(MAX_REDIRECTS + 1):
        async with _connected(target, secure=origin.startswith("https:")) as (reader, writer):
            writer.write(_request(check, _authority(target), path))
            response = await _response(reader)
        onward = urlsplit(urljoin(origin + path, response.location))
        stays = response.location and f"{onward.scheme}://{onward.netloc}" == origin
        if response.code not in _REDIRECTS or not stays:
            passed = response.code < 400
            return Outcome(passed, "http ok" if passed else response.body, response.code)
        path = (onward.path or "/") + (f"?{onward.query}" if onward.query else "")
        if response.code <= 303 and check.method.upper() != "HEAD":
            check = check.model_copy(update={"method": "GET", "body": ""})
    raise ValueError(f"more than {MAX_REDIRECTS} redirects")


def _authority(target: ResolvedCheck) -> str:
    host = f"[{target.address}]" if ":" in target.address else target.address
    return f"{host}:{target.port}"


def _request(check: Check, authority: str, path: str) -> bytes:
    body = check.body.encode()
    headers = {"Host": (authority,), "User-Agent": ("allocward",), "Accept": ("*/*",)}
    given = {name.lower() for name in check.header}
    fields = {name: value for name, value in headers.items() if name.lower() not in given}
    lines = [f"{check.method.upper() or 'GET'} {quote(path, safe=_URL_MARKS)} HTTP/1.1"]
    for name, values in (fields | check.header).items():
        if name.lower() not in ("connection", "content-length"):
            lines += (f"{name}: {value}" for value in values)
    if body or check.method.upper() in ("POST", "PUT", "PATCH"):
        lines.append(f"Content-Length: {len(body)}")
    if any("\r" in line or "\n" in line for line in lines):
        raise ValueError("the check's method or a header holds a line break")
    return "\r\n".join([*lines, "Connection: close", "", ""]).encode() + body


_URL_MARKS = "/?%:@!$&'()*+,;=[]"


async def _response(reader: asyncio.StreamReader) -> _Response:
    code = 100
    while 100 <= code < 200 and code != 101:
        status = _STATUS_LINE.match(await reader.readline())
        if status is None:
            raise ValueError("the answer is not HTTP")
        code, headers = int(status[1]), await _headers(reader)
    body = b""
    if code >= 400 and headers.get("content-length") != "0":
        with contextlib.suppress(OSError, ValueError):
            async with asyncio.timeout(_BODY_PATIENCE):
                size = MAX_OUTPUT
                if "chunked" in headers.get("transfer-encoding", ""):
                    size = int((await reader.readline()).partition(b";")[0], 16)
                body = await reader.read(max(0, min(size, MAX_OUTPUT)))
    return _Response(code, headers.get("location", ""), body.decode(errors="replace"))


async def _headers(reader: asyncio.StreamReader) -> dict[str, str]:
    headers: dict[str, str] = {}
    for _ in range(MAX_HEADERS):
        name, _colon, value = (await reader.readline()).decode("latin-1").partition(":")
        if not name.strip():
            return headers
        headers[name.strip().lower()] = value.strip()
    raise ValueError(f"the answer has more than {MAX_HEADERS} headers")
