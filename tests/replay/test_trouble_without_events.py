"""Trouble that no task event shows: in the scheduler, in a driver's retries, in Nomad itself."""

import json

import pytest

from allocward.traces.readers.document import BULK
from allocward.traces.replay import replay_text
from support.pastes import BORN, EPOCH, ID, OTHER_ID, RUNNER, line, logged, stopped, when

NODE = "7a1c55e0-9f3b-4d21-8c64-0e5b2f7d9a13"
DOCKER = "client.driver_mgr.docker"
SYSLOG = "Nov 14 22:13:20 h1 nomad[812]: "
GAVE_UP = "maximum attempts reached (5)"
TRACE = """\
panic: runtime error: index out of range [3] with length 2
[signal SIGSEGV: segmentation violation code=0x1 addr=0x18 pc=0x4f2a10]

goroutine 77 [running]:
sort.Strings({0xc000, 0x2, 0x2})
\t/usr/local/go/src/sort/sort.go:164 +0x2d
github.com/hashicorp/nomad/client/widgets.(*Shelf).Take(0x0, 0x17)
\tgithub.com/hashicorp/nomad/client/widgets/shelf.go:31 +0x97
"""


def explain(text):
    return replay_text(text).to_json()["explanations"]


def brief(text, *keys):
    return [tuple(one[key] for key in keys) for one in explain(text)]


def at_level(level, *parts, **keys):
    return line(*parts, **keys).replace("[INFO] ", f"[{level}]")


def fields(*pairs):
    return "".join(f"{name:20} = {value}\n" for name, value in pairs)


def retry(at, message="failed to create container", **keys):
    return at_level("DEBUG", at, message, DOCKER, container_name=f"web-{ID}", **keys)


def rejected(at):
    said = "plan for node rejected, refer to https://example.com/s/plans for more information"
    return line(at, said, "nomad", node_id=NODE, reason="reserved port collision")


def monitored(status):
    return (
        '==> Monitoring evaluation "0c5e77aa"\n    Evaluation triggered by job "shop"\n'
        f'==> Evaluation "0c5e77aa" finished with status "{status}"\n'
    )


def deployment(status, description, *more):
    return fields(("ID", "41d0aa27"), *more, ("Status", status), ("Description", description))


OLD_VAULT = (
    "    2023/11/14 22:13:21.000100 [ERR] nomad.node: Vault token creation failed: "
    'no token for task "web": Vault is sealed\n'
)


@pytest.mark.parametrize("message", ["failed to create container", "failed to start container"])
def test_a_drivers_retries_say_why_a_task_is_pending(message):
    retries = "".join(retry(n, message, error="engine is busy") for n in (9, 19))
    [one] = explain(logged(BORN[:2]) + retries)
    assert (one["task"], one["state"]) == ("web", "pending")
    assert "2 times" in one["cause"] and "engine is busy" in one["cause"]
    assert explain(logged(BORN[:2]) + retries + logged([(30, "Started")])) == []


def test_a_last_line_that_is_cut_does_not_hide_the_whole_one_before_it():
    [one] = explain(retry(1, error="engine is busy") + retry(2))
    assert "engine is busy" in one["cause"]


def test_a_servers_error_that_names_only_a_task():
    [one] = explain(OLD_VAULT)
    assert one["task"] == "web" and one["cause"].startswith("A server logged")
    assert "Vault" in one["advice"]


def test_what_a_hook_logged_is_told_if_its_event_leaves_it_out():
    def text(**more):
        keys = {"alloc_id": ID, "task": "web", "error": "exit status 3", **more}
        hook = at_level("ERROR", 1, "no proxy", f"{RUNNER}.task_hook.envoy_bootstrap", **keys)
        return hook + logged([(1, "Task hook failed", "envoy_bootstrap: no proxy: exit status 3")])

    assert "token has expired" in explain(text(stderr="token has expired"))[0]["cause"]
    assert "logged" not in explain(text())[0]["cause"]


@pytest.mark.parametrize(
    "text",
    [
        monitored("failed"),
        fields(
            ("ID", "0c5e77aa"),
            ("Status", "failed"),
            ("Status Description", GAVE_UP),
            ("TriggeredBy", "job-register"),
            ("Job ID", "shop"),
        ),
        json.dumps(
            {"Status": "failed", "StatusDescription": GAVE_UP, "TriggeredBy": "x", "JobID": "shop"}
        ),
        json.dumps(
            {
                "status": "failed",
                "statusDescription": GAVE_UP,
                "triggeredBy": "x",
                "plainJobId": "shop",
            }
        ),
    ],
    ids=["monitor", "status", "API", "web page"],
)
def test_an_evaluation_that_failed(text):
    [one] = explain(text)
    assert (one["job"], one["kind"], one["current"]) == ("shop", "evaluation", True)
    assert (GAVE_UP if GAVE_UP in text else '"failed"') in one["evidence"][0]["quote"]
    assert explain(text.replace("failed", "complete")) == []


def test_a_later_evaluation_of_the_job_stands():
    assert explain(monitored("failed") + monitored("complete")) == []


def test_rejected_plans_are_current_only_if_they_go_on():
    assert brief(rejected(1), "node", "kind", "current") == [(NODE, "evaluation", False)]
    many = "".join(map(rejected, range(6)))
    assert brief(many, "current") == [(True,)]
    assert "reserved port collision" in explain(many)[0]["cause"]
    assert brief(many + logged([(3600, "Started")]), "current") == [(False,)]


@pytest.mark.parametrize(
    ("exhausted", "words"), [({"memory": 2}, '"memory" exhausted on 2'), (None, "NodesEvaluated")]
)
def test_placement_in_the_web_pages_json(exhausted, words):
    group = {"Name": "db", "NodesEvaluated": 2, "ConstraintFiltered": None}
    group["DimensionExhausted"] = exhausted
    [one] = explain(json.dumps({"triggeredBy": "x", "failedTGAllocs": [group]}, indent=2))
    assert one["group"] == "db" and words in one["cause"]
    assert ("no reason" in one["advice"]) == (not exhausted)


def test_a_deployment_that_failed():
    late = "Failed due to progress deadline"
    job = fields(("ID", "shop"), ("Name", "shop"), ("Status", "running"), ("Periodic", "false"))
    alone = deployment("failed", late, ("Job ID", "shop"))
    for text in (alone, f"{job}\nLatest Deployment\n{deployment('failed', late)}"):
        assert brief(text, "job", "kind", "state") == [("shop", "deployment", "failed")]
        assert "progress_deadline" in explain(text)[0]["advice"]
    assert explain(alone + deployment("successful", "Done", ("Job ID", "shop"))) == []
    assert explain(deployment("failed", "Deployment marked as failed")) == []
    crash = logged([*BORN, (9, "Terminated", "Exit Code: 1"), (9, "Not Restarting")])
    assert brief(alone + crash, "kind") == [("crash",), ("deployment",)]


def test_a_csi_plugin_with_nothing_healthy():
    def plugin(healthy):
        counts = ("Controllers Healthy", 0), ("Controllers Expected", 0), ("Nodes Healthy", healthy)
        return fields(("ID", "disks"), *counts, ("Nodes Expected", 4))

    [one] = explain(plugin(0))
    assert one["kind"] == "plugin" and '"disks"' in one["cause"]
    assert "Controllers" not in one["cause"]
    assert explain(plugin(4)) == []


@pytest.mark.parametrize("prefix", ["", SYSLOG, SYSLOG.replace("h1 ", "")])
@pytest.mark.parametrize(("cut", "words"), [(0, "index out of range"), (1, "SIGSEGV")])
def test_a_panic_names_nomads_first_function(prefix, cut, words):
    [one] = explain("".join(prefix + row for row in TRACE.splitlines(keepends=True)[cut:]))
    assert (one["kind"], one["current"]) == ("panic", True)
    assert "widgets.(*Shelf).Take" in one["cause"] and words in one["cause"]


def test_a_panic_is_past_once_the_agent_works_again():
    assert brief(TRACE + logged(BORN), "kind", "current") == [("panic", False)]


@pytest.mark.parametrize("package", ["example.com/shop", "github.com/hashicorp/nomad/api"])
def test_another_programs_panic_is_not_nomads(package):
    assert explain(TRACE.replace("github.com/hashicorp/nomad/client", package)) == []


@pytest.mark.parametrize(
    "text", [TRACE, OLD_VAULT, rejected(1), retry(1, error="engine is busy")], ids=range(4)
)
def test_a_large_log_shows_the_same(text):
    idle = line(0, "request complete", "http", path="/v1/agent/health")
    [cause] = brief(text, "cause")
    assert brief(idle * (3 * BULK // len(idle)) + text, "cause") == [cause]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Driver Failure: image shop:9 has no matching manifest", "another system"),
        ("_Killing: Vault: failed to derive vault token: Vault is sealed_", "unsealed"),
        ('> failed to setup alloc: pre-run hook "network" failed: no bridge', "CNI"),
        ("`Template: Missing: kv.block(shop/key)`", "Consul key"),
    ],
)
def test_an_events_message_quoted_alone(text, advice):
    [one] = explain(f"It will not start, and I get this:\n\n{text}\n")
    assert advice in one["advice"] and not one["current"]
    assert text.strip("_`")[-12:] + "”" in one["cause"]


def test_prose_and_a_repeat_of_a_shown_event_add_nothing():
    assert explain("Killing: that is all it says.\nI failed to start container work today.\n") == []
    shown = logged([*BORN[:2], (2, "Driver Failure", "no such image")])
    assert brief(f"Driver Failure: no such image\n\n{shown}", "task") == [("web",)]


@pytest.mark.parametrize("start", ["", '"Events": [\n'])
def test_an_event_that_is_cut_before_its_type(start):
    whole = {"DisplayMessage": "", "Time": EPOCH * 10**9, "Type": "Task Setup"}
    cut = {"DisplayMessage": "no such image", "DriverError": "no such image", "ExitCode": 0}
    text = f"{start}{json.dumps(whole, indent=2)},\n{json.dumps(cut, indent=2)[:-2]},\n"
    assert "no such image" in explain(text)[0]["cause"]


def test_a_list_with_times_is_aged_by_its_newest_row():
    def row(alloc, client, modified):
        return f"{alloc}  {NODE}  {NODE}  web  3  run  {client}  {when(0)}  {when(modified)}\n"

    old, new = row(ID, "pending", 5), row(OTHER_ID, "running", 7205)
    [one] = explain(old + new)
    assert one["alloc"] == ID and "at least 2 h" in one["cause"]
    assert explain(old + row(OTHER_ID, "running", 9)) == []
    assert explain(f"{old}\nTwo hours later:\n\n{new}") == []


def test_a_line_of_syslog_is_no_process():
    stray = f"Nov 14 22:20:00 h1 nomad[812] /srv/nomad/alloc/{ID}/web/local/run\n"
    result = replay_text(logged([*BORN, *stopped(9)]) + stray)
    assert "process list" not in result.read[0].forms and not result.findings


@pytest.mark.parametrize(
    ("command", "form"), [("ps -ef", "process list"), ("docker ps -a", "container list")]
)
def test_a_listing_that_printed_no_row_still_has_its_form(command, form):
    [reading] = replay_text(f"$ {command} | grep {ID}\n$\n").read
    assert (reading.observations, reading.forms) == (1, (form,))
