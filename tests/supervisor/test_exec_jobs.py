"""An `exec` job on a real agent."""

import pytest

from allocward.properties.lab.namespaces import is_real_root
from support.needs import need
from support.supervised import event_types, job, kill, pids, task, terminated, until

pytestmark = [pytest.mark.isolated, pytest.mark.slow]

SLEEP = ("sleep", "3600")


@pytest.fixture(autouse=True)
def root():
    need(is_real_root(), "root")


def test_it_runs_once_through_a_crash_and_a_reboot_and_then_stops(node):
    sleeper = task(f"exec {' '.join(SLEEP)}", Driver="exec", KillTimeout=10**8)
    node.submit(job("web", sleeper, group={"RestartPolicy": {"Attempts": 1, "Delay": 0}}))
    node.wait_for("running")
    [first] = until(lambda: pids(*SLEEP))
    node.crash()
    kill(node.keeper())
    assert event_types(node.start().wait_for("running")[0]).count("Started") == 1
    assert pids(*SLEEP) == [first]

    node.crash()
    kill(node.keeper())
    kill(first)
    node.change_boot_id()
    node.start()
    until(lambda: event_types(node.allocations()[0]).count("Started") == 2, "the restart")
    assert len(until(lambda: pids(*SLEEP))) == 1

    node.cli("job", "stop", "web")
    [stopped] = node.wait_for("complete")
    assert terminated(stopped)[-1]["Signal"] == 9, "as PID 1, it ignores SIGINT"
    node.cli("gc")
    assert (pids(*SLEEP), list((node.data_dir / "alloc").iterdir())) == ([], [])
