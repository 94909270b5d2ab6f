"""What `allocward agent` makes of its flags, without starting it."""

import argparse

from allocward.cli import agent
from allocward.cli.agent_setup import read_setup


def setup_of(*flags):
    parser = argparse.ArgumentParser()
    agent.configure(parser)
    return read_setup(parser.parse_args([str(flag) for flag in flags]))
