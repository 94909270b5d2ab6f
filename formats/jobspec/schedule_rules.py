"""What makes a `periodic` block invalid, and what is worth a note about its schedule."""

from collections.abc import Iterator
from datetime import UTC, datetime

from ..cron import next_launch, schedule, time_zone
from ..job_parts import Periodic
from ..job_support import Found, Where


def schedule_faults(periodic: Periodic) -> Found:
    try:
        time_zone(periodic.time_zone)
    except ValueError as error:
        yield ("Periodic", "TimeZone"), str(error)
    for expression in periodic.crons:
        try:
            schedule(expression)
        except ValueError as error:
            yield _where(periodic), str(error)


def schedule_notes(periodic: Periodic) -> Iterator[tuple[Where, str]]:
    """For a block that has no fault."""
    for expression in periodic.crons:
        notes = schedule(expression).notes
        alone = Periodic(spec=expression, time_zone=periodic.time_zone)
        if next_launch(alone, datetime.now(UTC)) is None:
            notes = [*notes, "this time never comes"]
        yield from ((_where(periodic), f'cron "{expression}": {note}') for note in notes)


def _where(periodic: Periodic) -> Where:
    return "Periodic", "Spec" if periodic.spec else "Specs"
