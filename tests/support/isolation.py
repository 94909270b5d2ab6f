"""`@pytest.mark.isolated` runs a test, fixtures and all, in a fork inside private namespaces.

There it is root, sees only loopback and its own processes, and may write `ns_last_pid`. Whatever it
leaves running dies with it, and a cgroup that it leaves is removed and fails it.
A test marked `nomad` is isolated too, and needs the `nomad` program.
So is one marked `docker`, which may start a `LabEngine`.
A fixture of a wider scope that only isolated tests use is made anew for each of them.
"""

import os
import pickle
import signal
import tempfile
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from allocward.impl.linux.cgroup_layout import LEAF, write
from allocward.properties.lab import namespaces
from allocward.properties.lab.cgroups import NoCgroups, sweep_until_end, why_no_client
from allocward.properties.lab.engine import why_no_engine
from allocward.properties.lab.program import nomad_release
from allocward.properties.worlds.sandbox import cgroups
from support.needs import need, need_program

TEARDOWN_SECONDS = 30


def need_namespaces():
    reason = namespaces.why_unavailable()
    need(reason is None, f"private namespaces ({reason})")


def need_nomad_client():
    need_program("nomad")
    reason = why_no_client() if nomad_release() >= (1, 7) else None
    need(reason is None, f"cgroups ({reason})")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("nomad"):
        need_program("nomad")
    if item.get_closest_marker("nomad_subject"):
        need_nomad_client()
    if item.get_closest_marker("docker"):
        reason = why_no_engine()
        need(reason is None, f"a Docker engine ({reason})")
    if _is_isolated(item):
        need_namespaces()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    if not _is_isolated(item) or namespaces.why_unavailable():
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in _reports_from_fork(item):
        item.ihook.pytest_runtest_logreport(report=report)
    item.session._setupstate.teardown_exact(nextitem)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call):
    """Only once a test starts a client is it known to need cgroups."""
    if call.excinfo and call.excinfo.errisinstance(NoCgroups):
        what = f"cgroups ({call.excinfo.value})"
        call.excinfo = pytest.CallInfo.from_call(lambda: need(False, what), call.when).excinfo


def _is_isolated(item):
    return any(item.get_closest_marker(name) for name in ("isolated", "nomad", "docker"))


def _reports_from_fork(item):
    config = item.config
    config._tmp_path_factory.getbasetemp()  # Or each fork would make one, and clear older ones.
    # pytest-timeout's alarm moves into the fork, where it shows what hung.
    timeout, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    with tempfile.TemporaryFile() as results, cgroups.for_one_run() as cgroup:
        pid = namespaces.fork_isolated(lambda: _run_and_save(item, timeout, results, cgroup))
        status = _wait(pid, timeout + TEARDOWN_SECONDS if timeout else float("inf"))
        if status != 0:
            message = f"the isolated test's process ended with status {status} before its report"
            return [_failure(item, message, "call")]
        results.seek(0)
        saved = pickle.load(results)
        left = [path for own in cgroup.directories for path in Path(own).glob("*/")]
    reports = [config.hook.pytest_report_from_serializable(config=config, data=d) for d in saved]
    if left := [str(path) for path in left if path.name != LEAF]:
        reports.append(_failure(item, f"the test left cgroups behind: {left}", "teardown"))
    return reports


def _run_and_save(item, timeout, results, cgroup):
    for directory in cgroup.directories:
        write(directory, "cgroup.procs", 0)
    signal.setitimer(signal.ITIMER_REAL, timeout)
    for finalizers, _ in item.session._setupstate.stack.values():
        finalizers.clear()  # Inherited fixtures are the parent's to tear down.
    reports = runtestprotocol(item, log=False, nextitem=None)
    serialize = item.config.hook.pytest_report_to_serializable
    pickle.dump([serialize(config=item.config, report=report) for report in reports], results)
    results.flush()
    return 0


def _wait(pid, timeout):
    try:
        sweep_until_end(pid, timeout)
    finally:
        os.kill(pid, signal.SIGKILL)  # It is our child, so the PID is its own until we wait.
        _, status = os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(status)


def _failure(item, message, when):
    return pytest.TestReport(item.nodeid, item.location, {}, "failed", message, when)
