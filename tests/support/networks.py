"""Bridge mode on real plugins and iptables. For isolated tests only."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from allocward.formats.node_offers import CNI_PLUGINS, BridgeOptions
from allocward.impl.network import leases, namespace
from allocward.impl.network.plugins import why_no_bridge
from allocward.properties.lab import namespaces
from support.needs import need

REAL = os.pathsep.join(BridgeOptions().cni_path)
HANG = "sleep 9001 & exec sleep 9002"
SHARED_CHAINS = re.compile(r"(-N|.* -j) CNI-(FORWARD|HOSTPORT-\w+)$|-A CNI-HOSTPORT-(MASQ|SETMARK)")


def sh(script):
    return subprocess.check_output(f"PATH=$PATH:/usr/sbin:/sbin; {script}", shell=True, text=True)


@pytest.fixture
def own_machine():
    """What agents share on a machine is this test's alone."""
    reason = why_no_bridge(BridgeOptions().cni_path)
    need(namespaces.is_real_root() and not reason, f"root and the CNI plugins ({reason})")
    assert not namespaces.other_interfaces()
    sh("mount -n -t tmpfs tmpfs /run && mount -n -t tmpfs tmpfs /var/lib")


def plugins_with(folder, **scripts):
    """The real plugins, but for these, in whose scripts $REAL is the real one."""
    folder.mkdir()
    for name in CNI_PLUGINS:
        real = shutil.which(name, path=REAL)
        script = scripts.get(name, 'exec "$REAL"')
        (folder / name).write_text(f"#!/bin/sh\nREAL={real}\n{script}\n")
        (folder / name).chmod(0o755)
    return (str(folder),)


def traces():
    """All that the kernel and the disk hold of bridge mode, but for the plugins' shared chains."""
    links = [link["ifname"] for link in json.loads(sh("ip -json link"))]
    rules = sh("iptables -S && iptables -t nat -S").splitlines()
    return [
        *(name for name in links if name.startswith(("veth", "allocward"))),
        *(r for r in rules if re.search("CNI-|ALLOCWARD", r) and not SHARED_CHAINS.match(r)),
        *re.findall(r"/run/netns/\S+", Path("/proc/self/mounts").read_text()),
        *map(str, namespace.DIRECTORY.glob("*")),
        *map(str, leases.DIRECTORY.glob("[0-9]*")),
    ]
