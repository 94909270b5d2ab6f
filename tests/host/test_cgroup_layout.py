"""Finding the agent's own cgroup, on layouts that this machine may not have."""

import contextlib

import pytest

from allocward.impl.linux import cgroups
from allocward.impl.linux.cgroup_layout import Cgroup, locate

V2 = "30 25 0:26 {} {} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = "31 25 0:27 / /sys/fs/cgroup/{0} rw shared:5 master:1 - cgroup cgroup rw,{0}\n"
DISK = "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"


@pytest.mark.parametrize(
    ("memberships", "mounts", "found"),
    [
        ("0::/a:b.service", V2.format("/", "/cg"), Cgroup("/cg/a:b.service")),
        ("0::/box/inner", V2.format("/box", r"/my\040cg"), Cgroup("/my cg/inner")),
        ("0::/boxer", V2.format("/box", "/cg"), Cgroup()),
        ("0::/../outside", V2.format("/", "/cg"), Cgroup()),
        ("0::/", "", Cgroup()),
        (
            "4:memory:/m\n2:cpu,cpuacct:/c\n0::/",
            V1.format("cpu,cpuacct") + V1.format("memory") + V2.format("/", "/cg/unified"),
            Cgroup("/cg/unified", "/sys/fs/cgroup/memory/m"),
        ),
        ("4:memory:/m", V1.format("memory"), Cgroup(None, "/sys/fs/cgroup/memory/m")),
    ],
)
def test_locate(memberships, mounts, found):
    assert locate(memberships, DISK + mounts) == found


@pytest.mark.parametrize("is_emptied", [True, False])
def test_cpuset_is_handed_out_on_v2_only_by_a_cgroup_that_holds_no_process(
    tmp_path, monkeypatch, is_emptied
):
    """This machine may lack v2's cpuset, so plain files stand for it."""
    own = Cgroup(str(tmp_path), str(tmp_path) if is_emptied else None)
    monkeypatch.setattr(cgroups, "claim_own", lambda keeper: own)
    monkeypatch.setattr(cgroups, "own_cpuset_v1", lambda: None)
    written = []
    monkeypatch.setattr(cgroups, "write", lambda _, name, value: written.append(value))
    with contextlib.nullcontext() if is_emptied else pytest.raises(OSError, match="delegated"):
        cgroups.Cgroups(tmp_path, None).hold_to_cores("alloc/task", "0-1")
    assert written == ["+cpuset", "+cpuset", "0-1"] * is_emptied
