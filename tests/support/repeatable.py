"""Makes a seed of Hypothesis give the same runs in any process, and after any edit."""

import hypothesis
from hypothesis.internal.conjecture import providers


def ignore_constants_in_source():
    """It otherwise draws the constants of whichever modules are loaded, and has no such setting."""
    if hypothesis.__version_info__ < (6, 131):  # It draws none yet.
        return
    assert providers._get_local_constants
    none = providers.Constants()
    providers._get_local_constants = lambda: none
