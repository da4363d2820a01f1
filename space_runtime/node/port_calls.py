"""Connections into a sandbox. They have a limit of their own, so a busy page never locks out a terminal."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from space_runtime.node.guest_link import GuestLink
from space_runtime.wire import Stream, WireError

PORT_OPS = ("port.connect", "ssh.connect")
MAX_CONNECTIONS = 256

_HEARTBEAT_BYTES = 256
_HEARTBEAT_SECONDS = 2
_REMEMBERED_SIZES = 4
_WEBSOCKET_PING_OR_PONG = (b"\x89", b"\x8a")


class Heartbeats:
    """Tells use from what only keeps a connection alive: small, slow and of the same size each time."""

    def __init__(self) -> None:
        self._sizes: deque[int] = deque(maxlen=_REMEMBERED_SIZES)
        self._last_at = 0.0

    def is_use(self, data: bytes, now: float) -> bool:
        repeated = len(data) <= _HEARTBEAT_BYTES and len(data) in self._sizes
        if repeated and data.startswith(_WEBSOCKET_PING_OR_PONG):
            return False
        slow, self._last_at = now - self._last_at >= _HEARTBEAT_SECONDS, now
        if not repeated:
            self._sizes.append(len(data))
        return not (repeated and slow)


class PortCalls:
    """An open connection doesn't keep its session awake. What passes through it does."""

    def __init__(self) -> None:
        self._open: set[Stream] = set()

    def interrupt(self, why: WireError) -> None:
        for stream in [*self._open]:
            stream.close(why)

    async def serve(self, outer: Stream, link: GuestLink, used: Callable[[], None]) -> None:
        if len(self._open) >= MAX_CONNECTIONS:
            raise WireError(
                "too_many_streams",
                f"This session has {MAX_CONNECTIONS} open connections to its ports, which is the limit.",
            )

        async def inwards() -> None:
            with suppress(WireError):  # The other direction meets the same failure.
                await _pass_on(outer, inner, used)
                inner.end()

        used()
        with link.open(outer.args["op"], **outer.args["args"]) as inner:
            inner.narrow()  # What a server has not read waits in the sandbox's memory.
            self._open.add(inner)
            feeder = asyncio.create_task(inwards())
            try:
                await _pass_on(inner, outer, used)
            finally:
                feeder.cancel()
                self._open.remove(inner)


async def _pass_on(source: Stream, sink: Stream, used: Callable[[], None]) -> None:
    heartbeats = Heartbeats()
    async for item in source:
        if isinstance(item, bytes) and heartbeats.is_use(item, time.monotonic()):
            used()
        await sink.send(item)
