"""Daphne's websocket, with back-pressure and with pings that understand it."""

import asyncio
import time
from typing import Any

from daphne.ws_protocol import WebSocketProtocol

from space_portal.server.flow import Inbox, Message, Outflow

MAX_MESSAGE_BYTES = 1024 * 1024
_NORMAL, GOING_AWAY, _ABNORMAL, _INTERNAL_ERROR = 1000, 1001, 1006, 1011
# How long an application may take to tidy up after its socket has closed.
_TIDY_SECONDS = 30


class Websocket(WebSocketProtocol):  # type: ignore[misc]
    outflow: Outflow
    inbox: Inbox
    task: asyncio.Task[None] | None = None
    _late_pong: asyncio.Task[None] | None = None

    def connectionMade(self) -> None:
        self.server = self.factory.server_class
        self.inbox = Inbox(self.transport)
        self._heard_at = time.monotonic()
        self._ponged = asyncio.Event()
        self._next_ping = self.server.loop.call_later(self.server.ping_interval, self._ping)
        # Until the handshake is answered, Autobahn would keep whatever a stranger sends.
        self.transport.pauseProducing()
        super().connectionMade()

    def onOpen(self) -> None:
        self.transport.resumeProducing()

    def dataReceived(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        super().dataReceived(data)

    def onPing(self, payload: bytes) -> None:
        if not self.outflow.blocked:
            super().onPing(payload)
            return
        # Only the newest waits, or a peer that pings and never reads would fill our memory.
        self._unanswered_ping = payload
        if self._late_pong is None or self._late_pong.done():
            self._late_pong = self.server.loop.create_task(self._pong_when_drained())

    async def _pong_when_drained(self) -> None:
        await self.outflow.drain()
        super().onPing(self._unanswered_ping)

    def onPong(self, payload: bytes) -> None:
        self._ponged.set()

    async def caught_up(self) -> None:
        """Returns once the peer has read what was sent. Sockets alone would queue megabytes for it."""
        if self.state == self.STATE_OPEN:
            self._ponged.clear()
            self.sendPing()
            await self._ponged.wait()

    def _ping(self) -> None:
        self._next_ping = self.server.loop.call_later(self.server.ping_interval, self._ping)
        if self.inbox.full or self.outflow.blocked:
            self._heard_at = time.monotonic()  # Its pong is stuck behind data, so silence means nothing.
        if time.monotonic() - self._heard_at > self.server.ping_interval + self.server.client_timeout:
            self.transport.abortConnection()
        elif self.state == self.STATE_OPEN and not self.outflow.blocked:
            self.sendPing()

    def onClose(self, wasClean: bool, code: int | None, reason: str | None) -> None:
        self.inbox.put_nowait({"type": "websocket.disconnect", "code": code or _ABNORMAL})

    def connectionLost(self, reason: Any) -> None:
        self._next_ping.cancel()
        self._ponged.set()
        self.outflow.stopProducing()
        self.server.transports.discard(self.transport)
        super().connectionLost(reason)
        if self.task is not None and not self.task.done():
            deadline = self.server.loop.call_later(_TIDY_SECONDS, self.task.cancel)
            self.task.add_done_callback(lambda _: deadline.cancel())

    async def send(self, message: Message) -> None:
        if self.state in (self.STATE_CONNECTING, self.STATE_OPEN):
            self.handle_reply(message)
            await self.outflow.drain()
        else:
            await asyncio.sleep(0)  # A loop that only sends must still let the disconnect in.

    def application_ended(self, *, failed: bool) -> None:
        if self.state == self.STATE_CONNECTING and hasattr(self, "handshake_deferred"):
            self.handle_exception(None)
        else:
            self.close_with(_INTERNAL_ERROR if failed else _NORMAL)

    def close_with(self, code: int) -> None:
        if self.state == self.STATE_OPEN:
            self.sendCloseFrame(code=code)
