"""TLS over any pipe, for both the sandbox's side and the server's."""

import asyncio
import ssl
from contextlib import suppress

from space_runtime.node.gateway.pipes import Pipe

_RECORD_BYTES = 16 * 1024


class TlsPipe:
    """A client of `server_name` if that is given, else a server."""

    def __init__(self, pipe: Pipe, context: ssl.SSLContext, server_name: str | None = None) -> None:
        self._pipe = pipe
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._writing = asyncio.Lock()
        self._ended = False

    async def handshake(self) -> None:
        while True:
            try:
                self.tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._flush()
                if not (data := await self._pipe.read()):
                    raise ConnectionResetError from None
                self._incoming.write(data)
            except ssl.SSLError:
                with suppress(OSError):
                    await self._flush()  # The alert tells the other side why.
                raise
            else:
                return await self._flush()

    async def read(self) -> bytes:
        while not (data := self._decrypted()) and not self._ended:
            if not self._writing.locked():
                await self._flush()
            if received := await self._pipe.read():
                self._incoming.write(received)
            else:
                self._ended = True  # Many close with no alert. HTTP's framing shows what was cut short.
        return data

    async def write(self, data: bytes) -> None:
        self.tls.write(data)
        await self._flush()

    async def end(self) -> None:
        with suppress(ssl.SSLError):
            self.tls.unwrap()
        with suppress(OSError):
            await self._flush()
        await self._pipe.end()

    def is_quiet(self) -> bool:
        return not self._ended and not self._incoming.pending

    def _decrypted(self) -> bytes:
        parts = []
        try:
            while self._incoming.pending and not self._ended:
                parts.append(part := self.tls.read(_RECORD_BYTES))
                self._ended = not part
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self._ended = True
        return b"".join(parts)

    async def _flush(self) -> None:
        while self._outgoing.pending:
            async with self._writing:
                await self._pipe.write(self._outgoing.read())
