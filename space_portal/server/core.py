"""The server. It runs on a thread of its own, which leaves the main one for signals and the node."""

import asyncio
import contextvars
import logging
import socket
import threading
import typing
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# Importing this installs Twisted's asyncio reactor, so it comes before anything that uses one.
from daphne.server import Server, twisted_loop  # isort: split

import h11
from asgiref.sync import ThreadSensitiveContext
from daphne.ws_protocol import WebSocketFactory
from django.conf import settings
from twisted.internet import reactor as installed_reactor
from twisted.internet.protocol import Factory
from twisted.logger import STDLibLogObserver, globalLogBeginner

from space_portal.server.flow import Inbox, Message, Outflow
from space_portal.server.http import HttpConnection, choose_request_id
from space_portal.server.websocket import GOING_AWAY, MAX_MESSAGE_BYTES, Websocket
from space_runtime.logs import request_id

logger = logging.getLogger(__name__)
reactor: Any = installed_reactor

MAX_CONNECTIONS = 4096
NODE_PATH = b"/ws/node"
_LAST_REPLIES_SECONDS = 2


class Peer(typing.Protocol):
    async def send(self, message: Message) -> None: ...
    def application_ended(self, *, failed: bool) -> None: ...


class PortalServer(Server):  # type: ignore[misc]
    """No request or socket has a limit on its age. Only a client that stops taking part is dropped."""

    def __init__(self, application: Any, listener: socket.socket) -> None:
        super().__init__(
            application,
            endpoints=[f"fd:fileno={listener.fileno()}"],
            ping_interval=settings.SPACE_PING_INTERVAL,
        )
        self.loop: asyncio.AbstractEventLoop = twisted_loop
        self.client_timeout: float = settings.SPACE_CLIENT_TIMEOUT
        # The kernel's buffers hide a slow reader's progress for minutes at a time.
        self.stalled_reader_timeout = 10 * self.client_timeout
        self.transports: set[Any] = set()
        self.draining = False
        self.requests = 0
        self._listener = listener
        self._tasks: set[asyncio.Task[None]] = set()
        self._thread = threading.Thread(target=self.run, name="server", daemon=True)

    # For the main thread.

    def start(self) -> None:
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def stop_listening(self) -> None:
        """A proxy then turns to another portal. Requests that are under way go on."""
        self.draining = True
        self.loop.call_soon_threadsafe(self._stop_listening)

    def close(self) -> None:
        if self.alive:
            asyncio.run_coroutine_threadsafe(self._close(), self.loop)
            self._thread.join(5 * _LAST_REPLIES_SECONDS)

    # On the server's thread.

    def run(self) -> None:
        """Daphne's own would also start its HTTP parser and its polling clean-up, both replaced here."""
        asyncio.set_event_loop(self.loop)
        self.loop.set_default_executor(ThreadPoolExecutor(MAX_CONNECTIONS))
        observer: Any = STDLibLogObserver()
        globalLogBeginner.beginLoggingTo([observer], redirectStandardIO=False, discardBuffer=True)
        self.ws_factory = WebSocketFactory(self, server="")
        self.ws_factory.protocol = Websocket
        self.ws_factory.setProtocolOptions(
            allowNullOrigin=True,  # Who may connect is for the application to say.
            openHandshakeTimeout=0,  # The pings' own deadline covers this.
            closeHandshakeTimeout=10,
            maxMessagePayloadSize=MAX_MESSAGE_BYTES,
            maxFramePayloadSize=MAX_MESSAGE_BYTES,
            failByDrop=False,
        )
        self._listener.setblocking(False)
        factory = Factory.forProtocol(lambda: HttpConnection(self))
        self._port = reactor.adoptStreamPort(self._listener.fileno(), self._listener.family, factory)
        self._listener.close()
        reactor.run(installSignalHandlers=False)

    def _stop_listening(self) -> None:
        self._port.stopListening()
        for transport in list(self.transports):
            if isinstance(transport.protocol, HttpConnection):
                transport.protocol.close_if_idle()

    async def _close(self) -> None:
        self._port.stopListening()
        for transport in list(self.transports):
            if isinstance(transport.protocol, Websocket):
                transport.protocol.close_with(GOING_AWAY)
        await self._let_tasks_end()
        for transport in list(self.transports):
            transport.abortConnection()
        await self._let_tasks_end()
        for task in self._tasks:
            task.cancel()
        await self._let_tasks_end()
        reactor.stop()

    async def _let_tasks_end(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_LAST_REPLIES_SECONDS)
        await asyncio.sleep(0.01)  # Twisted writes on the loop's next turn.

    def admit(self, transport: Any) -> bool:
        self.transports.add(transport)
        return len(self.transports) <= MAX_CONNECTIONS

    def takes(self, target: bytes) -> bool:
        """While draining only a node may dial: the sessions can't be paused without it."""
        return not self.draining or target == NODE_PATH

    def upgrade(self, transport: Any, outflow: Outflow, request: h11.Request) -> None:
        websocket = self.ws_factory.buildProtocol(transport.getPeer())
        websocket.outflow = outflow
        path, _, websocket._raw_query_string = request.target.partition(b"?")
        transport.protocol = websocket
        websocket.makeConnection(transport)
        lines = [b"%s %s HTTP/1.1" % (request.method, path), *(b"%s: %s" % pair for pair in request.headers)]
        websocket.dataReceived(b"\r\n".join([*lines, b"", b""]))

    def run_application(
        self, peer: Peer, scope: dict[str, Any], receive: Callable[[], Awaitable[Message]]
    ) -> asyncio.Task[None]:
        async def run() -> None:
            # Each request or socket gets its own thread for synchronous work, so none waits for another.
            async with ThreadSensitiveContext():
                failed, is_request = True, scope["type"] == "http"
                self.requests += is_request
                request_id.set(scope.get("request_id") or choose_request_id(scope["headers"]))
                try:
                    await self.application({**scope, "asgi": {"version": "3.0"}}, receive, peer.send)
                    failed = False
                except Exception:
                    logger.exception("Failed while serving %r", scope["path"])
                finally:
                    self.requests -= is_request
                    peer.application_ended(failed=failed)

        # A fresh context: the socket's callbacks carry that of the last request to resume it.
        task = self.loop.create_task(run(), context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    # Called by Daphne's websocket protocol.

    def create_application(self, protocol: Websocket, scope: dict[str, Any]) -> Inbox:
        scope = {**scope, "extensions": {"space.pacing": {"caught_up": protocol.caught_up}}}
        protocol.task = self.run_application(protocol, scope, protocol.inbox.get)
        return protocol.inbox

    def protocol_connected(self, protocol: Websocket) -> None:
        """Daphne's table of connections isn't kept: `transports` is."""

    protocol_disconnected = protocol_connected
