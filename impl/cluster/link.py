"""Staying joined: connect, fetch all allocations, report them all, and reconnect on any break."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable

from .membership import Membership, OutOfStep
from .refusals import explained
from .servers import CallFailed, Servers, together

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0

log = logging.getLogger("allocward")


class Link:
    """Runs `exchange` anew after each break, and tells `reached` when contact comes and goes."""

    def __init__(
        self,
        servers: Servers,
        membership: Membership,
        exchange: Callable[[], Awaitable[None]],
        reached: Callable[[bool], None],
        out_of_step: Callable[[], None],
    ) -> None:
        self._servers, self._membership = servers, membership
        self._exchange, self._reached, self._out_of_step = exchange, reached, out_of_step
        self._in_contact = False
        self._warnings: set[str] = set()

    async def run(self) -> None:
        self._reached(False)
        clock, pause = asyncio.get_running_loop().time, FIRST_PAUSE
        try:
            while True:
                began = clock()
                try:
                    await self._attempt()
                except Exception as error:  # Another version may answer in a shape unknown to us.
                    self._lose_contact(f"unexpected {error!r}")
                lasted = clock() > began + LONGEST_PAUSE
                pause = FIRST_PAUSE if lasted else min(pause * 2, LONGEST_PAUSE)
                await asyncio.sleep(random.uniform(pause / 2, pause))
        finally:
            self._servers.close()

    async def _attempt(self) -> None:
        try:
            await self._join()
        except CallFailed as failure:
            self._lose_contact(str(failure))
            return
        try:
            await together(self._membership.keep_beating(), self._exchange())
        except OutOfStep:
            self._out_of_step()
        except CallFailed as failure:
            if self._servers.connected:
                self._warn(str(failure))
            else:
                self._lose_contact(str(failure))

    async def _join(self) -> None:
        if not self._servers.connected:
            await self._servers.connect()
        await self._membership.join()
        if not self._in_contact:
            self._in_contact = True
            self._warnings.clear()
            self._reached(True)
            log.info("joined the cluster through %s", self._servers.address)
        await self._membership.warn_of_untested_servers()

    def _lose_contact(self, cause: str) -> None:
        self._servers.close()
        self._warn(cause)
        if self._in_contact:
            self._in_contact = False
            self._reached(False)

    def _warn(self, cause: str) -> None:
        """Once for each server and cause, however long the outage."""
        warning = f"server {self._servers.address}: {explained(cause, self._servers)}"
        if warning not in self._warnings:
            self._warnings.add(warning)
            log.warning("%s; trying again", warning)
