"""One HTTP/1.1 connection.

Twisted's own parser hands over a request only once it holds the whole body, and invites that body
before anyone has checked who sends it. So h11 parses here, and the application starts with the headers.
"""

import asyncio
import logging
import re
import secrets
import time
from collections.abc import Iterable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import h11
from twisted.internet.protocol import Protocol

from ports.origins import is_preview_host
from space_portal.server.flow import Inbox, Message, Outflow
from tenants.api.exceptions import error_response
from tenants.errors import Invalid, SpaceError, Unavailable

if TYPE_CHECKING:
    from space_portal.server.core import PortalServer

access_log = logging.getLogger("space_portal.access")

MAX_HEAD_BYTES = 64 * 1024
MIN_BODY_BYTES_PER_SECOND = 1024
# Closing on unread input resets the connection, which can destroy a refusal on its way to the client.
_LINGER_SECONDS = 5
_REQUEST_ID = re.compile(rb"[A-Za-z0-9-]{8,64}")
_REASONS = {status.value: status.phrase for status in HTTPStatus}
_DISCONNECT = {"type": "http.disconnect"}


def choose_request_id(headers: Iterable[tuple[bytes, bytes]]) -> str:
    """The proxy's or the client's own, if it can pass for nothing else in a log."""
    given = next((value for name, value in headers if name == b"x-request-id"), b"")
    return given.decode() if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)


class HttpConnection(Protocol):
    transport: Any

    def __init__(self, server: "PortalServer") -> None:
        self.server = server
        self.parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD_BYTES)
        self._exchange: Exchange | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._closing = False

    @property
    def switched(self) -> bool:
        """After a reply of 101, bytes pass as they are. Previews carry their websockets so."""
        return self.parser.our_state is h11.SWITCHED_PROTOCOL

    def connectionMade(self) -> None:
        self.transport.setTcpNoDelay(True)
        self.transport.setTcpKeepAlive(True)
        self.outflow = Outflow(self.transport, self.server.stalled_reader_timeout)
        self._close_after(self.server.client_timeout)
        if not self.server.admit(self.transport):
            self.refuse(Unavailable("The portal has too many connections.", retry_after=5))

    def connectionLost(self, reason: Any = None) -> None:
        self._closing = True
        self._cancel_timer()
        self.server.transports.discard(self.transport)
        self._end_exchange()

    def dataReceived(self, data: bytes) -> None:
        if self.switched and self._exchange:
            self._exchange.add_raw(data)
        elif not self._closing:
            self.parser.receive_data(data)
            self._parse()

    def _parse(self) -> None:
        try:
            while not self._closing:
                match event := self.parser.next_event():
                    case h11.Request():
                        self._begin(event)
                    case h11.Data() if self._exchange:
                        self._exchange.add_body(bytes(event.data), more=True)
                    case h11.EndOfMessage() if self._exchange:
                        self._exchange.add_body(b"", more=False)
                    case _:
                        if event is h11.PAUSED and len(self.parser.trailing_data[0]) > MAX_HEAD_BYTES:
                            self.transport.pauseProducing()  # Pipelined requests wait in the socket.
                        return
        except h11.RemoteProtocolError as error:
            # Its own text may quote a header, and so a key.
            message = (
                f"The request's line and headers are over {MAX_HEAD_BYTES:,} bytes."
                if error.error_status_hint == 431
                else "The request is not valid HTTP. Percent-encode spaces and accents in a URL."
            )
            self.refuse(Invalid(message, status=431 if error.error_status_hint == 431 else 400))

    def _begin(self, request: h11.Request) -> None:
        self._cancel_timer()
        headers = dict(request.headers)
        host = headers.get(b"host", b"").decode("latin-1")
        framings = headers.keys() & {b"content-length", b"transfer-encoding"}
        if len(framings) > 1:
            # A proxy might believe the other one, and so see a different request.
            self.refuse(Invalid("Send Content-Length or Transfer-Encoding, not both."))
        elif not self.server.takes(request.target):
            self.refuse(Unavailable("The portal is shutting down.", code="shutting_down", retry_after=5))
        elif headers.get(b"upgrade", b"").lower() == b"websocket" and not is_preview_host(host):
            self._closing = True
            self.server.upgrade(self.transport, self.outflow, request)
        else:
            self._exchange = Exchange(self, request)
            self.server.run_application(self._exchange, self._exchange.scope(), self._exchange.receive)

    def write(self, *events: h11.Event) -> None:
        self.transport.write(b"".join(self.parser.send(event) or b"" for event in events))

    def refuse(self, error: SpaceError) -> None:
        """Ends the connection: with this error if no reply has started, or else visibly broken."""
        self._end_exchange()
        if self.parser.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            self._closing = True
            self.transport.abortConnection()
            return
        reply = error_response(error)
        headers = [*reply.items(), ("Content-Length", str(len(reply.content))), ("Connection", "close")]
        self.write(h11.Response(status_code=error.status, reason=_REASONS[error.status], headers=headers))
        self.transport.write(reply.content)  # Past the parser, which would refuse a body after HEAD.
        self._close(linger=True)

    def finish_exchange(self) -> None:
        self._end_exchange()
        if self.parser.our_state is h11.DONE and self.parser.their_state is h11.DONE:
            self.parser.start_next_cycle()
            self._close_after(self.server.client_timeout)
            self.transport.resumeProducing()
            self._parse()
        else:
            self._close(linger=self.parser.their_state is h11.SEND_BODY)

    def close_if_idle(self) -> None:
        if self._exchange is None and not self._closing:
            self._close()

    def _end_exchange(self) -> None:
        if self._exchange is not None:
            self._exchange.end()
            self._exchange = None

    def _close(self, *, linger: bool = False) -> None:
        self._closing = True
        if linger:
            self.transport.resumeProducing()
            self._close_after(_LINGER_SECONDS)
            return
        self.transport.unregisterProducer()  # Twisted never closes under a paused producer.
        self.transport.loseConnection()
        self._cancel_timer()
        self._timer = self.server.loop.call_later(
            self.server.stalled_reader_timeout, self.transport.abortConnection
        )

    def _close_after(self, seconds: float) -> None:
        self._cancel_timer()
        self._timer = self.server.loop.call_later(seconds, self._close)

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()


class Exchange:
    """One request and its reply, as ASGI sees them."""

    def __init__(self, connection: HttpConnection, request: h11.Request) -> None:
        self._connection = connection
        self._request = request
        self._id = choose_request_id(request.headers)
        self._inbox = Inbox(connection.transport)
        self._patience = connection.server.client_timeout
        self._started_at = time.monotonic()
        self._status: int | None = None
        self._body_arrived = False
        self._over = False

    def scope(self) -> dict[str, Any]:
        path, _, query = self._request.target.partition(b"?")
        peer, host = self._connection.transport.getPeer(), self._connection.transport.getHost()
        return {
            "type": "http",
            "http_version": self._request.http_version.decode(),
            "method": self._request.method.decode(),
            "scheme": "http",
            "path": unquote(path.decode()),
            "raw_path": path,
            "raw_target": self._request.target,
            "request_id": self._id,
            "root_path": "",
            "query_string": query,
            "headers": list(self._request.headers),
            "client": [peer.host, peer.port],
            "server": [host.host, host.port],
        }

    def add_body(self, data: bytes, *, more: bool) -> None:
        self._body_arrived = not more
        earned = len(data) / MIN_BODY_BYTES_PER_SECOND
        self._patience = min(self._patience + earned, self._connection.server.client_timeout)
        self._inbox.put_nowait({"type": "http.request", "body": data, "more_body": more})

    def add_raw(self, data: bytes) -> None:
        self._inbox.put_nowait({"type": "http.request", "body": data, "more_body": True})

    def end(self) -> None:
        self._over = True
        self._inbox.put_nowait(_DISCONNECT)
        self._inbox.full = False  # The socket is no longer this exchange's to resume.
        path = self._request.target.partition(b"?")[0].decode()
        taken = time.monotonic() - self._started_at
        method = self._request.method.decode()
        fields = {"method": method, "path": path, "status": self._status, "ms": round(1000 * taken)}
        extra = {"request_id": self._id, "fields": fields}
        access_log.info("%s %s %s %.3fs", method, path, self._status or "-", taken, extra=extra)

    async def receive(self) -> Message:
        """Only time spent waiting for the client counts against it; a busy application doesn't."""
        if self._body_arrived or not self._inbox.empty:
            return await self._inbox.get()
        if self._connection.parser.they_are_waiting_for_100_continue:
            self._connection.write(h11.InformationalResponse(status_code=100, reason="Continue", headers=[]))
        since = time.monotonic()
        try:
            async with asyncio.timeout(self._patience):
                return await self._inbox.get()
        except TimeoutError:
            if not self._over:
                message = "The request body came too slowly."
                self._connection.refuse(Invalid(message, code="request_timeout", status=408))
            return _DISCONNECT
        finally:
            self._patience -= time.monotonic() - since

    async def send(self, message: Message) -> None:
        connection = self._connection
        if self._over:
            await asyncio.sleep(0)  # A loop that only sends must still let its cancellation in.
        elif message.get("status") == 101:
            self._switch(message["headers"])
        elif connection.switched:
            connection.transport.write(message["body"])
            await connection.outflow.drain()
            if not message["more_body"] and not self._over:
                connection.finish_exchange()
        elif message["type"] == "http.response.start":
            headers = list(message.get("headers", ()))
            if not self._body_arrived or connection.server.draining:
                headers.append((b"Connection", b"close"))
            self._status = status = message["status"]
            connection.write(
                h11.Response(status_code=status, reason=_REASONS.get(status, ""), headers=headers)
            )
        else:
            if message.get("body") and self._request.method != b"HEAD" and self._status not in (204, 304):
                connection.write(h11.Data(message["body"]))
            await connection.outflow.drain()
            if not message.get("more_body") and not self._over:
                connection.write(h11.EndOfMessage())
                connection.finish_exchange()

    def _switch(self, headers: list[tuple[bytes, bytes]]) -> None:
        connection, self._status = self._connection, 101
        connection.write(h11.InformationalResponse(status_code=101, reason=_REASONS[101], headers=headers))
        connection.transport.resumeProducing()
        if early := connection.parser.trailing_data[0]:
            self.add_raw(early)

    def application_ended(self, *, failed: bool) -> None:
        if not self._over:
            self._connection.refuse(SpaceError("The portal failed. Its log has the details."))
