"""Download one address over HTTP(S), within limits, and give up at once when cancelled."""

import base64
import concurrent.futures
import http.client
import ipaddress
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urljoin, urlsplit

from .errors import Refused, reason, stop_if

MAX_DOWNLOAD_BYTES = 2 << 30
MAX_SECONDS = 30 * 60
MAX_SILENT_SECONDS = 60
MAX_REDIRECTS = 10

_CHUNK_BYTES = 256 * 1024
_CREDENTIALS = ("authorization", "cookie")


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

    threading.Thread(target=transfer, name="download", daemon=True).start()
    deadline = time.monotonic() + MAX_SECONDS
    try:
        while not concurrent.futures.wait([outcome], timeout=0.05).done:
            stop_if(cancelled)
            if time.monotonic() > deadline:
                raise Refused(f"the download took more than {MAX_SECONDS // 60} minutes")
        return outcome.result()
    except BaseException:
        abandoned.set()
        file.close()
        raise


def _transfer(wanted: Download, file: IO[bytes], abandoned: threading.Event) -> None:
    too_large = Refused(f"the download is larger than the limit of {wanted.max_bytes} bytes")
    try:
        with _response(wanted) as response:
            if (response.length or 0) > wanted.max_bytes:
                raise too_large
            while not abandoned.is_set() and (chunk := response.read1(_CHUNK_BYTES)):
                if file.tell() + len(chunk) > wanted.max_bytes:
                    raise too_large
                file.write(chunk)
            if response.length:
                raise Refused(f"the server hung up {response.length} bytes before the end")
    except urllib.error.URLError as error:
        cause = error.reason
        raise Refused(reason(cause) if isinstance(cause, Exception) else str(cause)) from None
    except http.client.HTTPException as error:
        raise Refused(f"bad exchange with the server ({type(error).__name__})") from None
    except ValueError:
        raise Refused("the address or a header is malformed") from None  # it may hold a secret
    file.seek(0)


def _response(wanted: Download) -> http.client.HTTPResponse:
    url, headers = wanted.url, {"User-Agent": "allocward", **wanted.headers}
    for _ in range(MAX_REDIRECTS + 1):
        url, headers = _with_login_as_header(url, headers)
        request = urllib.request.Request(url, headers=headers)
        response: http.client.HTTPResponse = _opener(url).open(request, timeout=MAX_SILENT_SECONDS)
        if response.status == http.HTTPStatus.OK:
            return response
        response.close()
        if not (300 <= response.status < 400 and "Location" in response.headers):
            raise Refused(f"bad response code: {response.status}")
        before, url = urlsplit(url), urljoin(url, response.headers["Location"])
        if urlsplit(url).scheme not in ("https", before.scheme):
            raise Refused(f'a redirect from {before.scheme} to "{urlsplit(url).scheme}" is refused')
        if urlsplit(url).netloc != before.netloc:
            headers = {k: v for k, v in headers.items() if k.lower() not in _CREDENTIALS}
    raise Refused(f"more than {MAX_REDIRECTS} redirects")


def _with_login_as_header(url: str, headers: dict[str, str]) -> tuple[str, dict[str, str]]:
    parts = urlsplit(url)
    if parts.username is None:
        return url, headers
    login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return bare, headers | {"Authorization": f"Basic {login}"}


def _opener(url: str) -> urllib.request.OpenerDirector:
    """One that speaks only HTTP(S), and leaves redirects and error codes to us."""
    opener = urllib.request.OpenerDirector()
    if not _is_loopback(urlsplit(url).hostname or ""):
        opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
