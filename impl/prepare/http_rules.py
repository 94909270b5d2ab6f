"""What Go's HTTP client, and so Nomad, does about redirects, compression and proxies."""

import base64
import ipaddress
import re
from collections.abc import Mapping
from typing import NamedTuple, Self
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit

MAX_REDIRECTS = 10  # The last is not followed.
REDIRECTS_TO_GET = (301, 302, 303)
REDIRECTS = (*REDIRECTS_TO_GET, 307, 308)

_PORTS = {"http": 80, "https": 443}
_CREDENTIALS = ("Authorization", "Www-Authenticate", "Cookie", "Cookie2")
_NOT_FROM_THE_JOB = ("Host", "Content-Length", "Transfer-Encoding", "Trailer")

Headers = dict[str, tuple[str, ...]]


class Request(NamedTuple):
    url: str
    headers: Headers  # the job's, under names in title case
    method: str = "GET"
    body: bytes = b""
    host: str = ""  # for the Host header, in place of the address's
    referer: str = ""

    @property
    def asks_for_gzip(self) -> bool:
        """Only then is a gzip answer decoded. What the job itself asks for, it gets as it is."""
        is_chosen = any(self.header(name) for name in ("Accept-Encoding", "Range"))
        return not is_chosen and self.method != "HEAD"

    def header(self, name: str) -> str:
        return next(iter(self.headers.get(name, ())), "")

    def headers_to_send(self) -> Headers:
        """Without those that say where the request goes and how long it is."""
        sent = {k: v for k, v in self.headers.items() if k not in _NOT_FROM_THE_JOB}
        sent["User-Agent"] = (self.header("User-Agent") or "allocward",)
        if self.asks_for_gzip:
            sent["Accept-Encoding"] = ("gzip",)
        for name, value in (("Authorization", login_of(self.url)), ("Referer", self.referer)):
            if value and not self.header(name):
                sent[name] = (value,)
        return sent

    def redirected(self, location: bytes) -> Self:
        """The request that follows, without a body. Raises ValueError."""
        onward = escaped(location)
        if re.search("%(?![0-9A-Fa-f]{2})", urlsplit(onward).path):
            raise ValueError("the path of a redirect has a malformed escape")
        url = urljoin(self.url, onward)
        old, new = urlsplit(self.url), urlsplit(url)
        if urlsplit(onward).scheme and not urlsplit(onward).hostname:
            url = onward  # `urljoin` would lend it the old host.
        is_trusted = f".{new.hostname}".endswith(f".{old.hostname}")
        is_downgrade = (old.scheme, new.scheme) == ("https", "http")
        return self._replace(
            url=url,
            headers={k: v for k, v in self.headers.items() if is_trusted or k not in _CREDENTIALS},
            method="HEAD" if self.method == "HEAD" else "GET",
            body=b"",
            host="" if urlsplit(onward).scheme else self.host,
            referer="" if is_downgrade else without_login(self.url),
        )


def in_title_case(headers: Mapping[str, tuple[str, ...]]) -> Headers:
    merged: Headers = {}
    for name, values in headers.items():
        titled = "-".join(word.capitalize() for word in name.split("-"))
        merged[titled] = merged.get(titled, ()) + values
    return merged


def escaped(address: str | bytes) -> str:
    return quote(address, safe="!#$%&'()*+,/:;=?@[]")


def authority_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2]


def without_login(url: str) -> str:
    return urlsplit(url)._replace(netloc=authority_of(url), fragment="").geturl()


def login_of(url: str) -> str:
    """The value of the header that stands for the login in an address, if it has one."""
    parts = urlsplit(url)
    if parts.username is None:
        return ""
    login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
    return f"Basic {base64.b64encode(login).decode()}"


def endpoint_of(url: str) -> tuple[str, int]:
    """The host and the port to connect to. Raises ValueError."""
    parts = urlsplit(url)
    if parts.scheme not in _PORTS:
        raise ValueError(f'the scheme "{parts.scheme}" is not supported')
    if not parts.hostname:
        raise ValueError("the address has no host")
    return parts.hostname, _PORTS[parts.scheme] if parts.port is None else parts.port


def proxy_for(url: str, variables: Mapping[str, str]) -> str | None:
    """By `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, in upper or lower case."""
    proxy, exempt = (
        variables.get(name.upper()) or variables.get(name, "")
        for name in (f"{urlsplit(url).scheme}_proxy", "no_proxy")
    )
    host, port = endpoint_of(url)
    if not proxy or is_loopback(host):
        return None
    if any(_exempts(entry.strip().lower(), host, port) for entry in exempt.split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    address = _ip_address(host)
    return address.is_loopback if address else host == "localhost"


def _exempts(entry: str, host: str, port: int) -> bool:
    address = _ip_address(host)
    try:
        if "/" in entry or _ip_address(entry):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        parts = SplitResult("", entry, "", "", "")
        if not parts.hostname or parts.port not in (None, port):
            return False
    except ValueError:
        return False
    name = parts.hostname.removeprefix("*")
    if entry == "*" or name == host:
        return True
    return address is None and host.endswith(name if name.startswith(".") else f".{name}")


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
