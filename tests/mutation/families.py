"""The two families of mutants, and the survivors that are on record for each."""

import csv
from pathlib import Path

from allocward.model.machine import SOUND

from .code_mutants import code_mutants
from .mutant import SIDE_TABLES
from .row_mutants import row_mutants

FIRST = row_mutants(SOUND.tables)
"""The monitors were strengthened against these."""

SECOND = [*code_mutants(), *row_mutants(SIDE_TABLES)]
"""No monitor or configuration was made to catch these, but for two of the deployment rows."""

BY_NAME = {mutant.name: mutant for mutant in (*FIRST, *SECOND)}

_DATA = Path(__file__).parents[1] / "data"
SECOND_SURVIVORS = _DATA / "surviving-code-mutants.txt"


def first_survivors():
    second = {mutant.name for mutant in SECOND}
    return {name: reason for name, reason in reasons().items() if name not in second}


def reasons():
    """Why a survivor breaks nothing: for the first family, and for deployments and health."""
    with (_DATA / "surviving-mutants.tsv").open() as table:
        return {row["mutant"]: row["reason"] for row in csv.DictReader(table, delimiter="\t")}


def second_survivors():
    return set(SECOND_SURVIVORS.read_text().splitlines())
