"""The real agent runs batch jobs while it, the keeper or the forker is killed at random."""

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
from support.host_bench import forker_of
from support.supervised import Node, job, pids, task, terminated, until

pytestmark = [pytest.mark.isolated, pytest.mark.slow]

ROUNDS, COUNT = 6, 12
UNKNOWN = -1
VICTIMS = [["agent"], ["keeper"], ["forker"], ["agent", "keeper"]]


@pytest.mark.parametrize("victims", VICTIMS, ids="+".join)
def test_every_task_runs_once_and_ends_truly(tmp_path, victims):
    draw = random.Random(os.environ.get("ALLOCWARD_TEST_SEED", 0))
    node, runs = Node(tmp_path), tmp_path / "runs"
    script = f"echo $NOMAD_ALLOC_ID >> {runs}; sleep 600 & sleep 0.0$NOMAD_ALLOC_INDEX; exit 7"
    node.start("--max-finished", ROUNDS * COUNT)
    for number in range(ROUNDS):
        spec = job(f"j{number}", task(script), kind="batch", group={"Count": COUNT})
        ask(str(node.data_dir), "job_run", job=Job.model_validate(spec).to_json())
        time.sleep(draw.uniform(0, 0.12))
        keeper = node.keeper()
        for name, pid in {"keeper": keeper, "forker": forker_of(keeper)}.items():
            if name in victims and pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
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
