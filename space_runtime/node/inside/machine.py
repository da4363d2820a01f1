"""A sandbox whose processes only its guest can stop."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from space_runtime.node import processes
from space_runtime.node.backends.base import Backend, BackendError, Image, Plan
from space_runtime.node.guest_link import GuestLink
from space_runtime.node.machine import Machine
from space_runtime.wire import WireError

_HOLD_SECONDS = 60
_HURRIED_SECONDS = 5
_LOOK_SECONDS = 2
_MOST_STIRS = 3


class GuestFault(BackendError):
    """The guest did not do what the node can't do for it."""


def machine_type(backend: Backend) -> type[Machine]:
    return Machine if backend.sees_layer else InnerMachine


class InnerMachine(Machine):
    """It keeps its CPU quota while frozen, since the guest runs on."""

    _parked = False

    async def start(self, plan: Plan, env: dict[str, str], image: Image | None) -> None:
        await super().start(plan, env, image)
        try:
            await self._release(Backend.hello_seconds)
        except WireError as error:
            raise GuestFault(error.message) from None

    async def reach(self) -> GuestLink:
        """A link on which the guest answers, even while its processes are frozen."""
        if self.backend.is_local:
            self.check_lease()
        self._parked = False
        await self.backend.thaw(self.sandbox)
        if self.link.broken:
            try:
                await self.connect()
            except WireError as error:
                raise GuestFault(error.message) from None
        return self.link

    async def freeze(self) -> None:
        async with self._moving:
            self.freezes, self.frozen = self.freezes + 1, True
            await self._hold()

    async def halt(self) -> None:
        self.freezes, self.frozen = self.freezes + 1, True
        if not self.backend.is_local:
            # Nothing else can stop it, and its gateway is closed in any case.
            with suppress(BackendError, TimeoutError):
                await asyncio.wait_for(self._hold(), _HURRIED_SECONDS)
        self.park()

    def park(self) -> None:
        self._parked = True
        super().park()

    async def thaw(self) -> None:
        async with self._moving:
            if not self.fenced:
                self._parked = False
                # If the guest doesn't hear this now, the watch tells it again.
                with suppress(WireError, BackendError):
                    await self.backend.thaw(self.sandbox)
                    await self._release(_HURRIED_SECONDS)
                self.frozen = False

    async def release_if_forgotten(self) -> None:
        async with self._moving:
            if not self.frozen:
                with suppress(WireError):
                    await self._release(_HURRIED_SECONDS)

    async def fence(self) -> None:
        self.fenced = True
        await self.halt()
        self.link.close(WireError("interrupted", "Its node was cut off from the portal."))

    async def until_it_stirs(self) -> None:
        """A pod may have been out of reach when it was halted, so it is told again before it is given up."""
        stirs = 0
        while stirs < _MOST_STIRS:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._parked and await self._is_running() and self._parked:
                stirs += 1
                await self.halt()

    async def save_memory(self, image: Path, held_bytes: int) -> None:
        await self.reach()
        await super().save_memory(image, held_bytes)

    async def explain_failed_save(self, error: Exception) -> str:
        return self._failed_save(error)

    async def _is_running(self) -> bool:
        if self.backend.is_local:
            return processes.state(self.sandbox.pid) in "RS"
        with suppress(WireError):
            if self.link.broken:
                await self.connect(_HURRIED_SECONDS)
            return (await self.link.ask("status", _HURRIED_SECONDS)).get("all_stopped") is not True
        return False

    async def _hold(self) -> None:
        try:
            await (await self.reach()).ask("process.hold", _HOLD_SECONDS)
        except WireError as error:
            raise GuestFault(f"The sandbox's processes could not be stopped. {error.message}") from None

    async def _release(self, timeout: float) -> None:
        await self.link.ask("process.release", timeout, time=time.time(), entropy=os.urandom(32).hex())
