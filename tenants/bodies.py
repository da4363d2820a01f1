"""Request bodies that stay in the socket until a view asks for them.

A view that takes raw bytes does this, after it has checked who is asking:

    body = upload(request)
    for chunk in body:          # or body.read(n) in a synchronous view; `async for` on the event loop
        ...

Both forms may raise `BodyTooLarge` or `BodyInterrupted`, so reaching the end means that the body is whole.
"""

import asyncio
import io
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig
from django.http import HttpRequest
from rest_framework.request import Request

from tenants.errors import Invalid, TooLarge

_CHUNK_BYTES = 256 * 1024


# Django's own bases make these a 4xx even when middleware, not a view, was reading.
class BodyTooLarge(TooLarge, RequestDataTooBig):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The request body is over this route's limit of {limit:,} bytes.")


class BodyInterrupted(Invalid, BadRequest):
    code = "incomplete_body"

    def __init__(self) -> None:
        super().__init__("The request body stopped before its end.")


class Body:
    """File-like. `pull` gives the next piece, or nothing at the end, and runs on `loop` if there is one."""

    def __init__(
        self, pull: Callable[[], Awaitable[bytes]], length: int | None, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.length = length  # None for a chunked body.
        self.limit: int = settings.SPACE_MAX_FORM_BYTES
        self._pull = pull
        self._loop = loop
        self._taken = 0
        self._ended = length == 0
        self._unread = io.BytesIO()

    def check_limit(self) -> None:
        if max(self.length or 0, self._taken) > self.limit:
            raise BodyTooLarge(self.limit)

    async def _next_piece(self) -> bytes:
        self.check_limit()
        piece = b"" if self._ended else await self._pull()
        self._taken += len(piece)
        self._ended = not piece or self._taken == self.length
        self.check_limit()
        return piece

    def _wait_for_piece(self) -> bytes:
        if self._ended:
            return b""
        if self._loop is None:
            return asyncio.run(self._next_piece())
        if asyncio._get_running_loop() is self._loop:
            raise RuntimeError("Reading here would block the event loop. Use `async for`.")
        return asyncio.run_coroutine_threadsafe(self._next_piece(), self._loop).result()

    def _gather(self, take: Callable[[int], bytes], size: int | None, stop: bytes | None = None) -> bytes:
        wanted = -1 if size is None else size
        result = bytearray()
        while True:
            result += take(wanted - len(result) if wanted >= 0 else -1)
            if len(result) == wanted or (stop and result.endswith(stop)):
                return bytes(result)
            if not (piece := self._wait_for_piece()):
                return bytes(result)
            self._unread = io.BytesIO(piece)

    def read(self, size: int | None = -1) -> bytes:
        return self._gather(lambda count: self._unread.read(count), size)

    def readline(self, size: int | None = -1) -> bytes:
        return self._gather(lambda count: self._unread.readline(count), size, stop=b"\n")

    def __iter__(self) -> Iterator[bytes]:
        while chunk := self._unread.read() or self._wait_for_piece():
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := self._unread.read() or await self._next_piece():
            yield chunk

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        """The server owns the socket."""


def upload(request: HttpRequest | Request, limit: int | None = None) -> Body:
    """The request's raw body. Refuses at once if its declared length is over the limit."""
    plain = request._request if isinstance(request, Request) else request
    body: object = plain._stream
    if not isinstance(body, Body):
        # Django's test client, whose bodies are in memory.
        async def pull() -> bytes:
            return plain.read(_CHUNK_BYTES)

        body = Body(pull, None, None)
    body.limit = settings.SPACE_MAX_UPLOAD_BYTES if limit is None else limit
    body.check_limit()
    return body
