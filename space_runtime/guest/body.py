"""A stream's bytes, read as lines of JSON with data between them."""

import json

from space_runtime.wire import Message, Stream, WireError


class Body:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._waiting = bytearray()

    async def line(self) -> Message:
        while (end := self._waiting.find(b"\n")) < 0:
            await self._more()
        return dict(json.loads(await self.take(end + 1)))

    async def take(self, size: int) -> bytes:
        while len(self._waiting) < size:
            await self._more()
        taken = bytes(self._waiting[:size])
        del self._waiting[:size]
        return taken

    async def _more(self) -> None:
        if not isinstance(item := await self._stream.receive(), bytes):
            raise WireError("invalid", "The files to restore did not all arrive, so nothing was changed.")
        self._waiting += item
