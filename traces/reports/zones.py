"""Lines that are shown together, with their times in one zone where the evidence allows it."""

from dataclasses import replace

from ..conformance.findings import Cite
from ..histories.history import zone_offset
from ..readers.observations import ClockKind

_MAX_COMPARED = 200
_UNKNOWN = "Times without a Z are in an unknown zone, so they cannot be held against the others."


def in_one_zone(cites: list[Cite]) -> tuple[list[Cite], str]:
    """The lines, and a sentence on their zones if they differ."""
    zoned, local, yearless = (
        [one.time for one in cites if one.clock is clock and one.time][:_MAX_COMPARED]
        for clock in (ClockKind.ZONED, ClockKind.LOCAL, ClockKind.YEARLESS)
    )
    if not zoned or not (local or yearless):
        return cites, ""
    offsets = {zone_offset(one, other) for one in local for other in zoned} - {None}
    if len(offsets) != 1:
        return cites, _UNKNOWN
    offset = offsets.pop() or 0
    first = next(one for one in cites if one.clock is ClockKind.LOCAL)
    hours, minutes = divmod(abs(offset) // 60, 60)
    note = (
        f"Times are in UTC. Line {first.line} of {first.file.rpartition('/')[2]} names no zone, "
        f"and is taken as UTC{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}, the one zone in "
        "which it fits the other lines."
    )
    return [_shifted(one, offset) for one in cites], note


def _shifted(one: Cite, offset: int) -> Cite:
    if one.clock is not ClockKind.LOCAL or one.time is None:
        return one
    return replace(one, time=one.time - offset, clock=ClockKind.ZONED)
