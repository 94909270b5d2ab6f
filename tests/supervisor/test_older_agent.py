"""Between an upgrade and the agent's restart, new commands meet the old agent."""

import asyncio
import contextlib

import pytest

from allocward.cli.main import main
from allocward.formats.errors import InputError
from allocward.formats.job import Job
from allocward.impl.control.client import ask
from allocward.impl.control.commands import Commands
from allocward.impl.control.lock import AgentLock
from allocward.impl.control.server import serving
from support.jobs import job_text


class WithoutNamespaces(Commands):
    def __init__(self):
        self._checked, self._plane = {}, None

    async def do_job_run(self, job: str):
        return job


def test_it_is_sent_a_job_that_is_judged_already(tmp_path, capsys):
    class First:
        async def handle(self, command, arguments):
            if command != "job_run":
                raise InputError(f"the agent knows no command {command!r}")
            name = Job.from_json(arguments["job"]).id
            return {"job": name, "notes": [], "changed": False, "dead": False}

    async def run_job():
        with contextlib.closing(AgentLock(tmp_path)) as lock:
            async with serving(tmp_path, lock, First().handle):
                words = ["job", "run", "--data-dir", str(tmp_path), str(tmp_path / "j.hcl")]
                return await asyncio.to_thread(main, words)

    (tmp_path / "j.hcl").write_text(job_text(job='region = "eu"'))
    assert asyncio.run(run_job()) == 0
    said = capsys.readouterr()
    assert (said.out, said.err.count("region has no effect")) == ('Job "j" is unchanged.\n', 1)


def test_it_gets_no_request_for_another_namespace(tmp_path):
    async def ask_it(namespace):
        with contextlib.closing(AgentLock(tmp_path)) as lock:
            async with serving(tmp_path, lock, WithoutNamespaces().handle):
                request = {"job": "stored", "namespace": namespace}
                return await asyncio.to_thread(ask, str(tmp_path), "job_run", **request)

    assert asyncio.run(ask_it("default")) == "stored"
    with pytest.raises(InputError, match="of an earlier release"):
        asyncio.run(ask_it("staging"))
