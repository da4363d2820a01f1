"""An upload's body, as it arrives: nothing of it is kept in the portal's memory or on its disk."""

import asyncio
import zlib
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from django.conf import settings
from django.utils.http import parse_header_parameters
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from tenants.errors import Invalid, TooLarge

_PIECE_BYTES = 64 * 1024
_MAX_HEADER_BYTES = 16 * 1024


async def inflated(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    inflater, room = zlib.decompressobj(zlib.MAX_WBITS | 16), settings.SPACE_MAX_UPLOAD_BYTES
    try:
        async for chunk in chunks:
            while not inflater.eof and ((piece := inflater.decompress(chunk, _PIECE_BYTES)) or chunk):
                if (room := room - len(piece)) < 0:
                    raise TooLarge("Unpacked, the body is over the limit on an upload.")
                yield piece
                await asyncio.sleep(0)  # Nothing else here may wait, and the loop is everyone's.
                chunk = inflater.unconsumed_tail
    except zlib.error:
        raise Invalid("The body is not in gzip.") from None
    if not inflater.eof or inflater.unused_data:
        raise Invalid("The body is not one whole gzip stream.")


class Parts:
    """Of a multipart body. Django's own parser spools them, and cuts each path down to its last name."""

    def __init__(self, chunks: AsyncIterable[bytes], boundary: str) -> None:
        self._chunks = aiter(chunks)
        # A part's file name, its bytes, and None at its end.
        self._parsed: deque[str | bytes | None] = deque()
        self._headers = bytearray()
        self._ended = False
        self._unread = memoryview(b"")
        callbacks: Any = {
            "on_header_field": self._header,
            "on_header_value": self._header,
            "on_header_end": lambda: self._header(b"\n", 0, 1),
            "on_headers_finished": self._begin,
            "on_part_data": lambda data, start, end: self._parsed.append(bytes(data[start:end])),
            "on_part_end": lambda: self._parsed.append(None),
            "on_end": lambda: setattr(self, "_ended", True),
        }
        try:
            self._parser = MultipartParser(boundary.encode(errors="replace"), callbacks)
        except FormParserError:
            raise Invalid("The multipart boundary is malformed.") from None

    async def next_name(self) -> str | None:
        """None after the last part."""
        name = await self._next()
        return name if isinstance(name, str) else None

    async def content(self) -> AsyncIterator[bytes]:
        while isinstance(piece := await self._next(), bytes):
            yield piece

    async def _next(self) -> str | bytes | None:
        fruitless = 0
        while not (self._parsed or self._ended):
            try:
                if fruitless > _PIECE_BYTES:
                    raise FormParserError
                self._unread = self._unread or memoryview(await anext(self._chunks))
                # Some bodies are slow to parse, so others get a turn between two pieces.
                piece, self._unread = bytes(self._unread[:_PIECE_BYTES]), self._unread[_PIECE_BYTES:]
                fruitless += self._parser.write(piece)
                await asyncio.sleep(0)
            except (FormParserError, StopAsyncIteration):
                raise Invalid("The multipart body is malformed, or ends early.") from None
        return self._parsed.popleft() if self._parsed else None

    def _header(self, data: bytes, start: int, end: int) -> None:
        self._headers += data[start:end]
        if len(self._headers) > _MAX_HEADER_BYTES:
            raise Invalid("A part's headers are too long.")

    def _begin(self) -> None:
        lines, self._headers = self._headers.decode(errors="surrogateescape").split("\n"), bytearray()
        disposition = next((line for line in lines if line.lower().startswith("content-disposition")), "")
        try:
            name = parse_header_parameters(disposition)[1].get("filename", "")
        except (ValueError, LookupError):
            raise Invalid("A part's file name is malformed.") from None
        self._parsed.append(name.replace("%22", '"'))
