"""One request, passed to a server in a sandbox over a connection of its own."""

import asyncio

import h11

from ports.connections import Connection
from ports.limits import MAX_INTERIM_REPLIES, MAX_REPLY_HEAD_BYTES, REPLY_SECONDS
from ports.preview import headers
from ports.preview.request import Request
from sandboxes.consumers.asgi import until_first_ends
from tenants.errors import SpaceError

# h11 parses on the loop that everyone shares, and a reply may come in chunks of one byte.
_PARSED_AT_ONCE = 64


class Proxy:
    def __init__(self, request: Request, port: int, connection: Connection) -> None:
        self._request = request
        self._port = port
        self._connection = connection
        self._parser = h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_REPLY_HEAD_BYTES)
        self._patience = asyncio.timeout(None)
        self._events = 0

    async def run(self) -> None:
        request = self._request
        await self._write(
            h11.Request(
                method=request.method, target=request.target, headers=headers.inwards(request, self._port)
            )
        )
        try:
            await until_first_ends(self._outwards(), self._inwards())
        except h11.ProtocolError:
            raise self._bad_reply("did not answer in HTTP, or broke off") from None

    async def _write(self, event: h11.Event) -> None:
        await self._connection.write(self._parser.send(event) or b"")

    async def _inwards(self) -> None:
        """Returns when the client has left."""
        while (message := await self._request.receive())["type"] != "http.disconnect":
            if self._parser.our_state is h11.SWITCHED_PROTOCOL:
                await self._connection.write(message["body"])
                continue
            if message["body"]:
                await self._write(h11.Data(message["body"]))
            if not message["more_body"]:
                await self._write(h11.EndOfMessage())
                if not (self._request.answered or self._patience.expired()):
                    self._patience.reschedule(asyncio.get_running_loop().time() + REPLY_SECONDS)

    async def _outwards(self) -> None:
        request = self._request
        try:
            async with self._patience:
                head = await self._head()
        except TimeoutError:
            raise self._bad_reply(f"did not answer within {REPLY_SECONDS} seconds", 504) from None
        await request.start_reply(
            head.status_code, headers.outwards(request, self._port, head.status_code, head.headers)
        )
        if head.status_code == 101:
            await request.send_body(self._parser.trailing_data[0], more=True)
            while data := await self._connection.read():
                await request.send_body(data, more=True)
        else:
            while isinstance(event := await self._next_event(), h11.Data):
                await request.send_body(bytes(event.data), more=True)
        await request.send_body(b"", more=False)

    async def _head(self) -> h11.Response | h11.InformationalResponse:
        for _ in range(MAX_INTERIM_REPLIES + 1):
            event = await self._next_event()
            if not isinstance(event, h11.Response | h11.InformationalResponse):
                break
            if sum(len(name) + len(value) + 4 for name, value in event.headers) > MAX_REPLY_HEAD_BYTES:
                raise self._bad_reply(f"sent over {MAX_REPLY_HEAD_BYTES:,} bytes of headers")
            if event.status_code == 101 or event.status_code >= 200:
                return event
        raise self._bad_reply("sent no final reply")

    async def _next_event(self) -> object:
        self._events += 1
        if self._events % _PARSED_AT_ONCE == 0:
            await asyncio.sleep(0)
        while (event := self._parser.next_event()) is h11.NEED_DATA:
            self._parser.receive_data(await self._connection.read())
        return event

    def _bad_reply(self, what: str, status: int = 502) -> SpaceError:
        return SpaceError(f"The server on port {self._port} {what}.", code="bad_reply", status=status)
