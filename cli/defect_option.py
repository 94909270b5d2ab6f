"""`--defect`, apart from the stories, which `spec` has no need to import."""

import argparse

from ..model.machine import SOUND, Machine
from ..properties.defects import DEFECTS


def add_defect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--defect",
        choices=DEFECTS,
        metavar="NAME",
        help=f"put one of Nomad's bugs back: {', '.join(DEFECTS)}",
    )


def machine_for(defect: str | None) -> Machine:
    return DEFECTS[defect].machine if defect else SOUND
