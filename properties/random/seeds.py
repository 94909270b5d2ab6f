"""Makes a seed of Hypothesis give the same runs, whatever else the process has imported."""

from contextlib import AbstractContextManager
from unittest import mock

import hypothesis
from hypothesis.internal.conjecture import providers


def seeded(examples: int, stateful_step_count: int = 1) -> hypothesis.settings:
    """It only generates, whatever profile the caller has loaded."""
    return hypothesis.settings(
        max_examples=examples,
        stateful_step_count=stateful_step_count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )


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
