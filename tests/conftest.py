from support.isolation import pytest_runtest_protocol, pytest_runtest_setup

__all__ = ["pytest_runtest_protocol", "pytest_runtest_setup"]
