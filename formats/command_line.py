"""What the `config` of `raw_exec` and of `exec` have in common."""

from collections.abc import Callable
from decimal import Decimal

from .job import TaskBlock


def command_line(task: TaskBlock) -> list[str]:
    """The command and its arguments as text. Raises ValueError if the config holds none."""
    command, args = task.config.get("command"), task.config.get("args")
    if command is None or command == "":
        raise ValueError(f'{task.driver} needs a "command" in its config')
    if not isinstance(args, list | None):
        raise ValueError('"args" must be a list, such as ["-c", "echo hi"]')
    return [_word(word) for word in (command, *(args or ()))]


def work_dir(task: TaskBlock, fill: Callable[[str], str]) -> str:
    """Empty if the task names none. Raises ValueError unless it is an absolute path."""
    given = task.config.get("work_dir")
    if given is None or given == "":
        return ""
    if not isinstance(given, str) or not (path := fill(given)).startswith("/") or "\0" in path:
        raise ValueError('"work_dir" must be an absolute path')
    return path


def _word(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f")
    if isinstance(value, str | int):
        return str(value)
    raise ValueError('"command" and each of "args" must be a string')
