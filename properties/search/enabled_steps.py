"""The steps that a search tries, within its bounds.

Those that depend on the host are listed apart from those that depend on the servers, since each
list then serves many more states.
"""

from typing import NamedTuple

from ...model.events import Identity, On
from ..steps import PROGRESS, Do, Step
from ..worlds.simulated.enabled import options
from ..worlds.simulated.state import Node, WorldState
from . import cuts
from .configuration import REQUESTS
from .memo import Memo, Numbering
from .pure_agent import AgentOutput
from .world_steps import READS_SERVERS, Choice, ServerSide, WorldSteps

_BY_OPERATOR = (Do.STOP, Do.COLLECT)
_UNBOUNDED = (*PROGRESS, Do.PLACE, Do.EXIT, *_BY_OPERATOR)
_ON_SERVERS = READS_SERVERS | {*REQUESTS, Do.COLLECT}


class AgentSummary(NamedTuple):
    """As much of the agent's state as decides which steps are possible on the host."""

    has_work: bool
    time_matters: bool
    saved: frozenset[Identity]  # empty unless a child may get one of their PIDs


class EnabledSteps:
    def __init__(self, world_steps: WorldSteps) -> None:
        self.world_steps = world_steps
        self.shares_pids = world_steps.configuration.share_pids or not world_steps.is_cut
        self.summaries: Numbering[AgentSummary] = Numbering()
        self.on_host = Memo(self._on_host)
        self.on_servers = Memo(self._on_servers)
        self._server_steps = Memo(self._list_server_steps)
        self._offered = cuts.worth_taking if world_steps.is_cut else options
        self._host_kinds = [
            [do for do in self._kinds(may_fault, False) if do not in _ON_SERVERS]
            for may_fault in (False, True)
        ]

    def _kinds(self, may_fault: bool, may_request: bool) -> tuple[Do, ...]:
        bounds = self.world_steps.configuration
        unbounded = _UNBOUNDED + (Do.HIDE_INODES,) * bounds.old_kernels
        return *unbounded, *bounds.request_kinds * may_request, *bounds.fault_kinds * may_fault

    def _on_host(self, key: tuple[int, int, bool]) -> tuple[Choice, ...]:
        host, number, may_fault = key
        world, summary = self.world_steps.world_at(host, None), self.summaries.listed[number]
        world.output = AgentOutput(summary.saved, summary.has_work)
        world.timers_run, world.monitored = summary.time_matters, []
        steps = []
        for do in self._host_kinds[may_fault]:
            for step in self._offered(world, do):
                steps.append(step)
                if self.shares_pids and do is Do.DELIVER:
                    steps += (step._replace(pid=pid) for pid in self._other_pids(world, step))
        return tuple([self.world_steps.choice(host, step, None) for step in steps])

    def _on_servers(self, key: tuple[int, ServerSide, bool, bool]) -> tuple[Choice, ...]:
        host, servers, may_fault, may_request = key
        node = self.world_steps.hosts.listed[host][0]
        steps = self._server_steps[node, servers, may_fault, may_request]
        return tuple([self.world_steps.choice(host, step, servers) for step in steps])

    def _list_server_steps(self, key: tuple[Node, ServerSide, bool, bool]) -> list[Step]:
        node, servers, may_fault, may_request = key
        world = self.world_steps.world_without_places(node, servers)
        return [
            step
            for do in self._kinds(may_fault, may_request)
            if do in _ON_SERVERS
            for step in self._offered(world, do)
            if do not in _BY_OPERATOR or step.alloc not in self.world_steps.configuration.left_alone
        ]

    def _other_pids(self, world: WorldState, step: Step) -> list[int]:
        """PIDs that nobody has saved are all alike, so the task's usual one stands for them."""
        slot = world.slot[world.position[step.alloc or ""], step.task]
        if world.places[slot].inbox[0].kind is not On.PREPARED:
            return []
        saved = {process.pid for process in world.saved()}
        pool = saved if self.world_steps.is_cut else saved | set(range(len(world.keys)))
        return sorted(pool - {slot, *world.occupants()})
