"""One task's events in each form in which people paste them, and ways to get them wrong."""

import json

from support import pastes

_WEB = "%b %d, '%y %H:%M:%S +0000"


def _table(events, state):
    return pastes.task(events, state)


def _rows(events, _):
    return pastes.rows(events)


def _status(events, state):
    client = "complete" if state == "dead" else state
    return pastes.status(client, "stop" if state == "dead" else "run", _table(events, state))


def _web_page(events, _):
    return pastes.rows(events, _WEB, " | ")


def _web_cells(events, _):
    return pastes.rows(events, _WEB, "\n")


def _api(events, state):
    client = "complete" if state == "dead" else state
    desired = "stop" if state == "dead" else "run"
    return json.dumps(pastes.allocation(client, desired, 9, {"web": (state, events)}), indent=2)


def _log(events, _):
    return pastes.logged(events)


def _journal(events, _):
    lines = pastes.logged(events).splitlines()
    return "".join(f"Nov 14 22:13:20 h1 nomad[77]: {line}\n" for line in lines)


def _json_log(events, _):
    head = {"@level": "info", "@message": "Task event", "@module": pastes.RUNNER}
    names = {"alloc_id": pastes.ID, "failed": False, "task": "web"}
    records = (
        head | {"@timestamp": pastes.precisely(at)} | names | {"msg": text, "type": what}
        for at, what, text in events
    )
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


LISTS = (_status, _table, _rows, _web_page, _web_cells, _api)
LOGS = (_log, _journal, _json_log)
FORMS = (*LISTS, *LOGS)
WITHOUT_STATE = (_rows, _web_page, _web_cells, *LOGS)


def dropped(events, at):
    return [*events[:at], *events[at + 1 :]]


def doubled(events, at):
    """A second later, since a log that holds a line twice is read as holding it once."""
    time, *rest = events[at]
    return [*events[: at + 1], (time + 1, *rest), *_later(events[at + 1 :], 1)]


def swapped(events, at):
    """With the next. Each takes the other's time."""
    (first, *one), (second, *other) = events[at : at + 2]
    return [*events[:at], (first, *other), (second, *one), *events[at + 2 :]]


def delayed(events, at):
    """By three hours, and so is all that follows."""
    return [*events[:at], *_later(events[at:], 3 * 3600)]


def _later(events, seconds):
    return [(time + seconds, *rest) for time, *rest in events]


CHANGES = (dropped, doubled, swapped, delayed)
