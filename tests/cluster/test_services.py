"""Services that cannot be filled in, and strays that the servers hold."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from allocward.formats.assignment import NodeInfo
from allocward.impl.cluster import services as services_module
from allocward.impl.cluster.link import Link
from allocward.impl.cluster.membership import OutOfStep
from allocward.impl.cluster.outbox import Outbox
from allocward.impl.cluster.servers import CallFailed, CallRefused
from allocward.impl.cluster.services import Services
from support.host_bench import TASK, held_for


def test_a_registration_that_raises_is_tried_again_until_it_is_withdrawn(tmp_path):
    template = {"DestPath": "local/env", "Envvars": True}
    service = {"Name": "web", "Provider": "nomad"}
    assignment = held_for("a", ["true"], Services=[service], Templates=[template]).assignment
    unreadable = tmp_path / "alloc" / "a" / ".prepared" / f"{TASK}.json"
    outbox = Mock()

    async def register_and_withdraw():
        services = Services(None, outbox, NodeInfo("id", "node"), tmp_path)
        unreadable.mkdir(parents=True)
        services.register(assignment, TASK, canary=False)
        services.deregister(assignment, TASK)
        services.register(assignment, TASK, canary=False)
        assert not outbox.register.called
        unreadable.rmdir()
        while not outbox.register.called:
            await asyncio.sleep(0.01)

    asyncio.run(register_and_withdraw())
    [registered], [withdrawn] = outbox.register.call_args.args, outbox.deregister.call_args.args
    assert registered["ID"] == withdrawn["ID"] == f"_nomad-task-a-task-{TASK}-0"


class Registry:
    """Servers that keep services, and refuse the methods in `refusals`."""

    def __init__(self, positions, refusals):
        self.ids = {f"_nomad-task-a-task-{TASK}-{position}" for position in positions}
        self.refusals, self.before_deletion = refusals, lambda: None

    async def call(self, method, **arguments):
        if method in self.refusals:
            raise CallRefused(self.refusals[method])
        if method == "Alloc.GetServiceRegistrations":
            return {"Services": [{"ID": key, "Namespace": "default"} for key in self.ids]}
        if method == "ServiceRegistration.Upsert":
            self.ids |= {service["ID"] for service in arguments["Services"]}
            return {}
        self.before_deletion()
        await asyncio.sleep(0.01)
        if arguments["ID"] not in self.ids:
            raise CallRefused("service registration not found")
        self.ids.remove(arguments["ID"])
        return {}


UNLISTED = {"Alloc.GetServiceRegistrations": "Permission denied"}


@pytest.fixture
def clear_up(tmp_path, monkeypatch):
    """Look for strays of a task that has one service. Returns the positions that are left."""
    monkeypatch.setattr(services_module, "STRAYS_AFTER", 0)
    assignment = held_for("a", ["true"], Services=[{"Name": "web", "Provider": "nomad"}]).assignment

    async def look(registry, registers):
        outbox = Outbox(registry, None)
        services = Services(registry, outbox, NodeInfo("id", "node"), tmp_path)
        if registers == "before":
            services.register(assignment, TASK, canary=False)
        elif registers == "meanwhile":
            registry.before_deletion = lambda: services.register(assignment, TASK, canary=False)
        sending = asyncio.create_task(outbox.run())
        await services.remove_strays([assignment])
        while outbox._changed_services:
            await asyncio.sleep(0)
        sending.cancel()
        return sorted(int(key.rpartition("-")[2]) for key in registry.ids)

    return lambda registry, registers=None: asyncio.run(look(registry, registers))


@pytest.mark.parametrize("refusals", [{}, UNLISTED], ids=["listed", "unlisted"])
@pytest.mark.parametrize(
    ("positions", "registers", "left"),
    [([0], None, []), ([1, 2], None, []), ([0, 1, 2], "before", [0]), ([0], "meanwhile", [0])],
)
def test_only_strays_are_removed(clear_up, caplog, refusals, positions, registers, left):
    assert clear_up(Registry(positions, refusals), registers) == left
    assert not caplog.messages


@pytest.mark.parametrize(
    "refusals",
    [
        {"Alloc.GetServiceRegistrations": "not today"},
        {"ServiceRegistration.DeleteByID": "not today"},
        UNLISTED | {"ServiceRegistration.DeleteByID": "not today"},
    ],
)
def test_a_refusal_to_remove_strays_is_logged(clear_up, caplog, refusals):
    assert clear_up(Registry([0], refusals)) == [0]
    [warning] = caplog.messages
    assert "stray services of 1 allocation, such as a: not today" in warning


@pytest.mark.parametrize(("as_placed", "each_time"), [((), 2), (("a",), 0)])
def test_a_healthy_node_probes_only_when_it_must(tmp_path, monkeypatch, as_placed, each_time):
    monkeypatch.setattr(services_module, "STRAYS_AFTER", 0)
    assignment = held_for("a", ["true"], Services=[{"Name": "web", "Provider": "nomad"}]).assignment
    registry = Registry([0], UNLISTED)

    async def probes_after(index):
        registry.before_deletion = Mock()
        services.listed(index, ["a"])
        await services.remove_strays([assignment], as_placed)
        return registry.before_deletion.call_count

    async def reconnect():
        services.register(assignment, TASK, canary=False)
        assert [await probes_after(index) for index in (5, 6, 4, 4)] == [each_time, 0] * 2
        services.doubt()
        assert await probes_after(4) == each_time
        services.deregister(assignment, TASK)
        services.doubt()
        await probes_after(4)

    services = Services(registry, Outbox(registry, None), NodeInfo("id", "node"), tmp_path)
    asyncio.run(reconnect())
    assert not registry.ids


def test_only_falling_out_of_step_is_a_cause_for_doubt():
    breaks, doubted = [CallFailed("closed"), OutOfStep(), CallFailed("closed")], []

    async def follow():
        over = asyncio.Event()

        async def exchange():
            if breaks:
                raise breaks.pop(0)
            over.set()

        membership = AsyncMock(keep_beating=asyncio.Event().wait)
        link = Link(Mock(), membership, exchange, Mock(), lambda: doubted.append(len(breaks)))
        running = asyncio.create_task(link.run())
        await over.wait()
        running.cancel()

    asyncio.run(follow())
    assert doubted == [1]
