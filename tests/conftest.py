import os
import signal

from allocward.properties.lab.nomad import DEAD_DOCKER_HOST
from support.isolation import (
    pytest_runtest_makereport,
    pytest_runtest_protocol,
    pytest_runtest_setup,
)
from support.repeatable import ignore_constants_in_source

__all__ = ["pytest_runtest_makereport", "pytest_runtest_protocol", "pytest_runtest_setup"]

# A network namespace does not hide a Unix socket, and Nomad would dial the machine's Docker.
os.environ["DOCKER_HOST"] = DEAD_DOCKER_HOST

# A shell starts a background job with SIGINT ignored. The commands under test must not inherit it.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

ignore_constants_in_source()
