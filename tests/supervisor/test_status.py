"""What `status` and the agent's log say of tasks that are well, and of those that are not."""

import json
import subprocess
import sys

import pytest

from support.supervised import SECOND, event_types, job, pids, task, until

pytestmark = pytest.mark.isolated

SLEEPER = task("exec sleep 3600")
SERVER = """
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(500 if os.path.exists(sys.argv[1]) else 200)
        self.end_headers()
        self.wfile.write(b"db\\ndown\\x1b[2J")
http.server.HTTPServer(("", int(os.environ["NOMAD_PORT_http"])), Handler).serve_forever()
"""


def served(flag):
    check = {"Name": "up", "Type": "http", "Path": "/", "Interval": SECOND // 10}
    check["Timeout"] = 30 * SECOND
    group = {
        "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
        "Services": [{"Name": "web", "Provider": "nomad", "PortLabel": "http", "Checks": [check]}],
    }
    config = {"command": sys.executable, "args": ["-c", SERVER, str(flag)]}
    last = task("true", "last", Lifecycle={"Hook": "poststop"})
    return job("web", task("") | {"Config": config}, last, group=group)


def test_a_service_that_answers_500_does_not_look_healthy(node, tmp_path):
    def answers(code):
        until(lambda: [c["StatusCode"] for c in node.allocations()[0]["Checks"]] == [code])

    flag = tmp_path / "broken"
    node.submit(served(flag))
    answers(200)
    code = "import sys, allocward.cli.main as m; m.main(['status']); print(*sys.modules)"
    healthy = subprocess.check_output([sys.executable, "-c", code], env=node.env, text=True)
    assert " passing " in healthy and " MiB" in healthy
    assert "Trouble" not in healthy and "allocward.traces" not in healthy

    flag.touch()
    answers(500)
    allocation = node.allocations()[0]
    listed, single = node.cli("status"), node.cli("status", allocation["ID"])
    assert "running (1 check failing)" in listed
    cause = 'The check "up" is failing: “HTTP 500: db down\\x1b[2J”.'
    assert cause in listed and cause in single and "\x1b" not in listed + single
    assert f"PID    = {pids(sys.executable, '-c', SERVER, flag)[0]}\n" in single
    assert f"= {node.data_dir}/alloc/{allocation['ID']}\n" in single

    before = node.log.read_text().count("passes again")  # It may have been too slow to start.
    flag.unlink()
    answers(200)
    log = node.log.read_text()
    assert log.count("(web.g[0]) is failing: HTTP 500: db down\\x1b[2J\n") == 1
    assert log.count("passes again") == before + 1


def test_each_task_that_does_not_run_is_explained_and_each_failure_logged(node):
    slow = {"RestartPolicy": {"Attempts": 1, "Delay": 600 * SECOND, "Interval": 3600 * SECOND}}
    first = task("exec sleep 3600", "first", Lifecycle={"Hook": "prestart"})
    node.submit(job("good", task("true"), kind="batch"))
    node.submit(job("bad", task("exit 3"), kind="batch"))
    node.submit(job("loop", task("exit 4"), group=slow))
    node.submit(job("late", SLEEPER, first))
    secret = {
        "DestPath": "local/f",
        "EmbeddedTmpl": '{{ with nomadVar "nomad/jobs/shy" }}{{ end }}',
    }
    node.submit(job("shy", SLEEPER | {"Templates": [secret]}))
    misfit = [{"LTarget": "${attr.kernel.name}", "RTarget": "plan9"}]
    node.submit(job("misfit", SLEEPER, Constraints=misfit), status=2)
    (failed,) = node.wait_for("failed")
    node.wait_for("complete"), node.wait_for("running")
    until(lambda: "task restarting" in node.log.read_text())
    until(lambda: "Template" in event_types(node.status("shy")["allocations"][0]))

    listed = node.cli("status")
    assert "bad   batch    dead (failed)" in listed and "good  batch    dead (complete)" in listed
    shown = json.loads(node.cli("status", "-json"))
    jobs = {allocation["ID"]: allocation["JobID"] for allocation in shown["allocations"]}
    found = {jobs[one["alloc"]]: one for one in shown["explanations"]}
    states = {name: one["state"] for name, one in found.items()}
    assert states == {"bad": "failed", "loop": "restarting", "late": "pending", "shy": "pending"}
    assert found["shy"]["cause"].startswith("A template waits for data: “Missing: ")
    assert (
        found["late"]["cause"] == 'It waits for the prestart task "first", which is still running.'
    )
    assert "Exit Code: 3" in found["bad"]["cause"]
    assert all(one["cause"] in " ".join(listed.split()) for one in found.values())

    node.cli("gc")
    assert "Exit Code: 3”" in node.cli("status", failed["ID"])  # from its tombstone
    node.cli("job", "stop", "late")
    node.wait_for("complete")
    lines = [line.split(" ", 1)[1] for line in node.log.read_text().splitlines()]
    bad = f"allocation {failed['ID'][:8]} (bad.g[0])"
    assert [line for line in lines if bad in line] == [
        f'[WARNING] task "main" of {bad} has failed: Terminated: Exit Code: 3; '
        "it is not restarted (Policy allows no restarts)",
        f'[ERROR] {bad} has failed, because of task "main"',
        f"[ERROR] {bad} will not be replaced: its reschedule policy has no attempt left",
    ]
    assert any('placed for job "misfit"' in line and "plan9" in line for line in lines)
    assert not any("good" in line or "late.g" in line for line in lines if line[1:5] != "INFO")
