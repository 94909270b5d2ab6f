"""A joined node tells the servers of no health that events in the agent's queue could belie."""

import asyncio
import dataclasses
from types import SimpleNamespace
from unittest import mock

import pytest

from allocward.formats.assignment import Assignment, NodeInfo
from allocward.formats.job import Job
from allocward.impl.cluster import plane as cluster_plane
from allocward.impl.cluster.shapes import ServerPlacement
from allocward.impl.ports import Held
from allocward.model.specs import TaskSpec
from support.driven import Driven
from support.supervised import job, task


@pytest.mark.parametrize("has_exited", [False, True])
def test_a_proof_ends_only_once_the_agent_has_caught_up(tmp_path, has_exited):
    run = Driven(TaskSpec("main")).launch("main")
    stated = Job.model_validate(job("j", task("true"), Update={"MinHealthyTime": 1}))
    assignment = dataclasses.replace(Assignment("a", "a", 0, stated, "g"), deployment_id="d")
    held = Held("a", run.entry, assignment, {}, {})
    agent = SimpleNamespace(held={"a": held}, is_behind=lambda: True)
    host = SimpleNamespace(check_results=lambda _: [])
    site = mock.Mock(agent=agent, host=host, node=NodeInfo("n", "n"), data_dir=tmp_path)

    async def verdicts():
        with mock.patch.multiple(cluster_plane, Servers=mock.DEFAULT, Outbox=mock.DEFAULT):
            plane = cluster_plane.ClusterPlane(site, mock.Mock())
        placement = ServerPlacement(True, None, False, "d", False, False, True)
        plane._follow("a", placement, None)
        await asyncio.sleep(0.01)  # The loop runs its timers in order, so the proof's has rung.
        yield plane._health["a"].verdict
        if has_exited:
            agent.held["a"] = held._replace(entry=run.end("main", 1).entry)
        agent.is_behind = lambda: False
        plane.flush()
        yield plane._health["a"].verdict

    async def gathered():
        return [verdict async for verdict in verdicts()]

    assert asyncio.run(gathered()) == [None, None if has_exited else True]
