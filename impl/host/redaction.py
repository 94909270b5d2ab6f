"""Keeps what templates have put into a task's environment out of its events.

A command, image or path that fails is quoted with its `${...}` filled in, and that may be a secret.
"""

import re
from pathlib import Path

from ...formats.job import TaskBlock
from ...model.events import Event
from ..ports import Post
from ..prepare.records import rendered_variables

SHORTEST_SECRET = 4
"""Shorter values would be found in any sentence."""


def redacting(post: Post, alloc_dir: Path, task: TaskBlock | None) -> Post:
    if not (task and any(each.env and each.may_read_data for each in task.templates)):
        return post

    def post_redacted(alloc_id: str, event: Event) -> None:
        if notice := event.notice:
            message = _redacted(notice.message, alloc_dir, task)
            event = event._replace(notice=notice._replace(message=message))
        post(alloc_id, event)

    return post_redacted


def _redacted(message: str, alloc_dir: Path, task: TaskBlock) -> str:
    try:
        values = rendered_variables(alloc_dir, task).values()
    except OSError:
        return "the cause is left out, since it may show a variable's value"
    secrets = sorted((each for each in values if len(each) >= SHORTEST_SECRET), key=len)
    return (
        re.sub("|".join(map(re.escape, secrets[::-1])), "[redacted]", message)
        if secrets
        else message
    )
