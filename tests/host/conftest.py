import pytest

from allocward.impl.linux import cgroups
from allocward.impl.linux.cgroup_layout import Cgroup
from support.host_bench import Bench
from support.needs import need


@pytest.fixture
def closed_bench(tmp_path):
    """For tests that set something up before the host starts."""
    bench = Bench(tmp_path / "data")
    yield bench
    errors = bench.keeper_dir / "errors"
    crashes = errors.read_text() if errors.exists() else ""
    if bench.held:
        bench.clear()
    bench.close()
    bench.loop.close()
    assert not bench.errors
    assert not crashes


@pytest.fixture
def bench(closed_bench):
    closed_bench.open()
    return closed_bench


@pytest.fixture
def contained(bench):
    need(bench.cgroup_home().memory, "a writable memory cgroup")
    return bench


@pytest.fixture
def uncontained(closed_bench, monkeypatch):
    monkeypatch.setattr(cgroups, "claim_own", lambda keeper: Cgroup())
    closed_bench.open()
    return closed_bench
