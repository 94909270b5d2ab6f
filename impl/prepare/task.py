"""Make a task ready, and say how to start it."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...formats.assignment import Assignment, NodeInfo
from ...formats.command_line import command_line, work_dir
from ...formats.job import TaskBlock
from ...formats.job_parts import Template
from ...formats.job_support import unsupported
from ...formats.names import task_name_fault
from .accounts import Account, account_of
from .command import find_program
from .confined import Confined
from .environment import Environment, environment_of
from .errors import (
    FAILED_ARTIFACT,
    FAILED_VALIDATION,
    HOOK_FAILED,
    SETUP_FAILURE,
    SHORTAGES,
    PrepareError,
    StepFailed,
    reason,
    stop_if,
)
from .isolation import has_image, host_user
from .layout import make_directories, task_dir
from .records import load_record, rendered_variables, save_record


class LaunchPlan(NamedTuple):
    argv: tuple[str, ...]  # the first is an absolute path, unless it is yet to be found in a root
    env: dict[str, str]
    cwd: Path
    user: Account | None  # None: the agent's


def is_quick(task: TaskBlock) -> bool:
    """Whether preparing the task only makes directories."""
    return not (task.templates or task.artifacts or task.dispatch_payload)


def prepare_task(
    assignment: Assignment,
    task: TaskBlock,
    node: NodeInfo,
    alloc_dir: Path,
    cancelled: threading.Event,
) -> None:
    """Blocks. Call it before every start: what was finished earlier is not done again."""
    _refuse_unsupported(assignment, task)
    files = files_of(task, alloc_dir)
    with _failing_as(SETUP_FAILURE, "failed to build the task directory", recoverable=True):
        make_directories(files.alloc_dir, assignment.group, task, files.owner)
        if not is_quick(task):
            environment = environment_of(assignment, task, node, files.alloc_dir, files.owner)
            _place_files(assignment, task, environment, files, cancelled)


def files_of(task: TaskBlock, alloc_dir: Path) -> Confined:
    owner = None if has_image(task) else account_of(host_user(task))
    return Confined(alloc_dir.absolute(), task.name, owner, is_root=task.driver == "exec")


def task_environment(
    assignment: Assignment, task: TaskBlock, node: NodeInfo, alloc_dir: Path
) -> Environment:
    """After `prepare_task`. Its `variables` are all that the task gets. Raises PrepareError."""
    files = files_of(task, alloc_dir)
    environment = environment_of(assignment, task, node, files.alloc_dir, files.owner)
    rendered = rendered_variables(files.alloc_dir, task)
    for each in filter(None, (environment, environment.on_host)):
        each.variables.update(rendered)
    for name, value in environment.variables.items():
        if not name or "=" in name or "\0" in name or "\0" in value:
            message = f"the environment variable {name!r} cannot be passed to a process"
            raise PrepareError(message, False, FAILED_VALIDATION)
    return environment


def launch_plan(
    assignment: Assignment, task: TaskBlock, node: NodeInfo, alloc_dir: Path
) -> LaunchPlan:
    """Quick, and needs nothing that `prepare_task` left in memory."""
    files = files_of(task, alloc_dir)
    environment = task_environment(assignment, task, node, alloc_dir)
    (command, *args), named = filled_command(task, environment)
    cwd = Path(named) if named else task_dir(files.alloc_dir, task.name)
    argv = (find_program(command, files), *args)
    return LaunchPlan(argv, environment.variables, cwd, files.owner)


def filled_command(task: TaskBlock, environment: Environment) -> tuple[tuple[str, ...], str]:
    """The command with its arguments, and the `work_dir` if there is one."""
    try:
        words = tuple(environment.fill_config(word) for word in command_line(task))
        cwd = work_dir(task, environment.fill_config)
    except ValueError as error:
        raise PrepareError(str(error), False, FAILED_VALIDATION) from None
    if any("\0" in word for word in words):
        raise PrepareError("an argument holds a NUL character", False, FAILED_VALIDATION)
    return words, cwd


def _refuse_unsupported(assignment: Assignment, task: TaskBlock) -> None:
    if fault := task_name_fault(task.name):
        raise PrepareError(f"the task's name {fault}", False, FAILED_VALIDATION)
    if features := unsupported(assignment.group, task):
        message = f"allocward does not support {', '.join(features)}"
        raise PrepareError(message, False, FAILED_VALIDATION)


def _place_files(
    assignment: Assignment,
    task: TaskBlock,
    environment: Environment,
    files: Confined,
    cancelled: threading.Event,
) -> None:
    """In Nomad's order, since a template's source may be the payload or part of an artifact."""
    record = load_record(files.alloc_dir, task.name)
    if task.dispatch_payload and assignment.job.payload and not record.payload:
        with _failing_as(HOOK_FAILED, "dispatch_payload", recoverable=False):
            name = task.dispatch_payload.file
            files.write(files.checked(f"local/{name}", name), [assignment.job.payload], 0o644)
        record.payload = True
        save_record(files.alloc_dir, task.name, record)
    for artifact in task.artifacts[record.artifacts :]:
        from .artifacts import fetch_artifact, shown_source

        stop_if(cancelled)
        what = f'failed to download artifact "{shown_source(artifact.source)}"'
        with _failing_as(FAILED_ARTIFACT, what, recoverable=True):
            fetch_artifact(artifact, environment, files, cancelled)
        record.artifacts += 1
        save_record(files.alloc_dir, task.name, record)
    if task.templates and (task.restart.render_templates or not record.templates):
        from .templates import place_template

        states = []
        for template in task.templates:
            stop_if(cancelled)
            with template_step(template):
                states.append(place_template(template, environment, files))
        record.merge_template_env(states)
        record.template_states = states if any(state.reads_data for state in states) else []
        record.templates = True
        save_record(files.alloc_dir, task.name, record)


def template_step(template: Template) -> contextlib.AbstractContextManager[None]:
    return _failing_as(HOOK_FAILED, f'template "{template.destination}"', recoverable=False)


@contextlib.contextmanager
def _failing_as(event_type: str, what: str, *, recoverable: bool) -> Iterator[None]:
    try:
        yield
    except (OSError, StepFailed, UnicodeError) as error:
        may_pass = recoverable or getattr(error, "errno", None) in SHORTAGES
        raise PrepareError(f"{what}: {reason(error)}", may_pass, event_type) from error
