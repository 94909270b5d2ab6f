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
"""No monitor or configuration was made to catch these."""

BY_NAME = {mutant.name: mutant for mutant in (*FIRST, *SECOND)}

_DATA = Path(__file__).parents[1] / "data"
SECOND_SURVIVORS = _DATA / "surviving-code-mutants.txt"


def first_survivors():
    """Each with the reason why it breaks no invariant."""
    with (_DATA / "surviving-mutants.tsv").open() as table:
        return {row["mutant"]: row["reason"] for row in csv.DictReader(table, delimiter="\t")}


def second_survivors():
    return set(SECOND_SURVIVORS.read_text().splitlines())
