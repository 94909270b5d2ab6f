"""Makes a seed of Hypothesis give the same runs in any process, and after any edit."""

from hypothesis.internal.conjecture import providers


def ignore_constants_in_source():
    """It otherwise draws the constants of whichever modules are loaded, and has no such setting."""
    assert providers._get_local_constants
    none = providers.Constants()
    providers._get_local_constants = lambda: none
