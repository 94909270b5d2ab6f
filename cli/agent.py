"""`agent`: the supervisor, in the foreground. Tasks outlive it."""

import argparse
import asyncio
import dataclasses
import gc
import logging
import signal
from functools import partial

from ..formats.phrases import counted
from ..impl.cluster import options as cluster_options
from ..impl.defaults import MAX_FINISHED
from . import agent_options, exits
from .agent_log import start_logging
from .arguments import whole_number

log = logging.getLogger("allocward")


def configure(parser: argparse.ArgumentParser) -> None:
    agent_options.add_node_arguments(parser)
    parser.add_argument(
        "--max-finished",
        type=whole_number,
        default=MAX_FINISHED,
        metavar="N",
        help=f"keep the logs of this many finished allocations (default: {MAX_FINISHED})",
    )
    cluster_options.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    start_logging(logging.INFO)
    gc.disable()  # Starting makes many objects and no garbage.
    asyncio.run(_supervise(args))
    return exits.HOLDS


async def _supervise(args: argparse.Namespace) -> None:
    from ..impl.event_files import FOLDER
    from ..impl.supervisor import assemble

    settings = dataclasses.replace(
        agent_options.settings(args), region=args.region, max_finished=args.max_finished
    )
    if cluster := cluster_options.cluster_of(args):
        from ..impl.cluster.plane import ClusterPlane

        join = partial(ClusterPlane, cluster=cluster)
        assembly = assemble(settings, make_plane=join, plane_name="nomad")
    else:
        assembly = assemble(settings)
    async with assembly as supervisor:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, supervisor.stop)
        loop.add_signal_handler(signal.SIGHUP, log.info, "SIGHUP: there is nothing to reload")
        restored = counted(len(supervisor.agent.held), "allocation")
        log.info("agent started in %s with %s", settings.data_dir, restored)
        log.info("task events go to %s", settings.data_dir / FOLDER)
        gc.freeze()  # or a full collection would walk every module, and hold up a restart
        gc.enable()
        await supervisor.run()
    log.info("agent stopped; its tasks keep running")
