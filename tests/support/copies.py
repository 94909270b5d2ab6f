"""Allocations as real servers send them to a node, recorded in `tests/data/copies/`.

With a release on PATH, this records it anew:

    PYTHONPATH=tests python -m support.copies
"""

import asyncio
import json
import os
import tempfile
import uuid
from pathlib import Path

from allocward.formats.node_offers import CNI_PLUGINS
from allocward.impl import fingerprint
from allocward.impl.cluster.options import Address, Cluster
from allocward.impl.cluster.servers import Servers
from allocward.properties.lab import namespaces
from allocward.properties.lab.nomad import NomadAgent, wait_for
from allocward.properties.lab.program import nomad_release, nomad_version
from support.cluster import block, job, run
from support.jobs import JOBS
from support.needs import ROOT

COPIES = ROOT / "tests/data/copies"
# The node claims all that servers ask for, so that they keep no job off it.
CLAIMS = {
    "nomad.version": "1.11.3",
    "consul.version": "1.20.0",
    "driver.docker": "1",
    "driver.exec": "1",
    **{f"plugins.cni.version.{name}": "1.0.0" for name in CNI_PLUGINS},
    "plugins.secrets.nomad.version": "1.0.0",
}
_TOKEN = {"name": "other", "aud": ["other.invalid"], "ttl": "1h"}
# Each job, and the first release that takes it.
_JOBS = {
    "plain": ((1, 6), job("plain")),
    "system": ((1, 6), job("system", kind="system")),
    "full": ((1, 6), (COPIES / "full.nomad.hcl").read_text()),
    "containers": ((1, 6), (JOBS / "accepted/containers.nomad.hcl").read_text()),
    "launched": (
        (1, 6),
        job(
            "launched",
            kind="batch",
            top=block("parameterized"),
            task=block("dispatch_payload", file="sent"),
        ),
    ),
    "action": ((1, 7), job("action", task=block('action "a"', command="/bin/true"))),
    "identity": ((1, 7), job("identity", task=block("identity", env=True, **_TOKEN))),
    "wary": ((1, 8), job("wary", group=block("disconnect", stop_on_client_after="9s"))),
    "patient": ((1, 8), job("patient", group=block("disconnect", lost_after="1h"))),
    "insecure": (
        (1, 8),
        job("insecure", task=block("artifact", source="https://a.invalid/a", insecure=True)),
    ),
    "secret": ((1, 11), job("secret", task=block('secret "s"', provider="nomad", path="a"))),
    "harmless": ((1, 11), (JOBS / "later/harmless.nomad.hcl").read_text()),
}


def recorded():
    """By release, and then by job and group."""
    return {path.stem: json.loads(path.read_text()) for path in sorted(COPIES.glob("*.json"))}


def sent_by_servers(folder):
    with NomadAgent(folder, server=True) as nomad:
        copies = asyncio.run(_place_and_fetch(nomad))
    for copy in copies:
        copy["SignedIdentities"] = dict.fromkeys(copy.get("SignedIdentities", ()), "removed")
    named = {f"{copy['JobID'].partition('/')[0]}.{copy['TaskGroup']}": copy for copy in copies}
    return dict(sorted(named.items()))


async def _place_and_fetch(nomad):
    node_id, secret, network = str(uuid.uuid4()), str(uuid.uuid4()), fingerprint.network()
    offered, bridge = {"Mode": "host", "Device": network.device}, {"Mode": "bridge"}
    addresses = [{"Alias": name, "Address": network.ip} for name in ("default", "office")]
    volumes = ("shop-pages", "shop-state[0]")
    node = {
        "ID": node_id,
        "SecretID": secret,
        "Name": "recorder",
        "Datacenter": "dc1",
        "Status": "ready",
        "Attributes": fingerprint.attributes() | CLAIMS,
        "HostVolumes": {name: {"Name": name, "Path": "/"} for name in volumes},
        "NodeResources": {
            "Cpu": {"CpuShares": 10_000, "TotalCpuCores": 2, "ReservableCpuCores": [0, 1]},
            "Memory": {"MemoryMB": 10_000},
            "Disk": {"DiskMB": 10_000},
            "Networks": [offered | {"CIDR": network.cidr, "IP": network.ip, "MBits": 1000}, bridge],
            "NodeNetworks": [offered | {"Addresses": addresses}, bridge],
        },
    }
    texts = [text for since, text in _JOBS.values() if nomad_release() >= since]
    for text in texts:
        run(nomad, text)
    nomad.cli("job", "dispatch", "-detach", "launched", "-", stdin="payload")
    count = sum(text.count('group "') for text in texts)
    servers = Servers(Cluster((Address.parse(nomad.rpc_address),)), secret, None)
    await servers.connect()
    try:
        await servers.call("Node.Register", Node=node, AuthToken="")
        await servers.call("Node.UpdateStatus", NodeID=node_id, Status="ready")
        wait_for(lambda: len(nomad.api("/v1/allocations")) == count, f"{count} placements")
        ids = [alloc["ID"] for alloc in nomad.api("/v1/allocations")]
        return (await servers.call("Alloc.GetAllocs", AllocIDs=ids))["Allocs"]
    finally:
        servers.close()


def _record():
    with tempfile.TemporaryDirectory() as folder:
        copies = sent_by_servers(Path(folder))
    lines = (f"{json.dumps(name)}: {json.dumps(copy)}" for name, copy in copies.items())
    (COPIES / f"{nomad_version()}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return 0


if __name__ == "__main__":
    _, status = os.waitpid(namespaces.fork_isolated(_record), 0)
    raise SystemExit(os.waitstatus_to_exitcode(status))
