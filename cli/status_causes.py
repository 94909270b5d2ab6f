"""Why tasks are in trouble, in replay's words. Slow to import, so `status` does that only then."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from ..traces.causes.advice import advise
from ..traces.causes.allocations import explain
from ..traces.causes.explanation import MAX_MESSAGE, Explanation, Rank
from ..traces.causes.surroundings import Surroundings
from ..traces.conformance.tolerances import GRACE
from ..traces.histories.history import histories
from ..traces.readers.inputs import json_document
from ..traces.readers.quotes import Quotes
from ..traces.replay import observe
from .plain import check_answer

_OUR_COMMANDS = ("nomad alloc logs ", "nomad alloc checks ", "nomad var list")


def explanations(allocation: dict[str, Any], *, with_past: bool) -> list[dict[str, Any]]:
    """The root cause first. `with_past` adds the trouble that a task has got over."""
    found = sorted(_explained(allocation), key=lambda one: one.rank)
    return [
        {
            "alloc": allocation["ID"],
            "task": one.target.task,
            "state": str(one.state),
            "cause": one.cause,
            "advice": one.advice,
            "commands": [
                line.replace("nomad", "allocward", 1)
                for line, _ in one.commands
                if line.startswith(_OUR_COMMANDS)
            ],
        }
        for one in found
        if with_past or one.rank is not Rank.RECOVERED
    ]


def _explained(allocation: dict[str, Any]) -> Iterator[Explanation]:
    """A check's result names no allocation, so each is read by itself."""
    checks = map(_as_evidence, allocation["Checks"])
    document = json_document("status", map(json.dumps, [allocation, *checks]))
    with closing(Quotes()) as quotes:
        evidence = observe([document], quotes)[0]
    # Replay passes over a wait that it knows to be short. Here the question has been asked.
    if (age := time.time() - allocation["ModifyTime"] / 1e9) > GRACE:
        for snapshot in evidence.snapshots:
            snapshot.modified_ago = age
    around = Surroundings(evidence)
    for history in histories(evidence):
        for one in explain(history, around):
            advise(one)
            yield one


def _as_evidence(check: dict[str, Any]) -> dict[str, Any]:
    """Its second is rounded up, or it could seem to be from before the task's start."""
    output = check_answer(check["StatusCode"], check["Output"], MAX_MESSAGE)
    return check | {"Output": output, "Timestamp": check["Timestamp"] + 1}
