"""Stopping a sandbox in which nothing can happen. Whatever is sent to it wakes it."""

import asyncio
import time
from contextlib import suppress

from space_runtime.node import processes
from space_runtime.node.backends.base import Backend, Sandbox

# Should the guest have overlooked a timer, it is late by this much at most.
NAP_SECONDS = 60
_CHECK_SECONDS = 1


class Dozing:
    def __init__(self, backend: Backend, sandbox: Sandbox) -> None:
        self._backend, self._sandbox = backend, sandbox
        self.awake = asyncio.Event()
        self.awake.set()

    def begin(self) -> None:
        self.awake.clear()
        self._backend.doze(self._sandbox)

    def rouse(self) -> None:
        if not self.awake.is_set():
            self.awake.set()
            self._backend.rouse(self._sandbox)

    async def nap(self, *, distrust: bool) -> bool:
        """Returns whether nothing disturbed it.

        A guest may lie, and a program that makes no system call runs on. That matters where limits
        rest on the node's looks alone.
        """
        self.begin()
        try:
            family = processes.family(self._sandbox.pid)[1:] if distrust else []
            ticks, ends = sum(map(processes.cpu_ticks, family)), time.monotonic() + NAP_SECONDS
            while time.monotonic() < ends:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_CHECK_SECONDS if distrust else NAP_SECONDS):
                        await self.awake.wait()
                if self.awake.is_set() or sum(map(processes.cpu_ticks, family)) != ticks:
                    return False
            return True
        finally:
            self.rouse()
