"""A byte stream that outlives the connections that carry it, and neither loses nor repeats a byte.

Each end keeps what it sent until the other has passed it on, and sends that again on a new connection.
"""

import asyncio
import os
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress

from space_runtime.wire.errors import ProtocolError

WINDOW = 1024 * 1024

# How much of the other end's stream has been passed on; then where in ours the payload starts, and its size.
_HEADER = struct.Struct(">QQI")
_CHUNK = 60 * 1024
_CONFIRM_EVERY = WINDOW // 4


class Tether:
    """Sends what it reads from `source`, and writes to `sink` what the other end sent."""

    def __init__(self, source: int, sink: int, on_end: Callable[[], None] = lambda: None) -> None:
        self._source, self._sink, self._on_end = source, sink, on_end
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._confirmed, self._unconfirmed = 0, bytearray()
        self._passed_on, self._waiting = 0, bytearray()
        self._closed = False
        for fd in (source, sink):
            os.set_blocking(fd, False)
        self._loop.add_reader(source, self._read)

    async def carry(
        self, receive: Callable[[], Awaitable[bytes]], send: Callable[[bytes], Awaitable[None]]
    ) -> None:
        """Use one connection until it fails, or `receive` gives nothing."""
        halves = [asyncio.create_task(self._receive(receive)), asyncio.create_task(self._send(send))]
        try:
            done, _ = await asyncio.wait(halves, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for half in halves:
                half.cancel()
            await asyncio.gather(*halves, return_exceptions=True)

    def close(self) -> None:
        """The descriptors stay the caller's."""
        self._closed = True
        self._loop.remove_reader(self._source)
        self._loop.remove_writer(self._sink)

    async def _send(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        sent, told = 0, -_CONFIRM_EVERY
        while True:
            self._news.clear()
            sent = max(sent, self._confirmed)
            payload = self._unconfirmed[sent - self._confirmed : sent - self._confirmed + _CHUNK]
            if payload or self._passed_on - told >= _CONFIRM_EVERY:
                told = self._passed_on
                await send(_HEADER.pack(told, sent, len(payload)) + payload)
                sent += len(payload)
            else:
                await self._news.wait()

    async def _receive(self, receive: Callable[[], Awaitable[bytes]]) -> None:
        buffer = bytearray()
        while (data := await receive()) and not self._closed:
            buffer += data
            while len(buffer) >= _HEADER.size:
                confirmed, start, size = _HEADER.unpack_from(buffer)
                if size > _CHUNK:
                    raise ProtocolError("A record is too long.")
                if len(buffer) < (end := _HEADER.size + size):
                    break
                self._confirm(confirmed)
                self._accept(start, buffer[_HEADER.size : end])
                del buffer[:end]

    def _confirm(self, count: int) -> None:
        if not 0 <= (more := count - self._confirmed) <= len(self._unconfirmed):
            raise ProtocolError("Bytes were confirmed that were never sent.")
        if more and len(self._unconfirmed) == WINDOW:
            self._loop.add_reader(self._source, self._read)
        del self._unconfirmed[:more]
        self._confirmed = count

    def _accept(self, start: int, payload: bytearray) -> None:
        known = self._passed_on + len(self._waiting) - start
        if known < 0 or start + len(payload) > self._passed_on + WINDOW:
            raise ProtocolError("Bytes arrived out of turn.")
        was_waiting = bool(self._waiting)
        self._waiting += payload[known:]
        if self._waiting and not was_waiting:
            self._write()
            if self._waiting:
                self._loop.add_writer(self._sink, self._write_later)

    def _read(self) -> None:
        try:
            data = os.read(self._source, min(WINDOW - len(self._unconfirmed), 4 * _CHUNK))
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        self._unconfirmed += data
        self._news.set()
        if not data or len(self._unconfirmed) == WINDOW:
            self._loop.remove_reader(self._source)
        if not data:
            self._on_end()

    def _write_later(self) -> None:
        self._write()
        if not self._waiting:
            self._loop.remove_writer(self._sink)

    def _write(self) -> None:
        with suppress(BlockingIOError, ConnectionError):
            written = os.write(self._sink, self._waiting)
            del self._waiting[:written]
            self._passed_on += written
            self._news.set()
