"""Download one address over HTTP(S), within limits, and give up at once when cancelled."""

import concurrent.futures
import gzip
import http.client
import tempfile
import threading
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast
from urllib.parse import urlsplit

from . import http_rules as rules
from .errors import StepFailed, reason, stop_if

MAX_DOWNLOAD_BYTES = 2 << 30
MAX_SECONDS = 30 * 60
MAX_SILENT_SECONDS = 60

_CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True, slots=True)
class Download:
    url: str
    headers: Mapping[str, str]
    max_bytes: int


def download(wanted: Download, directory: Path, cancelled: threading.Event) -> IO[bytes]:
    """The content, in a file without a name, of which a crash leaves nothing behind.

    A socket's wait cannot be interrupted, so the transfer has a thread that can be abandoned.
    """
    outcome: concurrent.futures.Future[IO[bytes]] = concurrent.futures.Future()
    abandoned = threading.Event()
    file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115 (the caller closes it)

    def transfer() -> None:
        try:
            _transfer(wanted, file, abandoned)
            outcome.set_result(file)
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=transfer, name="download", daemon=True).start()
    except RuntimeError:
        outcome.set_exception(StepFailed("the agent cannot start a thread"))
    deadline = time.monotonic() + MAX_SECONDS
    try:
        while not concurrent.futures.wait([outcome], timeout=0.05).done:
            stop_if(cancelled)
            if time.monotonic() > deadline:
                raise StepFailed(f"the download took more than {MAX_SECONDS // 60} minutes")
        return outcome.result()
    except BaseException:
        abandoned.set()
        file.close()
        raise


class _Body:
    """Limits the bytes that arrive, of which a decoder may read many before it gives any."""

    def __init__(
        self, response: http.client.HTTPResponse, max_bytes: int, abandoned: threading.Event
    ) -> None:
        self._response, self._max_bytes, self._abandoned = response, max_bytes, abandoned
        self._received = 0

    def read(self, size: int) -> bytes:
        """Fewer only at the end, as `gzip` expects."""
        data = bytearray()
        while len(data) < size and (chunk := self._next(size - len(data))):
            data += chunk
        return bytes(data)

    def _next(self, size: int) -> bytes:
        stop_if(self._abandoned)
        _check_size(self._received + (self._response.length or 0), self._max_bytes)
        chunk = self._response.read1(size)
        self._received += len(chunk)
        if not chunk and self._response.length:
            raise StepFailed(f"the server hung up {self._response.length} bytes before the end")
        return chunk


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise StepFailed(f"the download is larger than the limit of {max_bytes} bytes")


def _transfer(wanted: Download, file: IO[bytes], abandoned: threading.Event) -> None:
    try:
        request, response = _exchange(wanted)
        with response:
            body = cast(IO[bytes], _Body(response, wanted.max_bytes, abandoned))
            encoding = response.headers.get("Content-Encoding", "").strip().lower()
            is_gzip = request.asks_for_gzip and encoding == "gzip"
            content = gzip.GzipFile(fileobj=body) if is_gzip else body
            while chunk := content.read(_CHUNK_BYTES):
                _check_size(file.tell() + len(chunk), wanted.max_bytes)
                file.write(chunk)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise StepFailed(
            f"its Content-Encoding is gzip, but it cannot be decoded: {error}"
        ) from None
    except urllib.error.URLError as error:
        cause = error.reason
        raise StepFailed(reason(cause) if isinstance(cause, Exception) else str(cause)) from None
    except http.client.HTTPException as error:
        raise StepFailed(f"bad exchange with the server ({type(error).__name__})") from None
    except ValueError:
        raise StepFailed("the address or a header is malformed") from None  # it may hold a secret
    file.seek(0)


def _exchange(wanted: Download) -> tuple[rules.Request, http.client.HTTPResponse]:
    """The last request, after any redirects, and the answer to it."""
    given = rules.in_title_case({name: (value,) for name, value in wanted.headers.items()})
    request = rules.Request(wanted.url, given)
    for _ in range(rules.MAX_REDIRECTS):
        response = _send(request)
        if response.status in (http.HTTPStatus.OK, http.HTTPStatus.PARTIAL_CONTENT):
            return request, response
        response.close()
        location = response.headers.get("Location", "").strip()
        if response.status not in rules.REDIRECTS or not location:
            raise StepFailed(f"bad response code: {response.status}")
        before = urlsplit(request.url).scheme
        # A signed address is a secret, which a Referer would show to the next server.
        request = request.redirected(location.encode("latin-1"))._replace(referer="")
        if (after := urlsplit(request.url).scheme) not in ("https", before):
            raise StepFailed(f'a redirect from {before} to "{after}" is refused')
    raise StepFailed(f"stopped after {rules.MAX_REDIRECTS} redirects")


def _send(request: rules.Request) -> http.client.HTTPResponse:
    headers = {name: values[-1] for name, values in request.headers_to_send().items()}
    asked = urllib.request.Request(rules.without_login(request.url), headers=headers)
    response: http.client.HTTPResponse = _opener(request.url).open(
        asked, timeout=MAX_SILENT_SECONDS
    )
    return response


def _opener(url: str) -> urllib.request.OpenerDirector:
    """One that speaks only HTTP(S), and leaves redirects and error codes to us."""
    opener = urllib.request.OpenerDirector()
    if not rules.is_loopback(urlsplit(url).hostname or ""):
        opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    return opener
