"""What has been prepared for a task, so that a restart neither repeats nor forgets it."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ...formats.job import TaskBlock
from .layout import records_dir

VERSION = 2
"""Version 1 has no `template_states`."""


@dataclass(slots=True)
class TemplateState:
    reads_data: bool = False
    source: str = ""  # the text of its source file, if it reads data
    is_placed: bool = False
    env: dict[str, str] = field(default_factory=dict)
    inputs: str = ""  # a digest of the data that its file was rendered from
    digest: str = ""  # of its file, as it was written
    is_pending: bool = False  # The task is owed a restart or a signal.


@dataclass(slots=True)
class Progress:
    payload: bool = False
    artifacts: int = 0  # how many of the task's artifacts, in order, are in place
    templates: bool = False
    template_env: dict[str, str] = field(default_factory=dict)
    template_states: list[TemplateState] = field(default_factory=list)  # only if any reads data

    def merge_template_env(self, states: list[TemplateState]) -> None:
        self.template_env = {name: value for each in states for name, value in each.env.items()}


def load_record(alloc_dir: Path, task: str) -> Progress:
    """A record that cannot be used only costs the work again. Raises OSError if it is unread."""
    try:
        fields = json.loads((records_dir(alloc_dir) / f"{task}.json").read_bytes())
        if fields.pop("version") not in (1, VERSION):
            return Progress()
        states = [TemplateState(**state) for state in fields.pop("template_states", ())]
        return Progress(**fields, template_states=states)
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
    with partial.open("w") as file:
        json.dump({"version": VERSION} | asdict(record), file)
        if record.template_states:  # A power cut must not leave it behind the files.
            file.flush()
            os.fsync(file.fileno())
    os.replace(partial, directory / f"{task}.json")
