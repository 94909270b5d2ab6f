"""The assembly in this process, with a scripted control plane in place of the embedded one."""

import asyncio

import pytest

from allocward.formats.assignment import Assignment
from allocward.formats.errors import InputError
from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.impl.control.client import ask
from allocward.impl.supervisor import Settings, assemble
from allocward.model.events import ClientStatus, Copy
from allocward.model.status import client_status
from support.supervised import PATIENCE, job, task

pytestmark = pytest.mark.isolated


class RolledBackServers:
    """They show one allocation as pending, whatever they have been told."""

    def __init__(self, site, spec):
        self.agent, self.spec = site.agent, spec
        self.ended = asyncio.get_running_loop().create_future()

    async def start(self):
        copy = Copy(group_spec(self.spec, self.spec.groups[0]), modify_index=10)
        self.agent.offer("a", copy, Assignment("a", "once.g[0]", 0, self.spec, "g"))

    def report(self, held):
        if client_status(held.entry).is_terminal and not self.ended.done():
            self.ended.set_result(client_status(held.entry))

    async def close(self):
        pass

    def _nothing(self, *_):
        pass

    register = deregister = buried = flush = _nothing


def test_a_collected_allocation_never_runs_again_when_servers_are_rolled_back(tmp_path):
    runs, data_dir = tmp_path / "runs", tmp_path / "data"
    spec = Job.model_validate(job("once", task(f"echo ran >> {runs}; exit 1"), kind="batch"))
    options = {"make_plane": lambda site: RolledBackServers(site, spec), "plane_name": "nomad"}

    async def one_agent():
        async with assemble(Settings(data_dir), **options) as supervisor:
            running = asyncio.create_task(supervisor.run())
            status = await asyncio.wait_for(supervisor.plane.ended, PATIENCE)
            answer = await asyncio.to_thread(ask, str(data_dir), "gc")
            with pytest.raises(InputError, match="use `nomad job`"):
                await asyncio.to_thread(ask, str(data_dir), "job_stop", name="once")
            supervisor.stop()
            await running
        return status, answer["collected"], supervisor.node.id

    first, second = asyncio.run(one_agent()), asyncio.run(one_agent())
    assert first[:2] == (ClientStatus.FAILED, 1)
    assert second == (ClientStatus.FAILED, 0, first[2])
    assert runs.read_text() == "ran\n"
