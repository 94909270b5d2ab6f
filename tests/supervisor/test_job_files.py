"""Job files of the kinds that people have, run for real."""

import functools
import hashlib
import http.server
import json
import os
import tarfile
import threading

import pytest

from support.needs import ROOT
from support.supervised import SECOND, event_types, job, pids, task, until

pytestmark = pytest.mark.isolated

SAMPLES = ROOT / "tests" / "data" / "jobs" / "samples"


def sample(name):
    return SAMPLES / f"{name}.nomad.hcl"


@pytest.mark.slow
def test_the_samples_run_or_are_refused_by_name(idle_node):
    node = idle_node.start("--name", "oak")

    def output(job_id):
        return node.logs(node.status(job_id)["allocations"][0])

    assert "vault" in node.cli("job", "run", sample("artifact-and-vault"), status=2)
    assert "no-such-roof" in node.cli("job", "run", sample("system-with-constraints"), status=2)
    assert "Next launch" in node.cli("job", "run", sample("periodic-batch"))
    for name in ("old-style-service", "template-env-function", "template-static-script"):
        node.cli("job", "run", sample(name))
    node.cli("job", "run", sample("strings-and-heredocs"))
    node.wait_for("complete", 3)
    ferries = node.wait_for("running", 2)
    assert len({each["AllocatedResources"]["Shared"]["Ports"][0]["Value"] for each in ferries}) == 2
    assert "on oak\nfirst post\n{{ left alone }} signpost" in output("signpost")
    assert output("lantern").startswith("2 wicks, no smoke, one flame\ncolour amber\n[lamp]")
    assert "$PLAIN $(plain) 100%" in output("quill")


def test_dispatch_carries_meta_and_payload(node):
    node.cli("job", "run", sample("parameterized-batch"))
    assert "addressee" in node.cli("job", "dispatch", "postcard", status=2)
    assert "did you mean 'postcard'" in node.cli("job", "stop", "post", status=2)
    words = ("job", "dispatch", "--json", "-meta", "addressee=Ann; $(id)", "postcard", "-")
    receipt = json.loads(node.cli(*words, input="wish you were here"))
    [done] = node.wait_for("complete")
    assert (done["JobID"], [done["ID"]]) == (receipt["job"], receipt["placed"])
    assert node.logs(done, "-task", "send") == "for Ann; $(id) by second-class\n"
    payload = node.data_dir / "alloc" / done["ID"] / "send" / "local" / "message.txt"
    assert payload.read_text() == "wish you were here"


@pytest.mark.slow
def test_no_periodic_launch_is_repeated_after_kill_9(node, tmp_path):
    runs = tmp_path / "runs"
    runs.touch()
    every_second = {"Spec": "* * * * * * *", "SpecType": "cron"}
    script = f"echo $NOMAD_JOB_ID >> {runs}"
    node.submit(job("tick", task(script), kind="batch", Periodic=every_second))
    for launches in (1, 2, 3):
        until(lambda: len(runs.read_text().split()) >= launches)  # noqa: B023
        node.crash()
        node.start()
    lines = runs.read_text().split()
    assert len(lines) == len(set(lines))


def test_an_artifact_is_retried_under_the_restart_policy(node, tmp_path):
    (tmp_path / "note.txt").write_text("unpacked\n")
    with tarfile.open(tmp_path / "later.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "note.txt", "note.txt")
    digest = hashlib.sha256((tmp_path / "later.tar.gz").read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    artifact = {
        "GetterSource": f"http://127.0.0.1:{server.server_port}/app.tar.gz",
        "GetterOptions": {"checksum": f"sha256:{digest}"},
    }
    restart = {"RestartPolicy": {"Attempts": 500, "Delay": SECOND // 5, "Interval": 900 * SECOND}}
    fetcher = task("cat local/note.txt", Artifacts=[artifact])
    node.submit(job("fetch", fetcher, kind="batch", group=restart))
    until(lambda: "Failed Artifact Download" in event_types(node.wait_for("pending")[0]))
    os.rename(tmp_path / "later.tar.gz", tmp_path / "app.tar.gz")
    assert node.logs(node.wait_for("complete")[0]) == "unpacked\n"


def test_a_failed_allocation_is_rescheduled_under_a_new_id(node, tmp_path):
    script = f"mkdir {tmp_path}/once && exit 1; exec sleep 3600"
    node.submit(job("web", task(script), group={"ReschedulePolicy": {"Delay": SECOND // 10}}))
    until(lambda: pids("sleep", "3600"))
    [failed], [running] = node.wait_for("failed"), node.wait_for("running")
    assert running["PreviousAllocation"] == failed["ID"]
