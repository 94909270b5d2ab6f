"""The address and port that each `address_mode` gives a service and its check."""

import pytest

from allocward.formats.assignment import Assignment, NodeInfo, Port
from allocward.formats.job import Job
from allocward.impl.network.records import NetworkRecord, save_container_address, save_network
from allocward.impl.prepare.services import resolve_services

HOST, ALLOC, CONTAINER = "10.0.0.9", "172.26.80.2", "172.17.0.2"
PORTS = (Port("web", HOST, 81, 80), Port("same", HOST, 82, -1), Port("old", HOST, 83, task="t"))


@pytest.mark.parametrize(
    ("network", "mode", "label", "expected"),
    [
        ("bridge", "auto", "web", (HOST, 81)),
        ("bridge", "alloc", "web", (ALLOC, 80)),
        ("bridge", "alloc", "same", (ALLOC, 82)),
        ("bridge", "alloc", "9000", (ALLOC, 9000)),
        ("bridge", "alloc", "", (ALLOC, 0)),
        ("bridge", "driver", "web", (ALLOC, 80)),
        ("host", "host", "old", (HOST, 83)),
        ("host", "driver", "old", (CONTAINER, 6379)),
        ("host", "driver", "web", (CONTAINER, 80)),
        ("host", "driver", "9000", (CONTAINER, 9000)),
    ],
)
def test_an_address_mode(tmp_path, network, mode, label, expected):
    checks = [{"Type": "tcp", "AddressMode": mode}]
    services = [{"PortLabel": label, "AddressMode": mode, "Checks": checks}]
    config = {"image": "redis", "port_map": [{"old": 6379}]}
    task = {"Name": "t", "Driver": "docker", "Config": config, "Services": services}
    group = {"Name": "g", "Networks": [{"Mode": network}], "Tasks": [task], "Services": services}
    job = Job.model_validate({"ID": "j", "TaskGroups": [group]})
    assignment = Assignment("a", "j.g[0]", 0, job, "g", PORTS)
    save_network(tmp_path, NetworkRecord("", "", "", address=ALLOC))
    save_container_address(tmp_path, "t", CONTAINER if network == "host" else "")
    owner = None if mode == "alloc" else assignment.group.task("t")
    [service] = resolve_services(assignment, owner, NodeInfo("n", "n"), tmp_path)
    [check] = service.checks
    assert (service.address, service.port) == (check.address, check.port) == expected
