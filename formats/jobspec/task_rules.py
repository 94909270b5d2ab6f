"""What makes a task invalid, beyond the rules that it shares with its group."""

import re
import signal

from .. import exec_config
from ..artifact_source import parse_source
from ..command_line import command_line, work_dir
from ..job import Group, TaskBlock
from ..job_parts import Artifact, Template
from ..job_support import Faults
from ..names import parts_within, task_name_fault
from ..source import suggestion

MIN_MEMORY_MB = 10

_KNOWN_DIRECTORIES = {
    "${NOMAD_TASK_DIR}": "local",
    "${NOMAD_SECRETS_DIR}": "secrets",
    "${NOMAD_ALLOC_DIR}": "../alloc",
}


def task_faults(group: Group, task: TaskBlock) -> Faults:
    if fault := task_name_fault(task.name):
        yield (), f"the task's name {fault}"
    yield from _config_faults(task)
    if task.kill_signal and task.kill_signal not in (signals := signal.Signals.__members__):
        hint = suggestion(task.kill_signal, signals)
        yield ("KillSignal",), f'unknown signal "{task.kill_signal}"{hint}'
    if min(task.kill_timeout, task.shutdown_delay) < 0:
        yield (), "kill_timeout and shutdown_delay cannot be negative"
    for name in task.env:
        if not name or "=" in name or "\0" in name + task.env[name]:
            yield ("Env", name), f'"{name}" cannot be an environment variable'
    yield from _resource_faults(group, task)
    yield from _file_faults(task)


def _config_faults(task: TaskBlock) -> Faults:
    if task.driver == "docker":
        from ..docker_config import invalid

        yield from ((("Config", key), message) for key, message in invalid(task.config))
    elif task.driver == "exec":
        yield from ((where, message, "Config") for where, message in exec_config.faults(task))
    elif task.driver == "raw_exec":
        try:
            command_line(task)
        except ValueError as error:
            yield ("Config", "args" if task.config.get("command") else "command"), str(error)
        try:  # What the node fills in is judged when the task starts.
            work_dir(task, lambda path: "/" if path.startswith("${") else path)
        except ValueError as error:
            yield ("Config", "work_dir"), str(error)


def _resource_faults(group: Group, task: TaskBlock) -> Faults:
    resources, logs = task.resources, task.logs
    if resources.cpu < 0:
        yield ("Resources", "CPU"), "cpu cannot be negative"
    if resources.cores < 0:
        yield ("Resources", "Cores"), "cores cannot be negative"
    elif resources.cores and resources.cpu > 0:
        yield ("Resources", "Cores"), "a task takes either cpu or cores"
    if resources.memory_mb < MIN_MEMORY_MB:
        yield ("Resources", "MemoryMB"), f"memory must be at least {MIN_MEMORY_MB}"
    if 0 < resources.memory_max_mb < resources.memory_mb:
        message = f"memory_max is below memory ({resources.memory_mb})"
        yield ("Resources", "MemoryMaxMB"), message, "Resources.MemoryMB"
    total, disk = logs.max_files * logs.max_file_size_mb, group.ephemeral_disk.size_mb
    if min(logs.max_files, logs.max_file_size_mb) < 1:
        yield ("LogConfig",), "max_files and max_file_size must be at least 1"
    elif total >= disk and not logs.disabled:
        message = f"logs ({total} MB) must take less than ephemeral_disk ({disk} MB)"
        yield ("LogConfig",), message, "LogConfig", "EphemeralDisk.SizeMB"


def _file_faults(task: TaskBlock) -> Faults:
    if task.dispatch_payload and _escapes(task, f"local/{task.dispatch_payload.file}"):
        yield ("DispatchPayload", "File"), _outside(task.dispatch_payload.file)
    for index, artifact in enumerate(task.artifacts):
        for where, message, *needs in _artifact_faults(task, artifact):
            yield ("Artifacts", index, *where), message, *needs
    destinations = set()
    for index, template in enumerate(task.templates):
        if template.destination and template.destination in destinations:
            yield ("Templates", index), f'two templates write "{template.destination}"'
        destinations.add(template.destination)
        for where, message, *needs in _template_faults(task, template):
            yield ("Templates", index, *where), message, *needs


def _artifact_faults(task: TaskBlock, artifact: Artifact) -> Faults:
    if _escapes(task, artifact.destination):
        yield ("RelativeDest",), _outside(artifact.destination)
    # What the node fills in is judged when the task is prepared.
    options = {key: value for key, value in artifact.options.items() if "${" not in value}
    if not artifact.source.startswith("${"):
        try:
            parse_source(re.sub(r"(checksum|archive)=[^&]*\$\{[^&]*", "", artifact.source), options)
        except ValueError as error:
            yield ("GetterSource",), f"artifact: {error}"


def _template_faults(task: TaskBlock, template: Template) -> Faults:
    if not template.destination:
        yield ("DestPath",), "a template needs a destination"
    if bool(template.source) == bool(template.data):
        needs = ("Templates.EmbeddedTmpl", "Templates.SourcePath")
        yield (), "a template takes either data or source", *needs
    for key, path in (("DestPath", template.destination), ("SourcePath", template.source)):
        if _escapes(task, path):
            yield (key,), _outside(path)
    if template.source.startswith("/"):
        yield ("SourcePath",), f'{_outside(template.source)}; use data = file("...")'
    if not re.fullmatch(r"0*[0-7]{1,4}", template.perms):
        yield ("Perms",), f'perms must be octal, such as "0644", not "{template.perms}"'
    yield from _change_faults(template)
    if template.left_delimiter in template.data:
        from ..templates.render import template_faults

        for message in template_faults(template):
            yield ("EmbeddedTmpl",), message, "Templates.LeftDelim", "Templates.RightDelim"


def _change_faults(template: Template) -> Faults:
    if template.splay < 0:
        yield ("Splay",), "splay cannot be negative"
    if template.change_mode != "signal":
        return
    if template.change_signal not in (signals := signal.Signals.__members__):
        hint = suggestion("SIG" + template.change_signal.removeprefix("SIG"), signals)
        yield ("ChangeSignal",), f'unknown signal "{template.change_signal}"{hint}'
    if template.env:
        message = 'a signal cannot change the environment: use change_mode = "restart" with env'
        yield ("ChangeMode",), message


def _escapes(task: TaskBlock, path: str) -> bool:
    for reference, directory in _KNOWN_DIRECTORIES.items():
        if path.startswith(reference):
            path = directory + path.removeprefix(reference)
    return task_name_fault(task.name) is None and parts_within(task.name, path) is None


def _outside(path: str) -> str:
    return f'"{path}" is outside the directories that the task may use'
