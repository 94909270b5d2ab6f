"""The embedded control plane, with the real agent and store, a scripted host and a set clock."""

import asyncio

import pytest

from allocward.formats.assignment import NodeInfo
from allocward.formats.job import Job
from allocward.impl.agent import Agent
from allocward.impl.embedded.plane import EmbeddedPlane
from allocward.impl.embedded.records import JobKey
from allocward.impl.plane import Site
from allocward.impl.store.sqlite import SqliteStore
from allocward.model import effects as fx
from allocward.model.events import Event, Exit, Identity, On
from support.supervised import SECOND, job, task

NODE = NodeInfo("n", "oak", meta={"rack": "r1"})
MIDNIGHT = 1_800_057_600  # UTC


class Bench(asyncio.SelectorEventLoop):
    """The host, the clock and the event loop of one node. Tasks end only when they are told to."""

    def __init__(self, folder, epoch=MIDNIGHT):
        self.folder, self.now = folder, 0.0
        self.epoch = epoch  # what the wall clock shows when the steady one shows 0
        self.running, self.starts, self.updates = set(), [], []
        self.store = None
        super().__init__()
        self.restart()

    def time(self):
        return self.now

    monotonic = time

    def time_ns(self):
        return self.epoch * SECOND + round(self.now * SECOND)

    def restart(self, down_for=0):
        self.check_listeners = []
        if self.store:
            self.run_until_complete(self.plane.close())
            self.store.close()
        self.now += down_for
        self.store = SqliteStore(self.folder)
        self.agent = Agent(self.store, self)
        self.plane = EmbeddedPlane(Site(self.agent, self, NODE, self.folder, self.store, self))
        self.agent.start(self, self.plane)
        self.run_until_complete(self.plane.start())
        self.wait()

    def do(self, action, *args, settle=True, **options):
        async def act():
            return action(*args, **options)

        result = self.run_until_complete(act())
        if settle:
            self.wait()
        return result

    def wait(self, seconds=0):
        for step in (0, *[1] * seconds):
            self.now += step
            for _ in range(12):
                self.do(self.agent.turn, settle=False)

    def submit(self, spec, **options):
        return self.do(self.plane.submit, Job.model_validate(spec), **options)

    def stop_job(self, name, namespace="default", **options):
        return self.do(self.plane.stop_job, JobKey(namespace, name), **options)

    def end(self, code, *alloc_ids):
        for alloc_id in alloc_ids or list(self.running):
            self.running.remove(alloc_id)
            self.agent.post(alloc_id, Event(On.EXITED, "main", exit=Exit(code)))
        self.wait()

    def collect(self):
        self.agent.broadcast(Event(On.COLLECT))
        self.wait()

    def perform(self, held, act):
        answers = {fx.Prepare: On.PREPARED, fx.Spawn: On.SPAWNED, fx.Release: On.LAUNCHED}
        answers |= {fx.Probe: On.PROBED, fx.Sweep: On.SWEPT, fx.Remove: On.REMOVED}
        answers |= {fx.MoveData: On.MIGRATED}
        if type(act) is fx.Release:
            self.running.add(held.id)
            self.starts.append(held.assignment)
        if type(act) is fx.Probe:
            self.running.add(held.id)  # It may be from a sample store.
        if type(act) in answers:
            process = act.process if type(act) is fx.Probe else Identity("b", 1, 1)
            self.agent.post(held.id, Event(answers[type(act)], act.task, process))

    def updated(self, held):
        self.updates.append(held.assignment)

    def flush(self):
        pass

    def usage(self, alloc_id):
        return {}

    def check_results(self, alloc_id):
        return []

    def when_free(self, admission):
        self.call_soon(admission)

    def dispose(self):
        self.store.close()
        self.close()

    def names(self):
        return sorted(self.agent.held[alloc_id].assignment.name for alloc_id in self.running)


@pytest.fixture
def bench(tmp_path):
    made = Bench(tmp_path)
    yield made
    made.dispose()


def web(name="web", script="a", kind="service", group=None, **fields):
    return job(name, task(script), kind=kind, group=group, **fields)


def static(port, **more):
    return {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": port}]}], **more}


def periodic(**fields):
    return web("tick", kind="batch", Periodic={"Spec": "*/10 * * * * * *", **fields})
