"""Artifacts with the files that Nomad makes of them, and the pages that serve them."""

import gzip
import hashlib
import zlib

from support.jobs import tar_of

TEXT = b"plain text\n" * 20
PACKED = gzip.compress(TEXT, mtime=0)
TAR = tar_of({"f": TEXT}, "")
SUM, PACKED_SUM = (hashlib.sha256(each).hexdigest() for each in (TEXT, PACKED))
WRONG_SUM = "0" * 64


def encoded(body, encoding="gzip", status=200, **headers):
    return lambda handler: handler.answer(status, body, Content_Encoding=encoding, **headers)


def _moved(status, location):
    return lambda handler: handler.answer(status, Location=location)


def _header(name):
    return lambda handler: handler.answer(200, str(handler.headers[name]).encode())


def _in_chunks(body, end):
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + end
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Encoding: gzip\r\n\r\n"
    return lambda handler: handler.wfile.write(head + chunks)


def _to_host(host, path):
    return lambda handler: handler.answer(
        302, Location=f"http://{host}:{handler.server.server_port}{path}"
    )


PAGES = {
    "/gzip/f": encoded(PACKED),
    "/capitals/f": encoded(PACKED, "GZip"),
    "/members/f": encoded(PACKED * 2),
    "/empty/f": encoded(b""),
    "/no-length/f": encoded(PACKED, Content_Length=None),
    "/chunks/f": _in_chunks(PACKED, b"0\r\n\r\n"),
    "/chunks-cut/f": _in_chunks(PACKED, b""),
    "/x-gzip/f": encoded(PACKED, "x-gzip"),
    "/twice/f": encoded(PACKED, "gzip, gzip"),
    "/deflate/f": encoded(zlib.compress(TEXT), "deflate"),
    "/cut/f": encoded(PACKED[:-3]),
    "/hung-up/f": encoded(PACKED, Content_Length=len(PACKED) + 1),
    "/crc/f": encoded(PACKED[:-8] + bytes(4) + PACKED[-4:]),
    "/damaged/f": encoded(PACKED[:10] + b"\xff" * 30),
    "/trailing/f": encoded(PACKED + b"more than the stream"),
    "/not-gzip/f": encoded(TEXT),
    "/once/a.tar.gz": encoded(gzip.compress(TAR)),
    "/twice/a.tar.gz": encoded(gzip.compress(gzip.compress(TAR))),
    "/once/a.tar": encoded(gzip.compress(TAR)),
    **{f"/{code}/f": encoded(PACKED, status=code) for code in (201, 203, 206)},
    "/204/f": encoded(b"", status=204),
    **{f"/{code}/f": _moved(code, "/gzip/f") for code in (300, 301, 303, 305, 307, 308)},
    **{f"/hops{n}/f": _moved(302, f"/hops{n - 1}/f") for n in range(1, 11)},
    "/hops0/f": TEXT,
    "/asked/f": _header("Accept-Encoding"),
    "/host/f": lambda handler: handler.answer(200, handler.headers["Host"][:9].encode()),
    "/token/f": _header("Authorization"),
    "/same-host/f": _to_host("127.0.0.1", "/token/f"),
    "/other-host/f": _to_host("localhost", "/token/f"),
    "/SUMS": encoded(gzip.compress(f"{SUM}  f\n".encode())),
    "/SUMS.gz": gzip.compress(f"{SUM}  f\n".encode()),
    "/TREE": f"{WRONG_SUM}  other/f\n{SUM}  gzip/f\n".encode(),
    "/gzip/g": encoded(PACKED),
    "/OF-G": f"{WRONG_SUM}  f\n{SUM}  g\n".encode(),
    "/MARKED": f"{SUM} ?f\n".encode(),
}

_OWN_ENCODING = 'headers { accept-encoding = "gzip" }'
_TOKEN = 'headers { Authorization = "t" }'


def _checksum(text):
    return f'options {{ checksum = "{text}" }}'


# The path, more settings, and what `local/f` holds afterwards. None: the download fails.
CASES = [
    *((f"/{name}/f", "", TEXT) for name in ("gzip", "capitals", "no-length", "chunks")),
    ("/members/f", "", TEXT * 2),
    ("/empty/f", "", b""),
    ("/asked/f", "", b"gzip"),
    ("/asked/f", 'headers { Accept-Encoding = "br" }', b"br"),
    ("/gzip/f", _OWN_ENCODING, PACKED),
    ("/gzip/f", 'headers { Accept-Encoding = "" }', TEXT),
    ("/206/f", 'headers { Range = "bytes=0-" }', PACKED),
    ("/x-gzip/f", "", PACKED),
    ("/twice/f", "", PACKED),
    ("/deflate/f", "", zlib.compress(TEXT)),
    *((f"/{name}/f", "", None) for name in ("cut", "chunks-cut", "hung-up", "crc", "damaged")),
    *((f"/{name}/f", "", None) for name in ("trailing", "not-gzip")),
    ("/once/a.tar.gz", "", None),
    ("/once/a.tar.gz", _OWN_ENCODING, TEXT),
    ("/once/a.tar.gz", 'options { archive = "tar" }', TEXT),
    ("/twice/a.tar.gz", "", TEXT),
    ("/twice/a.tar.gz", _OWN_ENCODING, None),
    ("/once/a.tar", "", TEXT),
    ("/once/a.tar", _OWN_ENCODING, None),
    *((f"/{code}/f", "", TEXT) for code in (206, 301, 303, 307, 308)),
    *((f"/{code}/f", "", None) for code in (201, 203, 204, 300, 305)),
    ("/hops9/f", "", TEXT),
    ("/hops10/f", "", None),
    ("/host/f", 'headers { Host = "app.test" }', b"127.0.0.1"),
    ("/same-host/f", _TOKEN, b"t"),
    ("/other-host/f", _TOKEN, b"None"),
    ("/gzip/f", _checksum(f"sha256:{SUM}"), TEXT),
    ("/gzip/f", _checksum(f"sha256:{PACKED_SUM}"), None),
    *((f"/gzip/f?checksum=file:SERVER/{name}", "", TEXT) for name in ("SUMS", "SUMS.gz")),
    *((f"/gzip/f?checksum=file:SERVER/{name}", "", TEXT) for name in ("TREE", "MARKED")),
    ("/gzip/g?checksum=file:SERVER/OF-G&filename=f", "", TEXT),
]


def artifact(server, path, settings):
    block = f'artifact {{\nsource = "SERVER{path}"\n{settings}\n}}'
    return block.replace("SERVER", server.url)
