"""The fixture `allocward_rig`. pytest loads this in every run, so it imports next to nothing.

def test_our_supervisor(allocward_rig):
    allocward_rig(OurSubject)
"""

import sys
from collections.abc import Callable, Generator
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
        "--allocward-require",
        action="store_true",
        help="fail instead of skipping where the rig cannot run",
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


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    result = yield
    if not getattr(pyfuncitem.funcargs.get(FIXTURE), "is_used", True):
        pytest.fail(f"the test takes {FIXTURE}, and never calls it", pytrace=False)
    return result


@pytest.fixture(name=FIXTURE)
def _rig(request: pytest.FixtureRequest) -> Callable[..., None]:
    """Call it with a subject's class. The test becomes one case for each invariant.

    It also takes `examples`, `seed`, `jobs` and `faults`, or else a `scenario`.
    """
    if reason := _why_no_rig():
        if request.config.option.allocward_require:
            pytest.fail(f"allocward's rig cannot run here: {reason}", pytrace=False)
        pytest.skip(f"allocward's rig cannot run here: {reason}")
    if not hasattr(request, "param"):
        pytest.fail(f"name {FIXTURE} among the test's arguments", pytrace=False)
    from .pytest_rig import RigFixture

    return RigFixture(request, request.config.stash.setdefault(_RESULTS, {}), DEFAULT_RUNS)


def _why_no_rig() -> str | None:
    if sys.platform != "linux":
        return "it needs Linux"
    from ..properties.lab import namespaces

    return namespaces.why_unavailable()
