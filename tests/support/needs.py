"""A test skips where a real part is missing, and says why. In CI it fails instead."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def need(present, what):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must have {what}")
    pytest.skip(f"needs {what}")


def need_program(name):
    path = shutil.which(name)
    need(path, f"the `{name}` program on PATH")
    return path
