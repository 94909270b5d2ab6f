"""`agent`: the supervisor, in the foreground. Tasks outlive it."""

import argparse
import asyncio
import gc
import logging
import signal
from functools import partial
from typing import TYPE_CHECKING

from ..formats.errors import InputError
from ..formats.phrases import counted
from ..impl.cluster import options as cluster_options
from ..impl.defaults import MAX_FINISHED
from . import agent_options, exits
from .agent_log import LEVELS, start_logging
from .arguments import whole_number

if TYPE_CHECKING:
    from ..impl.plane import Plane

log = logging.getLogger("allocward")


def configure(parser: argparse.ArgumentParser) -> None:
    add_to_node = agent_options.add_node_arguments(parser)
    add_to_node("--node-pool", metavar="NAME", help="(default: default)")
    add_to_node(
        "--network-interface",
        metavar="NAME",
        help="whose IPv4 address ports get (default: that of the default route)",
    )
    parser.set_defaults(datacenter=None, node_class=None)  # So that --config can give them.
    parser.add_argument("--log-level", metavar="LEVEL", help=f"{', '.join(LEVELS)} (default: INFO)")
    parser.add_argument(
        "--max-finished",
        type=whole_number,
        default=MAX_FINISHED,
        metavar="N",
        help=f"keep the logs of this many finished allocations (default: {MAX_FINISHED})",
    )
    agent_options.add_offer_arguments(parser)
    cluster_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    start_logging(logging.INFO)
    gc.disable()  # Starting makes many objects and no garbage.
    asyncio.run(_supervise(args))
    return exits.HOLDS


async def _supervise(args: argparse.Namespace) -> None:
    from ..impl.event_files import FOLDER
    from ..impl.supervisor import assemble
    from .agent_failures import FailureLog
    from .agent_setup import read_setup

    settings, cluster, log_level, remarks = read_setup(args)
    for remark in remarks:  # Before the level is set, which might hide them.
        log.warning("%s", remark)
    log.setLevel(log_level)
    failures = FailureLog()
    if cluster:
        from ..impl.cluster.plane import ClusterPlane

        join = partial(ClusterPlane, cluster=cluster)
        assembly = assemble(
            settings, make_plane=join, plane_name="nomad", wrap_store=failures.observing
        )
    else:
        assembly = assemble(settings, wrap_store=failures.observing)
    async with assembly as supervisor:
        failures.begin(supervisor)
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, supervisor.stop)
        loop.add_signal_handler(signal.SIGHUP, _reload, args, supervisor.plane, cluster)
        restored = counted(len(supervisor.agent.held), "allocation")
        log.info("agent started in %s with %s", settings.data_dir, restored)
        log.info("task events go to %s", settings.data_dir / FOLDER)
        gc.freeze()  # or a full collection would walk every module, and hold up a restart
        gc.enable()
        await supervisor.run()
    log.info("agent stopped; its tasks keep running")


def _reload(
    args: argparse.Namespace, plane: "Plane", joined: cluster_options.Cluster | None
) -> None:
    """The log level and TLS, as in Nomad. All else takes a restart, which tasks outlive."""
    if joined is None:
        log.info("SIGHUP: there is nothing to reload")
        return
    from ..impl.cluster.plane import ClusterPlane
    from .agent_setup import read_setup

    try:
        _, cluster, log_level, _ = read_setup(args)
    except InputError as error:
        log.error("SIGHUP: %s; the agent keeps the settings and TLS files that it had", error)
        return
    assert cluster and isinstance(plane, ClusterPlane)
    log.setLevel(log_level)
    if cluster.tls:
        plane.servers.renew_tls(cluster.tls)
    elif plane.servers.has_tls:
        log.error("SIGHUP: turning TLS off takes a restart; the agent keeps the files that it had")
    else:
        log.info("SIGHUP: there are no TLS files to reload")
