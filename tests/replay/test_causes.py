"""Why a task is stuck or failing: each kind of trouble, in each pasted form."""

import json
from random import Random

import pytest

from allocward.traces.causes import advice, commands
from allocward.traces.causes.explanation import Trouble
from allocward.traces.replay import replay_paths, replay_text
from support.needs import ROOT
from support.pastes import (
    BORN,
    EPOCH,
    ID,
    OTHER_ID,
    RECORDINGS,
    RUNNER,
    allocation,
    collector,
    crashed,
    job,
    labelled,
    line,
    logged,
    of_task,
    rows,
    status,
    stopped,
    task,
    when,
)
from support.troubles import (
    CHECK,
    FORMS,
    PULLING,
    SET_UP,
    TEMPLATE_RESTART,
    TROUBLED,
    UNTROUBLED,
    Life,
    restarted,
)

CAUSES = ROOT / "tests/data/causes"
NODE = "7a1c55e0-9f3b-4d21-8c64-0e5b2f7d9a13"
FAILED = [*BORN, (9, "Terminated", "Exit Code: 1"), (9, "Not Restarting")]
KILL = "Memory cgroup out of memory: Killed process 4021 (worker) total-vm:9kB, anon-rss:2kB"


def explain(text):
    return replay_text(text).to_json()["explanations"]


def brief(text, *keys):
    return [tuple(one[key] for key in keys or ("task", "state", "kind")) for one in explain(text)]


def error(at, message, module=RUNNER, **keys):
    return line(at, message, module, **keys).replace("[INFO] ", "[ERROR]")


def debug(at, message, module, **keys):
    return line(at, message, module, alloc_id=ID, **keys).replace("[INFO] ", "[DEBUG]")


@pytest.mark.parametrize("row", labelled(CAUSES), ids=lambda row: row["input"])
def test_a_sample_cites_its_decisive_words(row):
    path = CAUSES / row["input"]
    first = replay_paths([path]).to_json()["explanations"][0]
    assert row["must_cite"] in first["cause"]
    assert first["current"] and first["advice"]
    assert 1 <= len(first["evidence"]) <= 3
    lines = path.read_text().splitlines()
    for cite in first["evidence"]:
        assert cite["quote"].startswith(lines[cite["line"] - 1].strip())


@pytest.mark.parametrize("name", TROUBLED)
def test_a_trouble_reads_alike_in_every_form(name):
    life = TROUBLED[name]
    for form, write in FORMS.items():
        [one] = explain(write(life))
        assert (one["state"], one["kind"]) == (life.state, life.kind), form
        assert life.decisive in one["cause"], form
        assert life.decisive in one["evidence"][0]["quote"].replace('\\"', '"'), form
        assert life.advice in one["advice"], form
        assert one["since"].startswith("2023-11-14 22:"), form
        assert one["current"] == (life.state != "stopped"), form
        assert len(one["evidence"]) <= 3, form


@pytest.mark.parametrize("name", UNTROUBLED)
def test_a_task_that_does_as_it_should_is_not_troubled(name):
    for form, write in FORMS.items():
        result = replay_text(write(UNTROUBLED[name]))
        assert (bool(result.observations), result.explanations) == (True, []), form


@pytest.mark.parametrize("row", labelled(RECORDINGS), ids=lambda row: row["input"])
def test_a_recording_has_a_failed_task_only_where_nomad_gave_one_up(row):
    for file in (RECORDINGS / row["input"]).glob("[ae]*"):
        now = [one for one in replay_paths([file]).explanations if one.rank.is_current]
        if not any(word in file.read_text() for word in ("Not Restarting", "allowed attempts")):
            assert [one.cause for one in now if one.target.task] == [], file.name
        elif file.name == "alloc-status.txt" and "= failed" in file.read_text():
            assert now[0].state == "failed", file.name


def test_there_is_advice_for_every_kind_and_each_command_is_known():
    assert all(advice.advice_for(kind, "") for kind in Trouble)
    assert {name for row in advice.catalogue() for name in row.run} <= set(commands.catalogue())


def test_since_is_when_the_state_began():
    assert brief(task(FAILED), "since") == [("2023-11-14 22:13:29Z",)]
    waiting = task(TROUBLED["late template"].events, "pending")
    assert brief(waiting, "since") == [("2023-11-14 22:13:20Z",)]


def test_an_event_of_a_later_release_is_quoted():
    events = [*SET_UP, (5, "Secret Fetch", "Waiting for the provider to answer")]
    [one] = explain(status("pending", "run", task(events, "pending"), modified="9m ago"))
    assert "at least 9 min" in one["cause"]
    assert "Waiting for the provider to answer" in one["cause"]


def test_the_end_of_a_long_message_is_kept():
    text = f"rpc error: {'wrapped: ' * 100}the real reason"
    [one] = explain(rows([*SET_UP, (2, "Driver Failure", text)]))
    assert "the real reason" in one["cause"]
    assert len(one["cause"]) < 700


@pytest.mark.parametrize(("age", "expected"), [("3s ago", []), ("3h ago", [(True,)])])
@pytest.mark.parametrize("events", [BORN[:1], SET_UP, [*SET_UP, PULLING]])
def test_a_start_without_a_reason_is_trouble_only_once_it_is_slow(events, age, expected):
    text = status("pending", "run", task(events, "pending"), modified=age)
    assert brief(text, "current") == expected


def test_a_log_that_ends_during_a_start_claims_no_trouble():
    assert brief(logged([*SET_UP, PULLING]), "current") == [(False,)]
    assert explain(logged(BORN[:1]) + logged([(5000, "Received")], alloc=OTHER_ID)) == []


def test_one_old_crash_ranks_after_a_wait():
    recovered = task([*BORN, *crashed(9), (25, "Started")], "running", "old")
    waiting = task(TROUBLED["key"].events, "pending", "new")
    text = status("running", "run", recovered, waiting, modified="3d ago")
    assert brief(text, "task", "current") == [("new", True), ("old", False)]


@pytest.mark.parametrize(("age", "is_current"), [("20s ago", True), ("2h ago", False)])
def test_a_loop_is_over_once_the_task_has_run_for_long(age, is_current):
    text = status(
        "running", "run", task(TROUBLED["between crashes"].events, "running"), modified=age
    )
    assert brief(text, "state", "current") == [("running", is_current)]


@pytest.mark.parametrize(("gap", "expected"), [(20, [("rerendered",)]), (3600, [])])
def test_a_template_that_keeps_restarting_its_task_is_trouble(gap, expected):
    events = [event for n in (1, 2, 3) for event in restarted(n * gap, TEMPLATE_RESTART)]
    assert brief(logged([*BORN, *events]), "kind") == expected


def test_a_crash_that_made_the_task_miss_its_deadline_is_the_cause():
    late = (30, "Alloc Unhealthy", "Task not running for min_healthy_time of 10s by deadline")
    events = [*BORN, *crashed(9), (25, "Started"), late]
    assert brief(task(events, "running"), "kind", "current") == [("crash", True)]


def test_the_failed_task_comes_before_the_sibling_that_was_stopped_for_it():
    notice = (9, "Sibling Task Failed", 'Task\'s sibling "web" failed')
    sibling = [*BORN, notice, *stopped(9)]
    expected = [("web", "failed", "crash"), ("aaa", "stopped", "sibling")]
    assert brief(status("failed", "run", task(sibling, name="aaa"), task(FAILED))) == expected
    assert brief(logged(sibling, "aaa") + logged(FAILED)) == expected
    [alone] = explain(task(sibling, name="aaa"))
    assert 'sibling "web" failed' in alone["cause"]


def test_the_task_that_waits_comes_before_the_one_that_is_unhealthy_for_it():
    late = (300, "Alloc Unhealthy", "Task not running for min_healthy_time of 10s")
    tasks = task([*BORN, late], "running", "aaa"), task(TROUBLED["late template"].events, "pending")
    assert brief(status("running", "run", *tasks), "task") == [("web",), ("aaa",)]


@pytest.mark.parametrize("name", ["key", "artifact", "between crashes", "slow pull"])
def test_a_troubled_prestart_task_comes_before_the_task_that_waits(name):
    life = TROUBLED[name]
    init = task(life.events, life.state.replace("restarting", "pending"), "zzz", "prestart")
    shown = status("pending", "run", task(BORN[:1], "pending"), init, modified="2m ago")
    for text in (shown, logged(BORN[:1]) + logged(life.events, "zzz")):
        assert brief(text, "task", "kind") == [("zzz", life.kind), ("web", "turn")]


@pytest.mark.parametrize(
    ("role", "waiter", "age", "expected"),
    [
        ("prestart", "", "2h ago", [("web", "pending", "turn")]),
        ("prestart", "", "2s ago", []),
        ("prestart sidecar", "", "2h ago", [("web", "pending", "not-set-up")]),
        ("", "poststop", "2h ago", []),
    ],
)
def test_a_task_waits_for_its_turn_only_as_the_roles_say(role, waiter, age, expected):
    tasks = task(BORN, "running", "other", role), task(BORN[:1], "pending", role=waiter)
    assert brief(status("running", "run", *tasks, modified=age)) == expected


def test_a_wait_for_a_prestart_task_names_it_and_its_output():
    tasks = task(BORN, "running", "migrate", "prestart"), task(BORN[:1], "pending")
    [one] = explain(status("running", "run", *tasks, modified="2h ago"))
    assert 'prestart task "migrate", which is still running' in one["cause"]
    assert one["commands"] == [f"nomad alloc logs -stderr {ID[:8]} migrate"]


MIGRATOR, VAULT = "client.alloc_migrator", f"{RUNNER}.task_hook.vault"
CSI = "client.alloc_runner.runner_hook.csi_hook"
HOOKS = {
    "previous": (debug(1, "waiting for previous alloc to terminate", MIGRATOR), "replaces"),
    "remote": (debug(1, "waiting for remote previous alloc to terminate", MIGRATOR), "replaces"),
    "disk": (debug(1, "streaming snapshot of previous alloc", MIGRATOR), "ephemeral disk"),
    "vault": (
        error(1, "failed to derive Vault token", VAULT, alloc_id=ID, task="web", error="no route"),
        "unsealed",
    ),
    "csi": (
        debug(1, "volume could not be claimed because it is in use", CSI, retry_in="10s"),
        "volume",
    ),
}


@pytest.mark.parametrize("name", HOOKS)
def test_a_hook_that_holds_up_a_start_is_quoted_until_the_task_starts(name):
    record, words = HOOKS[name]
    shown = status("pending", "run", task(BORN[:1], "pending"), modified="1h ago")
    for text in (record, logged(BORN[:1]) + record, f"{shown}\n{record}"):
        [one] = explain(text)
        assert (one["alloc"], one["kind"], one["current"]) == (ID, "logged", True)
        assert one["evidence"][0]["quote"] == record.strip()
        assert words in one["advice"]
    assert explain(logged(BORN[:1]) + record + logged([(5, "Task Setup"), (6, "Started")])) == []


def test_a_routine_warning_is_not_taken_for_the_reason():
    noise = error(2, "error creating task api socket", alloc_id=ID, task="web", error="too long")
    [one] = explain(logged(SET_UP) + HOOKS["vault"][0] + noise)
    assert "Vault" in one["cause"]
    assert explain(noise) == explain(logged(BORN) + noise) == []


def test_the_template_runners_error_joins_the_wait_that_it_explains():
    other = error(4, "(view) kv.block(x): no path (retry attempt 1)", "agent")
    own = error(5, "(view) vault.read(secret/data/shop): no secret exists at it", "agent")
    [one] = explain(logged(TROUBLED["secret"].events) + own + other)
    assert "no secret exists" in one["cause"]
    assert "kv.block" not in one["cause"]


def test_an_error_that_names_no_allocation_is_told_only_if_no_start_follows():
    stray = error(5, "failed pulling container", "client.driver_mgr.docker", error="no route")
    [one] = explain(stray)
    assert (one["alloc"], "no route" in one["cause"]) == (None, True)
    assert explain(stray + logged([(at + 10, what) for at, what in BORN])) == []


def old_restart(at):
    return of_task(at, "restarting task", reason="Restart within policy", delay="16s")


def test_a_log_before_1_5_gives_the_failure_that_it_has():
    failure = error(2, "running driver failed", alloc_id=ID, task="web", error="no such image")
    [one] = explain(failure + old_restart(2))
    assert (one["state"], "no such image" in one["cause"]) == ("restarting", True)
    fired = debug(1, "restarting due to unhealthy check", "consul.health", task="web", check="up")
    assert brief(fired + old_restart(2), "kind") == [("check",)]
    assert brief(old_restart(2), "kind", "current") == [("unstated", True)]


def test_a_log_before_1_5_that_falls_silent_shows_no_present_trouble():
    later = line(9000, "updated allocations", "client", index=9, total=1)
    assert brief(old_restart(2) + later, "current") == [(False,)]
    done = of_task(2, "not restarting task", reason="Policy allows no restarts")
    assert explain(done + collector(3, "marking allocation for GC")) == []


def test_a_wait_that_a_healthy_start_logs_is_no_trouble():
    about_to = of_task(2, "lifecycle start condition has been met, proceeding")
    envoy = of_task(3, "bootstrapping envoy", f"{RUNNER}.task_hook.envoy_bootstrap")
    assert explain(HOOKS["previous"][0] + about_to + envoy) == []
    poststop = task(BORN[:1], "pending", "last", "poststop")
    shown = status("running", "run", task([BORN[0], (5, "Task Setup"), (6, "Started")], "running"))
    assert explain(shown + poststop + HOOKS["previous"][0]) == []


def test_a_log_before_1_5_shows_a_wait_only_while_it_is_retried():
    retry = of_task(0, "opening fifo") + HOOKS["vault"][0]
    later = line(9000, "updated allocations", "client", index=9, total=1)
    assert brief(retry, "task", "current") == [("web", True)]
    assert brief(retry + later, "task", "current") == [("web", False)]


def test_a_failed_migration_is_told_although_the_task_runs():
    hook = "client.alloc_runner.runner_hook.migrate_disk"
    failed = error(1, "error migrating data from previous alloc", hook, alloc_id=ID, error="EOF")
    assert brief(logged(BORN[:1]) + failed, "state", "current") == [("pending", True)]
    [one] = explain(logged(BORN[:1]) + failed + logged([(5, "Task Setup"), (6, "Started")]))
    assert (one["state"], one["current"], "EOF" in one["cause"]) == ("running", False, True)


def test_a_failed_hook_cites_its_own_line_too():
    keys = {"alloc_id": ID, "task": "web", "error": "exit status 1"}
    hook = f"{RUNNER}.task_hook.envoy_bootstrap"
    own = error(2, "error creating bootstrap configuration", hook, **keys, stderr="no ACL token")
    keys["error"] = 'prestart hook "envoy_bootstrap" failed: exit status 1'
    [one] = explain(own + error(2, "prestart failed", **keys) + old_restart(2))
    assert (one["state"], one["kind"]) == ("restarting", "start")
    assert "no ACL token" in one["evidence"][1]["quote"]


def test_a_groups_check_is_that_of_all_its_tasks():
    fired = debug(9, "restarting due to unhealthy check", "watch.checks", task="group-g", check="a")
    assert brief(fired, "task", "kind") == [(None, "check")]
    assert brief(logged(BORN) + logged(BORN, "db") + fired, "kind", "count") == [("check", 2)]


def test_a_restart_by_a_check_up_to_0_8_is_no_stop():
    events = [
        *BORN,
        (9, "Restart Signaled", CHECK),
        (9, "Killing"),
        (9, "Killed"),
        (9, "Restarting"),
    ]
    assert brief(task(events, "pending")) == [("web", "restarting", "check")]


@pytest.mark.parametrize(("client", "state"), [("failed", "failed"), ("complete", "stopped")])
def test_a_status_tells_how_a_log_that_breaks_off_ended(client, state):
    assert brief(logged([*BORN, *crashed(9)]) + status(client, "run")) == [("web", state, "crash")]


def test_a_hook_error_and_its_event_are_one_failure():
    life = TROUBLED["artifact"]
    echo = error(2, "prestart failed", alloc_id=ID, task="web", error='hook "artifacts" failed')
    [one] = explain(logged(life.events[:-1]) + echo + logged(life.events[-1:]))
    assert life.decisive in one["cause"]
    assert "failures" not in one["cause"]


def syslog(at, text=KILL, zone=0):
    return f"{when(at + zone, '%b %d %H:%M:%S')} h1 kernel: {text}\n"


CGROUP = f"oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/nomad.slice/{ID}.web.scope,task=worker"


@pytest.mark.parametrize(
    "kernel",
    [
        syslog(9),
        syslog(6),
        syslog(9, zone=-5 * 3600),
        f"[{when(9, '%a %b %d %H:%M:%S %Y')}] {KILL}\n",
        f"{when(9)} h1 kernel: {KILL}\n",
        f"[81.5] {CGROUP}\n[81.5] {KILL}\n",
        f"[81.5] {KILL.replace('worker', 'web')}\n",
    ],
)
@pytest.mark.parametrize("shown", [logged(FAILED), status("failed", "run", task(FAILED))])
def test_the_kernels_kill_comes_before_the_exit_code(kernel, shown):
    [one] = explain(f"{shown}\n{kernel}")
    assert (one["task"], one["state"], one["kind"]) == ("web", "failed", "oom")
    assert "out of memory" in one["evidence"][0]["quote"]
    assert "Exit Code: 1" in one["evidence"][1]["quote"]


@pytest.mark.parametrize("kernel", [syslog(-300), syslog(60), syslog(9 + 86400), f"[8.1] {KILL}\n"])
def test_a_kill_at_another_time_is_not_put_down_to_the_task(kernel):
    expected = [("web", "crash", True), (None, "oom", False)]
    assert brief(logged(FAILED) + kernel, "task", "kind", "current") == expected


def test_a_kill_within_a_task_that_lives_on_or_of_no_known_task_is_told():
    assert brief(logged(BORN) + syslog(9, CGROUP) + syslog(9)) == [("web", "running", "oom")]
    [one] = explain(syslog(9, "Out of memory: Killed process 7 (java) total-vm:9kB"))
    assert '"java"' in one["cause"]
    assert "whole host" in one["advice"]


CHECKS = f"""$ nomad alloc checks {ID[:8]}
ID         =  4d1f
Name       =  alive
Task       =  web
Status     =  failure
Output     =  nomad: Get "http://192.0.2.7:80/": connection refused
"""


@pytest.mark.parametrize("events", [BORN, [*BORN, *restarted(40, CHECK)[:3]], []])
def test_a_checks_own_output_is_quoted(events):
    [one] = explain(logged(events) + CHECKS)
    assert (one["kind"], one["current"]) == ("check", True)
    assert "connection refused" in one["cause"]


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ('Dimension "cpu" exhausted on 3 nodes', "Ask for less"),
        ('Dimension "network: reserved port collision http=80" exhausted on 1 nodes', "port"),
        ('Constraint "missing drivers": 3 nodes excluded by filter', "driver"),
        ('Constraint "missing compatible host volumes": 3 nodes excluded by filter', "host volume"),
        ('Constraint "missing CSI Volume db": 3 nodes excluded by filter', "plugin"),
        ('Constraint "${attr.kernel.name} = plan9": 3 nodes excluded by filter', "attributes"),
        ('No nodes are available in datacenter "dc9"', "datacenters"),
        ('Quota limit hit "memory exhausted (900 needed > 512 limit)"', "quota"),
    ],
)
def test_a_placement_failure_leads_with_its_most_telling_reason(reason, words):
    others = ["No nodes were eligible for evaluation", 'Class "a": 1 nodes excluded by filter']
    listed = "".join(f"      * {one}\n" for one in [*others, reason])
    [one] = explain(f'    Task Group "api" (failed to place 1 allocation):\n{listed}')
    assert (one["alloc"], one["group"], one["state"]) == (None, "api", "unplaced")
    assert reason in one["evidence"][0]["quote"]
    assert words in one["advice"]


def test_an_evaluation_in_json_has_an_explanation_for_each_group():
    groups = {"a": {"DimensionExhausted": {"memory": 2}}, "b": {"NodesEvaluated": 0}}
    text = json.dumps({"ID": OTHER_ID, "FailedTGAllocs": groups})
    assert brief(text, "group", "kind") == [("a", "placement"), ("b", "placement")]


DRAIN = f'{when(0)}: Node "{NODE}" drain strategy set\n{when(1)}: Alloc "{ID}" draining\n'


def test_a_drain_comes_after_the_stop_that_it_waits_for():
    assert brief(DRAIN, "alloc", "state") == [(ID, "draining")]
    slow = [*BORN, (2, "Killing", "Sent interrupt. Waiting 1h0m0s before force killing")]
    text = DRAIN + status("running", "stop", task(slow, "running"), modified="10m ago")
    assert brief(text) == [("web", "stopping", "slow-stop"), (None, "draining", "drain")]
    assert "within the time" in explain(text)[0]["cause"]
    assert explain(DRAIN + logged([*BORN, *stopped(2)])) == []


@pytest.mark.parametrize(("age", "expected"), [("3s ago", []), ("2h ago", [("stopping",)])])
def test_a_stop_is_trouble_only_once_it_is_slow(age, expected):
    text = status("running", "stop", task([*BORN, (9, "Killing")], "running"), modified=age)
    assert brief(text, "state") == expected


@pytest.mark.parametrize(
    ("client", "desired", "said", "state"),
    [
        ("lost", "stop", "alloc is lost since its node is down", "lost"),
        ("unknown", "run", "alloc is unknown since its node is disconnected", "disconnected"),
        ("complete", "evict", f"Preempted by alloc ID {OTHER_ID}", "evicted"),
    ],
)
def test_an_allocation_that_was_taken_away_says_why(client, desired, said, state):
    shown = status(client, desired) + f"Desired Description = {said}\n" + task(BORN, "running")
    stored = allocation(client, desired, 7, {"web": ("running", BORN)}, DesiredDescription=said)
    for text in (shown, json.dumps(stored)):
        [one] = explain(text)
        assert (one["alloc"], one["task"], one["state"]) == (ID, None, state)
        assert said in one["cause"]


def test_a_lost_allocation_is_lost_since_its_last_change():
    stored = allocation("lost", "stop", 7, {}, ModifyTime=(EPOCH + 40) * 10**9)
    assert brief(json.dumps(stored), "since") == [("2023-11-14 22:14:00Z",)]


def test_a_node_that_is_down_comes_before_its_allocations():
    nodes = f"{NODE[:8]}  dc1  h1  <none>  false  eligible  down\n"
    listed = f"{ID[:8]}  {NODE[:8]}  web  3  stop  lost  2h ago  1m ago\n"
    assert brief(listed + nodes, "node", "state") == [(NODE[:8], "down"), (None, "lost")]
    expired = error(5, "node TTL expired", "nomad.heartbeat", node_id=NODE)
    assert brief(expired, "node", "current") == [(NODE, True)]


def test_a_list_of_allocations_says_which_to_look_at():
    listed = "".join(
        f"{n:08x}  {NODE[:8]}  web  3  run  {client}  2h ago  {age} ago\n"
        for n, (client, age) in enumerate(
            [("running", "2h"), ("pending", "2s"), ("pending", "2h"), *[("failed", "1h")] * 2]
        )
    )
    assert brief(listed, "state", "count") == [("failed", 2), ("pending", 1)]
    assert explain(listed)[0]["commands"][0] == "nomad alloc status -verbose 00000003"


def test_the_job_file_tells_whether_an_exit_with_0_is_trouble():
    done = logged([*BORN, (9, "Terminated")])
    assert brief(done + job(kind="service"), "kind") == [("clean-exit",)]
    assert explain(done + job(kind="batch")) == []


def test_any_jumble_of_events_and_lines_gets_well_formed_explanations():
    chance, kinds = Random(17), set()
    events = [event[1:] for life in TROUBLED.values() for event in life.events]
    others = [record for record, _ in HOOKS.values()] + [syslog(9), CHECKS, DRAIN, old_restart(9)]
    for _ in range(400):
        parts = chance.sample(others, chance.randrange(3))
        for write in chance.sample(list(FORMS.values()), chance.randrange(1, 3)):
            times = sorted(chance.randrange(chance.choice((12, 2000))) for _ in range(8))
            life = [(at, *chance.choice(events)) for at in times[: chance.randrange(1, 9)]]
            parts.append(write(Life(life, chance.choice(("running", "pending", "failed")))))
        found = explain("\n".join(parts))
        kinds |= {one["kind"] for one in found}
        assert sorted(found, key=lambda one: not one["current"]) == found
        for one in found:
            assert one["cause"].endswith((".", ".”")) and one["advice"]
            assert 1 <= len(one["evidence"]) <= 3
            assert all(cite["quote"] for cite in one["evidence"])
    assert len(kinds) > 12
