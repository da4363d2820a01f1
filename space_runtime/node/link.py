"""The websocket that the node dials out to the portal."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException
from websockets.typing import Subprotocol

from space_runtime.wire import NODE_PROTOCOL, Channel, Handler, Message, ProtocolError, Stream, WireError
from space_runtime.wire.framing import MAX_PAYLOAD

log = logging.getLogger(__name__)

_LONGEST_WAIT_SECONDS = 5
# A call waits this long for a link that is being made anew.
_PATIENCE_SECONDS = 3
_CALL_SECONDS = 60


class PortalLink:
    def __init__(self, url: str = "", token: str = "") -> None:
        self.on_drop: Callable[[], None] = lambda: None
        self._url = url
        self._token = token
        self._channel: Channel | None = None
        self._greeted = asyncio.Event()
        self._hints: set[asyncio.Task[None]] = set()

    async def serve_forever(
        self, handler: Handler, hello: Callable[[], Message], wanted: Callable[[], bool]
    ) -> None:
        """Once a local portal has died anyone may take its port, so `wanted` is asked after each dial."""
        wait = 0.05
        while True:
            try:
                async with connect(
                    self._url,
                    subprotocols=[Subprotocol(NODE_PROTOCOL)],
                    additional_headers={"Authorization": f"Bearer {self._token}"},
                    compression=None,
                    proxy=None,
                    max_size=8 * MAX_PAYLOAD,
                    ping_timeout=60,
                    close_timeout=1,
                ) as socket:
                    if not wanted():
                        return
                    wait = 0.05
                    await self._serve(socket, handler, hello())
            except* (OSError, WebSocketException, ProtocolError, WireError) as errors:
                if wait == _LONGEST_WAIT_SECONDS:
                    log.warning("No link to the portal: %s", errors.exceptions[0])
            await asyncio.sleep(wait)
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
        async with self._open(op, args) as stream:
            return await stream.reply()

    async def read(self, op: str, /, **args: Any) -> bytes:
        async with self._open(op, args) as stream:
            return b"".join([item async for item in stream if isinstance(item, bytes)])

    @asynccontextmanager
    async def _open(self, op: str, args: Message) -> AsyncIterator[Stream]:
        with suppress(TimeoutError):
            if self._url and not self._greeted.is_set():
                await asyncio.wait_for(self._greeted.wait(), _PATIENCE_SECONDS)
            if self._channel and self._greeted.is_set():
                async with asyncio.timeout(_CALL_SECONDS):
                    with self._channel.open(op, **args) as stream:
                        yield stream
                return
        raise WireError("unavailable", "The node can't reach the portal just now. Try again in a moment.")

    async def _serve(self, socket: ClientConnection, handler: Handler, hello: Message) -> None:
        # The streams' windows bound this queue.
        outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._channel = channel = Channel(outbox.put_nowait, dialer=True, handler=handler)

        async def send() -> None:
            while True:
                await socket.send(await outbox.get())

        async def greet() -> None:
            await channel.call("hello", **hello)
            self._greeted.set()

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(send())
                tasks.create_task(greet())
                while True:
                    channel.feed(await socket.recv(decode=False))
        finally:
            self._channel = None
            self._greeted.clear()
            self.on_drop()
            channel.close(WireError("interrupted", "The link to the portal dropped."))
