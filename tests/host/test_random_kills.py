"""The real agent runs batch jobs while it and its keeper are killed at random moments."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest

from allocward.formats.job import Job
from allocward.impl.control.client import ask
from allocward.impl.keeper.journal import read_records
from support.supervised import Node, job, pids, task, terminated, until

pytestmark = [pytest.mark.isolated, pytest.mark.slow]

ROUNDS, COUNT = 6, 12
UNKNOWN = -1


@pytest.mark.parametrize("victims", [["agent"], ["keeper"], ["agent", "keeper"]], ids="+".join)
def test_every_task_runs_once_and_ends_truly(tmp_path, victims):
    draw = random.Random(os.environ.get("ALLOCWARD_TEST_SEED", 0))
    node, runs = Node(tmp_path), tmp_path / "runs"
    script = f"echo $NOMAD_ALLOC_ID >> {runs}; sleep 600 & sleep 0.0$NOMAD_ALLOC_INDEX; exit 7"
    node.start("--max-finished", ROUNDS * COUNT)
    for number in range(ROUNDS):
        spec = job(f"j{number}", task(script), kind="batch", group={"Count": COUNT})
        ask(str(node.data_dir), "job_run", job=Job.model_validate(spec).to_json())
        time.sleep(draw.uniform(0, 0.12))
        if "keeper" in victims and (keeper := node.keeper()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(keeper, signal.SIGKILL)
        if "agent" in victims:
            node.crash()
            node.start("--max-finished", ROUNDS * COUNT)
    allocations = node.wait_for("failed", ROUNDS * COUNT)

    assert sorted(runs.read_text().split()) == sorted(each["ID"] for each in allocations)
    codes = [[event["ExitCode"] for event in terminated(each)] for each in allocations]
    assert all(code == [7] or (code == [UNKNOWN] and "keeper" in victims) for code in codes)
    assert pids("sleep", "600") == []
    keeper_dir = Path(node.data_dir, "keeper")
    assert (read_records(keeper_dir / "journal"), (keeper_dir / "errors").read_text()) == ({}, "")
    node.process.terminate()
    until(lambda: node.keeper() is None)
    assert "Traceback" not in node.log.read_text()
