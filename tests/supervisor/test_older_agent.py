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


def run_job(folder, handle, text):
    async def run():
        with contextlib.closing(AgentLock(folder)) as lock:
            async with serving(folder, lock, handle):
                words = ["job", "run", "--data-dir", str(folder), str(folder / "j.hcl")]
                return await asyncio.to_thread(main, words)

    (folder / "j.hcl").write_text(text)
    return asyncio.run(run())


async def as_the_first_release(command, arguments):
    if command != "job_run":
        raise InputError(f"the agent knows no command {command!r}")
    return {"job": Job.from_json(arguments["job"]).id, "notes": [], "changed": False, "dead": False}


def test_a_files_fault_is_named_though_the_agent_goes_away(tmp_path, capsys):
    async def hang_up(command, arguments):
        raise asyncio.CancelledError

    assert run_job(tmp_path, hang_up, job_text()) == 3
    assert run_job(tmp_path, hang_up, job_text(group="count = -1")) == 2
    assert "count" in capsys.readouterr().err


def test_no_agent_is_given_a_large_file_to_judge(tmp_path):
    asked = []

    async def handle(command, arguments):
        asked.append(command)
        return await as_the_first_release(command, arguments)

    assert run_job(tmp_path, handle, job_text(job=f'meta {{ a = "{"x" * 70_000}" }}')) == 0
    assert asked == ["job_run"]


def test_it_is_sent_a_job_that_is_judged_already(tmp_path, capsys):
    assert run_job(tmp_path, as_the_first_release, job_text(job='region = "eu"')) == 0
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
