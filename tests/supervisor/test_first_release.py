"""Today's agent takes over from a real agent of the first release, whose keeper stays.

The sample is `git archive --prefix=allocward/ 11d452a cli formats impl model`.
"""

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest

from support.needs import ROOT
from support.supervised import pids, until

pytestmark = [pytest.mark.isolated, pytest.mark.slow]

# That release rendered with a library that is no longer installed. Plain text needs none of it.
GOTPL = """
class TemplateError(Exception): pass
def ExecutionBudget(**limits): pass
class Template:
    def __init__(self, text, **options):
        assert "{{" not in text
        self.render = lambda: text
"""
WEB = """
variable "then" { default = "exec sleep 3600" }
job "web" {
  update {
    max_parallel     = 1
    min_healthy_time = "500ms"
    auto_revert      = true
  }
  group "g" {
    count = 3
    ephemeral_disk { sticky = true }
    restart {
      attempts = 0
      mode     = "fail"
    }
    task "main" {
      driver = "raw_exec"
      template {
        destination   = "local/greeting"
        data          = "hello"
        change_mode   = "signal"
        change_signal = "SIGUSR1"
        splay         = "3s"
      }
      config {
        command = "/bin/sh"
        args = [
          "-c", "echo $NOMAD_ALLOC_ID | tee -a local/ids >> ../alloc/data/ids; ${var.then}",
        ]
      }
    }
  }
}
"""


def running():
    return pids("sleep", "3600")


@pytest.fixture
def node(idle_node, tmp_path, monkeypatch):
    """A new agent, over three tasks that the old one started."""
    node, old = idle_node, tmp_path / "old"
    with tarfile.open(ROOT / "tests/data/first-release.tar.xz") as archive:
        archive.extractall(old, filter="data")
    (old / "gotpl.py").write_text(GOTPL)
    (tmp_path / "web.hcl").write_text(WEB)
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        patch.setitem(node.env, "PYTHONPATH", str(old))
        node.start().cli("job", "run", "web.hcl")
        before = until(lambda: len(running()) == 3 and running())
        node.process.terminate()
        node.process.wait()
    with contextlib.closing(sqlite3.connect(node.data_dir / "state.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
    keeper = node.keeper()
    assert str(old) in Path(f"/proc/{keeper}/cmdline").read_text()
    node.start().wait_for("running", 3)
    assert running() == before
    yield node
    assert node.keeper() == keeper


def history(node):
    return json.loads(node.cli("job", "history", "-json", "web"))[::-1]


def carried(node, allocation):
    """The allocations that have written to its data, which both directories must agree on."""
    directory = node.data_dir / "alloc" / allocation["ID"]
    ids = (directory / "alloc/data/ids").read_text()
    assert (directory / "main/local/ids").read_text() == ids
    assert (directory / "main/local/greeting").read_text() == "hello"
    return ids.split()


def test_its_file_restarts_nothing_and_then_guards_against_a_bad_release(node):
    before, first = running(), {each["Name"]: each["ID"] for each in node.allocations()}
    assert "completed successfully" in node.cli("job", "run", "-wait", "web.hcl")
    assert (running(), len(node.allocations())) == (before, 3)

    said = node.cli("job", "run", "-wait", "-var", "then=exit 7", "web.hcl", status=1)
    assert "rolling back to job version 1" in said
    after = until(lambda: len(running()) == 3 and running())
    assert len(set(before) & set(after)) == 2
    [new] = (each for each in node.allocations("running") if each["ID"] not in first.values())
    oldest, *bad, newest = carried(node, new)
    assert (oldest, newest) == (first[new["Name"]], new["ID"])
    assert bad


def test_a_bad_release_that_comes_first_is_rolled_back_too(node):
    before = running()
    said = node.cli("job", "run", "-wait", "-var", "then=exit 7", "web.hcl", status=1)
    assert "rolling back to job version 0" in said
    after = until(lambda: len(running()) == 3 and running())
    assert len(set(before) & set(after)) == 2


def test_the_stored_job_has_no_update_block_and_its_tasks_can_be_reached_and_replaced(node):
    [stored] = history(node)
    assert stored["Deployment"] is None
    inspected = json.loads(node.cli("job", "inspect", "web"))["Job"]
    assert not inspected["TaskGroups"][0].get("Update")

    old = node.allocations()[0]
    script = "echo $NOMAD_ALLOC_ID; cat local/greeting; exit 4"
    said = node.cli("alloc", "exec", old["ID"], "/bin/sh", "-c", script, status=4, input="")
    assert said == f"{old['ID']}\nhello"
    [pid] = (p for p in running() if old["ID"] in Path(f"/proc/{p}/environ").read_text())
    cgroups = node.cli("alloc", "exec", old["ID"], "cat", "/proc/self/cgroup", input="")
    assert cgroups == Path(f"/proc/{pid}/cgroup").read_text()

    node.cli("alloc", "stop", old["ID"])
    until(lambda: pid not in (now := running()) and len(now) == 3)
    [new] = (each for each in node.wait_for("running", 3) if each["Name"] == old["Name"])
    assert carried(node, new) == [old["ID"], new["ID"]]
