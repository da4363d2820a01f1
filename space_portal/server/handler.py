"""Django's side of ASGI, without the spooling. `tenants.bodies` says how a view reads its body."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import IO, Any, cast

from asgiref.sync import sync_to_async
from django.core import signals
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.core.handlers.base import BaseHandler
from django.http import HttpResponseBase, StreamingHttpResponse

from space_portal.server.flow import Message
from space_portal.server.watch import Watch
from tenants.api.exceptions import error_response
from tenants.bodies import Body, BodyInterrupted
from tenants.errors import Invalid, SpaceError

logger = logging.getLogger(__name__)

Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# These may wait for hours, as a command does. Another call may itself be what ends its caller's standing,
# and must still get its answer.
_SESSION_CALLS = ("/api/v1/sessions/", "/api/v1/tools/", "/api/v1/mcp")


class StreamingHandler(ASGIHandler):
    """When the client leaves, a streamed reply stops but a view runs on, so no change is cut in half."""

    def __init__(self) -> None:
        # Synchronous middleware costs one hop to the request's thread, where asynchronous costs two each.
        BaseHandler.load_middleware(self, is_async=False)

    async def handle(self, scope: Any, receive: Receive, send: Any) -> None:
        with Watch() as watch:
            await self._handle(scope, receive, send, watch)

    async def _handle(self, scope: Any, receive: Receive, send: Any, watch: Watch) -> None:
        body = _body(scope, lambda: watch.during(receive()))
        view = asyncio.ensure_future(sync_to_async(self._respond)(scope, body, watch))
        if scope["path"].startswith(_SESSION_CALLS) and (lapse := await watch.lapse_before(view)):
            await self.send_response(error_response(lapse), send)
            return await _close(await view)
        response = await view
        try:
            if isinstance(response, StreamingHttpResponse):
                await self._stream(response, receive, send, watch)
            else:
                await self.send_response(response, send)
        except SpaceError as error:
            logger.warning("The reply to %r was cut short: %s", scope["path"], error.code)
        finally:
            await _close(response)

    def _respond(self, scope: Any, body: Body, watch: Watch) -> HttpResponseBase:
        signals.request_started.send(sender=self.__class__, scope=scope)
        try:
            request = ASGIRequest(scope, cast(IO[bytes], body))
        except (ValueError, LookupError):
            return error_response(Invalid("The Content-Type header is malformed."))
        request.encoding = "utf-8"  # Django would let a charset in that header choose any codec.
        if body.length is None:
            request.META["CONTENT_LENGTH"] = "-1"  # DRF takes a missing length for an empty body.
        watch.request = request
        response = self.get_response(request)
        if not response.streaming:
            response.close()  # Its content is in memory, and this spares a second visit to the thread.
        return response

    async def _stream(
        self, response: StreamingHttpResponse, receive: Receive, send: Send, watch: Watch
    ) -> None:
        if not response.is_async:
            # Django would collect all of it first.
            response.streaming_content = _one_at_a_time(iter(response))
        source = vars(response)["_iterator"]
        sending = asyncio.create_task(self.send_response(response, send))
        leaving = asyncio.create_task(_until_disconnect(receive))
        try:
            lapse = await watch.lapse_before(sending, leaving)
        finally:
            sending.cancel()
            leaving.cancel()
            await asyncio.wait((sending, leaving))
            if hasattr(source, "aclose"):
                await source.aclose()
        if not sending.cancelled():
            sending.result()
        elif lapse:
            raise lapse


async def _close(response: HttpResponseBase) -> None:
    if not response.closed:
        await sync_to_async(response.close)()


def _body(scope: Any, receive: Receive) -> Body:
    ended = False

    async def pull() -> bytes:
        nonlocal ended
        while not ended:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise BodyInterrupted
            ended = not message.get("more_body")
            if message.get("body"):
                return bytes(message["body"])
        return b""

    headers = dict(scope["headers"])
    length = None if b"transfer-encoding" in headers else int(headers.get(b"content-length", 0))
    return Body(pull, length, asyncio.get_running_loop())


async def _one_at_a_time(parts: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (part := await sync_to_async(lambda: next(parts, None))()) is not None:
        yield part


async def _until_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def refuse_websocket(scope: Any, receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "websocket.close"})
