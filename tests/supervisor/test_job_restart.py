"""`job restart`, on real processes."""

import pytest

from support.supervised import events, job, pids, task, until

pytestmark = pytest.mark.isolated


def restarts(node):
    return {
        f"{allocation['Name']} {name}": state["Restarts"]
        for allocation in node.allocations("running")
        for name, state in allocation["TaskStates"].items()
    }


def test_only_what_is_named_restarts_and_one_batch_after_another(node):
    spec = job("web", task("exec sleep 3600"), task("exec sleep 3601", "side"), group={"Count": 2})
    other = spec["TaskGroups"][0] | {"Name": "h", "Count": 1, "Tasks": [task("exec sleep 3600")]}
    spec["TaskGroups"].append(other)
    node.submit(spec)
    until(lambda: len(pids("sleep", "3600") + pids("sleep", "3601")) == 5)
    node.cli("job", "restart", "-group", "g", "-task", "main", "web")
    assert [name for name, n in restarts(node).items() if n] == ["web.g[0] main", "web.g[1] main"]
    first, second = (events(each) for each in node.allocations()[:2])
    asked = next(event for event in second if event["Type"] == "Restart Signaled")
    assert (first[-1]["Type"], second[-1]["Type"]) == ("Started", "Started")
    assert first[-1]["Time"] < asked["Time"]
    assert "has failed" not in node.log.read_text()

    refusal = node.cli("job", "restart", "-group", "h", "-task", "side", "web", status=2)
    assert "no task 'side', only main" in refusal
    said = node.cli("job", "restart", "-reschedule", "-batch-size", "50%", "web")
    assert [line[0] for line in said.splitlines()] == [*"RRAARAJ"]
    assert len(node.allocations("complete")) == 3 and not any(restarts(node).values())


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "left"), [([], 1), (["-yes"], 0)])
def test_a_batch_that_does_not_come_back_ends_it_unless_told_otherwise(node, tmp_path, flags, left):
    first = task(f"test ! -e {tmp_path}/broken", "first", Lifecycle={"Hook": "prestart"})
    node.submit(job("web", task("exec sleep 3600"), first, group={"Count": 2}))
    until(lambda: len(pids("sleep", "3600")) == 2)
    (tmp_path / "broken").touch()
    assert "a task has failed" in node.cli("job", "restart", "-all-tasks", *flags, "web", status=1)
    assert len(pids("sleep", "3600")) == left
