"""Render a task's templates. Nothing that they read can change, so each is rendered once."""

from ...formats.env_file import parse_env
from ...formats.go_text import MAX_TEXT_LENGTH
from ...formats.job_parts import Template
from .confined import Confined
from .environment import Environment
from .errors import StepFailed


def render_template(
    template: Template, environment: Environment, files: Confined
) -> dict[str, str]:
    """Write the file, and return the variables that it sets."""
    destination = files.locate(environment.fill_path(template.destination))
    text = template.data
    if template.source:
        text = _read(environment.fill_path(template.source), files)
    try:
        if template.left_delimiter in text:
            from ...formats.templates.render import render
            from .interfaces import interface_addresses

            rendered = render(template, text, environment.lookup, interface_addresses)
            if rendered.text is None:
                raise StepFailed("the services or variables that it reads are not known")
            text = rendered.text
        variables = parse_env(text) if template.env else {}
        mode = int(template.perms, 8)
    except ValueError as error:
        raise StepFailed(str(error)) from None
    uid, gid = (None if own is None or own < 0 else own for own in (template.uid, template.gid))
    files.write(destination, [text.encode(errors="surrogateescape")], mode, ids=(uid, gid))
    return variables


def _read(source: str, files: Confined) -> str:
    try:
        with files.open(files.locate(source)) as file:
            content = file.read(MAX_TEXT_LENGTH + 1)
    except FileNotFoundError:
        raise StepFailed(f'its source "{source}" is not in the task\'s directory') from None
    if len(content) > MAX_TEXT_LENGTH:
        raise StepFailed(f'its source "{source}" is larger than {MAX_TEXT_LENGTH >> 20} MiB')
    return content.decode(errors="surrogateescape")
