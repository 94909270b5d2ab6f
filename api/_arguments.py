"""Checking the plain arguments of a user's call."""

import secrets
from collections.abc import Iterable, Mapping
from math import isnan
from numbers import Real
from typing import Any

from ..formats.errors import InputError
from ..properties.spec.describe import one_of
from ..properties.steps import FAULT_NAMES


def given_limit(time_limit: float | None) -> float | None:
    if time_limit is not None and (not isinstance(time_limit, Real) or isnan(time_limit)):
        raise InputError("`time_limit` takes a number of seconds")
    return time_limit


def given_faults(faults: Iterable[str] | None) -> list[str] | None:
    if faults is None:
        return None
    return [one_of(FAULT_NAMES, name, "fault") for name in listed(faults, "faults")]


def given_seed(examples: int, seed: int | None) -> int:
    if type(examples) is not int or examples < 1:
        raise InputError("`examples` takes a whole number, 1 or more")
    if seed is not None and type(seed) is not int:
        raise InputError("`seed` takes a whole number")
    return secrets.randbits(32) if seed is None else seed


def listed(given: Iterable[Any], name: str) -> list[Any]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"`{name}` takes a list")
    return list(given)
