"""The lines that say why something fails or waits, and are no task events."""

import json
import re

import pytest

from allocward.traces.readers import document, problems
from allocward.traces.readers.messages import exit_message
from allocward.traces.readers.observations import ProblemKind as Kind
from support.pastes import (
    BORN,
    EPOCH,
    ID,
    OTHER_ID,
    RUNNER,
    allocation,
    job,
    line,
    logged,
    of_task,
    precisely,
    status,
    task,
    view,
    when,
)
from support.reading import joined, journal, read

CONTAINER = "0a1b2c3d4e5f" + "7e" * 26


@pytest.fixture(params=["paste", "large log"])
def _either_size(request, monkeypatch):
    if request.param == "large log":
        monkeypatch.setattr(document, "BULK", 0)


def as_text(at, level, module, message, **keys):
    return line(at, message, module, **keys).replace("[INFO] ", f"[{level.upper()}]")


def as_json(at, level, module, message, **keys):
    head = {"@level": level, "@message": message, "@module": module, "@timestamp": precisely(at)}
    return json.dumps(head | keys, separators=(",", ":")) + "\n"


def in_journal(*record, **keys):
    return journal(as_text(*record, **keys))


def summary(text):
    return [(p.kind, p.alloc, p.task, p.text) for p in read(text).problems]


OWN = {"alloc_id": ID, "task": "web"}
RECORDS = {
    "an error that nobody foresaw": (
        ("error", "client.novel", "the moon is full", OWN | {"error": "too bright"}),
        (Kind.LOGGED, ID, "web", "the moon is full: too bright"),
    ),
    "a driver's, with no allocation": (
        ("warn", "client.driver_mgr.nomad-driver-podman", "no info", {"err": "EOF"}),
        (Kind.LOGGED, "", "", "no info: EOF"),
    ),
    "named by task_id": (
        ("error", "client", "cannot stop", {"task_id": f"{ID}/web/1a2b3c4d"}),
        (Kind.LOGGED, ID, "web", "cannot stop"),
    ),
    "named by a path": (
        ("warn", "client", "no room", {"error": f"/srv/alloc/{ID}/web/tmp"}),
        (Kind.LOGGED, ID, "web", f"no room: /srv/alloc/{ID}/web/tmp"),
    ),
    "the template runner's": (
        ("warn", "agent", "(view) vault.read(kv/shop): denied", {}),
        (Kind.LOGGED, "", "", "(view) vault.read(kv/shop): denied"),
    ),
    "a check of a group": (
        ("debug", "watch.checks", "check became unhealthy", OWN | {"task": "group-g"}),
        (Kind.CHECK, ID, "", "check became unhealthy"),
    ),
    "a server's lost node": (
        ("warn", "nomad.heartbeat", "node TTL expired", {"node_id": OTHER_ID}),
        (Kind.NODE_DOWN, "", "", "node TTL expired"),
    ),
    "an error about no task": (("error", "client.rpc", "cannot call", {"error": "EOF"}), None),
    "a fingerprint": (("warn", "client.fingerprint_mgr.vault", "no answer", {}), None),
    "an error's key below WARN": (("debug", RUNNER, "stream ended", OWN | {"error": "EOF"}), None),
}


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("form", [as_text, as_json, in_journal])
@pytest.mark.parametrize("case", RECORDS)
def test_a_log_record_is_a_problem_if_it_is_about_tasks(case, form):
    (*record, keys), expected = RECORDS[case]
    assert summary(form(5, *record, **keys)) == [expected] * bool(expected)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("form", [as_text, as_json])
@pytest.mark.parametrize(
    "message",
    [
        "waiting for previous alloc to terminate",
        "waiting for remote previous alloc to terminate",
        "streaming snapshot of previous alloc",
        "(runner) missing dependency: kv.block(shop/conf)",
        "volume could not be claimed because it is in use",
        "bootstrapping envoy",
    ],
)
def test_a_hook_that_waits_is_a_problem_at_any_level(message, form):
    [problem] = read(form(5, "debug", "client.hook", message, alloc_id=ID)).problems
    assert (problem.text, problem.is_waiting, problem.time) == (message, True, EPOCH + 5)


OLD = "    2017/10/03 09:20:14.331870"


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (f'{OLD} [ERR] client: no token for task "web" on alloc "{ID}": denied', (ID, "web")),
        (f'{OLD} [DEBUG] client: alloc "{ID}" waiting for previous alloc "{OTHER_ID}"', (ID, "")),
        (f"{OLD} [ERR] driver.docker: failed to create client: no socket", ("", "")),
        (f"{OLD} [DEBUG] (runner) missing data for 2 dependencies", ("", "")),
        (f"{precisely(5)} [INFO]  agent: 2021/12/06 18:07:40.77 [WARN] (view) denied", ("", "")),
        (f'Nov 29 07:00:01 h1 nomad[77]: client: failed to set up alloc "{ID}"', (ID, "")),
        (f"{precisely(5)} [WARN]  client.hook: stream lost:alloc_id={ID} task=web", (ID, "web")),
    ],
)
def test_older_and_untidy_records_are_problems_too(text, names):
    [problem] = read(text).problems
    assert (problem.alloc, problem.task, problem.time is not None) == (*names, True)


def retries(form, times, names=("web",)):
    return "".join(
        form(at, "error", RUNNER, "no token", alloc_id=ID, task=name, error=f"try {at} failed")
        for at in times
        for name in names
    )


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("form", [as_text, as_json])
@pytest.mark.parametrize("order", [1, -1])
def test_repeats_are_folded_into_the_newest(order, form):
    [problem] = read(retries(form, range(10, 510)[::order])).problems
    assert (problem.count, problem.since, problem.time) == (500, EPOCH + 10, EPOCH + 509)
    assert (problem.text, problem.line) == ("no token: try 509 failed", 500 if order > 0 else 1)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("form", [as_text, as_json])
def test_tasks_that_differ_only_in_digits_are_not_folded(form):
    found = read(retries(form, range(9), ("web1", "web12", "web12", "web2"))).problems
    assert {p.task: p.count for p in found} == {"web1": 9, "web12": 18, "web2": 9}


def test_the_number_of_problems_is_bounded(monkeypatch):
    monkeypatch.setattr(problems, "MAX_OF_ALLOCATION", 2)
    monkeypatch.setattr(problems, "MAX_PROBLEMS", 4)
    words = [(alloc, word) for alloc in ("aaaa", "bbbb", "cccc") for word in "xyz"]
    evidence = read("".join(as_text(1, "warn", RUNNER, w, alloc_id=a) for a, w in words))
    kept = [f"{p.alloc[0]}{p.text}" for p in evidence.problems]
    assert (kept, evidence.problems_left_out) == (["by", "bz", "cy", "cz"], 5)


def test_a_large_log_keeps_both_ends_of_each_rising_run_of_indexes(monkeypatch):
    monkeypatch.setattr(document, "BULK", 0)
    indexes = [*range(100, 150), 7, *range(151, 200)]
    views = read("".join(view(at, index, 1) for at, index in enumerate(indexes))).views
    assert [v.index for v in views] == [100, 101, 148, 149, 7, 151, 198, 199]
    assert all(indexes[v.line - 1] == v.index for v in views)


KILLED = "Memory cgroup out of memory: Killed process 402 (shop) total-vm:912kB"


def kernel_report(cgroup):
    where = f"oom_memcg={cgroup},task_memcg={cgroup},task=shop,pid=402,uid=0"
    return f"oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),{where}\n{KILLED}\n"


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize(
    "prefix",
    ["", "[ 7096.161113] ", "[Tue Nov 14 22:13:20 2023] ", "Nov 14 22:13:20 h1 kernel: [ 70.1] "],
)
@pytest.mark.parametrize(
    "cgroup",
    [
        f"/nomad/{ID}.web",
        f"/nomad.slice/{ID}.web.scope",
        f"/nomad.slice/share.slice/{ID}.web.scope",
    ],
)
def test_a_kernel_kill_is_named_by_its_cgroup(cgroup, prefix):
    text = "".join(f"{prefix}{one}\n" for one in kernel_report(cgroup).splitlines())
    assert summary(text) == [(Kind.KERNEL_OOM, ID, "web", KILLED)]


def test_an_older_kernels_three_lines_are_one_kill():
    [problem] = read(
        f"[9.1] Task in /nomad/{OTHER_ID} killed as a result of limit of /nomad/{OTHER_ID}\n"
        "[9.2] Memory cgroup out of memory: Kill process 402 (shop) score 9 or sacrifice child\n"
        "[9.3] Killed process 403 (child) total-vm:912kB\n"
    ).problems
    assert (problem.line, problem.subject, problem.alloc) == (2, "shop", "")


def started(at, container=CONTAINER):
    module = "client.driver_mgr.docker"
    return line(at, "started container", module, driver="docker", container_id=container)


@pytest.mark.parametrize("cgroup", [f"/docker/{CONTAINER}", f"/a.slice/docker-{CONTAINER}.scope"])
@pytest.mark.parametrize(
    ("beside", "names"),
    [
        (f"{CONTAINER[:12]}  shop:7  Up 2 hours  web-{ID}\n", [(ID, "web")]),
        (started(0.9) + logged(BORN[2:]), [(ID, "web")]),
        (started(0.8, "f" * 64) + started(0.9) + logged(BORN[2:]), []),
        (started(-5) + logged(BORN[2:]), []),
    ],
)
def test_a_container_is_named_through_a_listing_or_a_log(beside, names, cgroup):
    histories = joined(kernel_report(cgroup) + beside)
    assert [(h.alloc, p.task) for h in histories for p in h.problems] == names


@pytest.mark.parametrize("order", [1, -1])
def test_a_kernel_line_of_syslog_is_put_on_the_agents_clock(order):
    parts = [journal(logged(BORN[:1])), journal(KILLED, "kernel", "Nov 14 23:14:00")]
    [problem] = read("".join(parts[::order])).problems
    assert (problem.time, problem.source.clock) == (EPOCH + 40, "zoned")


MEMORY = 'Dimension "memory" exhausted on 2 nodes'
METRICS = {"NodesEvaluated": 2, "DimensionExhausted": {"memory": 2}, "ClassFiltered": None}


@pytest.mark.parametrize(
    "text",
    [
        f'Placement Failure\nTask Group "api":\n  * {MEMORY}\n',
        f'- WARNING: Failed.\n  Task Group "api" (failed to place 2 allocations):\n    * {MEMORY}',
        f'    {when(0)}: Task Group "api" (failed to place 1 allocation):\n      * {MEMORY}\n',
        f"api 2 unplaced\n{MEMORY}",
        json.dumps({"ID": OTHER_ID, "FailedTGAllocs": {"api": METRICS}}, indent=2),
    ],
)
def test_a_placement_failure_is_read(text):
    [problem] = read(text).problems
    assert (problem.kind, problem.subject, problem.text) == (Kind.PLACEMENT, "api", MEMORY)
    assert re.search("exhausted", text.splitlines()[problem.line - 1], re.I)


def test_the_metrics_of_a_placed_allocation_are_no_failure():
    assert summary(status("running", "run", task(BORN), f"\nPlacement Metrics\n  * {MEMORY}")) == []


def test_a_drain_waits_only_for_what_has_not_stopped():
    said = [f'Alloc "{ID}" draining', f'Alloc "{OTHER_ID}" draining']
    said += [f'Alloc "{OTHER_ID}" status running -> complete', 'All allocations on node "n" stop']
    lines = [f"{when(at)}: {text}\n" for at, text in enumerate(said)]
    assert summary("".join(lines[:3])) == [(Kind.DRAIN, ID, "", said[0])]
    assert summary("".join(lines[:2] + lines[3:])) == []


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("ID = 1a2b3c4d\nName = n1\nDrain = true; no deadline\nStatus = ready", [Kind.DRAIN]),
        ("ID = 1a2b3c4d\nName = n1\nDrain = false\nStatus = down", [Kind.NODE_DOWN]),
        ("ID = 1a2b3c4d\nName = n1\nDrain = false\nStatus = ready", []),
        (f"Name = n1\n{when(0)}  Cluster    Node heartbeat missed", [Kind.NODE_DOWN]),
        ("1a2b3c4d  default  dc1  n1  <none>  false  eligible  disconnected", [Kind.NODE_DOWN]),
        ("1a2b3c4d  dc1  n1  <none>  true  ineligible  ready", [Kind.DRAIN]),
        ("1a2b3c4d  dc1  n1  <none>  false  eligible  ready", []),
        ('[{"Name": "n1", "Drain": false, "Status": "down"}]', [Kind.NODE_DOWN]),
    ],
)
def test_a_node_that_is_down_or_draining_is_read(text, kinds):
    found = read(text).problems
    assert [problem.kind for problem in found] == kinds
    assert {problem.subject for problem in found} <= {"n1", "1a2b3c4d"}


CHECKS = "Service  Task  Name  Mode  Status\n" + "".join(
    f"shop  web  {name}  healthiness  {result}\n"
    for name, result in [("is up", "failure"), ("pings", "success")]
)
FIELDS = "ID = 9f\nName = is up\nTask = web\nStatus = failure\nOutput = refused\n"


@pytest.mark.parametrize(
    "text",
    [
        status("running", "run", f"\nNomad Service Checks:\n{CHECKS}", task(BORN)),
        f"$ nomad alloc checks {ID}\n{FIELDS}\n{FIELDS.replace('failure', 'success')}",
    ],
)
def test_a_failing_check_is_read(text):
    [problem] = read(text).problems
    found = problem.kind, problem.alloc, problem.task, problem.subject
    assert found == (Kind.CHECK, ID, "web", "is up")


def test_the_descriptions_of_an_allocation_are_read():
    fields = "Client Description = Failed tasks\nDesired Description = <none>\n"
    whole = allocation("failed", "run", 9, {}, ClientDescription="Failed tasks")
    for text in (status("failed", "run", fields), json.dumps(whole)):
        [snapshot] = read(text).snapshots
        assert (snapshot.client_description, snapshot.desired_description) == ("Failed tasks", "")


@pytest.mark.parametrize(
    ("text", "driver"),
    [
        (job(), "docker"),
        (job().replace('"docker"', "var.driver"), None),
        ('{"Tasks": [{"Name": "web", "Driver": "exec"}]}', "exec"),
        (line(0, "using plugin", alloc_id=ID, driver="raw_exec", task_name="web"), "raw_exec"),
        (started(0.9), "docker"),
    ],
)
def test_the_driver_of_a_task_is_known(text, driver):
    [history] = joined(f"{text}\n{logged(BORN[2:])}")
    assert history.tasks[0].known.facts.driver == driver


def test_lines_tell_which_agent_process_wrote_them():
    record = of_task(0, "opening fifo")
    tags = ["nomad[7312]", "nomad[9001]", "nomad", "dockerd[12]"]
    sources = [seen.source for seen in read("".join(journal(record, tag) for tag in tags)).log]
    assert [source.agent_pid for source in sources] == [7312, 9001, None, None]
    assert len({source.stream for source in sources}) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Exit Code: 137, Exit Message: "OOM Killed"', "OOM Killed"),
        ("Exit Code: 0, Exit Message: unexpected EOF", "unexpected EOF"),
        ("Exit Code: 1, Signal: 9", ""),
    ],
)
def test_the_exit_message_is_taken_from_its_event(text, message):
    [seen] = read(logged([(0, "Terminated", text)])).log
    assert exit_message(seen) == message


def test_what_a_failed_command_printed_is_part_of_the_problem():
    text = as_text(
        5, "error", RUNNER, "no envoy", **OWN, error="exit status 1", stderr="no\nCA key"
    )
    assert summary(text.replace("\\n", "\n")) == [
        (Kind.LOGGED, ID, "web", "no envoy: exit status 1: no CA key")
    ]


@pytest.mark.parametrize("form", [as_text, as_json])
def test_a_hook_that_began_and_never_finished_is_waiting(form):
    said = [("running", "identity"), ("finished", "identity"), ("running", "csi_hook")]
    lines = [
        form(at, "trace", "client.alloc_runner", f"{verb} pre-run hook", alloc_id=ID, name=name)
        for at, (verb, name) in enumerate(said)
    ]
    assert summary("".join(lines[:2])) == []
    [problem] = read("".join(lines)).problems
    assert (problem.text, problem.is_waiting) == ("running pre-run hook: csi_hook", True)


def test_a_record_that_has_lost_its_module_is_read():
    evidence = read(
        f'{when(0)} Task event: alloc_id={ID} task=web type=Started msg="Task started"\n'
        f'no token: alloc_id={ID} task=web error="denied"\n'
    )
    assert [(seen.what, seen.time) for seen in evidence.log[:1]] == [("Started", EPOCH)]
    assert [(p.task, p.text) for p in evidence.problems] == [("web", "no token: denied")]


def test_a_node_is_judged_by_the_last_that_is_shown_of_it():
    draining = "1a2b3c4d  dc1  n1  <none>  true  ineligible  down\n"
    well = "ID = 1a2b3c4d-0000\nName = n1\nDrain = false\nStatus = ready\n"
    assert summary(draining + well) == []
    assert [kind for kind, *_ in summary(well + draining)] == [Kind.DRAIN, Kind.NODE_DOWN]
