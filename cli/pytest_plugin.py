"""The fixture `allocward_rig`. pytest loads this in every run, so it imports next to nothing.

def test_our_supervisor(allocward_rig):
    allocward_rig(OurSubject)
"""

import sys
from collections.abc import Callable
from typing import Any

import pytest

FIXTURE = "allocward_rig"
DEFAULT_RUNS = 10

_RESULTS: pytest.StashKey[dict[object, Any]] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("allocward", f"the fixture {FIXTURE}")
    group.addoption(
        "--allocward-seed", type=int, metavar="N", help="default: a random one, which is shown"
    )
    group.addoption(
        "--allocward-runs",
        type=int,
        metavar="N",
        help=f"random runs for each subject (default: {DEFAULT_RUNS})",
    )
    group.addoption(
        "--allocward-artifacts",
        default="allocward-artifacts",
        metavar="DIR",
        help="where a failure leaves its folder (default: %(default)s)",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if FIXTURE in metafunc.fixturenames:
        from ..model.invariants import Invariant

        # With `--dist loadgroup`, one process of pytest-xdist makes the runs for all the cases.
        has_xdist = metafunc.config.pluginmanager.hasplugin("xdist")
        marks = [pytest.mark.xdist_group(metafunc.definition.name)] if has_xdist else []
        cases = [pytest.param(str(each), marks=marks) for each in Invariant]
        metafunc.parametrize(FIXTURE, cases, indirect=True)


@pytest.fixture(name=FIXTURE)
def _rig(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Call it with a subject's class. The test becomes one case for each invariant.

    It also takes `examples`, `seed`, `jobs` and `faults`, or else a `scenario`.
    """
    if sys.platform != "linux":
        pytest.skip("allocward's rig needs Linux")
    from .pytest_rig import RigFixture

    return RigFixture(request, request.config.stash.setdefault(_RESULTS, {}), DEFAULT_RUNS)
