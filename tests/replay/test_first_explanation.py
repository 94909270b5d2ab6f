"""What comes first, and what counts as trouble now."""

import pytest

from allocward.traces.replay import replay_text
from support.pastes import BORN, ID, OTHER_ID, crashed, line, logged, of_task, status, stopped, task

ROWS = "ID  Node ID  Task Group  Version  Desired  Status  Created  Modified\n"
MISSING = [*BORN[:2], (3, "Template", "Missing: kv.block(shop)")]
RAN = logged(BORN)


def explain(text):
    return replay_text(text).to_json()["explanations"]


def at_level(level, text):
    return text.replace("[INFO] ", f"[{level}]")


def check(at, message):
    return at_level("DEBUG", line(at, message, "watch.checks", alloc_id=ID, check="up", task="web"))


def row(desired, client, created, modified):
    return f"{OTHER_ID[:8]}  0a0b0c0d  g  3  {desired}  {client}  {created} ago  {modified} ago\n"


def start_failure(message):
    return task([*BORN[:2], (3, "Driver Failure", message), (3, "Not Restarting")])


UNHEALTHY = "check became unhealthy. Will restart if check doesn't become healthy"
HEALTHY = "canceling restart because check became healthy"
CRITICAL = at_level("WARN", line(9, "Check is now critical", "agent", check="_nomad-check-1f"))
NO_LEADER = at_level("ERROR", line(9, "error heartbeating. retrying", "client", error="no leader"))


@pytest.mark.parametrize(
    "passing",
    [
        check(20, UNHEALTHY) + check(30, HEALTHY),
        CRITICAL,
        NO_LEADER,
        at_level("WARN", line(9, "missed heartbeat", "client", heartbeat_ttl="10s")),
        at_level("WARN", line(9, "(view) vault.read(kv/a): EOF (retry attempt 1)", "agent")),
        "Nov 14 22:15:00 h1 kernel: Out of memory: Killed process 991 (updatedb) total-vm:1kB\n",
    ],
)
def test_a_task_that_runs_on_is_not_in_trouble_for_a_passing_line(passing):
    assert not any(one["current"] for one in explain(RAN + passing))


@pytest.mark.parametrize(
    "lasting", [check(20, HEALTHY) + check(30, UNHEALTHY), CRITICAL * 2, NO_LEADER * 2]
)
def test_it_is_if_the_trouble_lasts(lasting):
    assert explain(RAN + lasting)[0]["current"]


@pytest.mark.parametrize("client", ["lost", "failed"])
def test_an_allocation_that_was_replaced_long_ago_is_past(client):
    waiting = status("pending", "run", task(MISSING, "pending"), modified="20m ago")
    waiting = waiting.replace("Modified", "Created = 20m ago\nModified", 1)
    old = ROWS + row("stop", client, "400d", "21d")
    assert [(one["task"], one["current"]) for one in explain(f"{old}\n{waiting}")] == [
        ("web", True),
        (None, False),
    ]
    assert explain(old)[0]["current"]


def test_a_node_that_no_allocation_was_on_comes_after_a_failing_task():
    nodes = "ID  DC  Name  Class  Drain  Eligibility  Status\n"
    nodes += "11112222  dc1  old  <none>  false  ineligible  down\n\n"
    failing = status("pending", "run", task([*BORN, *crashed(9)], "pending"), modified="3s ago")
    assert [one["kind"] for one in explain(nodes + failing)] == ["crash", "node"]


def test_the_trouble_that_ended_in_a_stop_is_why_the_allocation_failed():
    events = [*BORN[:2], (3, "Driver Failure", "no luck"), (3, "Restarting"), (9, "Killing")]
    [one] = explain(status("failed", "stop", task(events)))
    assert (one["state"], one["current"], "no luck" in one["cause"]) == ("failed", True, True)


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("Failed to pull `k8s.gcr.io/csi-attacher:v9`: manifest unknown", "name and tag"),
        ("Failed to pull `redis:7`: dial tcp: lookup auth.docker.io: no such host", "its DNS"),
        ("file /opt/pull-jobs not found under path /var/nomad/alloc/a/web", "command"),
        ("dial unix /var/run/docker.sock: connect: no such file or directory", "engine is down"),
    ],
)
def test_a_name_does_not_choose_the_advice(message, advice):
    assert advice in explain(start_failure(message))[0]["advice"]


ASKED = (9, "Restart Signaled", "User requested task to restart")


@pytest.mark.parametrize(
    ("events", "state", "missing"),
    [
        ([*BORN, *crashed(9)], "pending", "no start is shown"),
        ([*BORN, ASKED, *crashed(10, "Task restarting in 0s")], "pending", "no start is shown"),
        ([*BORN, ASKED], "running", "no exit is shown"),
    ],
)
def test_a_restart_that_never_comes_is_said_to_be_late(events, state, missing):
    def causes(age):
        shown = status(state, "run", task(events, state), modified=age)
        return " ".join(one["cause"] for one in explain(shown))

    assert missing in causes("3h ago")
    assert missing not in causes("20s ago")


def test_a_kill_that_was_given_up_is_trouble_though_killed_follows():
    error = of_task(400, "failed to kill task. Resources may have been leaked", error="timeout")
    asked = logged([*BORN, (9, "Killing")]) + error
    [one] = explain(asked + logged([(400, "Killed")]))
    assert (one["state"], one["kind"]) == ("stopping", "slow-stop")
    assert explain(asked + logged(stopped(401)[1:])) == []


def test_a_service_that_was_restarted_after_exit_0_has_not_finished_the_next_time():
    events = [*BORN, (9, "Terminated"), (9, "Restarting"), (25, "Started"), (26, "Terminated")]
    assert [one["kind"] for one in explain(logged(events))] == ["clean-exit"]


def test_groups_with_other_reasons_are_not_folded():
    shared = '  * Constraint "${meta.zone} = a": 3 nodes excluded by filter\n'
    text = "".join(f'Task Group "{g}" (failed to place 1 allocation):\n{shared}' for g in "ab")
    assert [one["count"] for one in explain(text)] == [2]
    text += '  * Constraint "missing compatible host volumes": 3 nodes excluded by filter\n'
    assert ["host volumes" in one["cause"] for one in explain(text)] == [False, True]


def test_errors_that_differ_in_a_temporary_name_or_a_pid_are_one():
    errors = (f"listen /tmp/plugin{n}7301: pid={n}: too many open files" for n in (1, 2))
    texts = [
        logged([*BORN[:2], (3, "Driver Failure", error)]).replace(ID, alloc)
        for error, alloc in zip(errors, (ID, OTHER_ID), strict=True)
    ]
    assert [one["count"] for one in explain("".join(texts))] == [2]


def test_a_kernel_line_without_time_or_task_is_only_a_possible_cause():
    killed = task([*BORN, (9, "Terminated", "Exit Code: 137"), (9, "Not Restarting")])
    kill = "\n[  88.123456] Out of memory: Killed process 701 ({}) total-vm:1kB\n"
    assert "perhaps" in explain(killed + kill.format("updatedb"))[0]["cause"]
    assert "perhaps" not in explain(killed + kill.format("web"))[0]["cause"]


def test_bugs_of_other_features_and_of_releases_long_gone_are_not_cited():
    def cited(text):
        findings = replay_text(text).to_json()["findings"]
        return {url.rpartition("/")[2] for one in findings for url in one["known_bugs"]}

    stuck = status("running", "stop", task([*BORN, (9, "Killing")], "running"), modified="3h ago")
    assert cited(stuck) and not cited(stuck) & {"6877", "8948", "25946"}
    assert "6877" in cited(stuck.replace('"web"', '"connect-proxy-web"'))
    again = task([*BORN, (9, "Terminated", "Exit Code: 1"), (9, "Not Restarting"), (99, "Started")])
    assert "491" in cited(again.replace("2023-", "2015-")) - cited(again)


def test_an_old_release_says_in_prose_that_a_check_became_unhealthy():
    said = f'alloc "{ID}" task "web" check "up" became unhealthy. Restarting in 20s if not healthy'
    text = f"    2018/03/01 10:00:00.000000 [DEBUG] consul.health: {said}\n"
    assert [(one["kind"], one["task"]) for one in explain(text)] == [("check", "web")]
