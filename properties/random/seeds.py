"""Makes a seed of Hypothesis give the same runs, whatever else the process has imported."""

from contextlib import AbstractContextManager
from unittest import mock

from hypothesis.internal.conjecture import providers


def without_constants_from_source() -> AbstractContextManager[object]:
    """It otherwise draws the constants of whichever modules are loaded, and has no such setting.

    These names are private. If a release drops them, this does nothing, and a test says so.
    """
    return mock.patch.multiple(
        providers,
        create=True,
        _get_local_constants=lambda: type(providers.GLOBAL_CONSTANTS)(),
        CONSTANTS_CACHE={},
    )
