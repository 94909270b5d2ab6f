"""The names of a task's log files, which are Nomad's: `TASK.stdout.0`, `TASK.stdout.1`, ..."""

import os

STREAMS = ("stdout", "stderr")


def kept_indexes(directory: str | os.PathLike[str], stem: str) -> list[int]:
    """The numbers of the files `STEM.N` that exist, oldest first."""
    try:
        names = [name.rpartition(".") for name in os.listdir(directory)]
    except FileNotFoundError:
        return []
    return sorted(int(n) for start, _, n in names if start == stem and n.isascii() and n.isdigit())
