"""The supervisor, put together: lock, store, host, drivers, control plane, socket and event log."""

import contextlib
import os
import random
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..formats import event_log
from ..formats.assignment import NodeInfo
from ..formats.errors import InputError
from ..formats.node_offers import DockerOptions, NodeOffers
from ..model.machine import SOUND, Machine
from . import data_dir as directory
from . import fingerprint
from .agent import Agent
from .control.alloc_commands import AllocCommands
from .control.lock import AgentLock, socket_name
from .control.server import serving
from .defaults import MAX_FINISHED
from .descriptors import Descriptors
from .drivers.docker.driver import DockerDriver
from .drivers.exec.driver import Exec
from .drivers.protocol import Driver
from .drivers.raw_exec.driver import RawExec
from .embedded.plane import EmbeddedPlane
from .engine_watch import EngineWatch
from .event_files import EventFiles
from .host.host import NodeHost
from .linux.inherited import settle_process
from .plane import Plane, Site
from .ports import Clock, Host, Store, StoreError
from .runner import Runner
from .store.sqlite import SqliteStore

REMEMBERED_STEPS = 64
"""Until they have processes a group's allocations take the same steps."""


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    name: str | None = None  # None: the host's
    datacenter: str = "dc1"
    region: str = "global"
    node_class: str = ""
    meta: Mapping[str, str] = field(default_factory=dict)
    max_finished: int = MAX_FINISHED
    enforce_memory: bool = True
    node_pool: str = "default"
    network_interface: str = ""  # empty: that of the default route
    offers: NodeOffers = field(default_factory=NodeOffers)


class NodeSupervisor:
    def __init__(self, site: Site, plane: Plane) -> None:
        self.agent, self.node, self.store = site.agent, site.node, site.store
        self.host, self.plane = site.host, plane
        self._runner = Runner(site.agent)

    async def run(self) -> None:
        """Drive the agent until `stop`. With a clock of your own, call `agent.turn` instead."""
        await self._runner.run()

    def stop(self) -> None:
        """Stop supervising. Tasks run on."""
        self._runner.stop()


@contextlib.asynccontextmanager
async def assemble(
    settings: Settings,
    *,
    make_plane: Callable[[Site], Plane] = EmbeddedPlane,
    plane_name: str = "embedded",
    drivers: Mapping[str, Driver] | None = None,  # None: those that allocward has
    agent_class: type[Agent] = Agent,
    machine: Machine = SOUND,
    clock: Clock = time,
    jitter: Callable[[], float] = random.random,
    wrap_store: Callable[[SqliteStore], Store] = lambda store: store,
    wrap_host: Callable[[NodeHost], Host] = lambda host: host,
) -> AsyncIterator[NodeSupervisor]:
    """A supervisor that is ready for its first turn. Raises InputError if it cannot be had."""
    data_dir = settings.data_dir.absolute()
    async with contextlib.AsyncExitStack() as stack:
        try:
            settle_process()
            directory.refuse_nomads(data_dir)
            directory.make(data_dir)
            lock = stack.enter_context(contextlib.closing(AgentLock(data_dir)))
            store = _open_store(data_dir, lock, plane_name, machine)
            stack.callback(store.close)
            directory.close_allocations_to_others(data_dir)
            events = stack.enter_context(contextlib.closing(EventFiles(data_dir)))
            agent = agent_class(
                wrap_store(store),
                clock,
                step=machine.remembering(REMEMBERED_STEPS),
                max_finished=settings.max_finished,
                jitter=jitter,
                write_log=events.write,
            )
            node, descriptors = _node(store.node_id, settings), Descriptors()
            limits = settings.enforce_memory
            raw_exec = RawExec(agent.broadcast, data_dir, descriptors, limits)
            drivers = drivers or {
                "raw_exec": raw_exec,
                "exec": Exec(raw_exec),
                "docker": DockerDriver(data_dir, descriptors, settings.offers.docker, limits),
            }
            host = NodeHost(agent.post, data_dir, node, descriptors, drivers)
            engine = EngineWatch(node.attributes, lambda: _describe_engine(node.offers.docker))
            stack.push_async_callback(engine.close)
            if node.offers.docker.offered:
                await engine.begin()
            site = Site(agent, host, node, data_dir, store, clock, engine)
            plane = make_plane(site)
            stack.push_async_callback(host.close)
            await host.start()
            agent.start(wrap_host(host), plane)
            events.catch_up(agent.held.values())
            events.write(event_log.agent_started(clock.time_ns(), store.node_id))
            losses = directory.LossWatch(data_dir, host.runs.pids)
            host.runs.why_no_starts = losses.lost_store
            await plane.start()
            stack.push_async_callback(plane.close)
            commands = AllocCommands(site, plane)
            await stack.enter_async_context(serving(data_dir, lock, commands.handle))
            control_files = Path(lock.path), data_dir / socket_name(lock.number)
            stack.enter_context(losses.watching(*control_files))
        except StoreError as error:
            raise InputError(str(error)) from None
        except OSError as error:
            cause = error.strerror or error
            raise InputError(f"cannot use {data_dir} as the data directory: {cause}") from None
        yield NodeSupervisor(site, plane)


async def _describe_engine(options: DockerOptions) -> dict[str, str]:
    from .drivers.docker.attributes import engine_attributes

    return await engine_attributes(options)


def _open_store(data_dir: Path, lock: AgentLock, plane: str, machine: Machine) -> SqliteStore:
    try:
        return SqliteStore(data_dir, plane=plane, machine=machine)
    except StoreError:
        lock.remove_if_new()
        raise


def _node(node_id: str, settings: Settings) -> NodeInfo:
    return NodeInfo(
        node_id,
        settings.name or os.uname().nodename,
        settings.datacenter,
        settings.region,
        settings.node_class,
        dict(settings.meta),
        fingerprint.attributes(settings.network_interface),
        pool=settings.node_pool,
        network_interface=settings.network_interface,
        offers=settings.offers,
        cores=fingerprint.reservable_cores(settings.offers.reserved_cores),
    )
