"""Render a task's templates. One that reads services or variables is left to `impl/templates/`."""

from typing import TYPE_CHECKING

from ...formats.env_file import parse_env
from ...formats.go_text import MAX_TEXT_LENGTH
from ...formats.job import TaskBlock
from ...formats.job_parts import Template
from ...formats.job_support import CHANGE_SCRIPT
from ...formats.templates.queries import NomadData
from .confined import Confined
from .environment import Environment
from .errors import StepFailed
from .isolation import is_overlaid
from .records import TemplateState

if TYPE_CHECKING:
    from ...formats.templates.render import RenderResult


def place_template(template: Template, environment: Environment, files: Confined) -> TemplateState:
    files.locate(environment.fill_path(template.destination))  # A bad one need not wait for data.
    text = template.data
    if template.source:
        text = _read(environment.fill_path(template.source), files)
    if template.left_delimiter in text:
        rendered = render_text(template, text, environment, None).text
        if rendered is None:
            if template.change_mode == "script" and not template.once:
                raise StepFailed(f"allocward does not support {CHANGE_SCRIPT}")
            # The task may change its source, and the destination may even be the same file.
            return TemplateState(reads_data=True, source=text if template.source else "")
        text = rendered
    variables = variables_of(template, text)
    write_template(template, text, environment, files)
    return TemplateState(is_placed=True, env=variables)


def render_text(
    template: Template, text: str, environment: Environment, data: NomadData | None
) -> "RenderResult":
    from ...formats.templates.render import render
    from .interfaces import interface_addresses

    try:
        return render(template, text, environment.lookup, interface_addresses, data)
    except ValueError as error:
        raise StepFailed(str(error)) from None


def variables_of(template: Template, rendered: str) -> dict[str, str]:
    try:
        return parse_env(rendered) if template.env else {}
    except ValueError as error:
        raise StepFailed(str(error)) from None


def write_template(
    template: Template,
    rendered: str,
    environment: Environment,
    files: Confined,
    running: TaskBlock | None = None,
) -> None:
    """The file is replaced in one step, unless the task that is `running` would not see that."""
    destination = files.locate(environment.fill_path(template.destination))
    try:
        content, mode = rendered.encode(errors="surrogateescape"), int(template.perms, 8)
    except UnicodeError:  # Its own message would quote the text.
        raise StepFailed("the result holds half of a character") from None
    except ValueError as error:
        raise StepFailed(str(error)) from None
    if running and is_overlaid(running, environment.node.offers.exec.chroot_env, destination):
        files.overwrite(destination, content)  # overlayfs holds on to the file that it first found.
        return
    uid, gid = (None if own is None or own < 0 else own for own in (template.uid, template.gid))
    files.write(destination, [content], mode, ids=(uid, gid))


def _read(source: str, files: Confined) -> str:
    try:
        with files.open(files.locate(source)) as file:
            content = file.read(MAX_TEXT_LENGTH + 1)
    except FileNotFoundError:
        raise StepFailed(f'its source "{source}" is not in the task\'s directory') from None
    if len(content) > MAX_TEXT_LENGTH:
        raise StepFailed(f'its source "{source}" is larger than {MAX_TEXT_LENGTH >> 20} MiB')
    return content.decode(errors="surrogateescape")
