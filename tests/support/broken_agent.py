"""`python broken_agent.py FLAW agent ...` is `allocward agent` with a defect, or sabotaged."""

import functools
import sys

from allocward.cli.main import main
from allocward.impl import supervisor
from allocward.impl.drivers.raw_exec import run
from allocward.impl.embedded.plane import EmbeddedPlane
from allocward.impl.linux.keeper_link import KeeperLink


def leave_children():
    async def destroy_nothing(*_):
        pass

    run.destroy_cgroup = run.destroy_group = destroy_nothing


def forget_requests_to_a_dead_keeper():
    """A race in the host: it shows only if the keeper dies with a request on its way."""
    take_hello = KeeperLink._take_hello

    def forgetting(link, *arguments):
        link._pending.clear()
        take_hello(link, *arguments)

    KeeperLink._take_hello = forgetting


def drop_stops():
    EmbeddedPlane.stop_job = lambda *_, **__: 0


SABOTAGE = leave_children, forget_requests_to_a_dead_keeper, drop_stops

if __name__ == "__main__":
    if sabotage := {each.__name__: each for each in SABOTAGE}.get(sys.argv[1]):
        sabotage()
    else:
        from allocward.properties.defects import DEFECTS

        machine = DEFECTS[sys.argv[1]].machine
        supervisor.assemble = functools.partial(supervisor.assemble, machine=machine)
    sys.exit(main(sys.argv[2:]))
