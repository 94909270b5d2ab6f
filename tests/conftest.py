import signal

from support.isolation import pytest_runtest_protocol, pytest_runtest_setup

__all__ = ["pytest_runtest_protocol", "pytest_runtest_setup"]

# A shell starts a background job with SIGINT ignored. The commands under test must not inherit it.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
