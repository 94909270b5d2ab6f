"""A service that cannot be filled in holds up neither the agent nor its own withdrawal."""

import asyncio
from unittest.mock import Mock

from allocward.formats.assignment import NodeInfo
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
