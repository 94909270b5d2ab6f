"""Drives an agent in real time, on an asyncio loop."""

import asyncio
import time

from .agent import Agent


class Runner:
    """Gives the agent a turn soon after anything is posted to it, and whenever a timer is due.

    The agent's clock must be the `time` module, whose steady clock is also the loop's.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._loop = asyncio.get_running_loop()
        self._next: asyncio.Handle | None = None
        self._next_at = 0.0
        self._ended: asyncio.Future[None] = self._loop.create_future()

    async def run(self) -> None:
        """Until `stop`. An error in a turn ends it too: the agent must not go on half-changed."""
        self._agent.wake = self._schedule
        self._turn()
        try:
            await self._ended
        finally:
            if self._next:
                self._next.cancel()

    def stop(self) -> None:
        if not self._ended.done():
            self._ended.set_result(None)

    def _schedule(self) -> None:
        at = self._agent.next_turn()
        if at is None or self._ended.done() or (self._next and self._next_at <= at):
            return
        if self._next:
            self._next.cancel()
        self._next_at = at
        if at <= time.monotonic():
            self._next = self._loop.call_soon(self._turn)
        else:
            self._next = self._loop.call_at(at, self._turn)

    def _turn(self) -> None:
        self._next = None
        if self._ended.done():
            return
        try:
            self._agent.turn()
        except Exception as error:
            self._ended.set_exception(error)
        else:
            self._schedule()
