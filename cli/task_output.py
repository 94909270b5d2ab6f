"""Prints what a task has written."""

import codecs
from collections.abc import Callable
from typing import TextIO

from .plain import tamed


def output_writer(out: TextIO, *, as_is: bool = False) -> Callable[[bytes], None]:
    """A pipe or a file gets the very bytes."""
    is_tamed = out.isatty() and not as_is
    decoder = codecs.getincrementaldecoder("utf-8")("replace") if is_tamed else None

    def write(data: bytes) -> None:
        out.buffer.write(tamed(decoder.decode(data)).encode() if decoder else data)
        out.buffer.flush()

    return write
