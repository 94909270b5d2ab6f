"""One allocation's timeline on the page."""

from ...formats.phrases import counted
from ...model.events import EventType as T
from ..conformance.findings import Cite, shown_name
from ..readers.observations import ClockKind, LogSign
from ..readers.times import span, stamp
from .lanes import Lane
from .page_links import Links, escaped, note
from .zones import in_one_zone

LONG_PAUSE = 60

_TONES: dict[str, str] = {
    **dict.fromkeys((T.STARTED, T.RESTARTING, T.RESTART_SIGNALED), "start"),
    **dict.fromkeys((T.TERMINATED, T.KILLED, T.NOT_RESTARTING, T.DRIVER_FAILURE), "end"),
    **dict.fromkeys((T.KILLING, T.SHUTDOWN_DELAY), "stop"),
}


def timeline(links: Links, alloc: str, lanes: list[Lane]) -> str:
    """A column for each task and a row for each step, however far apart the steps are."""
    lanes = sorted(lanes, key=lambda lane: (not lane.task, lane.task))
    marks, zones = in_one_zone([mark for lane in lanes for mark in lane.marks])
    rest = iter(marks)
    lanes = [lane._replace(marks=[next(rest) for _ in lane.marks]) for lane in lanes]
    head = "".join(f"<th>{escaped(lane.task) or '<i>allocation</i>'}</th>" for lane in lanes)
    left_out = sum(lane.left_out for lane in lanes)
    notes = note(zones) + note(f"{counted(left_out, 'observation')} not drawn." * bool(left_out))
    is_open = " open" * (len(links.lines) < 50 or any(map(links.is_cited, lanes)))
    return (
        f'<details class="timeline"{is_open}>'
        f"<summary>{escaped(shown_name(alloc) or 'ID not shown')}</summary>"
        f'<div class="scroll"><table class="lanes"><tr><td></td>{head}</tr>{_rows(links, lanes)}'
        f"</table></div>{notes}</details>"
    )


def _rows(links: Links, lanes: list[Lane]) -> str:
    marks = []
    for column, lane in enumerate(lanes):
        time = float("-inf")
        for mark in lane.marks if lane.task else sorted(lane.marks, key=lambda m: m.time or 0):
            time = max(time, mark.time or 0)
            marks.append((time, column, mark))
    rows, last = [], None
    for time, column, mark in sorted(marks, key=lambda entry: entry[0]):
        if last is not None and time - last >= LONG_PAUSE and mark.clock is not ClockKind.NONE:
            pause = f'<td colspan="{len(lanes)}">{span(time - last)} later</td>'
            rows.append(f'<tr class="pause"><td></td>{pause}</tr>')
        when = stamp(time, mark.clock) if last is None or int(time) != int(last) else ""
        cells = ["<td></td>"] * len(lanes)
        cells[column] = f"<td>{_mark(links, mark)}</td>"
        rows.append(f"<tr><td>{when}</td>{''.join(cells)}</tr>")
        last = time
    return "".join(rows)


def _mark(links: Links, mark: Cite) -> str:
    what, _, detail = mark.label.partition(": ")
    tone = "guilty" if mark.guilty else _TONES.get(what, "")
    is_decisive = links.is_decisive(mark)
    is_told = is_decisive or _TONES.get(what) == "end" or what == LogSign.OTHER_KILLED
    shown = f" <small>{escaped(detail[:60])}</small>" if is_told and detail else ""
    tone += " decisive" * is_decisive
    return (
        f'<a class="mark {tone}" href="{links.link(mark)}" title="{escaped(detail)}">'
        f"{escaped(what[:60])}{shown}</a>"
    )
