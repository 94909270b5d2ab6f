"""Sticky data, where real servers place the replacements."""

import pytest

from allocward.properties.lab.nomad import NomadAgent, wait_for
from support.cluster import SLEEP, Node, allocations, block, job, run, wait_node
from support.following import text_of

pytestmark = [pytest.mark.slow, pytest.mark.nomad]

SIGNS = f"echo $NOMAD_ALLOC_ID | tee -a local/ids >> ../alloc/data/ids; {SLEEP}"


@pytest.mark.parametrize("setting", ["sticky", "migrate"])
def test_data_follows_on_one_node_and_an_event_says_when_it_cannot(tmp_path, setting):
    with NomadAgent(tmp_path / "server", server=True) as nomad:
        here, there = (Node(tmp_path, name, [nomad]).start() for name in ("here", "there"))
        for node in (here, there):
            wait_node(nomad, node)
        disk, line = block("ephemeral_disk", **{setting: True}), []

        def release(node, version):
            run(nomad, job("db", SIGNS, on=node.name, group=disk, task=block("env", V=version)))

        def next_one(node):
            """The signatures that it finds, and what its events say of data."""
            new = wait_for(
                lambda: [a for a in allocations(nomad, "db", "running") if a["ID"] not in line],
                "a replacement",
            )[0]
            line.append(new["ID"])
            directory = node.data_dir / "alloc" / new["ID"]
            files = [directory / "alloc/data/ids", directory / "main/local/ids"]
            wait_for(lambda: all(new["ID"] in text_of(file) for file in files), "its signature")
            [ids] = {file.read_text() for file in files}
            said = (event["DisplayMessage"] for event in new["TaskStates"]["main"]["Events"])
            return ids.split(), [message for message in said if "did not come" in message]

        release(here, "1")
        next_one(here)
        release(here, "2")
        assert next_one(here) == (line, [])
        nomad.cli("alloc", "stop", "-detach", line[-1])
        assert next_one(here) == (line, [])

        here.kill()
        release(here, "3")
        wait_for(lambda: allocations(nomad, "db", "pending"), "a placement while the agent is away")
        here.start()
        assert next_one(here) == (line, [])

        release(there, "4")
        ids, [message] = next_one(there)
        assert ids == line[-1:]
        assert f"The data of allocation {line[-2][:8]}" in message
        left = here.data_dir / "alloc" / line[-2] / "alloc/data/ids"
        assert left.read_text().split() == line[:-1]
        assert "Traceback" not in here.log.read_text() + there.log.read_text()
