"""Small job files, their allocations, and a loopback server for their artifacts."""

import contextlib
import http.server
import io
import tarfile
import threading
import zipfile

import pytest

from allocward.formats.assignment import Assignment, NodeInfo
from allocward.formats.errors import InputError
from allocward.formats.jobfile import load_job
from allocward.impl.prepare.task import launch_plan, prepare_task
from allocward.properties.lab.program import nomad_release
from support.needs import ROOT

JOBS = ROOT / "tests/data/jobs"
ALLOC_ID = "0a1b2c3d-0000-4000-8000-000000000000"
NODE = NodeInfo(
    "node-id",
    "anvil",
    meta={"rack": "r1"},
    attributes={"kernel.name": "linux", "unique.network.ip-address": "127.0.0.1"},
)


def job_text(task="", group="", job="", top="", config='command = "/bin/true"', name="t"):
    """While each part is one line: `top` is line 1, `job` 3, `group` 5, `task` 8, `config` 10."""
    return f"""{top}
job "j" {{
  {job}
  group "g" {{
    {group}
    task "{name}" {{
      driver = "raw_exec"
      {task}
      config {{
        {config}
      }}
    }}
  }}
}}
"""


def load_text(folder, text, **given):
    path = folder / "j.hcl"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_job(path, **given)


def refusal(folder, text, **given):
    with pytest.raises(InputError) as caught:
        load_text(folder, text, **given)
    return str(caught.value).replace(f"{folder}/", "")


def assert_parsed_alike(ours, theirs):
    """Our JSON has the keys of 1.6, and a later one only if it is stated. Nomad's has its own."""
    if nomad_release() >= (1, 7):
        ours, theirs = _without_lone_blanks(ours, theirs), _without_lone_blanks(theirs, ours)
    assert ours == theirs


def _without_lone_blanks(one, other):
    """Without the empty keys that the other does not have at all."""
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return list(map(_without_lone_blanks, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        kept = (key for key in one if key in other or one[key])
        return {key: _without_lone_blanks(one[key], other.get(key)) for key in kept}
    return one


class Placed:
    """One allocation of a job's first group, and its first task."""

    def __init__(self, folder, job, ports=(), node=NODE):
        group = job.groups[0]
        name = f"{job.id}.{group.name}[0]"
        self.assignment = Assignment(ALLOC_ID, name, 0, job, group.name, tuple(ports))
        self.task, self.node = group.tasks[0], node
        self.alloc_dir = folder / "alloc" / ALLOC_ID
        self.home = self.alloc_dir / self.task.name
        self.cancelled = threading.Event()

    def prepare(self):
        prepare_task(self.assignment, self.task, self.node, self.alloc_dir, self.cancelled)
        return self

    def plan(self):
        return launch_plan(self.assignment, self.task, self.node, self.alloc_dir)


def placed(folder, ports=(), **parts):
    return Placed(folder, load_text(folder, job_text(**parts)).job, ports)


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        page = self.server.pages.get(self.path.partition("?")[0])
        if callable(page):
            page(self)
        else:
            self.answer(404 if page is None else 200, page or b"")

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(pages=None, tls=None):
    """`pages` maps a path to its bytes, or to a function that takes the request handler."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.pages, server.requests = dict(pages or {}), []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def tar_of(entries, compression="gz"):
    """Each entry is a file's bytes, or the fields of a header."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, content in entries.items():
            member = tarfile.TarInfo(name)
            fields = dict(content) if isinstance(content, dict) else {"data": content}
            data = fields.pop("data", b"")
            member.size = len(data)
            for field, value in fields.items():
                setattr(member, field, value)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zip_of(entries):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
