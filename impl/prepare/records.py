"""What has been prepared for a task, so that a restart neither repeats nor forgets it."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...formats.job import TaskBlock
from .layout import records_dir

VERSION = 1


@dataclass(slots=True)
class Progress:
    payload: bool = False
    artifacts: int = 0  # how many of the task's artifacts, in order, are in place
    templates: bool = False
    template_env: dict[str, str] = field(default_factory=dict)


def load_record(alloc_dir: Path, task: str) -> Progress:
    """A record that cannot be used only costs the work again. Raises OSError if it is unread."""
    try:
        fields = json.loads((records_dir(alloc_dir) / f"{task}.json").read_bytes())
        return Progress(**fields) if fields.pop("version") == VERSION else Progress()
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        return Progress()


def rendered_variables(alloc_dir: Path, task: TaskBlock | None) -> dict[str, str]:
    """What the task's `env = true` templates have set."""
    if task and any(template.env for template in task.templates):
        return load_record(alloc_dir, task.name).template_env
    return {}


def save_record(alloc_dir: Path, task: str, record: Progress) -> None:
    directory = records_dir(alloc_dir)
    directory.mkdir(mode=0o700, exist_ok=True)
    partial = directory / f"{task}.partial"
    partial.write_text(json.dumps({"version": VERSION} | asdict(record)))
    os.replace(partial, directory / f"{task}.json")
