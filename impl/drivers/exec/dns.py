"""Gives a task the `dns` block of its network."""

from ...network.resolver import RESOLVER, dns_of, resolver_lines
from ...prepare.environment import Environment
from ...prepare.layout import records_dir
from ...prepare.volumes import VolumeBind
from ..protocol import TaskContext


def resolver_binds(context: TaskContext, environment: Environment) -> list[VolumeBind]:
    """Writes the file, unless that changes nothing: a running task may have it mounted."""
    dns = dns_of(context.assignment.group, environment.fill)
    if dns is None:
        return []
    file = records_dir(context.alloc_dir.absolute()) / f"{context.task.name}.resolver"
    file.parent.mkdir(mode=0o700, exist_ok=True)
    text = "".join(f"{line}\n" for line in resolver_lines(dns))
    if not file.exists() or file.read_text() != text:
        file.write_text(text)
    return [VolumeBind(str(file), RESOLVER, True, "private")]
