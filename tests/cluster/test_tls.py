"""Renewed TLS files, an intermediate CA as the trust anchor, and what a refused node says."""

import json
import shutil
import signal
import subprocess

import pytest

from allocward.properties.lab.certificates import Certificates
from allocward.properties.lab.nomad import NomadAgent, wait_for
from support.cluster import Node, wait_node
from support.intermediate_ca import IntermediateCa

pytestmark = [pytest.mark.nomad, pytest.mark.slow]

JOINED, IN_USE = "joined the cluster", "the new TLS files are in use"


def wait_said(node, words, times=1):
    def said():
        assert node.process.poll() is None, node.log.read_text()
        return node.log.read_text().count(words) >= times

    try:
        wait_for(said, f"{node.name} to say {words!r}", timeout=60)
    except TimeoutError as error:
        pytest.fail(f"{error}\n{node.log.read_text()}")


def copy(source, target, role):
    shutil.copy(source.ca, target.ca)
    shutil.copy(source.cert(role), target.cert(role))
    shutil.copy(source.key(role), target.key(role))


def restart(nomad):
    nomad.kill()
    nomad.start()
    nomad.wait_ready()


def test_sighup_loads_renewed_files_and_keeps_the_old_over_bad_ones(tmp_path):
    """No root is given to anyone: each CA here is an intermediate."""
    old, new = IntermediateCa(tmp_path / "old").create(), IntermediateCa(tmp_path / "new").create()
    servers_files, files = (
        Certificates(shutil.copytree(old.folder, tmp_path / name)) for name in ("theirs", "ours")
    )
    with NomadAgent(tmp_path / "server", server=True, acl=True, tls=servers_files) as nomad:
        old.issue("client", expired=True)
        copy(old, files, "client")
        node = Node(tmp_path, "one", [nomad], *files.node_flags()).start()
        wait_said(node, "this node's certificate has probably expired")

        old.issue("client")
        copy(old, files, "client")
        node.process.send_signal(signal.SIGHUP)
        wait_said(node, IN_USE)
        wait_node(nomad, node)

        files.key("client").write_text("half a key")
        node.process.send_signal(signal.SIGHUP)
        wait_said(node, "its key; the agent keeps the settings and TLS files that it had")
        copy(new, files, "client")
        node.process.send_signal(signal.SIGHUP)
        wait_said(node, "the new TLS files do not work with server")
        assert node.log.read_text().count(JOINED) == 1
        restart(nomad)
        wait_said(node, JOINED, times=2)
        assert node.log.read_text().count(IN_USE) == 1

        copy(new, servers_files, "server")
        restart(nomad)
        wait_said(node, IN_USE, times=2)
        wait_said(node, JOINED, times=3)


def test_sighup_follows_the_configuration_to_other_files(tmp_path):
    def configure(files, level):
        settings = {"log_level": level, "tls": files.settings("client")}
        (tmp_path / "client.json").write_text(json.dumps(settings))

    right, wrong = (Certificates(tmp_path / name).create() for name in ("right", "wrong"))
    with NomadAgent(tmp_path / "server", server=True, tls=right) as nomad:
        configure(wrong, "WARN")
        node = Node(tmp_path, "one", [nomad], "--config", str(tmp_path / "client.json")).start()
        wait_said(node, "the CA file probably lacks the CA that signed it")
        assert "[INFO]" not in node.log.read_text()
        configure(right, "info")
        node.process.send_signal(signal.SIGHUP)
        wait_said(node, JOINED)


def test_each_refusal_says_its_likely_cause(tmp_path):
    files = Certificates(tmp_path / "tls").create()
    subprocess.run(["nomad", "tls", "cert", "create", "-cli"], cwd=files.folder, check=True)
    flags = files.node_flags()
    of_the_cli = [flag.replace("global-client", "global-cli") for flag in flags]
    with (
        NomadAgent(tmp_path / "secured", server=True, acl=True, tls=files) as secured,
        NomadAgent(tmp_path / "plain", 1, server=True) as plain,
    ):
        cases = [
            (secured, [], "they need a -client certificate"),
            (secured, of_the_cli, "is no -client certificate of this region"),
            (secured, [*flags, "--region", "other"], "see --region"),
            (plain, flags, "unless the servers use no TLS"),
            (plain, ["--region", "other"], "the servers are in another region"),
        ]
        for number, (nomad, given, cause) in enumerate(cases):
            node = Node(tmp_path, f"node-{number}", [nomad], *given).start()
            wait_said(node, cause)
            node.kill()
        assert secured.api("/v1/nodes") == plain.api("/v1/nodes") == []
