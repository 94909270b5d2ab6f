"""Which releases of the servers the agent warns about."""

import pytest

from allocward.impl.cluster.membership import is_tested


@pytest.mark.parametrize("build", ["1.6.0", "1.6.3", "1.8.4+ent", "1.10.0-rc.1", "1.11.12"])
def test_a_release_in_the_tested_range(build):
    assert is_tested(build)


@pytest.mark.parametrize("build", ["0.12.0", "1.1.18", "1.5.9", "1.12.0", "1.60.0", "2.0.0", ""])
def test_a_release_outside_it(build):
    assert not is_tested(build)
