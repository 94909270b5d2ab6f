"""Between an upgrade and the agent's restart, new commands meet the old agent."""

import asyncio
import contextlib

import pytest

from allocward.formats.errors import InputError
from allocward.impl.control.client import ask
from allocward.impl.control.commands import Commands
from allocward.impl.control.lock import AgentLock
from allocward.impl.control.server import serving


class WithoutNamespaces(Commands):
    def __init__(self):
        self._checked, self._plane = {}, None

    async def do_job_run(self, job: str):
        return job


def test_it_gets_no_request_for_another_namespace(tmp_path):
    async def ask_it(namespace):
        with contextlib.closing(AgentLock(tmp_path)) as lock:
            async with serving(tmp_path, lock, WithoutNamespaces().handle):
                request = {"job": "stored", "namespace": namespace}
                return await asyncio.to_thread(ask, str(tmp_path), "job_run", **request)

    assert asyncio.run(ask_it("default")) == "stored"
    with pytest.raises(InputError, match="of an earlier release"):
        asyncio.run(ask_it("staging"))
