"""What the readers make of a paste, before anything is judged."""

from contextlib import closing

from allocward.traces.histories.history import histories
from allocward.traces.readers.inputs import text_document
from allocward.traces.readers.quotes import Quotes
from allocward.traces.replay import observe


def read(text):
    with closing(Quotes()) as quotes:
        return observe(text_document("pasted", text), quotes)[0]


def joined(text):
    return list(histories(read(text)))


def events(text):
    """The type and message of each event, by task, oldest first."""
    return [
        [(step.what, step.seen.text) for step in task.events]
        for history in joined(text)
        for task in history.tasks
    ]


def record(text):
    """The only table of a paste."""
    [snapshot] = read(text).snapshots
    [task] = snapshot.tasks
    return task


def journal(text, tag="nomad[7312]", time="Nov 14 23:13:20"):
    return "".join(f"{time} h1 {tag}: {line}\n" for line in text.splitlines())
