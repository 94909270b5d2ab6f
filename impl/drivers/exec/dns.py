"""The /etc/resolv.conf of a task whose network has a `dns` block."""

from pathlib import Path

from ...prepare.environment import Environment
from ...prepare.layout import records_dir
from ...prepare.volumes import VolumeBind
from ..protocol import TaskContext

RESOLVER = "/etc/resolv.conf"


def resolver_binds(context: TaskContext, environment: Environment) -> list[VolumeBind]:
    """Writes the file. As in Nomad, what the block leaves out is the host's."""
    dns = next((network.dns for network in context.assignment.group.networks if network.dns), None)
    if dns is None:
        return []
    fill = environment.fill
    stated = {"nameserver": [f"nameserver {fill(server)}" for server in dns.servers]}
    for keyword, values in (("search", dns.searches), ("options", dns.options)):
        stated[keyword] = [" ".join((keyword, *map(fill, values)))] if values else []
    try:
        of_host = Path(RESOLVER).read_text(errors="replace").splitlines()
    except FileNotFoundError:
        of_host = []
    lines = []
    for keyword, own in stated.items():
        lines += own or [line for line in of_host if line.split()[:1] == [keyword]]
    file = records_dir(context.alloc_dir.absolute()) / f"{context.task.name}.resolver"
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))
    return [VolumeBind(str(file), RESOLVER, True, "private")]
