"""Artifacts, from a server on loopback."""

import base64
import bz2
import gzip
import hashlib
import os
import ssl
import stat
import subprocess
import tarfile
import threading

import cramjam
import pytest

from allocward.impl.prepare import download, unpack
from allocward.impl.prepare.errors import PrepareError
from support import downloads
from support.jobs import placed, serving, tar_of, zip_of
from support.needs import need_program

SCRIPT = b"#!/bin/sh\necho fetched\n"
TREE = {"top/a.txt": b"a", "top/in/b.txt": b"b"}


@pytest.fixture
def server():
    with serving({"/run.sh": SCRIPT}) as running:
        yield running


@pytest.fixture
def fetching(tmp_path, server):
    def task(path, settings="", **parts):
        source = f"{server.url}{path}" if path.startswith("/") else path
        return placed(tmp_path, task=f'artifact {{ source = "{source}" {settings} }}', **parts)

    return task


def files_in(task):
    paths = (path for path in task.home.rglob("*") if path.is_file())
    return {str(path.relative_to(task.home)): path.read_bytes() for path in paths}


def failure(task):
    with pytest.raises(PrepareError) as caught:
        task.prepare()
    assert (caught.value.event_type, caught.value.recoverable) == ("Failed Artifact Download", True)
    return caught.value.message


def test_a_download_is_run_and_not_fetched_again(fetching, server):
    plan = fetching("/run.sh", config='command = "run.sh"').prepare().prepare().plan()
    assert subprocess.check_output(plan.argv) == b"fetched\n"
    assert len(server.requests) == 1


def test_a_retry_fetches_only_what_is_missing(tmp_path, server):
    blocks = (f'artifact {{ source = "{server.url}/{name}" }}' for name in ("run.sh", "late"))
    task = placed(tmp_path, task="\n".join(blocks))
    assert failure(task).endswith('/late": bad response code: 404')
    server.pages["/late"] = b"here"
    assert files_in(task.prepare()) == {"local/run.sh": SCRIPT, "local/late": b"here"}
    assert [path for path, _ in server.requests] == ["/run.sh", "/late", "/late"]


@pytest.mark.parametrize(
    ("name", "packed"),
    [
        ("a.tar", tar_of(TREE, "")),
        ("a.tgz", tar_of(TREE)),
        ("a.tar.bz2", tar_of(TREE, "bz2")),
        ("a.tar.xz", tar_of(TREE, "xz")),
        ("a.tar.zst", bytes(cramjam.zstd.compress(tar_of(TREE, "")))),
        ("a.zip", zip_of(TREE)),
        ("latest?archive=zip", zip_of(TREE)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_archives_are_unpacked(fetching, server, name, packed):
    server.pages["/" + name.partition("?")[0]] = packed
    task = fetching(f"/{name}", 'destination = "local/x"').prepare()
    assert files_in(task) == {f"local/x/{path}": content for path, content in TREE.items()}


@pytest.mark.parametrize(
    ("path", "settings", "files"),
    [
        ("/run.sh", 'destination = "bin/go" mode = "file"', {"bin/go": SCRIPT}),
        ("/run.sh", 'destination = "/opt"', {"opt/run.sh": SCRIPT}),
        ("/one.bz2", "", {"local/one": b"1"}),
        ("/one.bz2", "options { archive = false }", {"local/one.bz2": bz2.compress(b"1")}),
        ("/one.zip", 'destination = "f" mode = "file"', {"f": b"1"}),
        ("/tree.zip//*/in", "", {"local/b.txt": b"b"}),
        ("/d//e", "", {"local/e": b"1"}),
        ("/a b", "", {"local/a b": b"1"}),
    ],
)
def test_destinations(fetching, server, path, settings, files):
    server.pages |= {"/one.bz2": bz2.compress(b"1"), "/one.zip": zip_of({"d/1": b"1"})}
    server.pages |= {"/tree.zip": zip_of(TREE), "/a%20b": b"1", "/d//e": b"1"}
    assert files_in(fetching(path, settings).prepare()) == files


@pytest.mark.parametrize(
    ("path", "settings", "content"), downloads.CASES, ids=range(len(downloads.CASES))
)
def test_a_download_ends_as_in_nomad(tmp_path, server, path, settings, content):
    """`tests/cluster/test_beside_nomads_client.py` holds the same table against Nomad."""
    server.pages |= downloads.PAGES
    task = placed(tmp_path, task=downloads.artifact(server, path, settings))
    if content is None:
        failure(task)
        assert files_in(task) == {}
    else:
        assert files_in(task.prepare()) == {"local/f": content}


def test_an_archive_that_was_decoded_on_the_way_says_so(fetching, server):
    server.pages |= downloads.PAGES
    assert 'set the option archive = "tar"' in failure(fetching("/once/a.tar.gz"))


def test_an_archive_keeps_its_links_and_modes_but_not_setuid(fetching, server):
    server.pages["/a.tgz"] = tar_of(
        {
            "./": {"type": tarfile.DIRTYPE},
            "./tool": {"data": b"x", "mode": 0o4755},
            "./soft": {"type": tarfile.SYMTYPE, "linkname": "tool"},
            "./hard": {"type": tarfile.LNKTYPE, "linkname": "./tool"},
        }
    )
    task = fetching("/a.tgz").prepare()
    assert files_in(task) == {"local/tool": b"x", "local/soft": b"x", "local/hard": b"x"}
    assert stat.S_IMODE((task.home / "local/tool").stat().st_mode) == 0o755


@pytest.mark.parametrize("algorithm", ["md5", "sha1", "sha256", "sha512"])
def test_a_wrong_checksum_leaves_nothing(fetching, algorithm):
    right, wrong = (hashlib.new(algorithm, text).hexdigest() for text in (SCRIPT, b""))
    task = fetching("/run.sh", f'options {{ checksum = "{algorithm}:{wrong}" }}')
    assert f"expected {wrong}, got {right}" in failure(task)
    assert files_in(task) == {}
    assert files_in(fetching(f"/run.sh?checksum={right.upper()}").prepare())


def test_a_checksum_may_come_from_a_list(fetching, server):
    task = fetching("/run.sh", f'options {{ checksum = "file:{server.url}/SUMS" }}')
    server.pages["/SUMS"] = f"{'0' * 64}  other\n".encode()
    assert 'no line for "run.sh"' in failure(task)
    server.pages["/SUMS"] += f"{hashlib.sha256(SCRIPT).hexdigest()} *./run.sh\n".encode()
    assert files_in(task.prepare())


def test_https_needs_a_trusted_certificate(tmp_path, fetching, monkeypatch):
    pem = tmp_path / "server.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [need_program("openssl"), *request.split(), "-keyout", "-"]
    pem.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with serving({"/run.sh": SCRIPT}, tls) as secure:
        task = fetching(f"{secure.url}/run.sh")
        assert "certificate verify failed" in failure(task)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert files_in(task.prepare()) == {"local/run.sh": SCRIPT}


def test_credentials_reach_their_server_alone(fetching, server):
    with serving() as other:
        server.pages["/f"] = lambda handler: handler.answer(302, Location=f"{other.url}/g")
        source = server.url.replace("//", "//me:p%40ss@") + "/f?sig=a%2Fb"
        settings = 'options { v = "a b" } headers { X-Job = "${NOMAD_JOB_ID}" }'
        message = failure(fetching(source, settings))
    (path, first), (_, second) = server.requests + other.requests
    assert (path, first["X-Job"]) == ("/f?sig=a%2Fb&v=a+b", "j")
    assert first["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert "Authorization" not in second
    assert message == f'failed to download artifact "{server.url}/f": bad response code: 404'


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (lambda h: h.answer(200, b"short", Content_Length=9), "hung up 4 bytes before the end"),
        (lambda h: h.answer(200, Content_Length=1001), "larger than the limit"),
        (lambda h: h.answer(200, bytes(1001), Content_Length=None), "larger than the limit"),
        (lambda h: h.answer(302, Location="/f.tgz"), "stopped after 10 redirects"),
        (lambda h: h.answer(302, Location="file:///no/such/file"), '"file" is refused'),
        (lambda h: h.wfile.write(b"not http\r\n"), "bad exchange"),
        (b"<html>", "gzip"),
        (downloads.encoded(gzip.compress(bytes(1001))), "larger than the limit"),
        (downloads.encoded(gzip.compress(b"") * 99, Content_Length=None), "larger than the limit"),
        (downloads.encoded(b"<html>"), "Content-Encoding is gzip, but"),
        (downloads.encoded(gzip.compress(b"x")[:-1]), "Content-Encoding is gzip, but"),
        (tar_of(TREE)[:-40], "cannot unpack it"),
        (gzip.compress(b"no tar"), "cannot unpack it"),
        (tar_of({"big": bytes(9000)}), "more than the limit of 8000 bytes"),
        (tar_of(dict.fromkeys("abcd", b"")), "more than 3 entries"),
        (tar_of({"pipe": {"type": tarfile.FIFOTYPE}}), "a device or a pipe"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_is_explained(fetching, server, monkeypatch, page, message):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 1000)
    monkeypatch.setattr(unpack, "MAX_UNPACKED_BYTES", 8000)
    monkeypatch.setattr(unpack, "MAX_ENTRIES", 3)
    server.pages["/f.tgz"] = page
    assert message in failure(fetching("/f.tgz"))


@pytest.mark.parametrize("way", ["dots", "zip", "absolute", "symlink", "hardlink", "logs"])
def test_nothing_is_written_outside(tmp_path, fetching, server, way):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("untouched")
    up = "../../../../outside/file"
    link = {"type": tarfile.SYMTYPE, "linkname": str(outside)}
    name, packed = {
        "dots": ("a.tgz", tar_of({up: b"x"})),
        "zip": ("a.zip", zip_of({up: b"x"})),
        "absolute": ("a.tgz", tar_of({f"{outside}/file": b"x"})),
        "symlink": ("a.tgz", tar_of({"link": link, "link/file": b"x"})),
        "hardlink": ("a.tgz", tar_of({"link": {"type": tarfile.LNKTYPE, "linkname": up}})),
        "logs": ("a.tgz", tar_of({"logs/t.stdout.0": b"x"})),
    }[way]
    server.pages[f"/{name}"] = packed
    failure(fetching(f"/{name}", 'destination = "../alloc"' if way == "logs" else ""))
    assert os.listdir(outside) == ["file"]
    assert (outside / "file").read_text() == "untouched"


def test_a_download_that_gets_no_thread_is_tried_again(fetching, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    task = fetching("/run.sh")
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        assert "cannot start a thread" in failure(task)
    assert files_in(task.prepare()) == {"local/run.sh": SCRIPT}


def test_a_stop_does_not_wait_for_a_silent_server(fetching, server):
    task, released = fetching("/slow"), threading.Event()
    server.pages["/slow"] = lambda _: (task.cancelled.set(), released.wait())
    try:
        with pytest.raises(PrepareError, match="cancelled"):
            task.prepare()
    finally:
        released.set()
    assert files_in(task) == {}
