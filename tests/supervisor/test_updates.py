"""Which edits of a job are made in place, and that they take effect."""

import copy
import json
import socket

import pytest

from allocward.formats.errors import InputError
from allocward.formats.job import Group, Job, TaskBlock
from allocward.impl.embedded.edits import GROUP_FIELDS, JOB_FIELDS, TASK_FIELDS
from allocward.impl.embedded.offers import BATCH
from support.embedded import bench, static, web
from support.needs import ROOT
from support.supervised import SECOND, event_types, job, pids, task, until

__all__ = ["bench"]

PORTS = [{"Label": "a"}, {"Label": "b"}]
SERVICE = {"Name": "x", "Provider": "nomad", "PortLabel": "a"}
CHECK = {"Type": "tcp", "Interval": SECOND, "Timeout": SECOND}
RACK = [{"LTarget": "${meta.rack}", "RTarget": "r1"}]
MAIN = task("a", Templates=[{"DestPath": "t"}], Artifacts=[{"GetterSource": "http://h/a"}])
BASE = job("web", MAIN, group={"Networks": [{"DynamicPorts": PORTS}]}, Meta={"k": "v"})


def edited(job=None, group=None, task=None):
    spec = copy.deepcopy(BASE) | (job or {})
    spec["TaskGroups"][0].update(group or {})
    spec["TaskGroups"][0]["Tasks"][0].update(task or {})
    return spec


IN_PLACE = {
    "name": edited({"Name": "other"}),
    "type": edited({"Type": "system"}),
    "region": edited({"Region": "eu"}),
    "datacenters": edited({"Datacenters": ["dc1"]}),
    "job constraint": edited({"Constraints": RACK}),
    "update": edited({"Update": {"MaxParallel": 3}}),
    "meta moved": edited({"Meta": {}}, task={"Meta": {"k": "v"}}),
    "meta hidden": edited({"Meta": {"k": "w"}}, {"Meta": {"k": "v"}}),
    "group constraint": edited(group={"Constraints": RACK}),
    "group service": edited(group={"Services": [SERVICE | {"Checks": [CHECK]}]}),
    "restart": edited(group={"RestartPolicy": {"Attempts": 7}}),
    "reschedule": edited(group={"ReschedulePolicy": {"Delay": 7 * SECOND}}),
    "migrate": edited(group={"Migrate": {"MaxParallel": 3}}),
    "group delay": edited(group={"ShutdownDelay": SECOND}),
    "stop after disconnect": edited(group={"StopAfterClientDisconnect": SECOND}),
    "max disconnect": edited(group={"MaxClientDisconnect": SECOND}),
    "ports reordered": edited(group={"Networks": [{"DynamicPorts": PORTS[::-1]}]}),
    "task constraint": edited(task={"Constraints": RACK}),
    "task service": edited(task={"Services": [SERVICE]}),
    "kill signal": edited(task={"KillSignal": "SIGTERM"}),
    "kill timeout": edited(task={"KillTimeout": SECOND}),
    "task delay": edited(task={"ShutdownDelay": SECOND}),
    "leader": edited(task={"Leader": True}),
    "lifecycle": edited(task={"Lifecycle": {"Hook": "poststart"}}),
    "log limits": edited(task={"LogConfig": {"MaxFiles": 2}}),
    "payload file": edited(task={"DispatchPayload": {"File": "f"}}),
    "default memory stated": edited(task={"Resources": {"MemoryMB": 300}}),
    "default destination stated": edited(
        task={"Artifacts": [{"GetterSource": "http://h/a", "RelativeDest": "local/"}]}
    ),
}
REPLACING = {
    "type": edited({"Type": "batch"}),
    "job meta": edited({"Meta": {"k": "w"}}),
    "group meta": edited(group={"Meta": {"l": "w"}}),
    "task meta": edited(task={"Meta": {"k": "w"}}),
    "port dropped": edited(group={"Networks": [{"DynamicPorts": PORTS[:1]}]}),
    "port made static": edited(group=static(8080)),
    "disk": edited(group={"EphemeralDisk": {"SizeMB": 500}}),
    "task added": edited(group={"Tasks": [dict(MAIN), task("b", "side")]}),
    "task renamed": edited(task={"Name": "other"}),
    "render_templates": edited(group={"RestartPolicy": {"RenderTemplates": True}}),
    "args": edited(task=task("b")),
    "user": edited(task={"User": "nobody"}),
    "env": edited(task={"Env": {"A": "b"}}),
    "cpu": edited(task={"Resources": {"CPU": 200}}),
    "memory": edited(task={"Resources": {"MemoryMB": 200}}),
    "memory_max": edited(task={"Resources": {"MemoryMaxMB": 900}}),
    "task port": edited(task={"Resources": {"Networks": [{"DynamicPorts": [{"Label": "c"}]}]}}),
    "logs disabled": edited(task={"LogConfig": {"Disabled": True}}),
    "template": edited(task={"Templates": [{"DestPath": "u"}]}),
    "artifact": edited(task={"Artifacts": [{"GetterSource": "http://h/b"}]}),
}


def versions(bench):
    return sorted(bench.agent.held[key].assignment.job.version for key in bench.running)


def test_every_field_of_a_job_is_classed():
    for part, table in ((Job, JOB_FIELDS), (Group, GROUP_FIELDS), (TaskBlock, TASK_FIELDS)):
        assert {name.partition(".")[0] for name in table} == set(part.model_fields)


@pytest.mark.parametrize("edit", IN_PLACE)
def test_an_edit_in_place_restarts_nothing(bench, edit):
    [alloc_id] = bench.submit(BASE).placed
    receipt = bench.submit(IN_PLACE[edit])
    assert (receipt.stopping, receipt.placed, receipt.updated) == (0, [], [alloc_id])
    [updated] = bench.updates
    assert updated.job == Job.model_validate(IN_PLACE[edit] | {"Version": 1})
    assert updated.ports == bench.starts[0].ports
    assert (len(bench.starts), bench.plane.is_wanted(alloc_id)) == (1, True)


@pytest.mark.parametrize("edit", REPLACING)
def test_an_edit_of_what_a_task_is_started_with_replaces(bench, edit):
    bench.submit(BASE)
    assert bench.submit(REPLACING[edit]).stopping == 1


def test_tasks_in_another_order_are_the_same_tasks(bench):
    tasks = task("a"), task("b", "side")
    bench.submit(job("web", *tasks))
    receipt = bench.submit(job("web", *tasks[::-1]))
    assert (receipt.stopping, len(receipt.updated)) == (0, 1)


def test_a_command_line_that_is_only_spelled_otherwise_is_the_same(bench):
    bench.submit(edited(task={"Config": {"command": "sleep", "args": [1]}}))
    assert not bench.submit(edited(task={"Config": {"command": "sleep", "args": ["1"]}})).stopping


def test_the_receipt_names_what_changed_and_what_must_wait(bench):
    bench.submit(BASE)
    change = {"KillTimeout": SECOND, "Leader": True, "LogConfig": {"MaxFiles": 2}}
    receipt = bench.submit(edited({"Update": {"MaxParallel": 2}}, task=change))
    assert receipt.updated_settings == [
        'update of group "g"',
        *(f'{name} of task "main" in group "g"' for name in ("leader", "kill_timeout", "logs")),
    ]
    assert ["new allocations" in note for note in receipt.notes] == [True, False]
    assert "next starts" in receipt.notes[1]


@pytest.mark.parametrize("agent_had_it", [False, True])
def test_new_timings_hold_whenever_the_agent_dies(bench, agent_had_it):
    [alloc_id] = bench.submit(BASE).placed
    for seconds in (7, 9):
        timings = {"KillTimeout": seconds * SECOND, "KillSignal": "SIGHUP", "ShutdownDelay": SECOND}
        spec = edited(group={"ShutdownDelay": 2 * SECOND}, task=timings)
        bench.submit(spec, settle=agent_had_it)
        bench.restart()
        group = bench.agent.held[alloc_id].entry.allocation.spec
        [main] = group.tasks
        assert (main.kill_timeout, main.kill_signal) == (seconds, "SIGHUP")
        assert (main.shutdown_delay, group.shutdown_delay) == (1, 2)
    assert (versions(bench), len(bench.starts)) == ([2], 1)


def test_allocations_that_are_yet_to_be_offered_take_the_edit(bench):
    bench.when_free = (waiting := []).append
    for delay in (0, SECOND):
        bench.submit(web(group={"Count": BATCH + 2, "ShutdownDelay": delay}))
    while waiting:
        bench.do(waiting.pop())
    assert versions(bench) == [1] * (BATCH + 2)


def test_an_updated_allocation_keeps_its_port_and_one_that_waits_keeps_waiting(bench):
    bench.submit(web("old", group=static(8080)))
    bench.submit(web("old", group=static(8080, ShutdownDelay=SECOND)))
    bench.stop_job("old")
    bench.submit(web("new", group=static(8080)))
    bench.submit(web("new", group=static(8080, ShutdownDelay=SECOND)))
    assert bench.names() == ["old.g[0]"]
    bench.end(130)
    assert (bench.names(), versions(bench)) == (["new.g[0]"], [1])


def test_finished_work_is_not_run_again_on_a_port_that_another_job_has_taken(bench):
    bench.submit(web("once", kind="batch", group=static(8080)))
    bench.end(0)
    bench.submit(web("other", group=static(8080)))
    with pytest.raises(InputError, match="needs static port 8080"):
        bench.submit(web("once", kind="batch", group=static(8080, ShutdownDelay=SECOND)))


def test_an_edit_in_place_during_a_replacement_goes_to_the_replacement(bench):
    bench.submit(web())
    bench.submit(web(script="b"))
    receipt = bench.submit(web(script="b", group={"ShutdownDelay": SECOND}))
    bench.restart()
    assert (receipt.updated, receipt.stopping, versions(bench)) == ([], 1, [0])
    bench.end(130)
    assert versions(bench) == [2]


def test_a_count_or_another_group_reruns_no_finished_work_but_an_edit_of_its_own_does(bench):
    first, second = bench.submit(web(kind="batch", group={"Count": 2})).placed
    bench.end(0, first)
    spec = web(kind="batch", group={"Count": 3})
    receipt = bench.submit(spec)
    assert (len(receipt.placed), receipt.updated) == (1, [second])
    spec["TaskGroups"].append(spec["TaskGroups"][0] | {"Name": "h", "Count": 1})
    bench.submit(spec)
    assert (bench.names(), versions(bench)) == (["web.g[1]", "web.g[2]", "web.h[0]"], [2] * 3)
    spec["TaskGroups"][0]["ShutdownDelay"] = SECOND
    assert len(bench.submit(spec).placed) == 1


def test_a_group_that_no_longer_fits_is_stopped_unless_it_is_the_last(bench):
    spec = web()
    spec["TaskGroups"].append(spec["TaskGroups"][0] | {"Name": "h"})
    kept, dropped = bench.submit(spec).placed
    elsewhere = [RACK[0] | {"RTarget": "r2"}]
    spec["TaskGroups"][1]["Constraints"] = elsewhere
    assert bench.submit(spec).updated == [kept]
    with pytest.raises(InputError, match="cannot run here"):
        bench.submit(spec | {"Constraints": elsewhere})
    assert [bench.plane.is_wanted(key) for key in (kept, dropped)] == [True, False]


def rescheduled_after(seconds):
    return web(group={"ReschedulePolicy": {"Delay": seconds * SECOND}})


def test_the_next_failure_goes_by_the_new_reschedule_policy(bench):
    bench.submit(web())
    bench.submit(rescheduled_after(3), settle=False)
    bench.restart()
    bench.end(1)
    bench.wait(2)
    assert not bench.running
    bench.wait(1)
    assert versions(bench) == [1]


def test_a_wait_that_has_begun_goes_by_the_new_reschedule_policy(bench):
    bench.submit(rescheduled_after(600))
    bench.end(1)
    bench.wait(2)
    bench.submit(rescheduled_after(5))
    bench.restart()
    bench.wait(2)
    assert not bench.running
    bench.wait(1)
    bench.end(1)
    assert bench.submit(web()).dead, "this policy allows no attempt"
    bench.wait(11)
    assert len(bench.starts) == 2


@pytest.mark.isolated
def test_job_run_says_what_it_updated_and_the_processes_stay(node):
    def run(*words):
        return node.cli("job", "run", *words, ROOT / "tests/data/edits/inplace.nomad.hcl")

    run()
    before = until(lambda: len(found := pids("/bin/sleep", "9998")) == 2 and found)
    assert "is unchanged" in run("-var=prio=70")
    output = run("-var=tag=b", "-var=par=2", "-var=interval=7s", "-var=resched=9s")
    assert output.count("updated in place") == 2
    assert 'services of group "g"' in output
    assert [each["JobVersion"] for each in node.wait_for("running", 2)] == [1, 1]
    assert pids("/bin/sleep", "9998") == before


@pytest.mark.isolated
@pytest.mark.parametrize("crash", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_real_task_follows_a_new_check_and_a_new_kill_signal(node, crash):
    script = "trap 'echo hup; exit' HUP; echo up; while :; do sleep 0.02; done"
    node.submit(job("web", task(script)))
    [first] = node.wait_for("running")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        port = str(server.getsockname()[1])
        service = SERVICE | {"PortLabel": port, "Address": "127.0.0.1", "Checks": [CHECK]}
        file = node.file(job("web", task(script, KillSignal="SIGHUP", Services=[service])))
        assert json.loads(node.cli("job", "run", "-json", file))["updated"] == [first["ID"]]
        if crash:
            node.crash()
            node.start()
        server.accept()[0].close()
    node.cli("job", "stop", "web")
    [last] = node.wait_for("complete")
    assert (event_types(last).count("Started"), node.logs(last)) == (1, "up\nhup\n")
