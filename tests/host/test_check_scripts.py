"""Script checks, on a supervised node."""

import contextlib
import json

import pytest

from support.jobs import job_text, refusal
from support.supervised import SECOND, Node, event_types, job, pids, task, until


def service(name, script, **fields):
    check = {"Name": name, "Type": "script", "Command": "sh", "Args": ["-c", script]}
    times = {"Interval": SECOND // 2, "Timeout": 30 * SECOND}
    return {"Name": name, "Checks": [check | times | fields]}


@pytest.mark.parametrize(
    ("settings", "said"),
    [("", "in a group needs a task"), ('provider = "nomad"', "takes only http and tcp checks")],
)
def test_what_nomad_refuses_is_refused(tmp_path, settings, said):
    check = 'type = "script"\ncommand = "true"\ninterval = "5s"\ntimeout = "1s"'
    text = job_text(group=f"service {{\n{settings}\ncheck {{\n{check}\n}}\n}}")
    assert said in str(refusal(tmp_path, text))


@pytest.mark.slow
@pytest.mark.isolated
def test_the_exit_decides(tmp_path):
    lenient = {"Limit": 1, "Grace": 0, "IgnoreWarnings": True}
    own = [
        service("warns", "echo low >&2; exit 1", CheckRestart=lenient),
        service("floods", "seq 100000; cat"),
        service("hangs", "exec sleep 4242", Timeout=SECOND, Interval=600 * SECOND),
        service("missing", "", Command="/nowhere"),
    ]
    groups = {"Services": [service("groups", "echo '${WHO}' $WHO", TaskName="main")]}
    strict = [service("dies", "exit 2", CheckRestart=lenient)]
    with contextlib.closing(Node(tmp_path).start()) as node:
        node.submit(job("j", task("sleep 999", Services=own, Env={"WHO": "me"}), group=groups))
        [alloc] = node.wait_for("running")

        def results():
            shown = json.loads(node.cli("alloc", "checks", "--json", alloc["ID"])).values()
            found = {each["Check"]: (each["Status"], each["Output"]) for each in shown}
            is_in = len(found) == 5 and all(output for _, output in found.values())
            return is_in and found["groups"][0] == "success" and found

        found = until(results, "a result of each check")
        assert found["groups"] == ("success", "me me\n")
        assert found["warns"] == ("failure", "low\n")
        assert found["hangs"] == ("failure", "the script did not end within 1s")
        assert found["missing"][0] == "failure" and "/nowhere" in found["missing"][1]
        status, output = found["floods"]
        assert (status, len(output)) == ("success", 3 << 10) and output.endswith("\n100000\n")
        until(lambda: not pids("sleep", "4242"), "the late script to be ended")

        node.submit(job("k", task("sleep 999", Services=strict)))
        [failed] = node.wait_for("failed")
        assert failed["JobID"] == "k" and "Restart Signaled" in event_types(failed)
        assert "Restart Signaled" not in event_types(*node.allocations("running"))
