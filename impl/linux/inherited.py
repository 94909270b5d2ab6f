"""The agent changes two settings of its own process. Its tasks get them as they were."""

import functools
import os
from typing import NamedTuple

from ..keeper import kernel


class Inherited(NamedTuple):
    descriptors: int  # the soft limit
    umask: int


@functools.cache  # A second host in this process would take the new values for the original ones.
def settle_process() -> Inherited:
    return Inherited(kernel.raise_descriptor_limit(), os.umask(kernel.UMASK))
