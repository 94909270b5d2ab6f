"""`gc`: collect the finished allocations now."""

import argparse

from ..formats.errors import Inconclusive
from ..formats.phrases import counted
from ..impl.control.client import ask
from . import exits
from .agent_options import add_data_dir, data_dir


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_dir(parser)


def run(args: argparse.Namespace) -> int:
    answer = ask(data_dir(args), "gc")
    print(f"Collected {counted(answer['collected'], 'finished allocation')}.")
    failed = answer.get("failed", {})  # An older agent does not say.
    problems = [f"allocation {key[:8]} is not collected: {why}" for key, why in failed.items()]
    if slow := answer["left"] - len(failed):
        problems.append(f"the files of {slow} more are still being removed")
    if problems:
        raise Inconclusive("\n".join(problems))
    return exits.HOLDS
