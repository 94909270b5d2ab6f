"""The real agent and host run a task on a driver that they have never heard of."""

import asyncio
import contextlib

import pytest

from allocward.formats.assignment import Assignment
from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.impl.drivers.protocol import TaskRun
from allocward.impl.supervisor import Settings, assemble
from allocward.model.events import Copy, Exit, Identity, On
from allocward.model.status import client_status
from support.host_bench import NoServers
from support.supervised import PATIENCE, job

pytestmark = pytest.mark.isolated

ALLOC = "0a1b2c3d-0000-4000-8000-000000000000"
IDENTITY = Identity("boot", 7, 1, None)


class FakeRun(TaskRun):
    def create(self, context, answered):
        self.note("create")
        answered()
        self.post(On.SPAWNED, process=IDENTITY)

    def release(self):
        self.note("release")
        self.post(On.LAUNCHED)

    def probe(self, saved):
        self.note("probe")
        self.post(On.PROBED, process=saved, exit=Exit(ran=True))

    def adopt(self, task, alloc_dir):
        self.note("adopt")

    def send_signal(self, name, *, confirm=False):
        self.note(name)
        self.post(On.EXITED, exit=Exit(0, 0))

    async def sweep(self, process):
        self.note("sweep")

    def usage(self):
        return None

    def close(self):
        pass


class FakeDriver:
    def __init__(self, failing=None):
        self.calls, self.failing = [], failing

    def note(self, call):
        self.calls.append(call)
        if call == self.failing:
            raise OSError(f"no {call} today")

    async def start(self):
        pass

    close = start

    def is_quick(self, task):
        return False

    def prepare(self, context, cancelled):
        self.note("prepare")

    def new_run(self, alloc_id, task, post):
        run = FakeRun(alloc_id, task, post)
        run.note = self.note
        return run

    def tidy(self):
        pass

    def is_idle(self):
        return True


@contextlib.asynccontextmanager
async def running_agent(data_dir, drivers):
    async with assemble(Settings(data_dir), make_plane=NoServers, drivers=drivers) as supervisor:
        running = asyncio.create_task(supervisor.run())
        yield supervisor.agent
        supervisor.stop()
        await running


async def offer(agent, wanted, status):
    """Returns the task's events once the allocation has that status."""
    spec = Job.model_validate(job("j", {"Name": "main", "Driver": "fake"}))
    copy = Copy(group_spec(spec, spec.groups[0]), 1)._replace(wanted=wanted)
    agent.offer(ALLOC, copy, Assignment(ALLOC, "j.g[0]", 0, spec, "g"))
    async with asyncio.timeout(PATIENCE):
        while ALLOC not in agent.held or client_status(agent.held[ALLOC].entry) != status:
            await asyncio.sleep(0.002)
    return [event.note for event in agent.held[ALLOC].histories["main"].events]


def test_a_task_is_started_adopted_and_stopped_by_the_driver_that_it_names(tmp_path):
    drivers = {"other": FakeDriver(), "fake": FakeDriver()}

    async def live():
        async with running_agent(tmp_path, drivers) as agent:
            await offer(agent, True, "running")
        async with running_agent(tmp_path, drivers) as agent:
            await offer(agent, False, "complete")

    asyncio.run(live())
    expected = ["prepare", "create", "release", "probe", "adopt", "SIGINT", "sweep"]
    assert drivers["fake"].calls == expected
    assert drivers["other"].calls == []
    assert not (tmp_path / "keeper").exists()


@pytest.mark.parametrize(
    ("call", "event_type"), [("prepare", "Setup Failure"), ("create", "Driver Failure")]
)
def test_a_start_that_a_driver_fails_ends_in_an_event(tmp_path, call, event_type):
    driver = FakeDriver(failing=call)

    async def live():
        async with running_agent(tmp_path, {"fake": driver}) as agent:
            return await offer(agent, True, "failed")

    notes = asyncio.run(live())
    assert [note.type for note in notes if note.message == f"no {call} today"] == [event_type]
    assert driver.calls[-2:] == [call, "sweep"]
