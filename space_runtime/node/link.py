"""The websocket that the node dials out to the portal."""

import asyncio
import logging
import math
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from space_runtime.wire import NODE_PROTOCOL, Channel, Handler, Message, ProtocolError, Stream, WireError
from space_runtime.wire.framing import MAX_PAYLOAD
from space_runtime.wire.outbox import Outbox

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 3
_COMPLAIN_SECONDS = 60
# A call waits this long for a link that is being made anew.
_PATIENCE_SECONDS = 3
_CALL_SECONDS = 60
# A portal that hangs still accepts, and the next dial may reach another. So the first ones are brief.
_FIRST_DIAL_SECONDS, _LONGEST_DIAL_SECONDS = 1.5, 10


class PortalLink:
    loop: asyncio.AbstractEventLoop

    def __init__(self, url: str = "", token: str = "") -> None:
        self.on_drop: Callable[[], None] = lambda: None
        self._url = url
        self._token = token
        self._channel: Channel | None = None
        self._connected = asyncio.Event()
        self._hints: set[asyncio.Task[None]] = set()

    async def serve_forever(
        self, handler: Handler, converse: Callable[[Channel], Awaitable[None]], wanted: Callable[[], bool]
    ) -> None:
        """`converse` runs for as long as each link lasts, and ends it by raising a WireError.

        Once a local portal has died anyone may take its port, so `wanted` is asked after each dial.
        """
        self.loop = asyncio.get_running_loop()
        wait, complain_at = 0.05, 0.0
        while True:
            linked_at = math.inf
            try:
                async with connect(
                    self._url,
                    subprotocols=[Subprotocol(NODE_PROTOCOL)],
                    additional_headers={"Authorization": f"Bearer {self._token}"},
                    compression=None,
                    proxy=True if self._url.startswith("wss:") else None,
                    max_size=8 * MAX_PAYLOAD,
                    open_timeout=min(_FIRST_DIAL_SECONDS + 3 * wait, _LONGEST_DIAL_SECONDS),
                    ping_timeout=60,
                    close_timeout=1,
                ) as socket:
                    if not wanted():
                        return
                    linked_at = time.monotonic()
                    await self._serve(socket, handler, converse)
            except* (OSError, WebSocketException, ProtocolError, WireError) as errors:
                if time.monotonic() - linked_at > _LONGEST_WAIT_SECONDS:
                    wait = 0.05
                if wait == _LONGEST_WAIT_SECONDS and time.monotonic() >= complain_at:
                    complain_at = time.monotonic() + _COMPLAIN_SECONDS
                    log.warning("No link to the portal: %s", _reason(errors.exceptions[0]))
            # Or all the nodes of a portal that has stopped would come back in the same instant.
            await asyncio.sleep(wait * random.uniform(0.5, 1))
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    def tell(self, op: str, /, **args: Any) -> None:
        """For news that the portal also learns by asking, or at the next hello."""

        async def tell(channel: Channel) -> None:
            with suppress(WireError):
                await channel.call(op, **args)

        if self._channel:
            self._hints.add(task := asyncio.create_task(tell(self._channel)))
            task.add_done_callback(self._hints.discard)

    async def call(self, op: str, /, **args: Any) -> Message:
        async with self.open(op, args) as stream:
            return await stream.reply()

    async def read(self, op: str, /, **args: Any) -> bytes:
        async with self.open(op, args) as stream:
            return b"".join([item async for item in stream if isinstance(item, bytes)])

    @asynccontextmanager
    async def open(self, op: str, args: Message, seconds: float = _CALL_SECONDS) -> AsyncIterator[Stream]:
        with suppress(TimeoutError):
            if self._url and not self._channel:
                await asyncio.wait_for(self._connected.wait(), _PATIENCE_SECONDS)
            if self._channel:
                async with asyncio.timeout(seconds):
                    with self._channel.open(op, **args) as stream:
                        yield stream
                return
        raise WireError("unavailable", "The node can't reach the portal just now. Try again in a moment.")

    async def _serve(
        self, socket: ClientConnection, handler: Handler, converse: Callable[[Channel], Awaitable[None]]
    ) -> None:
        # The streams' windows bound this queue.
        outbox = Outbox()
        self._channel = channel = Channel(outbox.put, dialer=True, handler=handler)
        self._connected.set()

        async def send() -> None:
            while True:
                await socket.send(await outbox.take())

        async def talk() -> None:
            await converse(channel)

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(send())
                tasks.create_task(talk())
                while True:
                    channel.feed(await socket.recv(decode=False))
        finally:
            self._channel = None
            self._connected.clear()
            self.on_drop()
            channel.close(WireError("interrupted", "The link to the portal dropped."))


def _reason(error: BaseException) -> str:
    if isinstance(error, InvalidStatus) and error.response.status_code == 403:
        return "It does not know this node. If the node was revoked, join again with a new token."
    return str(error) or type(error).__name__
