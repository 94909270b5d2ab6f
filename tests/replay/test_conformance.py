"""Steps that nothing explains, and what a state owes."""

import json

import pytest

from allocward.traces.replay import replay_paths, replay_text
from support.pastes import (
    BORN,
    RECORDINGS,
    allocation,
    crashed,
    found,
    labelled,
    logged,
    of_task,
    status,
    stopped,
    task,
    view,
)

CRASH = (9, "Terminated", "Exit Code: 1")
HEALTHY = [row["input"] for row in labelled(RECORDINGS) if row["verdict"] == "holds"]
NEEDED = ("Task Setup", "Started", "Terminated", "Restarting", "Not Restarting")


def cited(text):
    result = replay_text(text)
    assert not result.findings
    assert (result.verdict == "holds") == (not result.unexplained)
    return [one.step.label.partition(":")[0] for one in result.unexplained]


@pytest.mark.parametrize("form", [task, logged])
@pytest.mark.parametrize(
    ("events", "step"),
    [
        ([*BORN, CRASH, (25, "Started"), *stopped(40)], "Started"),
        ([*BORN, (9, "Terminated"), (25, "Started"), *stopped(40)], "Started"),
        ([*BORN, (9, "Restarting"), (25, "Started"), *stopped(40)], "Restarting"),
        ([*BORN, (9, "Not Restarting")], "Not Restarting"),
        ([*BORN, CRASH, (9, "Killed")], "Killed"),
        ([*BORN, (9, "Killing"), (10, "Killed")], "Killed"),
        ([*BORN, CRASH, (20, "Killing")], "Killing"),
        ([*BORN, (2, "Started"), *stopped(9)], "Started"),
        ([*BORN, *crashed(9), (600, "Started"), *stopped(700)], "Started"),
        ([*BORN, CRASH, (600, "Not Restarting")], "Not Restarting"),
    ],
)
def test_a_step_that_nothing_explains_is_cited_once(form, events, step):
    assert cited(form(events)) == [step]


def test_the_json_gives_its_place():
    text = task([*BORN, CRASH, (25, "Started")], "running")
    [step] = replay_text(text).to_json()["unexplained"]
    assert (step["alloc"], step["task"], step["file"]) == (None, "web", "pasted")
    assert "22:13:45Z  Started" in text.splitlines()[step["line"] - 1]
    assert "22:13:45Z" in step["quote"]


def test_a_state_is_held_against_the_last_event():
    assert cited(task([*BORN, *stopped(9)], "running")) == ["shown as running"]
    assert cited(task(BORN, "dead")) == ["shown as dead"]
    assert cited(task(BORN, "pending")) == ["shown as pending"]
    assert cited(task([*BORN, *crashed(9)], "pending")) == []


@pytest.mark.parametrize("ended", ["complete", "failed"])
def test_an_allocation_does_not_end_before_any_of_its_tasks(ended):
    shown = json.dumps(allocation(ended, "run", 9, {"web": ("running", BORN)}))
    assert cited(shown) == [f"shown as {ended}, desired run"]


def test_a_failed_allocation_may_still_run_a_task():
    tasks = {"db": ("dead", [*BORN, CRASH, (9, "Not Restarting")]), "web": ("running", BORN)}
    assert cited(json.dumps(allocation("failed", "run", 9, tasks))) == []


@pytest.mark.parametrize("events", [BORN[:2], [*BORN, *crashed(9)], [*BORN, (9, "Killing")]])
def test_a_log_that_goes_on_long_without_what_is_owed(events):
    assert cited(logged(events) + view(9000, 50, 1)) == [events[-1][1]]
    assert cited(logged(events) + view(100, 50, 1)) == []
    assert cited(f"{logged(events)}And much later it says:\n{view(9000, 50, 1)}") == []


@pytest.mark.parametrize("events", [BORN, [*BORN, (9, "Terminated")], [*BORN, *stopped(9)]])
def test_a_log_may_go_on_for_ever_if_nothing_is_owed(events):
    assert cited(logged(events) + view(9000, 50, 1)) == []


def test_an_allowance_holds_only_for_its_releases():
    table = task([*BORN, (9, "Killing"), (10, "Killed")])
    assert cited(f"Nomad v0.8.7\n{table}") == cited(table.replace("2023-", "2018-")) == []
    assert cited(f"Nomad v0.12.1\n{table}") == cited(table) == ["Killed"]


def test_an_allowance_holds_only_in_its_circumstances():
    rebooted = [*BORN, (500, "Started")]
    assert cited(task(rebooted, "running")) == []
    assert cited(task([*BORN, (9, "Started")], "running")) == ["Started"]
    assert cited(logged(rebooted)) == ["Started"]
    assert cited(logged([*BORN, (499, "Received"), (500, "Started")])) == []


def test_what_is_marked_as_left_out_or_set_apart_is_not_unexplained():
    rows = task([*BORN, *crashed(9), (25, "Started")], "running").splitlines()
    abridged = "\n".join("..." if "Restarting" in row else row for row in rows)
    assert replay_text(abridged).unexplained == []
    later = logged([(25, "Started"), *stopped(40)])
    assert cited(f"{logged([*BORN, CRASH])}And a little later it says:\n{later}") == []


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_recording_has_none_and_each_needed_row_is_missed(name):
    for path in (RECORDINGS / name, *(RECORDINGS / name).iterdir()):
        assert replay_paths([path]).unexplained == [], path
    for path in (RECORDINGS / name).glob("alloc-status*.txt"):
        lines = path.read_text().splitlines()
        for at, (above, row, below) in enumerate(zip(lines, lines[1:], lines[2:], strict=False), 1):
            is_inside = all(line[:2] == "20" for line in (above, row, below))
            # A list that begins with a restart of all tasks may be of a task that was dead.
            is_inside &= "all tasks" not in below or lines[at + 2][:2] == "20"
            if is_inside and row.split("  ")[1].strip() in NEEDED:
                cut = "\n".join(lines[:at] + lines[at + 1 :])
                assert replay_text(cut).verdict == "inconclusive", row
            if is_inside:
                assert not replay_text("\n".join([*lines[:at], "...", *lines[at + 1 :]])).findings


def pending(events, age, *others):
    return status("pending", "run", *others, task(events, "pending"), modified=age)


SET_UP = BORN[:2]
PULLING = [*SET_UP, (0, "Driver", "Downloading image")]
INIT = [*BORN, (9, "Terminated")]
NOT_RUNNING = "Alloc Unhealthy", "Task not running by healthy_deadline of 10m0s"
CHECK = "Restart Signaled", 'healthcheck: check "alive" unhealthy'


def error(at, message):
    return of_task(at, message, error="denied").replace("[INFO] ", "[ERROR]")


VAULT = error(5, "failed to derive Vault token")


@pytest.mark.parametrize(
    ("kind", "overdue", "near"),
    [
        ("start-stuck", pending(SET_UP, "20m ago"), pending(SET_UP, "5m ago")),
        ("start-stuck", pending(SET_UP, "2h ago"), pending(SET_UP, "2h ago") + VAULT),
        (
            "start-stuck",
            pending(SET_UP, "2h ago"),
            pending([*SET_UP, (3, "Template", "Missing: kv.block(a)")], "2h ago"),
        ),
        (
            "start-stuck",
            pending(SET_UP, "2h ago"),
            pending([*SET_UP, (3, "Unheard Of", "Waiting for a licence")], "2h ago"),
        ),
        ("start-stuck", pending(PULLING, "3h ago"), pending(PULLING, "50m ago")),
        (
            "start-stuck",
            pending(BORN[:1], "1h ago", task(INIT, name="init", role="prestart")),
            pending(BORN[:1], "1h ago"),
        ),
        (
            "start-stuck",
            pending(BORN[:1], "1h ago", task(INIT, name="init", role="prestart")),
            pending(BORN[:1], "1h ago", task(BORN, "running", "init", "prestart")),
        ),
        (
            "restart-stuck",
            pending([*BORN, *crashed(9)], "10m ago"),
            pending([*BORN, *crashed(9, "Task restarting in 9m0s")], "10m ago"),
        ),
        *(
            (
                "restart-stuck",
                pending([*BORN, *crashed(9)], "2h ago") + no_reason,
                pending([*BORN, *crashed(9)], "2h ago") + error(30, "failed to render template"),
            )
            for no_reason in (error(30, "failed to start stats collection for task"), VAULT)
        ),
        (
            "restart-stuck",
            logged([*BORN, *crashed(9), (600, *NOT_RUNNING)]),
            logged([*BORN, *crashed(9), (600, "Killing")]),
        ),
        (
            "restart-stuck",
            task([*BORN, *crashed(9), (600, "Killing")]),
            task([*BORN, *crashed(9), (20, "Killing")]),
        ),
        (
            "restart-stuck",
            status("running", "run", task([*BORN, CRASH], "running"), modified="1h ago"),
            status("running", "run", task([*BORN, CRASH], "running"), modified="2s ago"),
        ),
        (
            "stop-stuck",
            status("running", "run", task([*BORN, (9, *CHECK)], "running"), modified="2h ago"),
            status("running", "run", task([*BORN, (9, *CHECK)], "running"), modified="9m ago"),
        ),
    ],
)
def test_what_a_state_owes_is_overdue_unless_it_has_time_or_a_reason(kind, overdue, near):
    assert found(overdue) == {kind}
    assert found(near) == set()


def test_a_kill_that_is_given_up():
    asked = logged([*BORN, (9, "Killing")])
    retried = of_task(14, "failed to kill task", error="denied")
    given_up = of_task(400, "failed to kill task. Resources may have been leaked", error="denied")
    assert found(asked + retried + given_up) == found(given_up) == {"kill-given-up"}
    assert found(asked + retried) == set()
    assert "kill-given-up" not in found(asked + given_up + logged([(401, "Terminated")]))


def test_a_start_within_milliseconds_of_its_restarting_line():
    log = logged([*BORN, *crashed(9), (9.002, "Started")])
    journal = "".join(f"Nov 14 22:13:29 h1 nomad[77]: {line}\n" for line in log.splitlines())
    levels = [
        [(f.signature.slug, f.level) for f in replay_text(t).findings] for t in (log, journal)
    ]
    assert levels == [[("restarted-early", "suspected")], [("restarted-early", "violated")]]
    assert cited(logged([*BORN, *crashed(9), (9, "Started")])) == ["Started"]
